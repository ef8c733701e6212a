"""Tracks from the live node, beside those of `sct eval` and of the `Scene` API."""

import csv
import signal
from pathlib import Path

import clouds
import numpy as np
import pytest
from live import Live
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import Marker, MarkerArray

from sct_ros import Scene
from sct_ros.cli.main import main
from sct_ros.io import transforms, wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import read_cloud
from sct_ros.ros.context import message_class
from sct_ros.scene.segmentation import Segmenter
from sct_ros.simulation.drive import simulate_drive

MOUNT = np.array([[0.0, -1, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1.7], [0, 0, 0, 1]])  # from the LiDAR to the vehicle
TRACK_OUTPUTS = ["tracks", "velocities", "markers"]


@pytest.fixture(scope="module")
def drive():
    return [(scan.points, scan.stamp, scan.pose) for scan in simulate_drive(4, 8, reach=25)]


@pytest.fixture
def real_drive(data):
    stored = np.load(data / "drives" / "val" / "kitti_0005.npz")
    offsets = stored["offsets"][:21]
    points = np.cumsum(stored["steps"][:, : offsets[-1]], axis=1, dtype="i2").T.astype("f4") / 100
    return list(zip(np.split(points, offsets[1:-1]), 1.7e9 + stored["stamp"], stored["pose"], strict=False))


def record(path, drive, messages_of):
    """Each scan's transform is recorded just after it, as an odometry that works from the scans sends it."""
    entries = [("/tf_static", clouds.pose_transform("vehicle", "roof", MOUNT))]
    times = [round(drive[0][1] * 1e9) - 10**8]
    for points, seconds, pose in drive:
        stamp = round(seconds * 1e9)
        entries += [("/clusters", message) for message in messages_of(points, stamp)]
        entries.append(("/tf", clouds.pose_transform("odom", "vehicle", pose @ np.linalg.inv(MOUNT), stamp)))
        times += range(stamp, stamp + len(entries) - len(times))
    return clouds.write_bag(path, entries, times=times)


def play(bag, node):
    """Scan by scan, so that a busy machine drops none."""
    publishers = {"/clusters": node.publisher}
    for topic, static in transforms.TOPICS.items():
        qos = QoSProfile(
            depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL if static else DurabilityPolicy.VOLATILE
        )
        publishers[topic] = node.node.create_publisher(message_class(wire.TRANSFORMS), topic, qos)
    node.until(lambda: all(publisher.get_subscription_count() for publisher in publishers.values()))
    node.pause(1)
    scans = 0
    for message in Bag(bag).messages(publishers):
        publishers[message.topic].publish(message.data)
        if message.topic == "/tf_static":
            node.pause(0.3)
        elif message.topic == "/tf":
            scans += 1
            node.until(lambda scans=scans: len(node.heard["tracks"]) == len(node.heard["velocities"]) == scans)


def tracks_of(node):
    """A row for each object of each scan: its track, its label, and its centre and velocity."""
    rows = []
    for tracks, velocities in zip(node.answers("tracks"), node.answers("velocities"), strict=True):
        cloud = read_cloud(velocities)
        for row, detection in enumerate(tracks.detections):
            center = detection.bbox.center.position
            assert cloud.column("track_id")[row] == int(detection.id)
            assert cloud.column("x")[row] == pytest.approx(center.x, abs=1e-4)
            velocity = [cloud.column(name)[row] for name in ("vx", "vy", "vz")]
            numbers = pytest.approx([center.x, center.y, center.z, *velocity], abs=2e-3)
            rows.append((int(detection.id), detection.results[0].hypothesis.class_id, numbers))
    return rows


def replayed_tracks(bag, out):
    assert main(["eval", str(bag), "--out", str(out)]) == 0
    rows = list(csv.DictReader((out / bag.name / "tracks.csv").read_text().splitlines()))
    assert {row["relative"] for row in rows[-3:]} == {"0"}
    names = ("x", "y", "z", "vx", "vy", "vz")
    return [(int(row["track"]), row["label"], [float(row[name]) for name in names]) for row in rows]


@pytest.mark.parametrize("source", ["drive", "real_drive"])
def test_a_drive_with_tf_gives_the_same_tracks_live_in_replay_and_in_the_api(source, request, tmp_path):
    drive = request.getfixturevalue(source)
    bag = record(tmp_path / "drive", drive, lambda points, stamp: [clouds.lone(points, stamp=stamp, frame="roof")])
    with Live(outputs=TRACK_OUTPUTS) as node:
        play(bag, node)
        assert node.counts()["velocities"] == "over the ground"
    live = tracks_of(node)
    assert len(live) > 2 * len(drive)
    assert live[0][0] == 1
    assert replayed_tracks(bag, tmp_path / "out") == live
    assert Bag(tmp_path / "out" / "drive" / "results").counts["/sct/tracks"] == len(drive)

    scene = Scene.load()
    objects = [scene(points, stamp=stamp, pose=pose).objects for points, stamp, pose in drive]
    assert [(item.track, item.label, [*item.center, *item.velocity]) for each in objects for item in each] == live
    markers = deserialize_message(node.heard["markers"][-1], MarkerArray).markers
    assert [(marker.id, marker.text) for marker in markers if marker.type == Marker.TEXT_VIEW_FACING] == [
        (item.track, f"{item.label} #{item.track} {np.linalg.norm(item.velocity):.1f} m/s") for item in objects[-1]
    ]


def test_bursts_keep_their_own_answers_and_give_the_tracks_of_replay(drive, tmp_path):
    def burst(points, stamp):
        ids = Segmenter()(points).ids
        largest = np.argsort(-np.bincount(ids[ids >= 0]))[:20]
        return [
            clouds.lone(points[ids == id_], stamp=stamp + at * 10**6, frame="roof") for at, id_ in enumerate(largest)
        ]

    bag = record(tmp_path / "bursts", drive[:5], burst)
    with Live(outputs=["objects", *TRACK_OUTPUTS]) as node:
        play(bag, node)
        counts = node.counts()
    assert len(node.heard["objects"]) == len(node.heard["markers"]) == int(counts["answered"]) == 100
    live = tracks_of(node)
    assert len({track for track, *_ in live}) < len(live) / 2
    assert replayed_tracks(bag, tmp_path / "out") == live


def test_a_missing_fixed_frame_is_reported_and_the_scan_is_answered(clusters):
    with Live("fixed_frame:=nowhere", outputs=["tracks"]) as node:
        assert node.ask(clouds.scan(clusters))["tracks"].detections
        status = node.status("no transform from 'lidar' to the fixed frame 'nowhere'")
    assert {pair.key: pair.value for pair in status.values}["velocities"] == "relative to the sensor"


def test_a_frozen_subscriber_does_not_grow_the_node():
    def megabytes():
        return int(Path(f"/proc/{node.process.pid}/statm").read_text().split()[1]) * 4096 / 1e6

    noise = np.random.default_rng(0).uniform(1, 5, (60_000, 3))  # in no cluster: cheap to judge, but 1.2 MB to publish
    layout = [*clouds.XYZ, ("cluster_id", "i4", 12)], 16
    scan = wire.encode(clouds.message(noise, -1, layout))
    with Live("scene:=false", outputs=["objects"]) as node, node.other_subscriber("points") as subscriber:
        subscriber.send_signal(signal.SIGSTOP)
        sizes = []
        for count in (40, 100):
            for _ in range(count):
                node.ask(scan)
            sizes.append(megabytes())
    assert sizes[1] - sizes[0] < 30
