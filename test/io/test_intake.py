"""Poses from TF, the wait for them, and bursts. Times are in milliseconds here."""

import clouds
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from sct_ros.errors import CloudError
from sct_ros.io import wire
from sct_ros.io.cloud import read_cloud
from sct_ros.io.intake import Intake
from sct_ros.io.transforms import PoseBuffer
from sct_ros.settings import PipelineSettings

MS = 10**6
START = 100_000


def driving(ms):
    """At 10 m/s, turning at 30° a second."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("z", 0.03 * (ms - START), degrees=True).as_matrix()
    pose[0, 3] = 0.01 * (ms - START)
    return pose


def odometry(ms, pose=None):
    return wire.encode(clouds.pose_transform("odom", "lidar", driving(ms) if pose is None else pose, ms * MS))


def blob(place, count=30):
    return np.random.default_rng(place).uniform(0, 1, (count, 3)) + (5 + 2 * (place % 15), 2 * (place // 15), 0)


@given(st.integers(0, 2**32 - 1))
def test_poses_are_interpolated_through_any_tree(seed):
    rng = np.random.default_rng(seed)
    poses = np.tile(np.eye(4), (4, 1, 1))
    poses[:, :3, :3] = Rotation.random(4, seed).as_matrix()
    poses[:, :3, 3] = rng.normal(0, 10, (4, 3))
    first, second, mount, origin = poses
    buffer = PoseBuffer()
    buffer.add(wire.encode(clouds.pose_transform("base", "lidar", mount)), static=True)
    buffer.add(wire.encode(clouds.pose_transform("map", "/odom", origin)), static=True)
    for ms, pose in [(START, first), (START + 100, second)][:: rng.choice([-1, 1])]:
        buffer.add(wire.encode(clouds.pose_transform("map", "base", pose, ms * MS)), static=False)

    ms = int(rng.integers(101))
    between = first + ms / 100 * (second - first)
    between[:3, :3] = Slerp([0, 100], Rotation.from_matrix(poses[:2, :3, :3]))(ms).as_matrix()
    found = buffer.lookup("/lidar", "odom", (START + ms) * MS)
    np.testing.assert_allclose(found.pose, np.linalg.inv(origin) @ between @ mount, atol=1e-6)
    assert found.final


def test_a_pose_is_carried_on_briefly_and_time_may_start_again():
    buffer = PoseBuffer()
    for ms in range(START, START + 3001, 20):
        buffer.add(odometry(ms), static=False)
    ahead = buffer.lookup("lidar", "odom", (START + 3200) * MS)
    np.testing.assert_allclose(ahead.pose, driving(START + 3200), atol=1e-6)
    assert not ahead.final
    assert buffer.lookup("lidar", "odom", (START + 3300) * MS) is None
    np.testing.assert_allclose(buffer.lookup("lidar", "odom", 0).pose, driving(START + 3000), atol=1e-6)

    for ms in (START + 5, START + 105):
        buffer.add(odometry(ms, np.eye(4)), static=False)
    np.testing.assert_allclose(buffer.lookup("lidar", "odom", (START + 50) * MS).pose, np.eye(4), atol=1e-9)


def test_a_loop_in_the_tree_and_a_broken_transform_do_no_harm():
    buffer = PoseBuffer()
    for parent, child, quaternion in [("a", "b", (0, 0, 0, 1)), ("b", "a", (0, 0, 0, 1)), ("a", "c", (0, 0, 0, 0))]:
        buffer.add(wire.encode(clouds.transform(parent, child, quaternion)), static=True)
    assert buffer.lookup("a", "c", 0) is None


def add_scan(intake, ms, now):
    intake.add_cloud(read_cloud(clouds.scan([blob(0)], stamp=ms * MS)), now * MS)


def test_a_scan_waits_for_the_transform_after_its_stamp_but_not_for_long():
    intake = Intake(PipelineSettings())
    intake.add_transforms(odometry(START), static=False)
    add_scan(intake, START + 30, now=0)
    assert not list(intake.ready(40 * MS))
    intake.add_transforms(odometry(START + 100), static=False)
    (scan,) = intake.ready(41 * MS)
    np.testing.assert_allclose(scan.pose, driving(START + 30), atol=1e-6)

    add_scan(intake, START + 130, now=100)
    (late,) = intake.ready(181 * MS)
    np.testing.assert_allclose(late.pose, driving(START + 130), atol=1e-6)
    add_scan(intake, START + 900, now=900)
    (lost,) = intake.ready(981 * MS)
    assert lost.pose is None
    assert "velocities are relative" in lost.warnings[0]


@pytest.mark.parametrize(("fixed_frame", "warnings"), [("", 0), ("map", 1)])
def test_without_tf_scans_are_not_held_up_and_only_a_named_frame_is_missed(fixed_frame, warnings):
    intake = Intake(PipelineSettings(fixed_frame=fixed_frame))
    add_scan(intake, START, now=0)
    assert len(list(intake.ready(100 * MS))) == 1
    add_scan(intake, START + 100, now=100)
    (scan,) = intake.ready(100 * MS)
    assert (scan.pose, len(scan.warnings)) == (None, warnings)


def test_up_follows_the_gravity_frame_and_is_never_guessed():
    intake = Intake(PipelineSettings(gravity_frame="/odom", scene=False))
    add_scan(intake, START, now=0)
    (refusal,) = intake.ready(251 * MS)
    assert isinstance(refusal, CloudError)
    for ms, roll in ((START, 0), (START + 1000, 30)):
        turn = Rotation.from_euler("x", roll, degrees=True).as_quat()
        intake.add_transforms(wire.encode(clouds.transform("odom", "lidar", turn, ms * MS)), static=False)
    add_scan(intake, START + 500, now=300)
    (scan,) = intake.ready(300 * MS)
    assert scan.up == pytest.approx([0, np.sin(np.radians(15)), np.cos(np.radians(15))])


@pytest.mark.parametrize("size", [1, 40, 98, 100, 190])
@pytest.mark.parametrize(
    "stamp_of",
    [lambda scan, _: START + 100 * scan, lambda scan, place: START + 100 * scan + place, lambda *_: 0],
    ids=["one stamp", "pcl_ros", "zero"],
)
def test_bursts_are_told_apart_however_they_are_stamped(size, stamp_of):
    """They all arrive at once, as they do after the node was busy."""
    intake = Intake(PipelineSettings())
    for scan in range(3):
        for place in range(size):
            cloud = clouds.lone(blob(place) + (0.1 * scan, 0, 0), stamp=stamp_of(scan, place) * MS)
            intake.add_cloud(read_cloud(cloud), now=0)
    scans = list(intake.ready(100 * MS))
    assert [scan.assembled for scan in scans] == ([False] * size + [True]) * 3
    for number, whole in enumerate(scans[size :: size + 1]):
        assert (whole.stamp, whole.ids.max(), len(whole.points)) == (stamp_of(number, 0) * MS, size - 1, 30 * size)
    assert not intake.is_pending


def test_each_frame_has_its_own_burst_which_a_pause_ends():
    intake = Intake(PipelineSettings())
    for place in range(6):
        intake.add_cloud(read_cloud(clouds.lone(blob(place), frame="ab"[place % 2])), now=100 * MS * (place > 0))
    assert not any(scan.assembled for scan in intake.ready(100 * MS) if scan.frame_id == "b")
    assert sorted((scan.frame_id, len(scan.points)) for scan in intake.ready(161 * MS)) == [("a", 90), ("b", 90)]


def test_a_patch_of_ground_among_clusters_is_a_cluster():
    patch = read_cloud(clouds.lone(np.random.default_rng(0).uniform((3, -6, -1.7), (15, 6, -1.6), (3000, 3))))
    intake = Intake(PipelineSettings(scene=False))
    for cloud in (patch, read_cloud(clouds.lone(blob(0))), patch):
        intake.add_cloud(cloud, now=0)
    assert [scan.whole for scan in intake.ready(0)] == [True, False, False]
