"""For `sct demo`: the real node in another process, and a client that sends it scans."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from sct_ros.errors import SctError
from sct_ros.io import wire
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.outputs import outputs
from sct_ros.ros.context import message_class, ros_context
from sct_ros.scene.pipeline import Pipeline, load_all_kernels
from sct_ros.settings import PipelineSettings

# The outputs that need no vision_msgs, which the ROS wheels lack.
TOPICS = {"view": wire.CLOUD, "markers": wire.MARKERS, "velocities": wire.CLOUD}
_PATIENCE = 120.0  # seconds for an answer, or for the node to start

Ask = Callable[[bytes], dict[str, bytes]]  # from a serialised scan to the message on each of `TOPICS`


@contextmanager
def connect(model: str) -> Iterator[Ask]:
    """The real node; or, where there is no rclpy, the node's own pipeline in this process."""
    load_all_kernels()
    if importlib.util.find_spec("rclpy"):
        with _node_process(model) as process, ros_context([]):
            yield _Client(process).ask
        return
    print("There is no ROS here, so the node's pipeline runs in this process.")
    settings = PipelineSettings(model=model)
    encoders = {output.topic: output.encode for output in outputs(settings)}
    with closing(Pipeline(settings)) as pipeline:

        def ask(scan: bytes) -> dict[str, bytes]:
            frame = pipeline.scene.process(pipeline.read(decode_cloud(scan)))
            return {topic: encoders[topic](frame) for topic in TOPICS}

        yield ask


@contextmanager
def _node_process(model: str) -> Iterator["subprocess.Popen[bytes]"]:
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(40 + os.getpid() % 50)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    # The node's advice on message packages and socket buffers is for a robot, and says nothing about the demo.
    command = [sys.executable, "-m", "sct_ros.ros.main", "--ros-args", "--log-level", "error"]
    if model:
        command += ["-p", f"model:={model}"]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


class _Client:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        import rclpy

        self._process = process
        self._node = rclpy.create_node("sct_demo")
        self._spin = partial(rclpy.spin_once, self._node, timeout_sec=0.1)
        self._answers: dict[str, bytes] = {}
        self._publisher = self._node.create_publisher(message_class(wire.CLOUD), "clusters", 1)
        for topic, message_type in TOPICS.items():
            keep = partial(self._keep, topic)
            self._node.create_subscription(message_class(message_type), f"sct/{topic}", keep, 10, raw=True)
        self._wait(self._publisher.get_subscription_count)

    def ask(self, scan: bytes) -> dict[str, bytes]:
        """The node builds an output only once it has discovered its subscriber, so a scan may need sending again."""
        for _ in range(10):
            self._answers = {}
            self._publisher.publish(scan)
            if self._wait(lambda: self._answers, _PATIENCE / 10) and self._wait(self._has_all, _PATIENCE / 40):
                return self._answers
        raise SctError("the node did not answer. Run sct doctor.")

    def _keep(self, topic: str, raw: bytes) -> None:
        self._answers[topic] = raw

    def _has_all(self) -> bool:
        return len(self._answers) == len(TOPICS)

    def _wait(self, condition: Callable[[], object], seconds: float = _PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            if self._process.poll() is not None:
                raise SctError("the node has ended. Run sct doctor.")
            self._spin()
        return bool(condition())
