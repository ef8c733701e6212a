"""The node: clouds in; objects, points, markers and diagnostics out."""

import time
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from sct_ros.errors import CloudError, SctError
from sct_ros.io import transforms, wire
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.outputs import Builder, builders
from sct_ros.ros import parameters
from sct_ros.ros.backlog import Backlog, Waiting
from sct_ros.ros.context import message_class
from sct_ros.ros.health import Health
from sct_ros.ros.listener import Listener
from sct_ros.runtime.pipeline import Pipeline
from sct_ros.settings import NodeSettings

MAX_FAILURES = 5  # back-end errors in a row that end the process
OUTPUT_DEPTH = 400  # the answers to a burst must fit
_GATHER = 0.05  # the longest time in seconds for which input is taken before a batch is computed


class SctNode(Node):
    def __init__(self) -> None:
        super().__init__("sct")
        self._settings = parameters.declare(self, self._reconfigure)
        self._pipeline = Pipeline(self._settings)
        self._backlog, self._health = Backlog(), Health(self)
        self._failures, self._callbacks, self._backend_line = 0, 0, ""
        manifest = self._pipeline.recognizer.manifest
        self.get_logger().info(f"model: {manifest.name}; licence: {manifest.licence}")
        self._log_backend()

        self._outputs: list[tuple[Publisher, Builder]] = []
        for topic, (name, build) in builders(self._settings.marker_lifetime).items():
            if kind := message_class(name):
                self._outputs.append((self.create_publisher(kind, f"~/{topic}", OUTPUT_DEPTH), build))
            else:
                self.get_logger().warning(f"~/{topic} is not published: {_missing(name)}")
        rehearsal = self._pipeline.rehearse()
        for _, build in self._outputs:
            build(*rehearsal)
        if self._pipeline.transforms:
            self._follow_transforms(self._pipeline.transforms)
        self._listener = Listener(self, "clusters", self._settings.reliability, self._receive)
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def serve(self) -> bool:
        """Work until shutdown. Returns False if the back end kept failing."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        while self.context.ok() and self._failures < MAX_FAILURES:
            executor.spin_once(timeout_sec=0 if self._backlog else None)
            if self._backlog:
                self._gather(executor)
                self._answer()
        if self._failures < MAX_FAILURES:
            return True
        time.sleep(0.3)  # for the last diagnostic to leave
        return False

    def _gather(self, executor: SingleThreadedExecutor) -> None:
        """Take all that has arrived: a burst then makes one batch, and a scan that is overtaken shows as such."""
        idle, until = 0, time.monotonic() + _GATHER
        while idle < 2 and time.monotonic() < until:  # one idle spin only ends the executor's last round
            before = self._callbacks
            executor.spin_once(timeout_sec=0)
            idle = idle + 1 if before == self._callbacks else 0

    def close(self) -> None:
        self._pipeline.recognizer.close()
        self.destroy_node()

    def _receive(self, raw: bytes) -> None:
        self._callbacks += 1
        self._health.counts["received"] += 1
        self._health.last_input = now = time.monotonic()
        try:
            cloud = decode_cloud(raw)
        except CloudError as error:
            self._refuse(error)
        else:
            self._backlog.add(Waiting(cloud, self._pipeline.reader.is_whole(cloud), now))

    def _answer(self) -> None:
        jobs, times = [], []
        for item in self._backlog.take(overdue=time.monotonic() - self._settings.latency_budget_ms / 2e3):
            try:
                jobs.append(self._pipeline.read(item.cloud))
                times.append(item.since)
            except CloudError as error:
                self._refuse(error)
        if self._backlog.dropped > self._health.counts["dropped"]:
            self._health.counts["dropped"] = self._backlog.dropped
            self._health.warn(f"overloaded: {self._backlog.dropped} inputs have been dropped in favour of newer ones")
        try:
            answers = self._pipeline.run(jobs)
        except Exception as error:  # a driver or library can raise anything, and the next scan may well succeed
            self._fail(error, len(jobs))
            return
        wanted = [(publisher, build) for publisher, build in self._outputs if publisher.get_subscription_count()]
        for (scan, _), results, since in zip(jobs, answers, times, strict=True):
            if results.score.any():  # only then has the back end run
                self._failures = 0
            if scan.warning:
                self._health.warn(scan.warning)
            for publisher, build in wanted:
                publisher.publish(build(scan, results))
            self._health.answered(since)

    def _refuse(self, error: CloudError) -> None:
        self._health.counts["refused"] += 1
        self._health.warn(f"refused: {error}")

    def _fail(self, error: Exception, inputs: int) -> None:
        self._failures += 1
        self._health.counts["failed"] += inputs
        self._health.warn(f"the back end failed: {error}")
        if self._failures >= MAX_FAILURES:
            text = f"the back end failed {MAX_FAILURES} times in a row, so the node is ending: {error}"
            self.get_logger().error(text)
            self._report(text)

    def _report(self, error: str = "") -> None:
        self._callbacks += 1
        self._log_backend()
        recognizer, silence = self._pipeline.recognizer, time.monotonic() - self._health.last_input
        if mismatch := self._listener.review():
            self._health.warn(mismatch)
        standing = [recognizer.backend.note] if recognizer.backend.building else []
        if silence > self._settings.input_timeout:
            standing.append(f"no input on {self._listener.topic} for {silence:.0f} s")
        about = {
            "model": recognizer.manifest.name,
            "backend": recognizer.backend.name,
            "backend_note": recognizer.backend.note,
        }
        self._health.publish(about, self._settings.latency_budget_ms, standing, error)

    def _log_backend(self) -> None:
        backend = self._pipeline.recognizer.backend
        line = f"back end: {backend.name}" + (f" ({backend.note})" if backend.note else "")
        if line != self._backend_line:
            self._backend_line = line
            self.get_logger().info(line)

    def _reconfigure(self, settings: NodeSettings) -> None:
        self._settings = settings
        self._pipeline.min_score = settings.min_score

    def _follow_transforms(self, tree: transforms.Transforms) -> None:
        if not (kind := message_class(wire.TRANSFORMS)):
            raise SctError(f"gravity_frame needs TF: {_missing(wire.TRANSFORMS)}")

        def heard(static: bool, raw: bytes) -> None:
            self._callbacks += 1
            try:
                tree.add(raw, static)
            except CloudError as error:
                self._health.warn(str(error))

        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        moving = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        for topic, static in transforms.TOPICS.items():
            self.create_subscription(kind, topic, partial(heard, static), latched if static else moving, raw=True)


def _missing(name: str) -> str:
    package = name.partition("/")[0]
    return f"{package} is not installed. Run: sudo apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
