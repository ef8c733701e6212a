"""The messages for Autoware and for planners, without ROS."""

import csv
from dataclasses import replace

import autoware_messages as autoware
import clouds
import drives
import numpy as np
import pytest
from matplotlib.path import Path as Polygon

from sct_ros import Scene
from sct_ros.cli.main import main
from sct_ros.errors import CloudError
from sct_ros.geometry.compactness import is_scattered
from sct_ros.geometry.rotations import random_turns
from sct_ros.io import wire
from sct_ros.io.autoware_clusters import decode_clusters
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.outputs import outputs
from sct_ros.io.scan import read_scan
from sct_ros.settings import NodeSettings
from sct_ros.simulation.drive import EGO, GROUND, simulate_drive

OUTPUTS = {output.topic: output for output in outputs(NodeSettings(fixed_frame="map"))}
FOR_PLANNERS = ("obstacles", "footprints", "autoware/objects", "autoware/tracks")
# As rosidl gives them for the packages of autowarefoundation/autoware_msgs and tier4/tier4_autoware_msgs.
UPSTREAM_HASHES = {
    wire.FEATURE_OBJECTS: "57ca7ba338d93c8174ea5a411ed093a01cd22df19c934ffb977103c98d697291",
    wire.DETECTED_OBJECTS: "2facd6b15786cbd1f720cdd23d22e6d60d2e7e83b8dff8fd401330e24edb187b",
    wire.TRACKED_OBJECTS: "3559bd4e62ce8a4d96e32720c02bbe656cc090bb2b3f3f91f52a7c3ab095417a",
}


def published(topic, frame):
    """Decoded by rosbags, whose own serialiser must give the same bytes."""
    output = OUTPUTS[topic]
    assert output.applies_to(frame)
    raw = output.encode(frame)
    message = wire.decode(raw, output.message_type)
    assert wire.encode(message) == raw
    return decode_cloud(raw) if output.message_type == wire.CLOUD else message


def xyz_of(cloud):
    return np.column_stack([cloud.column(axis) for axis in "xyz"])


@pytest.fixture(scope="module")
def scans():
    return drives.segmented_drive()[:12]


@pytest.fixture(scope="module")
def frames(scans):
    return drives.play(Scene.load(), scans)


@pytest.mark.parametrize("name", UPSTREAM_HASHES)
def test_the_layouts_are_upstreams(name):
    assert wire.ros2().hash_rihs01(name) == f"RIHS01_{UPSTREAM_HASHES[name]}"


def test_a_clusters_id_is_its_place_in_the_message(clusters):
    given = [clusters[0], np.empty((0, 3)), clusters[1]]
    message = autoware.feature_objects(given, stamp=7)
    message.feature_objects[2].feature.cluster = clouds.message(clusters[1], 9, clouds.LAYOUTS["unaligned"], big=True)
    cloud = decode_clusters(wire.encode(message))
    points, ids = clouds.flatten(given)
    np.testing.assert_array_equal(xyz_of(cloud), points)
    np.testing.assert_array_equal(cloud.column("cluster_id"), ids)
    assert (cloud.header.frame_id, wire.nanoseconds(cloud.header)) == ("base_link", 7)
    assert decode_clusters(wire.encode(autoware.feature_objects([]))).count == 0


@pytest.mark.parametrize("count", [1, 3])
def test_autowares_clusters_are_kept_however_sparse(count):
    fence = np.array([(x, 0, z) for x in range(20, 45, 4) for z in np.arange(0, 2, 0.1)])
    given = [fence + np.array([0, 5 * number, 0]) for number in range(count)]
    assert all(is_scattered(points.T) for points in given)
    scan = read_scan(decode_clusters(wire.encode(autoware.feature_objects(given))), NodeSettings())
    assert Scene.load().process(scan).grouping.clusters.counts.tolist() == [len(fence)] * count


def test_damaged_clusters_are_refused(car):
    with pytest.raises(CloudError, match="not a readable DetectedObjectsWithFeature"):
        decode_clusters(wire.encode(autoware.feature_objects([car]))[:900])
    with pytest.raises(CloudError, match="x, y and z"):
        decode_clusters(wire.encode(autoware.feature_objects([car], layout=(clouds.XYZ[:2], 8))))


def test_a_bag_of_autowares_clusters_is_tracked(scans, tmp_path):
    entries = [
        ("/clusters", autoware.feature_objects(autoware.clusters_of(scan), autoware.stamp_of(scan)))
        for scan in scans[:2]
    ]
    bag = clouds.write_bag(tmp_path / "bag", entries)
    assert not main(["eval", str(bag), "--out", str(tmp_path / "out")])
    with (tmp_path / "out" / "bag" / "tracks.csv").open() as file:
        assert "car" in {row["label"] for row in csv.DictReader(file)}


@pytest.mark.parametrize("topic", ["autoware/objects", "autoware/tracks"])
def test_road_users_follow_autowares_conventions(topic, scans, frames):
    message = published(topic, frames[-1])
    in_map = topic == "autoware/tracks"
    assert message.header.frame_id == ("map" if in_map else frames[-1].scan.frame_id)
    pose = scans[-1].pose if in_map else np.eye(4)
    users = drives.clear_users(scans[-1])
    assert max(np.linalg.norm(user.velocity) for user in users) > 3
    for user in users:
        center = pose[:3, :3] @ user.box.center + pose[:3, 3]
        item = autoware.nearest_box(message, center)
        assert np.linalg.norm(autoware.position(item) - center) < 0.8
        assert np.linalg.norm(autoware.velocity(item) - pose[:3, :3] @ user.velocity) < 1.5
        assert item.classification[0].label == autoware.LABELS[user.label]
        shares = [entry.probability for entry in item.classification]
        assert shares == sorted(shares, reverse=True)
        assert sum(shares) == pytest.approx(1)
        assert 0.5 < item.existence_probability <= 1
        assert item.kinematics.orientation_availability == drives.object_of(frames[-1], user).trust
        if item.kinematics.orientation_availability == 2:
            assert autoware.rotation(item)[:, 0] @ pose[:3, :3] @ user.box.rotation[:, 0] > 0.9
        for estimate in (item.kinematics.pose_with_covariance, item.kinematics.twist_with_covariance):
            assert np.linalg.eigvalsh(estimate.covariance.reshape(6, 6)).min() > 0


def test_tracks_in_the_map_do_not_depend_on_the_mounting(scans, frames):
    turn = random_turns(np.random.default_rng(1), 1, "any")[0]
    turned = drives.play(Scene.load(up=turn[:, 2]), scans[:1], turn)[0]
    message = published("autoware/tracks", turned)
    assert all(autoware.rotation(item)[2, 2] > 0.99 for item in message.objects)
    expected = np.array([autoware.position(item) for item in published("autoware/tracks", frames[0]).objects])
    distances = [np.linalg.norm(expected - autoware.position(item), axis=1).min() for item in message.objects]
    assert np.median(distances) < 0.2


def test_a_road_user_keeps_its_uuid_and_no_two_objects_share_one(scans, frames):
    messages = [published("autoware/tracks", frame) for frame in frames[-2:]]
    for message in messages:
        assert len({bytes(item.object_id.uuid) for item in message.objects}) == len(message.objects)
    for user in drives.clear_users(scans[-1]):
        center = scans[-1].pose[:3, :3] @ user.box.center + scans[-1].pose[:3, 3]
        assert len({bytes(autoware.nearest_box(message, center).object_id.uuid) for message in messages}) == 1


def test_autoware_is_never_given_a_relative_velocity(scans, frames):
    assert all(item.kinematics.has_twist for item in autoware.boxes(published("autoware/objects", frames[-1])))
    frame = drives.play(Scene.load(), scans[:3], poses=False)[-1]
    assert not OUTPUTS["autoware/tracks"].applies_to(frame)
    found = autoware.boxes(published("autoware/objects", frame))
    assert found
    assert not any(item.kinematics.has_twist or autoware.velocity(item).any() for item in found)


def test_a_hidden_road_user_is_tracked_but_not_detected(frames):
    tracks = frames[-1].tracks
    hidden = replace(frames[-1], tracks=replace(tracks, links=tracks.links[:0]))
    assert not autoware.boxes(published("autoware/objects", hidden))
    assert len(autoware.boxes(published("autoware/tracks", hidden))) == len(tracks) > 0


def test_a_car_on_its_side_gets_a_level_box_round_it(frames):
    tracks = frames[-1].tracks
    roll = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
    rolled = replace(tracks, results=tracks.results.with_columns(rotation=tracks.results.rotation @ roll))
    found = autoware.boxes(published("autoware/tracks", replace(frames[-1], tracks=rolled)))
    sizes = [autoware.vector(item.shape.dimensions) for item in found]
    np.testing.assert_allclose(sizes, tracks.results.size[:, [0, 2, 1]], atol=0.3)
    assert all(autoware.rotation(item)[2, 2] > 0.99 for item in found)


@pytest.mark.parametrize("settings", [{}, {"scene": False}, {"min_score": 1.0}])
def test_every_point_is_in_a_shape_and_both_outputs_have_the_same(settings, scans):
    frame = drives.play(Scene.load(up=(0, 0, 1), **settings), scans[:1])[0]
    cloud = published("footprints", frame)
    polygons = np.split(xyz_of(cloud), np.flatnonzero(np.diff(cloud.column("polygon_id"))) + 1)
    objects = published("autoware/objects", frame).objects
    assert {len(corners) for corners in polygons} == ({4, 8} if frame.objects or "scene" in settings else {8})

    covered = np.zeros(len(frame.scan.points), bool)
    for item, corners in zip(objects, polygons, strict=True):
        half = autoware.vector(item.shape.dimensions) / 2
        local = (frame.scan.points - autoware.position(item)) @ autoware.rotation(item)
        if item.shape.type == 0:
            outline = half * [(1, -1, 0), (1, 1, 0), (-1, 1, 0), (-1, -1, 0)]
            covered |= (np.abs(local) <= half + 0.301).all(1)
        else:
            assert [(entry.label, entry.probability) for entry in item.classification] == [(0, 1)]
            outline = np.array([autoware.vector(point) for point in item.shape.footprint.points])
            covered |= Polygon(outline[:, :2]).contains_points(local[:, :2]) & (np.abs(local[:, 2]) <= half[2])
        bottom = autoware.position(item) + (outline - (0, 0, half[2])) @ autoware.rotation(item).T
        np.testing.assert_allclose(corners, bottom, atol=1e-3)
    assert covered.all()


def test_an_empty_scan_is_answered_so_that_old_obstacles_go():
    frame = Scene.load()(np.empty((0, 3)), pose=np.eye(4))
    counts = [published(topic, frame).count for topic in FOR_PLANNERS[:2]]
    assert counts == [0, 0]
    assert [published(topic, frame).objects for topic in FOR_PLANNERS[2:]] == [[], []]


def test_obstacles_are_all_but_the_ground_and_the_vehicle():
    (scan,) = simulate_drive(seed=4, scans=1, reach=25, own_body=True)
    frame = Scene.load()(scan.points.astype(np.float64))
    class_id = published("points", frame).column("class_id")
    assert (class_id[scan.instances == GROUND] == 254).mean() > 0.95
    assert (class_id[scan.instances == EGO] == 253).mean() > 0.95
    assert (class_id[frame.grouping.members] != 254).all()
    obstacles = xyz_of(published("obstacles", frame))
    assert obstacles.dtype == np.float32
    np.testing.assert_array_equal(obstacles, scan.points[(class_id != 254) & (class_id != 253)])


def test_what_a_producer_left_out_of_its_clusters_is_no_obstacle(clusters):
    points, ids = clouds.flatten(clusters[:3], [-1, 0, 1])
    obstacles = published("obstacles", Scene.load()(points, ids=ids))
    np.testing.assert_array_equal(xyz_of(obstacles), points[ids >= 0])
