"""The real node in another process, and a client that talks to it over DDS."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy

from sct_ros.io import wire
from sct_ros.io.outputs import outputs
from sct_ros.ros.context import message_class
from sct_ros.settings import NodeSettings

OUTPUTS = {output.topic: output.message_type for output in outputs(NodeSettings())}
FOR_EACH_INPUT = ("objects", "points", "markers")
SUBSCRIBER = """
import sys, rclpy
from sensor_msgs.msg import PointCloud2
rclpy.init(args=[])
node = rclpy.create_node("other")
node.create_subscription(PointCloud2, sys.argv[1], lambda _: None, 10, raw=True)
rclpy.spin(node)
"""
_numbers = itertools.count(1)


class Live:
    def __init__(self, *parameters, outputs=FOR_EACH_INPUT, reliable=True, code=None, environment=None):
        self.namespace = f"/t{os.getpid()}_{next(_numbers)}"
        start = ["-c", code] if code else ["-m", "sct_ros.ros.main"]
        arguments = ["--ros-args", "-r", f"__ns:={self.namespace}", *(word for p in parameters for word in ("-p", p))]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, *start, *arguments],
            stdout=self._log,
            stderr=self._log,
            env=os.environ | (environment or {}),
        )
        self.node, self._executor = rclpy.create_node("client", namespace=self.namespace), SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.heard, self.statuses, self._outputs = defaultdict(list), [], outputs
        for name in outputs:
            self.node.create_subscription(
                message_class(OUTPUTS[name]), f"sct/{name}", self.heard[name].append, 2000, raw=True
            )
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._diagnosed, 100)
        self.publisher = self.new_publisher(reliable)

    def __enter__(self):
        try:
            self.until(lambda: self.statuses and self.publisher.get_subscription_count())
            self.pause(0.3)
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(15)
        finally:
            self.process.kill()
            self._executor.shutdown()
            self.node.destroy_node()

    def _diagnosed(self, message):
        self.statuses += [status for status in message.status if status.name.startswith(f"{self.namespace[1:]}/")]

    def new_publisher(self, reliable):
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        return self.node.create_publisher(
            message_class(wire.CLOUD), "clusters", QoSProfile(depth=2000, reliability=policy)
        )

    @contextmanager
    def other_subscriber(self, name):
        """Another process that subscribes to an output of clouds."""
        topic = f"{self.namespace}/sct/{name}"
        with subprocess.Popen([sys.executable, "-c", SUBSCRIBER, topic]) as process:
            try:
                self.until(lambda: self.node.count_subscribers(topic))
                self.pause(1)
                yield process
            finally:
                process.kill()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, f"timed out; the node's log:\n{self.log}\n{self.statuses[-1:]}"
            self._executor.spin_once(timeout_sec=0.02)
        return found

    def pause(self, seconds):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._executor.spin_once(timeout_sec=left)

    def send(self, message):
        self.publisher.publish(message if isinstance(message, bytes) else wire.encode(message))

    def answers(self, name):
        return [wire.decode(raw, OUTPUTS[name]) for raw in self.heard[name]]

    def forget(self):
        for messages in self.heard.values():
            messages.clear()

    def ask(self, message):
        """The outputs for one input."""
        self.forget()
        self.send(message)
        self.until(lambda: all(self.heard[name] for name in self._outputs))
        return {name: self.answers(name)[0] for name in self._outputs}

    def status(self, text=""):
        """The next diagnostic that says `text`."""
        self.statuses.clear()
        return self.until(lambda: next((status for status in self.statuses if text in status.message), None))

    def counts(self):
        self.pause(0.05)
        return {pair.key: pair.value for pair in self.status().values}

    def set(self, name, value):
        client = self.node.create_client(SetParameters, "sct/set_parameters")
        self.until(client.service_is_ready)
        self.pause(0.2)
        call = client.call_async(SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()]))
        self.until(call.done)
        return call.result().results[0]
