"""Counts, warnings and `/diagnostics`. Times are steady, so simulated time and looping bags do not disturb them."""

import re
import time
from collections import Counter, deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

WINDOW = 5.0  # seconds over which rate and latency are taken, a warning stands and its log line is not repeated
COUNTS = ("received", "answered", "dropped", "refused", "failed")
_LONGEST_TEXT = 500


class Health:
    """What has become of the node's inputs. Times are in seconds."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._answers: deque[tuple[float, float]] = deque(maxlen=10_000)  # when, and with what latency
        self._warnings: dict[str, tuple[float, str]] = {}  # by kind: when it was last seen, and in which words
        self._logged: dict[str, float] = {}  # by kind: when it was last logged
        self._counts: Counter[str] = Counter()
        self._started = time.monotonic()
        self._last_input = self._started
        self._last_refusal = -WINDOW

    @property
    def silence(self) -> float:
        """Since the last input, or since the start."""
        return time.monotonic() - self._last_input

    def received(self) -> None:
        self._counts["received"] += 1
        self._last_input = time.monotonic()

    def answered(self, arrival: float) -> None:
        now = time.monotonic()
        self._counts["answered"] += 1
        self._answers.append((now, now - arrival))

    def dropped(self, total: int) -> None:
        if total > self._counts["dropped"]:
            self._counts["dropped"] = total
            self.warn(f"overloaded: {total} inputs have been dropped in favour of newer ones")

    def refused(self, reason: Exception) -> None:
        self._counts["refused"] += 1
        self._last_refusal = time.monotonic()
        self.warn(f"refused: {reason}")

    def failed(self, reason: Exception, inputs: int) -> None:
        self._counts["failed"] += inputs
        self.warn(f"the back end failed: {reason}")

    def warn(self, text: str) -> None:
        """Show a warning for `WINDOW`. One that differs only in names and numbers replaces it."""
        now = time.monotonic()
        kind = re.sub(r"'.*?'|[\d.,]+", "", text)[:40]
        self._warnings[kind] = now, text[:_LONGEST_TEXT]
        if now - self._logged.get(kind, -WINDOW) >= WINDOW:
            self._logged[kind] = now
            self._node.get_logger().warning(text[:_LONGEST_TEXT])

    def publish(self, about: dict[str, str], budget_ms: float, standing: list[str], error: str = "") -> None:
        """`standing` are warnings that hold now; the others fade after `WINDOW`."""
        now = time.monotonic()
        self._forget_before(now - WINDOW)
        median, high = 1e3 * np.percentile([latency for _, latency in self._answers] or [0], (50, 99))
        warnings = [*standing, *(text for _, text in self._warnings.values())]
        if high > budget_ms:
            warnings.insert(0, f"latency of {high:.1f} ms is over the budget of {budget_ms:g} ms")
        if not error and not self._answers and self._last_refusal > now - WINDOW:
            error = "; ".join(["every input is refused", *warnings])

        rate = len(self._answers) / min(WINDOW, now - self._started)
        values = about | {"rate_hz": f"{rate:.1f}", "latency_ms": f"{median:.1f}", "latency_p99_ms": f"{high:.1f}"}
        values |= {name: str(self._counts[name]) for name in COUNTS}
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if error else DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK,
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: recognition",
            message=error or "; ".join(warnings) or "ok",
            hardware_id=about["backend"],
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _forget_before(self, oldest: float) -> None:
        while self._answers and self._answers[0][0] < oldest:
            self._answers.popleft()
        self._warnings = {kind: seen for kind, seen in self._warnings.items() if seen[0] > oldest}
        self._logged = {kind: when for kind, when in self._logged.items() if when > oldest}
