"""Hearing reliable and best-effort publishers alike."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

from sct_ros.io.inputs import Input
from sct_ros.ros.backlog import MOST_MESSAGES
from sct_ros.ros.context import message_class

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

DEPTH = 2 * MOST_MESSAGES  # DDS overwrites without a word, so it holds more than the backlog, which counts its losses

_FOLLOWING_BYTES = 200_000  # that are taken in one callback, so that transforms and timers are not kept waiting


class Listener:
    """A reliable subscription, joined by a best-effort one for as long as a publisher needs it.

    A reliable publisher then reaches both, so a message that one has passed on is not passed on by the other.
    """

    def __init__(self, node: Node, source: Input, reliability: str, heard: Callable[[bytes], None]) -> None:
        self.topic: str = node.resolve_topic_name(source.topic)
        self._node = node
        self._source = source
        self._reliability = reliability
        self._heard = heard
        self._unpaired: dict[bool, deque[int]] = {}  # by reliability: hashes of what only that subscription has had
        self._second: Subscription | None = None
        self._subscribe(reliable=reliability != "best_effort")

    def review(self) -> str:
        """Follow the publishers, and say why one of them cannot be heard, if so."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        best_effort = [info for info in publishers if info.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT]
        if best_effort:
            self._add_second()
        elif self._second:
            self._node.destroy_subscription(self._second)
            self._second = None
        for info in publishers:
            if info.topic_type != self._source.message_type:
                wanted = self._source.message_type.rpartition("/")[2]
                return f"{info.node_name} publishes {info.topic_type} on {self.topic}, not {wanted}"
        if best_effort and self._reliability == "reliable":
            return f"QoS cannot match: {best_effort[0].node_name} publishes best effort. Set reliability to auto."
        return ""

    def _add_second(self, _event: Any = None) -> None:
        if self._reliability == "auto" and not self._second:
            self._unpaired = {reliable: deque(maxlen=DEPTH) for reliable in (True, False)}
            self._second = self._subscribe(reliable=False)

    def _subscribe(self, reliable: bool) -> Subscription:
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT

        def receive(raw: bytes) -> None:
            for message in _with_followers(raw, subscription):
                self._receive(reliable, message)

        subscription = self._node.create_subscription(
            message_class(self._source.message_type),
            self._source.topic,
            receive,
            QoSProfile(depth=DEPTH, reliability=policy),
            event_callbacks=SubscriptionEventCallbacks(incompatible_qos=self._add_second, use_default_callbacks=False),
            raw=True,
        )
        return subscription

    def _receive(self, reliable: bool, raw: bytes) -> None:
        if self._second:
            fingerprint = hash(raw[:512])  # header, layout, length and first points
            heard_by_other = self._unpaired[not reliable]
            if fingerprint in heard_by_other:
                heard_by_other.remove(fingerprint)
                return
            self._unpaired[reliable].append(fingerprint)
        self._heard(raw)


def _with_followers(raw: bytes, subscription: Subscription) -> Iterator[bytes]:
    """A message, and those that follow it at once. The executor would take longer to find each than to judge it."""
    yield raw
    taken = len(raw)
    while taken < _FOLLOWING_BYTES:
        with subscription.handle:
            message_and_info = subscription.handle.take_message(subscription.msg_type, True)
        if message_and_info is None:
            return
        yield message_and_info[0]
        taken += len(message_and_info[0])
