"""One scan at a time: up, levelling, overturned objects and merging."""

import numpy as np
import pytest
from drives import clear_users, object_of, play, segmented_drive
from scipy.spatial.transform import Rotation

from sct_ros import Recognizer, Scene, SctError, Trust
from sct_ros.bundle.archive import Bundle
from sct_ros.datasets.objects import ObjectSet
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud
from sct_ros.scene.scene import MAX_SENSORS

TURN = Rotation.random(random_state=3).as_matrix()


@pytest.fixture
def scan():
    return segmented_drive()[0]


@pytest.fixture
def car(scan):
    return max((user for user in scan.road_users if user.label == "car"), key=lambda user: user.point_count)


def degrees(first, second):
    return np.degrees(np.arccos(np.clip(first @ second, -1, 1)))


def rolled(points, forward, angle):
    """Points rolled about a level axis, with the lowest as high as before; and their new up."""
    roll = Rotation.from_rotvec(np.radians(angle) * np.asarray(forward)).as_matrix()
    turned = (points - points.mean(0)) @ roll.T + points.mean(0)
    return turned + (0, 0, points[:, 2].min() - turned[:, 2].min()), roll[:, 2]


@pytest.mark.parametrize("model", ["", "lidar-upright", "lidar-parts", "own upright"])
def test_a_first_scan_gives_its_clear_road_users_level_at_any_mounting(model, scan, tmp_path):
    if model == "own upright":  # by a path, it has no twin to find up with
        Bundle.load("lidar-upright").save(model := tmp_path / "own.sct")
    (frame,) = play(Scene.load(model=model), [scan], TURN)
    assert degrees(frame.up, TURN[:, 2]) < 4
    assert len(clear_users(scan)) >= 4
    for user in clear_users(scan):
        found = object_of(frame, user)
        assert np.linalg.norm(found.center - TURN @ user.box.center) < 0.7
        assert found.probabilities.sum() == pytest.approx(1)
    for item in frame.objects:
        np.testing.assert_allclose(item.rotation[:, 2], frame.up, atol=1e-6)


def test_a_raw_scan_needs_no_settings_at_any_mounting(scene, raw_scan):
    level = scene(raw_scan, frame_id="level")
    turned = scene(raw_scan @ TURN.T, frame_id="turned")
    assert degrees(turned.up, TURN[:, 2]) < 3
    sure = [item for item in level.objects if item.score > 0.95]
    assert len(sure) >= 4
    gaps = [min(np.linalg.norm(other.center - TURN @ item.center) for other in turned.objects) for item in sure]
    assert np.mean(np.less(gaps, 0.5)) >= 0.85, gaps  # the segmenter's grid lies differently, which tips close cases
    for item in level.objects:  # pieces that were cut out are clusters of their own
        assert set(item.clusters) <= set(level.grouping.ids.tolist())
    np.testing.assert_array_equal(
        level.grouping.point_ids[level.grouping.members], level.grouping.clusters.spread(level.grouping.ids)
    )


def test_with_too_little_to_tell_up_from_a_cluster_is_judged_alone(scene, lidar, scan, car):
    points = scan.points[scan.instances == car.track] @ TURN.T
    frame = scene(points, ids=np.zeros(len(points), int))
    (alone,) = lidar([points])
    (found,) = frame.objects
    assert found.label == frame.results.label[0] == alone.label
    np.testing.assert_allclose(found.rotation, alone.rotation, atol=1e-6)


def test_without_the_scene_each_cluster_has_its_own_result(scan, lidar):
    (frame,) = play(Scene.load(scene=False), [scan])
    alone = lidar(frame.grouping.clusters.split())
    assert frame.objects == []
    assert frame.results.label.tolist() == [result.label for result in alone]
    np.testing.assert_allclose(frame.results.rotation, [result.rotation for result in alone], atol=1e-6)


def test_a_given_up_is_used_and_a_contradicted_one_is_reported(scan):
    scene = Scene.load(up=np.array([0, 0, 1]))
    assert play(scene, [scan])[0].warnings == ()
    frames = play(scene, segmented_drive()[1:4], np.diag([1.0, -1, -1]))
    assert frames[-1].up.tolist() == [0, 0, 1]
    assert "contradict the given up by 1" in frames[-1].warnings[0]


def test_up_follows_a_sensor_that_is_turned_over(scene):
    play(scene, segmented_drive()[:5], poses=False)
    frames = play(scene, segmented_drive()[5:9], TURN, poses=False)
    assert degrees(frames[-1].up, TURN[:, 2]) < 4


@pytest.mark.parametrize("angle", [90, 180])
def test_an_overturned_car_keeps_its_pose_while_it_is_tracked(scene, scan, car, angle):
    points, own = scan.points.copy(), scan.instances == car.track
    points[own], own_up = rolled(points[own], car.box.rotation[:, 0], angle)
    for frame in play(scene, [scan._replace(points=points)] * 3, TURN, stamps=[0, 0.1, 0.2]):
        assert degrees(frame.up, TURN[:, 2]) < 4
        assert degrees(object_of(frame, car).rotation[:, 2], TURN @ own_up) < 10


def real_scans(data):
    for message in Bag(data / "lidar" / "street_bag").messages(["/clusters"]):
        cloud = decode_cloud(message.cdr())
        yield np.stack([cloud.column(axis) for axis in "xyz"], axis=1), cloud.column("cluster_id").astype(int)


def share_found_lying(scene, data, label, least_points, lay):
    """Real objects are laid down, one at a time, on free road in real scans with a random mounting."""
    objects, rng = ObjectSet.load(data / "lidar" / "kitti_val.npz"), np.random.default_rng(0)
    rows = np.flatnonzero((objects.label == label) & (objects.clusters.counts >= least_points))
    found = []
    for (points, ids), row in zip([*real_scans(data)] * 2, rng.permutation(rows), strict=False):
        lying, own_up = lay(objects.clusters.take(np.array([row])).xyz.T, objects.box[row, 6], rng)
        place = np.array([-8.0, 0])
        lying += np.r_[place - lying[:, :2].mean(0), -1.7 - lying[:, 2].min()]
        free = ~np.isin(ids, ids[np.linalg.norm(points[:, :2] - place, axis=1) < 3.5])
        turn = Rotation.random(random_state=row).as_matrix()
        scene.reset()
        frame = scene(np.r_[points[free], lying] @ turn.T, ids=np.r_[ids[free], np.full(len(lying), 999)])
        ups = [item.rotation[:, 2] for item in frame.objects if 999 in item.clusters]
        found.append(any(degrees(up, turn @ own_up) < 20 for up in ups))
    assert len(found) >= 40
    return np.mean(found)


def test_real_cars_on_their_side_or_roof_are_found_with_their_own_up(scene, data):
    def roll(points, yaw, rng):
        return rolled(points, (np.cos(yaw), np.sin(yaw), 0), rng.choice([90, -90, 180]))

    assert share_found_lying(scene, data, "car", 50, roll) >= 0.85


def test_real_people_who_lie_on_the_road_are_found_with_their_own_up(scene, data):
    def lay(points, _, rng):
        about = rng.uniform(0, 2 * np.pi)
        return rolled(points, (np.cos(about), np.sin(about), 0), 90)

    assert share_found_lying(scene, data, "pedestrian", 60, lay) >= 0.6


def test_fragments_make_one_object_and_keep_a_result_each(scene, scan, car):
    own = np.flatnonzero(scan.instances == car.track)
    along = car.box.local(scan.points[own])[:, 0]
    ids = scan.instances.copy()
    ids[own[along > np.quantile(along, 0.75)]] = 900
    frame = scene(scan.points, ids=ids)
    found = object_of(frame, car)
    assert found.clusters == (car.track, 900)
    assert np.linalg.norm(found.center - car.box.center) < 0.4

    assert frame.grouping.ids.tolist() == np.unique(ids).tolist()
    results = dict(zip(frame.grouping.ids.tolist(), frame.results.each(frame.grouping.clusters), strict=True))
    np.testing.assert_array_equal(results[car.track].size, found.size)
    fragment = results[900]
    assert (fragment.label, fragment.trust) == (found.label, Trust.NONE)
    local = (scan.points[ids == 900] - fragment.center) @ fragment.rotation
    np.testing.assert_allclose(np.abs(local).max(0), fragment.size / 2, atol=1e-3)


def test_what_floats_or_lies_inside_another_object_is_no_road_user(scene, scan, car):
    person = max((user for user in scan.road_users if user.label == "pedestrian"), key=lambda user: user.point_count)
    floating = scan.points[scan.instances == car.track] + (0, 3.5, 3)
    driver = scan.points[scan.instances == person.track] - person.box.center + car.box.center
    assert [result.label for result in Recognizer.load("lidar-upright")([floating, driver])] == ["car", "pedestrian"]
    ids = np.r_[scan.instances, np.full(len(floating), 900), np.full(len(driver), 901)]
    frame = scene(np.r_[scan.points, floating, driver], ids=ids)
    assert [item.label for item in frame.objects if {900, 901} & set(item.clusters)] == ["car"]
    assert object_of(frame, car).clusters == (car.track, 901)
    assert frame.results.label[-2:].tolist() == ["background", "car"]


def test_min_score_makes_an_object_unknown_but_keeps_it(scan):
    (frame,) = play(Scene.load(min_score=1), [scan])
    assert {item.label for item in frame.objects} == {"unknown"}


@pytest.mark.parametrize("model", ["", "lidar-parts", "modelnet40"])
def test_empty_and_tiny_scans_give_frames(model, scan):
    scene = Scene.load(model=model)
    for count in (0, 2000, 1, 0, 30):
        for ids in (scan.instances[:count], None, np.full(count, -1)):
            frame = scene(scan.points[:count], ids=ids)
            assert len(frame.results) == len(frame.grouping.ids)
            assert all(np.isfinite([item.center, item.size, item.velocity]).all() for item in frame.objects)


def test_the_number_of_sensors_is_bounded(scene, scan, car):
    points = scan.points[scan.instances == car.track]

    def track(frame_id):
        return scene(points, ids=np.zeros(len(points), int), frame_id=frame_id).objects[0].track

    first = [track(str(number)) for number in range(MAX_SENSORS + 1)]
    assert track("1") == first[1]
    assert track("0") > max(first)


def test_a_wrong_keyword_gets_the_nearest():
    with pytest.raises(SctError, match="Did you mean 'segment'"):
        Scene.load(segmnt=True)
