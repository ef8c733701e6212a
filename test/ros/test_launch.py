"""The launch files, under the real `ros2 launch`. They run where colcon has installed the package."""

import os
import re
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
from sct_ros.settings import NodeSettings

pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="there is no ros2 command")

LAUNCH = ["ros2", "launch", "sct_ros"]


def output_of(*arguments):
    """Of a launch that ends by itself."""
    command = [*LAUNCH, "classify.launch.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60, check=False)


@pytest.mark.parametrize(("name", "raw"), [("classify", True), ("segment", False)])
def test_a_bag_goes_through_the_launched_node(name, raw, clusters, raw_scan, tmp_path):
    cloud = clouds.lone(raw_scan) if raw else clouds.scan(clusters)
    clouds.write_bag(tmp_path / "bag", [("/lidar", cloud)] * 60)
    node = rclpy.create_node("client")
    heard = []
    node.create_subscription(message_class(wire.DETECTIONS), "/sct/objects", heard.append, 10)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    arguments = ["input:=/launched", f"bag:={tmp_path / 'bag'}", f"segment:={raw}", "up:=[0,0,1.0]", "min_range:=1"]
    with subprocess.Popen([*LAUNCH, f"{name}.launch.py", *arguments]) as launch:
        try:
            deadline = time.monotonic() + 60
            while not heard and launch.poll() is None and time.monotonic() < deadline:
                executor.spin_once(timeout_sec=0.1)
        finally:
            launch.send_signal(signal.SIGINT)
            node.destroy_node()
    assert launch.returncode == 0
    assert "car" in {detection.results[0].hypothesis.class_id for detection in heard[0].detections}


def test_every_parameter_is_an_argument_that_reaches_the_node():
    listed = output_of("--show-args").stdout
    assert all(f"'{name}'" in listed for name in NodeSettings.__struct_fields__)
    refused = output_of("min_range:=-2.5").stdout
    assert re.search(r"sct_node: .*min_range", refused)
    assert refused.count("process started") == 1


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("min_rang:=2.5", "no launch argument 'min_rang'. Did you mean 'min_range'?"),
        ("colour:=red", "no launch argument 'colour'"),
        ("segment:=yes", "segment needs true or false, not 'yes'"),
        ("up:=0,0,z", "up needs a number in each place"),
    ],
)
def test_a_wrong_argument_starts_nothing(argument, message):
    done = output_of(argument)
    assert done.returncode
    assert message in done.stdout
    assert "process started" not in done.stdout


def test_a_node_that_keeps_crashing_is_started_again_three_times():
    command = [*LAUNCH, "classify.launch.py"]
    lines = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as launch:
        for line in launch.stdout:
            lines.append(line)
            if started := re.search(r"process started with pid \[(\d+)\]", line):
                os.kill(int(started[1]), signal.SIGKILL)
            if len(lines) > 50:
                launch.send_signal(signal.SIGINT)
    assert sum("process started" in line for line in lines) == 4
    assert "failed 4 times in a row" in lines[-1]
