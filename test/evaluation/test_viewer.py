"""`sct view`, read back with Rerun's own library."""

import os
from collections import defaultdict

import clouds
import numpy as np
import pytest
from drives import play, sct, segmented_drive, turned, write_drive
from scipy.spatial.transform import Rotation

from sct_ros import Scene

chunks = pytest.importorskip("rerun.chunk")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """The command sets CI, which turns Rerun's analytics off."""
    monkeypatch.setenv("CI", "before")


def read_back(path):
    """By entity and scan, the components."""
    rows = defaultdict(lambda: defaultdict(dict))
    for chunk in chunks.RrdReader(path).stream():
        table = chunk.to_record_batch()
        table = table.select([name for name in table.schema.names if ":" in name or name == "scan"])
        for row in table.to_pylist():
            rows[chunk.entity_path][row.get("scan")] |= {
                name: value for name, value in row.items() if value is not None
            }
    return rows


def test_a_bag_gives_points_objects_velocities_tracks_and_truth(tmp_path):
    turn = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    scans = [turned(scan, turn) for scan in segmented_drive()[:5]]
    bag = write_drive(tmp_path / "drive", scans, ids=True, truth=True)
    assert sct("view", bag, "--truth-topic", "/truth", "--save", tmp_path / "drive.rrd") == 0
    rows = read_back(tmp_path / "drive.rrd")
    assert sorted(rows["/lidar/points"]) == [0, 1, 2, 3, 4]
    last = {entity.removeprefix("/lidar"): by_scan[4] for entity, by_scan in rows.items()}

    frame = play(Scene.load(), scans)[-1]
    assert len(frame.objects) > 5
    np.testing.assert_array_equal(last["/points"]["Points3D:positions"], scans[-1].points)
    assert last["/objects"]["Boxes3D:labels"] == [f"{item.label} #{item.track}" for item in frame.objects]
    np.testing.assert_allclose(last["/objects"]["Boxes3D:centers"], frame.tracks.results.center, atol=1e-3)
    np.testing.assert_allclose(last["/objects"]["Boxes3D:half_sizes"], frame.tracks.results.size / 2, atol=1e-3)
    turns = Rotation.from_quat(last["/objects"]["Boxes3D:quaternions"]).as_matrix()
    np.testing.assert_allclose(turns, frame.tracks.results.rotation, atol=1e-3)
    np.testing.assert_allclose(last["/velocities"]["Arrows3D:vectors"], frame.tracks.velocity, atol=1e-2)
    paths = last["/tracks"]["LineStrips3D:strips"]
    assert max(map(len, paths)) == 5
    np.testing.assert_allclose([path[-1] for path in paths], frame.tracks.results.center, atol=1e-3)
    true_centers = [user.box.center for user in scans[-1].road_users]
    np.testing.assert_allclose(last["/truth"]["Boxes3D:centers"], true_centers, atol=1e-4)
    levelling = np.reshape(last[""]["Transform3D:mat3x3"], (3, 3)).T  # Rerun keeps columns
    assert (levelling @ turn)[2, 2] > 0.99
    assert os.environ["CI"] == "1"


def test_point_files_are_steps_and_a_recording_is_never_lost(tmp_path, car):
    np.save(tmp_path / "car.npy", car)
    np.save(tmp_path / "map.npy", car + np.array([4e5, 5e6, 100]))
    out = tmp_path / "files.rrd"
    assert sct("view", tmp_path / "car.npy", tmp_path / "map.npy", "--save", out) == 0
    rows = read_back(out)
    assert [rows["/cloud/objects"][scan]["Boxes3D:labels"] for scan in (0, 1)] == [["car"], ["car"]]
    far = np.array(rows["/cloud/points"][1]["Points3D:positions"])
    np.testing.assert_allclose(far - far[0], car - car[0], atol=1e-4)

    before = out.read_bytes()
    assert sct("view", tmp_path / "car.npy", "--save", out) == 1
    assert sct("view", tmp_path / "car.npy", tmp_path / "missing.npy", "--save", out, "--overwrite") == 1
    assert out.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["car.npy", "files.rrd", "map.npy"]


def test_a_scan_without_points_empties_the_view(tmp_path, clusters):
    entries = [("/clusters", clouds.scan(clusters)), ("/clusters", clouds.message(np.empty((0, 3)), stamp=10**10))]
    assert sct("view", clouds.write_bag(tmp_path / "drive", entries), "--save", tmp_path / "drive.rrd") == 0
    boxes = read_back(tmp_path / "drive.rrd")["/lidar/objects"]
    assert boxes[0]["Boxes3D:centers"]
    assert boxes[1]["Boxes3D:centers"] == []


def test_without_a_screen_it_says_what_to_do(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert sct("view", tmp_path / "drive") == 1
    assert "--save" in capsys.readouterr().err
