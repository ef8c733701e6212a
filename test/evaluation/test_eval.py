import csv
import json
import shutil
from dataclasses import replace

import clouds
import msgspec
import numpy as np
import pytest
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from sct_ros.bundle.archive import Bundle
from sct_ros.cli.main import main
from sct_ros.evaluation.metrics import Observed, Tally
from sct_ros.io import wire
from sct_ros.labels import STANDARD

LABELLED = [*clouds.XYZ, ("cluster_id", "u2", 12), ("label", "u1", 14)], 16


def run(*arguments, out, code=0):
    assert main(["eval", *map(str, arguments), "--out", str(out)]) == code
    return json.loads((out / "metrics.json").read_text()) if (out / "metrics.json").exists() else None


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def bag(tmp_path, street, clusters):
    truth = clouds.flatten(clusters, [255, *(STANDARD.index(item.label) for item in street[1:])])[1]
    scans = [clouds.scan(clusters, layout=LABELLED, label=truth, stamp=stamp) for stamp in range(4)]
    scans[2].data = scans[2].data[:100]
    return clouds.write_bag(tmp_path / "drive", [("/clusters", scan) for scan in scans])


def test_figures_are_those_worked_by_hand():
    truth = np.array(["car", "car", "car", "van", "background", "background", ""])
    label = np.array(["car", "car", "unknown", "car", "background", "van", "car"])
    heading, nan = np.array([2, 178, 30, 6, np.nan, np.nan, np.nan]), np.full(7, np.nan)
    tally, copy = Tally(), Tally()
    tally.add(Observed(truth, label, np.full(7, 0.9), heading != 30, heading, heading * 0 + 1, nan, nan, nan, nan, nan))
    copy.merge(Tally.restore(json.loads(json.dumps(tally.state()))))
    wanted = {
        "clusters": 7,
        "scored": 6,
        "accuracy": 50,
        "class_accuracy": 38.89,
        "macro_f1": 38.89,
        "false_alarms": 50,
        "road_users_missed": 25,
    }
    wanted |= {"heading_within_10": 50, "axis_error_mean": 10, "flipped": 25, "flipped_when_trusted": 33.33}
    assert copy.figures() == wanted | {"fully_trusted": 75, "up_error_median": 1, "calibration_error": 25}


def test_a_labelled_bag_gives_metrics_a_table_and_a_result_bag(bag, tmp_path, lidar, street, clusters):
    metrics, expected = run(bag, "--no-scene", out=tmp_path / "out"), [result.label for result in lidar(clusters)]
    assert (metrics["scans"], metrics["refused"], metrics["clusters"]) == (3, 1, 3 * len(clusters))
    right = np.mean([label == item.label for label, item in zip(expected, street, strict=True)][1:])
    assert metrics["accuracy"] == pytest.approx(100 * right, abs=0.01)
    assert sum(band["clusters"] for band in metrics["by_range"].values()) == metrics["clusters"]
    assert 0 < metrics["latency_ms"]["p50"] <= metrics["latency_ms"]["p99"]
    assert "shorter than declared" in metrics["warnings"][0]
    assert [row["label"] for row in table(tmp_path / "out" / "drive" / "objects.csv")] == expected * 3
    with AnyReader([tmp_path / "out" / "drive" / "results"]) as reader:
        assert {c.topic: c.msgcount for c in reader.connections} == {
            f"/sct/{n}": 3 for n in ("objects", "points", "markers")
        }
        connection, _, raw = next(reader.messages(reader.topics["/sct/objects"].connections))
        assert [
            d.results[0].hypothesis.class_id for d in reader.deserialize(raw, connection.msgtype).detections
        ] == expected


@pytest.mark.parametrize(("values", "reason"), [([0], "more than one value"), ([10, 40, 50], "name no class")])
def test_a_label_that_holds_no_classes_is_not_the_truth(tmp_path, clusters, values, reason):
    label = clouds.flatten(clusters, np.resize(values, len(clusters)))[1]
    bag = clouds.write_bag(tmp_path / "drive", [("/clusters", clouds.scan(clusters, layout=LABELLED, label=label))])
    metrics = run(bag, out=tmp_path / "out")
    assert (metrics["clusters"], metrics["scored"], "macro_f1" in metrics) == (len(clusters), 0, False)
    assert reason in metrics["warnings"][0]


def test_boxes_on_a_topic_and_tf_give_headings_for_a_hung_sensor(tmp_path, street, clusters):
    def make(name, *values):
        return wire.kind(name)(*values)

    hung, detections = Rotation.from_quat((1, 0, 0, 0)), []
    for label, box in {(item.label, tuple(item.box)) for item in street if item.label != "background"}:
        turn = make("geometry_msgs/Quaternion", *(hung * Rotation.from_euler("z", box[6])).as_quat())
        pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", *hung.apply(box[:3])), turn)
        guess = make("vision_msgs/ObjectHypothesis", label.upper(), 1.0)
        results = [
            make(
                "vision_msgs/ObjectHypothesisWithPose",
                guess,
                make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36)),
            )
        ]
        bbox = make("vision_msgs/BoundingBox3D", pose, make("geometry_msgs/Vector3", *box[3:6]))
        detections.append(make("vision_msgs/Detection3D", wire.header(0, "lidar"), results, bbox, ""))
    turned = [points * (1, -1, -1) for points in clusters]
    entries = [
        ("/clusters", clouds.scan(turned)),
        ("/tf_static", clouds.transform("base", "lidar", hung.as_quat())),
        ("/truth", make("vision_msgs/Detection3DArray", wire.header(0, "lidar"), detections)),
        ("/clusters", clouds.scan(turned, stamp=10**9)),
    ]
    bag = clouds.write_bag(tmp_path / "drive", entries)
    metrics = run(bag, "--truth-topic", "/truth", "--gravity-frame", "base", out=tmp_path / "out")
    assert (metrics["model"], metrics["scans"], metrics["up_error_median"]) == ("lidar-upright", 2, 0)
    assert 0.9 * len(clusters) < metrics["scored"] <= len(clusters)
    assert metrics["accuracy"] > 80
    assert metrics["heading_within_10"] > 50
    assert "1 scans have no truth" in metrics["warnings"][0]


def test_an_object_set_scores_the_same_when_turned(simulated, tmp_path):
    plain = run(simulated, "--model", "lidar-parts", out=tmp_path / "a")
    turned = run(simulated, "--model", "lidar-parts", "--rotate", out=tmp_path / "b")
    for key in ("macro_f1", "heading_within_10", "part_miou", "center_error_mean"):
        assert turned[key] == pytest.approx(plain[key], abs=0.5)


def test_earlier_results_are_kept_unless_asked(bag, tmp_path, capsys):
    out = tmp_path / "out"
    run(bag, out=out)
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    run(bag, out=out)
    run(bag, "--min-score", "0.9", out=out, code=1)
    run(shutil.copytree(bag, tmp_path / "other"), out=out, code=1)
    assert "--overwrite" in capsys.readouterr().err
    assert contents(out) == before
    assert run(bag, "--min-score", "1", "--overwrite", out=out)["found"]["unknown"]
    assert (out / "notes.txt").read_text() == "mine"


def test_users_names_stay_text(bag, tmp_path):
    bundle, names = (
        Bundle.load("lidar"),
        ("background", "=1+1", "<script>x</script>", "$\\frac$", "pedestrian", "cyclist"),
    )
    architecture = msgspec.structs.replace(bundle.manifest.architecture, labels=names)
    replace(bundle, manifest=msgspec.structs.replace(bundle.manifest, architecture=architecture)).save(
        tmp_path / "odd.sct"
    )
    run(bag.rename(tmp_path / "<img src=x>"), "--model", tmp_path / "odd.sct", out=tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "&lt;img src=x&gt;" in page
    assert "<script" not in page
    assert page.count(' src="') == page.count(' src="data:') > 0
    assert "'=1+1" in {row["label"] for row in table(tmp_path / "out" / "<img src=x>" / "objects.csv")}


def test_a_fleet_on_dask_matches_local_processes_and_survives_a_bad_bag(bag, tmp_path):
    from distributed import LocalCluster

    (bad := tmp_path / "bad.mcap").write_bytes(b"nonsense" * 99)
    bags = [bag, bad, shutil.copytree(bag, tmp_path / "monday" / "drive")]
    local = run(*bags, out=tmp_path / "local", code=1)
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        remote = run(*bags, "--dask", cluster.scheduler_address, out=tmp_path / "dask", code=1)
    assert local | {"latency_ms": 0} == remote | {"latency_ms": 0}
    assert (list(local["inputs"]), list(local["failed"]), local["scans"]) == (["drive", "drive-2"], ["bad"], 6)

    written = (tmp_path / "local" / "drive" / "objects.csv").stat().st_mtime_ns
    shutil.copy(next(bag.glob("*.mcap")), bad)
    assert run(*bags, out=tmp_path / "local")["scans"] == 9
    assert (tmp_path / "local" / "drive" / "objects.csv").stat().st_mtime_ns == written


def test_a_raw_bag_is_segmented(raw_scan, tmp_path):
    bag = clouds.write_bag(tmp_path / "raw", [("/points", clouds.lone(raw_scan))])
    metrics = run(bag, out=tmp_path / "out")
    assert (metrics["scored"], metrics["found"]["car"] > 0) == (0, True)


def test_the_real_bags(data, tmp_path):
    metrics = run(data / "lidar" / "street_bag", out=tmp_path / "street")
    assert (metrics["scans"], metrics["clusters"]) == (30, 5280)
    assert metrics["accuracy"] > 80
    assert run(data / "formats" / "ouster_ros1_profile.mcap", "--segment", out=tmp_path / "ouster")["clusters"] > 10
