"""`sct demo`: a simulated street goes to the real node, in another process, and its answers are read back."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sct_ros.errors import SctError
from sct_ros.evaluation.pictures import from_above
from sct_ros.evaluation.views import Box, View
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, matrices
from sct_ros.io import wire
from sct_ros.io.cloud import decode_cloud, encode_cloud
from sct_ros.io.markers import ARROW_OPACITY
from sct_ros.ros.context import message_class, ros_context
from sct_ros.simulation.objects import Simulated, segmented_street


def run(model: str, seed: int, picture: Path) -> None:
    os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": str(40 + os.getpid() % 50)}
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    with _node(model) as process, ros_context([]):
        truth = segmented_street(seed, reach=28)
        clusters = Clusters.pack([item.points for item in truth])
        columns = dict(zip("xyz", clusters.xyz.astype(np.float32), strict=True))
        columns["cluster_id"] = clusters.spread(np.arange(len(truth), dtype=np.uint32))
        points, markers = _ask(process, encode_cloud(wire.header(time.time_ns(), "lidar"), columns))
        classes = decode_cloud(points).column("class_id")
        boxes = _boxes(wire.decode(markers, wire.MARKERS).markers, classes[clusters.starts])
        _print(truth, boxes)
        named = clusters.spread(np.isin(np.arange(len(truth)), list(boxes)))
        shown = np.vstack([clusters.xyz, np.where(named, classes.astype(int), -1)]).T
        picture.write_bytes(
            from_above(
                [View(f"A simulated street, as the {model} model sees it", shown.tolist(), list(boxes.values()))]
            )
        )
        print(f"The picture is in {picture}")


@contextmanager
def _node(model: str) -> Iterator["subprocess.Popen[bytes]"]:
    command = [sys.executable, "-m", "sct_ros.ros.main", "--ros-args", "-p", f"model:={model}", "-p", "scene:=false"]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def _ask(process: "subprocess.Popen[bytes]", scan: bytes) -> tuple[bytes, bytes]:
    """The node's points and markers. The scan is sent again until discovery is done and both have come."""
    import rclpy

    node, answers = rclpy.create_node("sct_demo"), dict[str, bytes]()
    publisher = node.create_publisher(message_class(wire.CLOUD), "clusters", 1)
    for name, kind in (("points", wire.CLOUD), ("markers", wire.MARKERS)):
        node.create_subscription(
            message_class(kind), f"sct/{name}", lambda raw, name=name: answers.update({name: raw}), 1, raw=True
        )
    node.create_timer(0.5, lambda: publisher.publish(scan))
    deadline = time.monotonic() + 60
    while len(answers) < 2:
        if process.poll() is not None or time.monotonic() > deadline:
            raise SctError("the node did not answer. Run sct doctor.")
        rclpy.spin_once(node, timeout_sec=0.2)
    return answers["points"], answers["markers"]


def _boxes(markers: list[Any], classes: np.ndarray) -> dict[int, Box]:
    """By cluster. Markers are read since they need no vision_msgs, which the ROS wheels lack."""
    boxes = {}
    for box, arrow, name in zip(markers[1::3], markers[2::3], markers[3::3], strict=True):
        place, turn, size = box.pose.position, box.pose.orientation, box.scale
        axes = (matrices((turn.x, turn.y, turn.z, turn.w)) * (size.x, size.y, size.z) / 2).T
        trust = int(np.abs(np.subtract(ARROW_OPACITY, arrow.color.a)).argmin())
        boxes[box.id] = Box(
            name.text.rpartition(" ")[0], int(classes[box.id]), [place.x, place.y, place.z], axes.tolist(), trust
        )
    return boxes


def _print(truth: list[Simulated], boxes: dict[int, Box]) -> None:
    print(f"\n{'cluster':>7} {'points':>7}  {'truth':<11} {'found':<11} heading error")
    right = 0
    for index, item in enumerate(truth):
        box = boxes.get(index)
        found, error = box.label if box else "background", ""
        right += found == item.label
        if box and item.label != "background":
            ahead = np.array(box.axes[0]) / np.linalg.norm(box.axes[0])
            degrees = np.degrees(np.arccos(np.clip(ahead @ about_z(item.box[6])[:, 0], -1, 1)))
            error = f"{degrees:5.1f}°" + ("  (not trusted)", "  (front or back in doubt)", "")[box.trust]
        if box or item.label != "background":
            print(f"{index:>7} {len(item.points):>7}  {item.label:<11} {found:<11} {error}")
    print(f"\n{right} of {len(truth)} clusters are named rightly; those not listed are background.")
