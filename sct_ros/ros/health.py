"""Counts, warnings and `/diagnostics`. Times are steady, so simulated time and looping bags do not disturb them."""

import re
import time
from collections import Counter, deque

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

WINDOW = 5.0  # seconds over which rate and latency are taken, a warning stands and its log line is not repeated
COUNTS = ("received", "answered", "dropped", "refused", "failed")


class Health:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._answers: deque[tuple[float, float]] = deque(maxlen=10_000)  # when, and with what latency
        self._warnings: dict[str, tuple[float, str]] = {}  # by kind: when it was last seen, and in which words
        self._logged: dict[str, float] = {}
        self.counts: Counter[str] = Counter()
        self.started = self.last_input = time.monotonic()

    def answered(self, since: float) -> None:
        now = time.monotonic()
        self.counts["answered"] += 1
        self._answers.append((now, now - since))

    def warn(self, text: str) -> None:
        kind, now = re.sub(r"'.*?'|[\d.,]+", "", text)[:40], time.monotonic()  # the same but for names and numbers
        self._warnings[kind] = now, text[:500]
        if now - self._logged.get(kind, -WINDOW) >= WINDOW:
            self._logged[kind] = now
            self._node.get_logger().warning(text[:500])

    def publish(self, about: dict[str, str], budget_ms: float, standing: list[str], error: str = "") -> None:
        """`standing` are warnings that hold now; the others fade after `WINDOW`."""
        now = time.monotonic()
        while self._answers and self._answers[0][0] < now - WINDOW:
            self._answers.popleft()
        median, high = 1e3 * np.percentile([latency for _, latency in self._answers] or [0], (50, 99))
        if high > budget_ms:
            standing = [*standing, f"latency of {high:.1f} ms is over the budget of {budget_ms:g} ms"]
        self._warnings = {kind: seen for kind, seen in self._warnings.items() if seen[0] > now - WINDOW}
        warnings = [*standing, *(text for _, text in self._warnings.values())]
        rate = len(self._answers) / min(WINDOW, now - self.started)
        values = about | {"rate_hz": f"{rate:.1f}", "latency_ms": f"{median:.1f}", "latency_p99_ms": f"{high:.1f}"}
        values |= {name: str(self.counts[name]) for name in COUNTS}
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
