"""Export to a labelling tool, and object sets from boxes."""

import json

import clouds
import kitti_layouts
import numpy as np
import pytest
from drives import sct, segmented_drive, turned, write_drive
from scipy.spatial.transform import Rotation

from sct_ros.datasets import sustech
from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.selection import Appraisal, choose
from sct_ros.geometry.boxes import Box
from sct_ros.io.files import read_points

TURN = Rotation.from_euler("xz", [170, 40], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """A user's own clusters, from a sensor that hangs upside down."""
    scans = [turned(scan, TURN) for scan in segmented_drive()[:4]]
    return write_drive(tmp_path_factory.mktemp("bags") / "drive", scans, ids=True)


def export(bag, folder, count):
    assert sct("dataset", "export", bag, "--out", folder, "--scans", count) == 0
    return sorted(folder.glob("label/*.json"))


def save_as_the_tool_does(path, entries):
    path.write_text(json.dumps(entries[::-1], indent=2, sort_keys=True))


def contents(folder):
    return {path: path.read_bytes() for path in folder.glob("l*/*")}


def test_exported_boxes_are_level_and_lie_on_their_points(bag, tmp_path):
    (path,) = export(bag, tmp_path, 1)
    cloud = read_points(tmp_path / "lidar" / f"{path.stem}.pcd")
    points = np.column_stack([cloud.column(axis) for axis in "xyz"])
    entries = json.loads(path.read_text())
    assert {"Car", "BicycleRider"} <= {entry["obj_type"] for entry in entries}
    assert len({int(entry["obj_id"]) for entry in entries}) == len(entries) > 5
    for entry in entries:
        center, size, angles = (
            [entry["psr"][key][axis] for axis in "xyz"] for key in ("position", "scale", "rotation")
        )
        assert np.abs(angles[:2]).max() < 0.1
        assert Box.from_yaw(np.array([*center, *size, angles[2]])).contains(points, 0.3).sum() >= 5


def test_only_corrected_scans_are_read_and_no_export_replaces_them(bag, tmp_path, caplog):
    folder = tmp_path / "scene"
    first, second = export(bag, folder, 2)
    save_as_the_tool_does(second, json.loads(second.read_text()))
    assert sct("dataset", "labels", folder, "--out", tmp_path / "site.npz") == 1
    assert "2 of 2 scans are left out" in caplog.text

    entries = json.loads(first.read_text())
    for entry in entries:
        entry["obj_type"] = {"Car": "ForkLift", "Pedestrian": "DontCare"}.get(entry["obj_type"], entry["obj_type"])
    save_as_the_tool_does(first, entries)
    before = contents(folder)
    names = [path.stem.split("_") for path in export(bag, folder, 9)]
    assert [int(rank) for rank, _ in names] == [1, 2, 3, 4]
    assert sorted(int(number) for _, number in names) == [0, 1, 2, 3]
    assert before.items() < contents(folder).items()
    (folder / sustech.RECORD).rename(tmp_path / "record")
    export(bag, folder, 1)
    assert before.items() < contents(folder).items()
    (tmp_path / "record").rename(folder / sustech.RECORD)
    next(folder.glob("label/00005_*")).unlink()

    assert sct("dataset", "labels", folder, "--out", tmp_path / "site.npz") == 0
    objects = ObjectSet.load(tmp_path / "site.npz")
    assert {"forklift", "cyclist", "background"} <= set(objects.label)
    assert not {"car", "pedestrian", "dontcare"} & set(objects.label)
    np.testing.assert_array_equal(np.isnan(objects.box[:, 0]), objects.label == "background")
    assert sct("dataset", "labels", folder, "--unchanged", "--out", tmp_path / "all.npz") == 0
    assert len(ObjectSet.load(tmp_path / "all.npz")) > 3 * len(objects)


@pytest.mark.parametrize("text", ["", "{}", '[{"obj_type": "Car"}]', '[{"psr": {"position": {"x": null}}}]'])
def test_a_bad_label_file_is_named(tmp_path, capsys, car, text):
    sustech.write_scan(tmp_path / "lidar" / "a.pcd", dict(zip("xyz", car.T, strict=True)))
    kitti_layouts.write(tmp_path / "label" / "a.json", text)
    assert sct("dataset", "labels", tmp_path, "--out", tmp_path / "site.npz") == 1
    assert "a.json is not a readable" in capsys.readouterr().err


def test_a_burst_of_clusters_is_exported_as_one_scan(tmp_path, clusters):
    entries = [
        ("/clusters", clouds.lone(points, stamp=10**9 + 10**6 * index)) for index, points in enumerate(clusters[:5])
    ]
    bag = clouds.write_bag(tmp_path / "drive", entries, times=[10**6 * index for index in range(5)])
    (path,) = export(bag, tmp_path / "scene", 5)
    ids = read_points(tmp_path / "scene" / "lidar" / f"{path.stem}.pcd").column("cluster_id")
    assert np.bincount(ids.astype(int)).tolist() == [len(points) for points in clusters[:5]]


def test_doubtful_scans_come_first_but_not_their_twins():
    def scan(time, doubt, place):
        return Appraisal(time, doubt, np.arange(100) // 20 == place)

    scans = [scan(0, 1, 0), scan(10, 9, 1), scan(10.1, 8, 2), scan(50, 8, 1), scan(60, 3, 3)]
    assert choose(scans, 3) == [1, 4, 0]
    assert choose(scans, 9, taken=[3, 4]) == [2, 0, 1]


def test_a_topic_of_boxes_gives_sizes_and_headings_at_any_mounting(tmp_path):
    scan = kitti_layouts.drive()[0]
    bag = write_drive(tmp_path / "drive", [turned(scan, TURN)], truth=True)
    assert sct("dataset", "bag", bag, "--truth-topic", "/truth", "--truth-range", 20, "--out", tmp_path / "a.npz") == 0
    objects = ObjectSet.load(tmp_path / "a.npz")
    sizes = {(user.label, *user.box.size) for user in scan.road_users}
    assert np.sum(objects.label != "background") > 5 < np.sum(objects.label == "background")
    for points, label, row, ground in zip(
        objects.clusters.split(), objects.label, objects.box, objects.extra["ground"], strict=True
    ):
        if label == "background":
            assert np.linalg.norm(points.mean(0)) <= 20
            continue
        assert (label, *row[3:6]) in sizes
        assert Box.from_yaw(row).contains(points, 0.25).mean() >= 0.8
        assert ground == pytest.approx(row[2] - row[5] / 2, abs=0.3)
