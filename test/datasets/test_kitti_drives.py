"""KITTI's drives as bags. The folders are made up: see kitti_layouts.py."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import kitti_layouts as layouts
import numpy as np
import pytest
from drives import sct

from sct_ros.datasets.kitti import KittiScan
from sct_ros.io.bags import Bag
from sct_ros.io.intake import Intake
from sct_ros.io.playback import recorded_scans
from sct_ros.io.true_boxes import BoxTopic
from sct_ros.settings import BagSettings


def imported(folder, out):
    """Each scan with its boxes, as replay meets them."""
    assert sct("dataset", "kitti-drive", folder, "--out", out) == 0
    bag = Bag(out)
    truth = BoxTopic(bag, "/truth")
    return [(scan, truth.at(scan)) for scan in recorded_scans(bag, "", Intake(BagSettings()))]


@pytest.mark.parametrize("layout", [layouts.raw_layout, layouts.tracking_layout])
def test_the_bag_has_the_points_the_motion_and_the_boxes(tmp_path, layout):
    scans = imported(layout(tmp_path), tmp_path / "bag")
    start = layouts.drive()[0].pose
    tracks = set()
    for (scan, boxes), made in zip(scans, layouts.drive(), strict=True):
        np.testing.assert_array_equal(scan.points, made.points)
        np.testing.assert_allclose(scan.fields["intensity"], 0.3)
        moved = np.linalg.solve(scans[0][0].pose, scan.pose)
        np.testing.assert_allclose(moved, np.linalg.solve(start, made.pose), atol=1e-4)
        np.testing.assert_allclose(scan.pose[:3, :3], (layouts.NORTH_EAST @ made.pose)[:3, :3], atol=1e-6)
        users = layouts.seen_by_the_camera(made)
        assert len(boxes.objects()) == len(users) > 3
        for user in users:
            (row,) = np.flatnonzero(np.linalg.norm(boxes.box.center - user.box.center, axis=1) < 1e-4)
            assert boxes.label[row] == user.label
            np.testing.assert_allclose(boxes.box.size[row], user.box.size)
            assert boxes.box.rotation[row, :, 0] @ user.box.rotation[:, 0] > 0.999
            tracks.add((user.track, boxes.track[row]))
    assert len(tracks) == len({ours for ours, _ in tracks}) == len({theirs for _, theirs in tracks})


def test_what_was_not_labelled_is_marked(tmp_path):
    folder = layouts.tracking_layout(tmp_path)
    user = max(layouts.seen_by_the_camera(layouts.drive()[0]), key=lambda user: user.point_count)
    corners = np.c_[user.box.corners(), np.ones(8)] @ (layouts.PROJECTION @ layouts.RECTIFY @ layouts.LIDAR_TO_CAMERA).T
    pixels = corners[:, :2] / corners[:, 2:]
    lines = [
        f"0 -1 DontCare -1 -1 -10 {layouts.words([pixels.min(0), pixels.max(0)])} -1000 -1000 -1000 -10 -1 -1 -1",
        f"1 7 {layouts.label_line(user._replace(label='tram'))}",
    ]
    layouts.write(folder.parents[1] / "label_02" / "0000.txt", "\r\n\r\n".join(lines))
    scans = imported(folder, tmp_path / "bag")
    marked = [boxes.regions().contains(user.box.center[None]).any() for _, boxes in scans[:3]]
    assert marked == [True, True, False]
    assert not any(len(boxes.objects()) for _, boxes in scans)

    angles = np.radians([0, 39, -39, 41, -41, 90, 180])
    places = np.vstack([30 * np.c_[np.cos(angles), np.sin(angles), 0 * angles], (50, 0, 0)])
    assert scans[2][1].regions().contains(places).any(0).tolist() == [False] * 3 + [True] * 5


def test_a_raw_drive_may_lack_scans_and_labels(tmp_path):
    folder = layouts.raw_layout(tmp_path)
    (folder / "tracklet_labels.xml").unlink()
    (folder / "velodyne_points" / "data" / "0000000002.bin").unlink()
    stamps = folder / "velodyne_points" / "timestamps.txt"
    stamps.write_text(stamps.read_text().replace("2011-09-26 13:04:32.200000000", ""))
    assert sct("dataset", "kitti-drive", folder, "--out", tmp_path / "bag") == 0
    bag = Bag(tmp_path / "bag")
    assert bag.counts == {"/points": 5, "/tf": 5, "/tf_static": 1}
    times = [message.time - 1_317_042_272 * 10**9 for message in bag.messages(["/points"])]
    assert times == [tenths * 10**8 for tenths in (0, 1, 3, 4, 5)]


@pytest.mark.parametrize(
    "damaged", ["oxts/0000.txt", "calib/0000.txt", "label_02/0000.txt", "velodyne/0000/000003.bin"]
)
def test_a_file_that_is_cut_short_is_named_and_leaves_no_bag(tmp_path, capsys, damaged):
    folder = layouts.tracking_layout(tmp_path)
    path = folder.parents[1] / damaged
    path.write_bytes(path.read_bytes()[:35])
    assert sct("dataset", "kitti-drive", folder, "--out", tmp_path / "out" / "bag") == 1
    assert damaged in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*"))


def test_sct_eval_and_the_benchmark_agree(tmp_path):
    folder = layouts.tracking_layout(tmp_path)
    assert sct("dataset", "kitti-drive", folder, "--out", tmp_path / "bag") == 0
    assert sct("dataset", "kitti-drive", folder, "--out", tmp_path / "bag") == 1
    assert sct("eval", tmp_path / "bag", "--truth-topic", "/truth", "--out", tmp_path / "out") == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    script = Path(__file__).parents[2] / "benchmarks" / "drives.py"
    printed = subprocess.run([sys.executable, script, folder], capture_output=True, text=True, check=True).stdout
    figures = json.loads(printed.partition(" ")[2])
    assert metrics["object_recall"] == pytest.approx(figures["found"], abs=0.06)
    assert metrics["phantoms_a_scan"] == figures["phantoms_a_scan"] < 2
    assert metrics["object_recall"] > 60


def test_real_frames_in_the_tracking_layout(data, tmp_path):
    source = data / "formats" / "kitti" / "training"
    folder = layouts.tracking_layout(tmp_path)
    shutil.rmtree(folder)
    folder.mkdir()
    shutil.copy(source / "velodyne" / "000003.bin", folder / "000000.bin")
    calibration = (source / "calib" / "000003.txt").read_text()
    for key, other in {
        "R0_rect:": "R_rect",
        "Tr_velo_to_cam:": "Tr_velo_cam",
        "Tr_imu_to_velo:": "Tr_imu_velo",
    }.items():
        calibration = calibration.replace(key, other)
    layouts.write(folder.parents[1] / "calib" / "0000.txt", calibration)
    lines = (source / "label_2" / "000003.txt").read_text().splitlines()
    layouts.write(folder.parents[1] / "label_02" / "0000.txt", "".join(f"0 4 {line}\n" for line in lines))

    ((scan, boxes),) = imported(folder, tmp_path / "bag")
    ((box, label, track),) = boxes.objects().rows()
    assert (label, track) == ("car", "4")
    assert box.contains(scan.points).sum() > 500
    np.testing.assert_allclose(box.center, KittiScan(source, "000003").boxes[0, :3])
    assert len(boxes.regions().center) > 3
    assert not boxes.regions().contains(box.center[None]).any()
