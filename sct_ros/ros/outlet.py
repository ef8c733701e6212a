"""Publishing one output, with bounded memory."""

from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher

from sct_ros.io.outputs import Output
from sct_ros.ros.backlog import MOST_MESSAGES
from sct_ros.tracks import Frame

try:
    from rclpy.event_handler import PublisherEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks

SCAN_DEPTH = 20  # answers to whole scans that are kept for a subscriber that falls behind
_SMALL = 128_000  # bytes


class Outlet:
    """DDS keeps messages for a stalled subscriber by their number, whatever their size.

    The answers to a burst are many and small, and those to whole scans few and large, so each kind has a publisher
    with a depth of its own.
    """

    def __init__(self, node: Node, output: Output, message_class: Any) -> None:
        self._output = output
        self._for_scans = _advertise(node, message_class, output.topic, SCAN_DEPTH)
        self._for_bursts = self._for_scans
        if not (output.of_tracks or output.only_for):
            self._for_bursts = _advertise(node, message_class, output.topic, MOST_MESSAGES)

    def publish(self, frame: Frame) -> None:
        """What nobody subscribes to is not encoded."""
        publisher = self._for_scans if frame.scan.whole else self._for_bursts
        if self._output.applies_to(frame) and publisher.get_subscription_count():
            raw = self._output.encode(frame)
            (publisher if len(raw) <= _SMALL else self._for_scans).publish(raw)


def _advertise(node: Node, message_class: Any, topic: str, depth: int) -> Publisher:
    """Without rclpy's default event handlers, each of which would slow the taking of every input."""
    no_events = PublisherEventCallbacks(use_default_callbacks=False)
    return node.create_publisher(message_class, f"~/{topic}", depth, event_callbacks=no_events)
