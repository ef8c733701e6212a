import numpy as np
import pytest

from sct_ros.cli.main import main
from sct_ros.datasets.objects import ObjectSet
from sct_ros.geometry.boxes import Box
from sct_ros.labels import STANDARD
from sct_ros.simulation.drive import simulate_drive


@pytest.fixture(scope="module")
def scan():
    return next(simulate_drive(0, 1, reach=25))


def drive_arrays(scan):
    centimetres = np.round(scan.points.T * 100).astype(np.int16)
    boxes = [user.box for user in scan.road_users]
    return {
        "steps": np.diff(centimetres, prepend=np.int16(0), axis=1),
        "offsets": np.array([0, len(scan.points)]),
        "labelled": np.array([True]),
        "view": np.array(90),
        "box": np.array([[*box.center, *box.size, np.arctan2(*box.rotation[1::-1, 0])] for box in boxes]),
        "box_scan": np.zeros(len(boxes), int),
        "label": np.array([user.label.title() for user in scan.road_users]),
    }


def imported(folder, arrays, *options):
    np.savez(folder / "drive.npz", **arrays)
    command = ["dataset", "drives", str(folder / "drive.npz"), "--out", str(folder / "set.npz"), *options]
    return None if main(command) else ObjectSet.load(folder / "set.npz")


def test_boxes_label_the_clusters_and_background_comes_only_from_the_labelled_view(scan, tmp_path):
    objects = imported(tmp_path, drive_arrays(scan), "--copies", "2")
    assert set(objects.label) >= {"background", "car", "pedestrian", "cyclist"}
    for points, label, box in zip(objects.clusters.split(), objects.label, objects.box, strict=True):
        if label == "background":
            assert points[:, 0].mean() >= 0
        else:
            assert Box.from_yaw(box).contains(points, 0.16).mean() >= 0.8
    bottom = objects.box[:, 2] - objects.box[:, 5] / 2
    assert np.nanmedian(np.abs(objects.extra["ground"] - bottom)) < 0.1


def test_classes_of_points_label_the_clusters(scan, tmp_path):
    point_class = np.where(scan.instances == 0, 254, 0).astype(np.uint8)
    for user in scan.road_users:
        point_class[scan.instances == user.track] = STANDARD.index(user.label) if user.label != "cyclist" else 255
    objects = imported(tmp_path, drive_arrays(scan) | {"point_class": point_class})
    assert set(objects.label) >= {"background", "car", "pedestrian"}
    assert "cyclist" not in objects.label
    assert np.isnan(objects.box).all()


@pytest.mark.parametrize("wrong", [{"offsets": np.array([0, 5])}, {"box": np.zeros((1, 6))}, {"labelled": np.ones(3)}])
def test_a_drive_whose_arrays_disagree_is_refused_by_name(scan, tmp_path, capsys, wrong):
    assert imported(tmp_path, drive_arrays(scan) | wrong) is None
    assert "drive.npz is not a readable drive" in capsys.readouterr().err


def test_a_checker_keeps_a_vehicle_without_a_box_out_of_the_background(scan, tmp_path):
    arrays = drive_arrays(scan)
    ahead = [user.point_count * (user.label == "car" and user.box.center[0] > 3) for user in scan.road_users]
    row = int(np.argmax(ahead))
    arrays |= {name: np.delete(arrays[name], row, axis=0) for name in ("box", "box_scan", "label")}

    def points_as_background(*options):
        objects = imported(tmp_path, arrays, "--overwrite", *options)
        background = objects.take(np.flatnonzero(objects.label == "background"))
        return scan.road_users[row].box.contains(background.clusters.xyz.T, 0.1).sum()

    assert points_as_background("--check-with", "lidar-upright") < 0.3 * points_as_background()
