"""Hearing reliable and best-effort publishers alike."""

from collections import deque
from collections.abc import Callable
from functools import partial

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import PointCloud2

from sct_ros.io import wire

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

DEPTH = 1000  # a burst of one-cluster messages must fit


class Listener:
    """A reliable subscription, joined by a best-effort one for as long as a publisher needs it.

    A reliable publisher then reaches both, so a message that one has passed on is not passed on by the other.
    """

    def __init__(self, node: Node, topic: str, reliability: str, heard: Callable[[bytes], None]) -> None:
        self._node, self._reliability, self._heard = node, reliability, heard
        self.topic: str = node.resolve_topic_name(topic)
        self._name = topic
        self._unpaired: dict[bool, deque[int]] = {}
        self._second: Subscription | None = None
        self._subscribe(reliable=reliability != "best_effort")

    def review(self) -> str:
        """Follow the publishers, and say why one of them cannot be heard, if so."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        lax = [info for info in publishers if info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT]
        if lax:
            self._add_second()
        elif self._second:
            self._node.destroy_subscription(self._second)
            self._second = None
        for info in publishers:
            if info.topic_type != wire.CLOUD:
                return f"{info.node_name} publishes {info.topic_type} on {self.topic}, not PointCloud2"
        if lax and self._reliability == "reliable":
            return f"QoS cannot match: {lax[0].node_name} publishes best effort. Set reliability to auto."
        return ""

    def _add_second(self, _event: object = None) -> None:
        if self._reliability == "auto" and not self._second:
            self._unpaired = {reliable: deque(maxlen=DEPTH) for reliable in (True, False)}
            self._second = self._subscribe(reliable=False)

    def _subscribe(self, reliable: bool) -> Subscription:
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        events = SubscriptionEventCallbacks(incompatible_qos=self._add_second, use_default_callbacks=False)
        qos, callback = QoSProfile(depth=DEPTH, reliability=policy), partial(self._receive, reliable)
        return self._node.create_subscription(PointCloud2, self._name, callback, qos, event_callbacks=events, raw=True)

    def _receive(self, reliable: bool, raw: bytes) -> None:
        if self._second:
            mark, other = hash(raw[:512]), self._unpaired[not reliable]  # header, layout, length and first points
            if mark in other:
                other.remove(mark)
                return
            self._unpaired[reliable].append(mark)
        self._heard(raw)
