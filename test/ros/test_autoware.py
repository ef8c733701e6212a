"""Autoware's messages through the live node. The client writes and reads them with rclpy's generated code."""

import shutil
import signal
import subprocess
import sys
import time

import autoware_messages as autoware
import clouds
import drives
import numpy as np
import pytest
import rclpy
from live import Live
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message

from sct_ros.io import wire
from sct_ros.ros.context import message_class

WITHOUT_AUTOWARE = """
import sys
sys.modules.update(dict.fromkeys(["autoware_perception_msgs.msg", "tier4_perception_msgs.msg"]))
from sct_ros.ros.main import main
sys.exit(main())
"""
needs_autoware = pytest.mark.skipif(
    not message_class(wire.FEATURE_OBJECTS), reason="Autoware's messages are not installed"
)


class AutowareClient(Live):
    def new_publisher(self, _reliable):
        return self.node.create_publisher(message_class(wire.FEATURE_OBJECTS), "clusters", 1)

    def last(self, name, message_type):
        return deserialize_message(self.heard[name][-1], message_class(message_type))


@needs_autoware
def test_clusters_go_in_and_detected_and_tracked_objects_come_out():
    scans = drives.segmented_drive()[:10]
    parameters = ["input_type:=autoware", "fixed_frame:=map", "gravity_frame:=base_link"]
    with AutowareClient(*parameters, outputs=["autoware/objects", "autoware/tracks"]) as live:
        transforms = live.node.create_publisher(message_class(wire.TRANSFORMS), "/tf", 100)
        live.until(transforms.get_subscription_count)
        live.pause(0.5)
        for scan in scans:
            transforms.publish(wire.encode(autoware.transform(scan)))
        live.pause(0.2)
        for scan in scans:
            raw = wire.encode(autoware.feature_objects(autoware.clusters_of(scan), autoware.stamp_of(scan)))
            live.forget()
            live.publisher.publish(deserialize_message(raw, message_class(wire.FEATURE_OBJECTS)))
            live.until(lambda: live.heard["autoware/objects"] and live.heard["autoware/tracks"])
        detected = live.last("autoware/objects", wire.DETECTED_OBJECTS)
        tracked = live.last("autoware/tracks", wire.TRACKED_OBJECTS)

    user = max(drives.clear_users(scans[-1]), key=lambda user: np.linalg.norm(user.velocity))
    for message, frame_id, pose in [(detected, "base_link", np.eye(4)), (tracked, "map", scans[-1].pose)]:
        assert (message.header.frame_id, wire.nanoseconds(message.header)) == (frame_id, autoware.stamp_of(scans[-1]))
        center = pose[:3, :3] @ user.box.center + pose[:3, 3]
        item = autoware.nearest_box(message, center)
        assert item.classification[0].label == autoware.LABELS[user.label]
        assert np.linalg.norm(autoware.position(item) - center) < 0.8
        assert np.linalg.norm(autoware.velocity(item) - pose[:3, :3] @ user.velocity) < 1.5
        assert {len(item.shape.footprint.points) for item in message.objects} == {0, 8}


@needs_autoware
@pytest.mark.skipif(not shutil.which("ros2"), reason="there is no ros2 command")
def test_the_launch_file_answers_on_autowares_topics(tmp_path):
    entries = []
    for scan in drives.segmented_drive():
        clusters = autoware.feature_objects(autoware.clusters_of(scan), autoware.stamp_of(scan))
        entries += [("/tf", autoware.transform(scan)), ("/recorded", clusters)]
    clouds.write_bag(tmp_path / "bag", entries)
    node = rclpy.create_node("client")
    detected = []
    tracked = []
    clustering = "/perception/object_recognition/detection/clustering"
    node.create_subscription(message_class(wire.DETECTED_OBJECTS), f"{clustering}/objects", detected.append, 1)
    node.create_subscription(message_class(wire.TRACKED_OBJECTS), "/tracked", tracked.append, 1)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    arguments = ["autoware.launch.py", f"bag:={tmp_path / 'bag'}", "autoware_tracks:=/tracked"]
    with subprocess.Popen(["ros2", "launch", "sct_ros", *arguments]) as launch:
        try:
            deadline = time.monotonic() + 90
            while not (detected and tracked) and launch.poll() is None and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.1)
            assert node.count_subscribers(f"{clustering}/clusters")
        finally:
            launch.send_signal(signal.SIGINT)
            node.destroy_node()
    assert launch.returncode == 0
    for message, frame_id in [(detected[0], "base_link"), (tracked[0], "map")]:
        assert message.header.frame_id == frame_id
        assert autoware.LABELS["car"] in {item.classification[0].label for item in message.objects}


def test_without_autoware_the_planners_outputs_come_and_nothing_is_said(raw_scan):
    with Live(code=WITHOUT_AUTOWARE, outputs=["obstacles", "footprints"]) as live:
        answer = live.ask(clouds.lone(raw_scan))
        assert 0 < answer["obstacles"].width < len(raw_scan)
        assert answer["footprints"].width
        assert "autoware" not in live.log.lower()


def test_asking_for_autoware_without_its_packages_is_an_error():
    command = [sys.executable, "-c", WITHOUT_AUTOWARE, "--ros-args", "-p", "input_type:=autoware"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 2
    assert "tier4_perception_msgs is not installed" in done.stderr
