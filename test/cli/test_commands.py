import json
import subprocess
import sys

import clouds
import numpy as np
import pytest

from sct_ros import SctError
from sct_ros.cli.main import main
from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import needs
from sct_ros.geometry.rotations import matrices


def sct(*arguments):
    return main(list(map(str, arguments)))


def test_predict_prints_json_lines_and_goes_on_after_a_bad_file(tmp_path, capfd, caplog, lidar, car):
    np.save(tmp_path / "car.npy", car)
    assert sct("predict", tmp_path / "absent.pcd", tmp_path / "car.npy", "--json") == 1
    (record,), (result,) = map(json.loads, capfd.readouterr().out.splitlines()), lidar([car])
    assert "absent.pcd: no such point file" in caplog.text
    assert (record["label"], record["score"]) == ("car", pytest.approx(result.score, abs=1e-5))
    np.testing.assert_allclose(matrices(record["quaternion"]), result.rotation, atol=1e-4)
    np.testing.assert_allclose([record["center"], record["size"]], [result.center, result.size], atol=1e-4)


def test_predict_segments_a_raw_scan_and_shows_its_objects(tmp_path, capfd, raw_scan):
    np.pad(raw_scan, ((0, 0), (0, 1))).tofile(path := tmp_path / "scan.bin")
    assert sct("predict", path, "--picture", tmp_path / "scan.png") == 0
    assert " car " in capfd.readouterr().out
    assert (tmp_path / "scan.png").stat().st_size > 10_000
    lines = subprocess.check_output(
        [sys.executable, "-m", "sct_ros", "predict", path, "--segment", "--json"]
    ).splitlines()
    assert "car" in {json.loads(line)["label"] for line in lines}


def test_predict_takes_each_file_afresh_and_says_which_clusters_make_an_object(tmp_path, capfd, clusters):
    np.savetxt(path := tmp_path / "scan.txt", np.c_[clouds.flatten(clusters)][:, ::-1], "%.3f")
    assert sct("predict", path, path, "--columns", "cluster_id,z,y,x", "--json") == 0
    records = list(map(json.loads, capfd.readouterr().out.splitlines()))
    assert records[: len(clusters)] == records[len(clusters) :]
    assert {"file", "id", "points", "label", "score", "center", "size", "quaternion", "trust"} < set(records[0])
    members = [record for record in records if record["object"]]
    assert min(record["object"] for record in members) == 1
    assert "background" not in {record["label"] for record in members}


def test_a_file_of_one_car_with_a_point_number_is_one_car(tmp_path, capfd, car):
    np.savetxt(tmp_path / "car.csv", np.c_[np.arange(len(car)), car], delimiter=",", header="id,x,y,z", comments="")
    assert sct("predict", tmp_path / "car.csv", "--json") == 0
    assert json.loads(capfd.readouterr().out)["label"] == "car"


def test_a_set_from_folders_takes_only_objects_in_metres(tmp_path, capsys, car, raw_scan):
    (tmp_path / "car").mkdir()
    for points, reason in ((car * 1000, "cannot be metres"), (raw_scan, "holds a whole scan")):
        np.save(tmp_path / "car" / "one.npy", points)
        assert sct("dataset", "folders", tmp_path, "--out", tmp_path / "own.npz") == 1
        assert reason in capsys.readouterr().err


def test_a_set_from_a_bag_is_levelled_by_tf(tmp_path, car):
    layout = [*clouds.XYZ, ("cluster_id", "u2", 12), ("label", "u1", 14)], 16
    scan = clouds.scan([car * (1, -1, -1)], layout=layout, label=1)
    hung = clouds.transform("base", "lidar", (1, 0, 0, 0))
    bag = clouds.write_bag(tmp_path / "bag", [("/clusters", scan), ("/tf_static", hung)])
    assert sct("dataset", "bag", bag, "--gravity-frame", "base", "--out", tmp_path / "own.npz") == 0
    np.testing.assert_allclose(ObjectSet.load(tmp_path / "own.npz").clusters.xyz[2], car[:, 2], atol=1e-5)


def test_simulate_is_seeded_and_overwrites_nothing(tmp_path, capsys):
    for name in ("a.npz", "b.npz"):
        assert sct("simulate", "--scans", 2, "--seed", 5, "--out", tmp_path / name) == 0
    first, second = (ObjectSet.load(tmp_path / name) for name in ("a.npz", "b.npz"))
    np.testing.assert_array_equal(first.clusters.xyz, second.clusters.xyz)
    assert np.isfinite(first.box[first.label != "background"]).all()
    assert len(first.parts) == first.clusters.counts.sum()
    assert sct("simulate", "--out", tmp_path / "a.npz") == 1
    assert "--overwrite" in capsys.readouterr().err


def test_a_set_from_folders_splits_by_group(tmp_path, clusters):
    for index, points in enumerate(clusters[:12]):
        (folder := tmp_path / "raw" / ("Cone", "pallet")[index % 2] / f"day{index % 3}").mkdir(
            parents=True, exist_ok=True
        )
        np.savetxt(folder / f"{index}.csv", points, delimiter=",")
    (tmp_path / "raw" / "Cone" / ".DS_Store").write_text("x")
    assert sct("dataset", "folders", tmp_path / "raw", "--out", tmp_path / "own.npz") == 0
    assert sct("dataset", "split", tmp_path / "own.npz") == 0
    train, val = (ObjectSet.load(tmp_path / f"own_{half}.npz") for half in ("train", "val"))
    assert (len(train), len(val), set(val.label)) == (8, 4, {"cone", "pallet"})
    assert not set(train.group) & set(val.group)


def test_a_set_from_a_bag_takes_the_annotated_clusters(tmp_path, clusters):
    layout = [*clouds.XYZ, ("cluster_id", "u2", 12), ("label", "u1", 14)], 16
    scan = clouds.scan(clusters[:3], layout=layout, label=clouds.flatten(clusters[:3], [1, 255, 0])[1])
    bag = clouds.write_bag(tmp_path / "bag", [("/clusters", scan)])
    assert sct("dataset", "bag", bag, "--truth-labels", "background,cone", "--out", tmp_path / "own.npz") == 0
    objects = ObjectSet.load(tmp_path / "own.npz")
    assert objects.label.tolist() == ["cone", "background"]
    np.testing.assert_array_equal(objects.clusters.split()[1], clusters[2])


def test_a_set_from_kittis_layout_has_its_box_in_the_lidars_frame(tmp_path):
    for name in ("velodyne", "label_2", "calib"):
        (tmp_path / name).mkdir()
    inside = np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3)) + (10, 2, -1)
    np.pad(np.r_[inside, inside + 5], ((0, 0), (0, 1))).astype("f4").tofile(tmp_path / "velodyne" / "7.bin")
    (tmp_path / "label_2" / "7.txt").write_text(
        "Van 0 0 0 0 0 9 9 2 1.8 5 -2 2 10 -1.2\n\nTram 0 0 0 0 0 9 9 2 2 5 -7 -3 15 0\n"
    )
    (tmp_path / "calib" / "7.txt").write_text(
        "P2: 700 0 600 0 0 700 180 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
    )
    assert sct("dataset", "kitti", tmp_path, "--out", tmp_path / "set.npz") == 0
    objects = ObjectSet.load(tmp_path / "set.npz")
    assert (objects.label.tolist(), objects.clusters.counts.tolist()) == (["van"], [30])
    np.testing.assert_allclose(objects.box[0], [10, 2, -1, 5, 1.8, 2, 1.2 - np.pi / 2])


@pytest.mark.parametrize("options", [[], ["--segment"]])
def test_real_kitti_frames_give_their_road_users(data, tmp_path, lidar, options):
    assert sct("dataset", "kitti", data / "formats" / "kitti", "--out", tmp_path / "set.npz", *options) == 0
    objects = ObjectSet.load(tmp_path / "set.npz")
    assert {"car", "pedestrian"} <= set(objects.label)
    assert ("background" in objects.label) == bool(options)
    row = objects.label.tolist().index("car")
    result = lidar([objects.clusters.split()[row]])[0]
    assert result.rotation[:2, 0] @ (np.cos(objects.box[row, 6]), np.sin(objects.box[row, 6])) > 0.98


def test_damaged_and_newer_object_sets_are_refused_by_name(simulated, tmp_path):
    arrays = dict(np.load(simulated))
    (tmp_path / "cut.npz").write_bytes(simulated.read_bytes()[:5000])
    np.savez(tmp_path / "newer.npz", **arrays | {"format_version": 2})
    np.savez(tmp_path / "short.npz", **arrays | {"points": arrays["points"][:-1]})
    np.savez(tmp_path / "pickled.npz", **arrays | {"label": arrays["label"].astype(object)})
    for path in tmp_path.iterdir():
        with pytest.raises(SctError, match=path.name):
            ObjectSet.load(path)


def test_doctor_and_bench_report(capsys):
    assert sct("doctor") == 0
    assert "ok       model lidar " in capsys.readouterr().out
    assert sct("bench") == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[2:6]] == ["1", "20", "190", "2000"]


def test_help_imports_nothing_heavy():
    code = "import sys; from sct_ros.cli.main import parser; parser().format_help(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_missing_extra_gives_its_install_line():
    with pytest.raises(SctError, match=r'pip install "\.\[files\]"'), needs("files"):
        import no_such_reader  # noqa: F401
