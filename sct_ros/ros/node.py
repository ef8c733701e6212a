"""The node: clouds and transforms in; objects, tracks, points, markers and diagnostics out."""

import time
from functools import partial

from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from sct_ros.compiled.loading import BackgroundLoader
from sct_ros.errors import CloudError, SctError
from sct_ros.io import transforms, wire
from sct_ros.io.inputs import INPUTS, Input
from sct_ros.io.outputs import outputs
from sct_ros.ros import dds, parameters
from sct_ros.ros.backlog import Backlog
from sct_ros.ros.context import message_class
from sct_ros.ros.health import Health
from sct_ros.ros.listener import Listener
from sct_ros.ros.outlet import Outlet
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import NodeSettings
from sct_ros.tracks import Frame

MAX_FAILURES = 5  # back-end errors in a row that end the process
_GATHER = 0.05  # seconds for which input is taken before a batch is computed, unless whole scans keep coming
_LONGEST_GATHER = 2.0  # seconds, even then
_LARGE_CLOUD = 500_000  # bytes, over which a small socket buffer loses clouds
_POLL = 0.005  # seconds between looks at a scan that waits for TF, or at a burst that may be over


class SctNode(Node):
    """Callbacks only read what arrives. `serve` computes between them, so that it can batch and drop."""

    def __init__(self) -> None:
        super().__init__("sct")
        self._settings = parameters.declare(self, self._reconfigure)
        (source,) = [source for source in INPUTS if source.name == self._settings.input_type]
        if not message_class(source.message_type):
            raise SctError(f"input_type is {source.name}, but {_missing(source.message_type)}")
        self._pipeline = Pipeline(self._settings)
        self._backlog = Backlog()
        self._health = Health(self)
        self._failures = 0  # of the back end, in a row
        self._callbacks = 0  # how many have run, which tells an idle spin from a busy one
        self._whole_scans = 0  # how many have been read
        self._relative_velocities: bool | None = None  # of the last frame with tracks
        self._logged_backends: list[str] = []
        self._socket_warning = dds.socket_buffer_warning()
        self._had_large_cloud = False
        manifest = self._pipeline.scene.recognizer.manifest
        self.get_logger().info(f"model: {manifest.name}; licence: {manifest.licence}")
        self._log_backends()
        if self._socket_warning:
            self.get_logger().warning(self._socket_warning)

        self._outlets = self._advertise()
        self._loader = BackgroundLoader()
        self._warm_up()
        if self._pipeline.intake.uses_transforms:
            self._follow_transforms()
        self._listener = Listener(self, source, self._settings.reliability, partial(self._receive, source))
        self.create_timer(1.0, self._report, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def serve(self) -> bool:
        """Work until shutdown. Returns False if the back end kept failing."""
        executor = SingleThreadedExecutor()
        executor.add_node(self)
        while self.context.ok() and self._failures < MAX_FAILURES:
            if not self._backlog:
                executor.spin_once(timeout_sec=_POLL if self._pipeline.intake.is_pending else None)
            if self._backlog or self._pipeline.intake.is_pending:
                self._gather(executor)
                self._queue_ready_scans()
            if self._backlog:
                self._answer()
        if self._failures < MAX_FAILURES:
            return True
        time.sleep(0.3)  # for the last diagnostic to leave
        return False

    def close(self) -> None:
        self._pipeline.close()
        self.destroy_node()

    def _advertise(self) -> list[Outlet]:
        outlets = []
        unavailable: dict[str, list[str]] = {}  # topics, by what they lack
        for output in outputs(self._settings, self._settings.marker_lifetime):
            if kind := message_class(output.message_type):
                outlets.append(Outlet(self, output, kind))
            elif not output.optional:
                unavailable.setdefault(_missing(output.message_type), []).append(f"~/{output.topic}")
        for reason, topics in unavailable.items():
            self.get_logger().warning(f"nothing is published on {' or '.join(topics)}: {reason}")
        return outlets

    def _warm_up(self) -> None:
        if self._loader.is_compiling:  # it would only delay the first result
            return
        frame = self._pipeline.warm_up()
        for output in outputs(self._settings):
            if output.applies_to(frame):
                output.encode(frame)

    def _follow_transforms(self) -> None:
        kind = message_class(wire.TRANSFORMS)
        if not kind:
            if self._settings.gravity_frame or self._settings.fixed_frame:
                raise SctError(f"gravity_frame and fixed_frame need TF: {_missing(wire.TRANSFORMS)}")
            return
        latched = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        moving = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
        for topic, static in transforms.TOPICS.items():
            heard = partial(self._receive_transforms, static)
            self.create_subscription(kind, topic, heard, latched if static else moving, raw=True)

    def _receive(self, source: Input, raw: bytes) -> None:
        self._callbacks += 1
        self._health.received()
        self._had_large_cloud |= len(raw) > _LARGE_CLOUD
        now = time.monotonic_ns()
        try:
            self._whole_scans += self._pipeline.intake.add_cloud(source.decode(raw), now)
        except CloudError as error:
            self._health.refused(error)

    def _receive_transforms(self, static: bool, raw: bytes) -> None:
        self._callbacks += 1
        try:
            self._pipeline.intake.add_transforms(raw, static)
        except CloudError as error:
            self._health.warn(str(error))

    def _gather(self, executor: SingleThreadedExecutor) -> None:
        """Take all that has arrived: a burst then makes one batch, and a scan that is overtaken shows as such.

        Whole scans that were left with DDS would pile up there, grow stale and not be counted.
        """
        start = time.monotonic()
        deadline = start + _GATHER
        idle_spins = 0
        while idle_spins < 2 and time.monotonic() < deadline:  # one idle spin only ends the executor's last round
            callbacks = self._callbacks
            whole_scans = self._whole_scans
            executor.spin_once(timeout_sec=0)
            idle_spins = idle_spins + 1 if callbacks == self._callbacks else 0
            if self._whole_scans > whole_scans:
                self._queue_ready_scans()
                deadline = start + _LONGEST_GATHER

    def _queue_ready_scans(self) -> None:
        now = time.monotonic_ns()
        for scan in self._pipeline.intake.ready(now):
            if isinstance(scan, CloudError):
                self._health.refused(scan)
            else:
                self._backlog.add(scan, now)
        self._backlog.drop_overtaken(overdue=now - round(self._settings.latency_budget_ms / 2 * 1e6))
        self._health.dropped(self._backlog.dropped)

    def _answer(self) -> None:
        """Judge the next batch, and publish its results."""
        scans = self._backlog.take()
        answers = self._pipeline.judge(scans)
        for index, scan in enumerate(scans):
            try:
                answer = next(answers)
            except Exception as error:  # a driver or library can raise anything, and the next scan may well succeed
                self._fail(error, inputs=sum(not lost.assembled for lost in scans[index:]))
                return
            if isinstance(answer, Frame):
                self._publish(answer)
            elif scan.assembled:
                self._health.warn(f"a burst was not tracked: {answer}")
            else:
                self._health.refused(answer)

    def _publish(self, frame: Frame) -> None:
        for outlet in self._outlets:
            outlet.publish(frame)
        if not frame.scan.assembled:
            self._health.answered(frame.scan.arrival / 1e9)
        for warning in (*frame.scan.warnings, *frame.warnings):
            self._health.warn(warning)
        if frame.tracks is not None:
            self._relative_velocities = frame.relative_velocities
        if self._failures and _shows_a_working_back_end(frame):
            self._failures = 0

    def _fail(self, error: Exception, inputs: int) -> None:
        self._failures += 1
        self._health.failed(error, inputs)
        if self._failures >= MAX_FAILURES:
            text = f"the back end failed {MAX_FAILURES} times in a row, so the node is ending: {error}"
            self.get_logger().error(text)
            self._report(text)

    def _report(self, error: str = "") -> None:
        """Publish the diagnostics."""
        self._callbacks += 1
        self._log_backends()
        if mismatch := self._listener.review():
            self._health.warn(mismatch)
        recognizer = self._pipeline.scene.recognizer
        about = {
            "model": recognizer.manifest.name,
            "backend": recognizer.backend.name,
            "backend_note": recognizer.backend.note,
            "socket_buffer": self._socket_warning or "ok",
        }
        if self._relative_velocities is not None:
            about["velocities"] = "relative to the sensor" if self._relative_velocities else "over the ground"
        self._health.publish(about, self._settings.latency_budget_ms, self._standing_warnings(), error)

    def _standing_warnings(self) -> list[str]:
        backends = [recognizer.backend for recognizer in self._pipeline.scene.recognizers]
        warnings = [backend.note for backend in backends if backend.building][:1]
        if self._loader.is_compiling:
            warnings.append("compiling for this machine, so results are slow; `sct doctor` does that ahead of time")
        silent = self._health.silence > self._settings.input_timeout
        if silent:
            warnings.append(f"no input on {self._listener.topic} for {self._health.silence:.0f} s")
        if self._socket_warning and (silent or self._had_large_cloud):
            warnings.append(self._socket_warning)
        return warnings

    def _log_backends(self) -> None:
        """Each model's back end, whenever it or its note changes."""
        lines = []
        for recognizer in self._pipeline.scene.recognizers:
            note = f" ({recognizer.backend.note})" if recognizer.backend.note else ""
            lines.append(f"back end: {recognizer.backend.name}{note}, for {recognizer.manifest.name}")
        for line in lines:
            if line not in self._logged_backends:
                self.get_logger().info(line)
        self._logged_backends = lines

    def _reconfigure(self, settings: NodeSettings) -> None:
        self._settings = settings
        self._pipeline.scene.min_score = settings.min_score


def _shows_a_working_back_end(frame: Frame) -> bool:
    """A cluster that is too small or too large is settled without a network, with probabilities of just 0 and 1."""
    probabilities = frame.results.probabilities
    return bool(((probabilities > 0) & (probabilities < 1)).any())


def _missing(message_type: str) -> str:
    package = message_type.partition("/")[0]
    if message_type == wire.FEATURE_OBJECTS:
        return f"{package} is not installed. Source your Autoware workspace."
    return f"{package} is not installed. Run: sudo apt install ros-$ROS_DISTRO-{package.replace('_', '-')}"
