"""The launch files, under the real `ros2 launch`. They run where colcon has installed the package."""

import shutil
import signal
import subprocess
import time

import clouds
import pytest
import rclpy
from rclpy.executors import SingleThreadedExecutor

from sct_ros.io import wire
from sct_ros.ros.context import message_class

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="there is no ros2 command")


@pytest.mark.parametrize(("name", "raw"), [("classify", True), ("segment", False)])
def test_a_bag_goes_through_the_launched_node(name, raw, clusters, raw_scan, tmp_path):
    cloud = clouds.lone(raw_scan) if raw else clouds.scan(clusters)
    clouds.write_bag(tmp_path / "bag", [("/lidar", cloud)] * 60)
    node, executor, heard = rclpy.create_node("client"), SingleThreadedExecutor(), []
    node.create_subscription(message_class(wire.DETECTIONS), "/sct/objects", heard.append, 10)
    executor.add_node(node)
    command = ["ros2", "launch", "sct_ros", f"{name}.launch.py", "input:=/launched", f"bag:={tmp_path / 'bag'}"]
    with subprocess.Popen([*command, f"segment:={raw}"]) as launch:
        try:
            deadline = time.monotonic() + 60
            while not heard and launch.poll() is None and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.1)
        finally:
            launch.send_signal(signal.SIGINT)
            node.destroy_node()
    assert launch.returncode == 0
    assert "car" in {detection.results[0].hypothesis.class_id for detection in heard[0].detections}
