"""What has been background is not judged in every scan, and nothing new has to wait for that."""

import numpy as np
import pytest
from drives import segmented_drive
from scipy.spatial.transform import Rotation

from sct_ros import Scene
from sct_ros.simulation.drive import simulate_drive

WALL = np.mgrid[4:16:0.08, 3.5:3.6, -1.6:1.5:0.15].reshape(3, -1).T
WALL_ID = 900


@pytest.fixture
def scan():
    return segmented_drive()[0]


def best_seen(scan, label):
    user = max((user for user in scan.road_users if user.label == label), key=lambda user: user.point_count)
    return scan.points[scan.instances == user.track], user


def test_a_sensor_that_turns_in_a_still_street_asks_the_networks_less(scan, monkeypatch):
    scene = Scene.load()
    screened = []
    for recognizer in scene.recognizers:

        def counting(graph, batches, run_all=recognizer.backend.run_all):
            screened[-1] += len(batches[0]["points"]) * (graph == "screen")
            return run_all(graph, batches)

        monkeypatch.setattr(recognizer.backend, "run_all", counting)
    for step in range(14):
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_euler("z", 10 * step, degrees=True).as_matrix()
        screened.append(0)
        frame = scene(scan.points @ pose[:3, :3], step / 10, scan.instances, pose)
        for points, result in zip(
            frame.grouping.clusters.split(), frame.results.each(frame.grouping.clusters), strict=True
        ):
            if result.label == "background":  # a remembered one too has the least box round its present points
                reach = np.abs((points - result.center) @ result.rotation).max(0)
                np.testing.assert_allclose(reach, result.size / 2, atol=1e-6)
    assert np.mean(screened[1:5]) < 0.4 * screened[0]
    assert max(screened[5:]) > min(screened[1:5])  # nothing is remembered for ever


@pytest.mark.parametrize("joined", [False, True], ids=["alone", "in the wall's cluster"])
def test_a_person_who_steps_out_of_settled_background_is_seen_in_that_scan(scene, scan, joined):
    person, user = best_seen(scan, "pedestrian")
    place = np.array([9, 2.9, user.box.center[2]])
    away = (np.linalg.norm(scan.points - place, axis=1) > 3) & (scan.instances != user.track)
    points = np.r_[scan.points[away], WALL]
    ids = np.r_[scan.instances[away], np.full(len(WALL), WALL_ID)]

    def people_there(frame):
        return [
            item for item in frame.objects if item.label == "pedestrian" and np.linalg.norm(item.center - place) < 0.5
        ]

    for step in range(13):
        assert not people_there(scene(points, step / 10, ids, np.eye(4)))
    points = np.r_[points, person - user.box.center + place]
    ids = np.r_[ids, np.full(len(person), WALL_ID if joined else WALL_ID + 1)]
    assert people_there(scene(points, 1.3, ids, np.eye(4)))


def test_a_person_who_has_just_fallen_is_seen_lying(scene, scan):
    person, user = best_seen(scan, "pedestrian")
    for step in range(3):
        scene(scan.points, step / 10, scan.instances, np.eye(4))
    fall = Rotation.from_euler("x", 90, degrees=True).as_matrix()
    points = scan.points.copy()
    points[scan.instances == user.track] = (person - user.box.center) @ fall.T + user.box.center - (0, 0, 0.6)
    for step in (3, 4):  # a track needs two sightings to give up standing level
        frame = scene(points, step / 10, scan.instances, np.eye(4))
    (found,) = [item for item in frame.objects if user.track in item.clusters]
    assert found.rotation[:, 2] @ fall[:, 2] > 0.9


def test_each_run_of_a_drive_gives_the_same_although_threads_share_the_work(scene):
    scans = list(simulate_drive(2, 6, reach=20))

    def run():
        scene.restart()
        return [scene(scan.points, scan.stamp, pose=scan.pose).results.records.tolist() for scan in scans]

    np.testing.assert_equal(run(), run())
