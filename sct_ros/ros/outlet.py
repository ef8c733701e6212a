"""Publishing one output, with bounded memory."""

from typing import Any

from rclpy.node import Node

from sct_ros.io.outputs import Output
from sct_ros.ros.backlog import MOST_MESSAGES
from sct_ros.tracks import Frame

SCAN_DEPTH = 20  # answers to whole scans that are kept for a subscriber that falls behind
_SMALL = 128_000  # bytes


class Outlet:
    """DDS keeps messages for a stalled subscriber by their number, whatever their size.

    The answers to a burst are many and small, and those to whole scans few and large, so each kind has a publisher
    with a depth of its own.
    """

    def __init__(self, node: Node, output: Output, message_class: Any) -> None:
        self._output = output
        self._for_scans = node.create_publisher(message_class, f"~/{output.topic}", SCAN_DEPTH)
        self._for_bursts = self._for_scans
        if not (output.of_tracks or output.only_for):
            self._for_bursts = node.create_publisher(message_class, f"~/{output.topic}", MOST_MESSAGES)

    def publish(self, frame: Frame) -> None:
        """What nobody subscribes to is not encoded."""
        publisher = self._for_scans if frame.scan.whole else self._for_bursts
        if self._output.applies_to(frame) and publisher.get_subscription_count():
            raw = self._output.encode(frame)
            (publisher if len(raw) <= _SMALL else self._for_scans).publish(raw)
