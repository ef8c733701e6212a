"""`sct play`: a bag's clouds and transforms, published at their recorded pace."""

import time
from collections.abc import Callable, Iterator

import rclpy
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from sct_ros.errors import CloudError, SctError
from sct_ros.io import transforms, wire
from sct_ros.io.bags import Bag, Message
from sct_ros.ros.context import message_class

_DEPTH = 400
_DISCOVERY = 0.5  # seconds by which a subscriber may discover this publisher later than it is discovered


def wait_for(condition: Callable[[], object], seconds: float, what: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SctError(f"{what} within {seconds:g} s")
        time.sleep(0.02)


def play(bag: Bag, topic: str, to: str, *, rate: float, loop: bool, wait: float) -> int:
    """Publish the bag's `topic` on `to`, after up to `wait` seconds for a subscriber. Returns the count of clouds."""
    node = rclpy.create_node("sct_play")
    cloud_class = message_class(bag.topics[topic])
    if not cloud_class:
        raise SctError(f"{topic} cannot be published: the package of {bag.topics[topic]} is not installed")
    publishers = {topic: node.create_publisher(cloud_class, to, _DEPTH)} | _transform_publishers(node, bag)
    if wait:
        wait_for(publishers[topic].get_subscription_count, wait, f"nothing subscribed to {to}")
        time.sleep(_DISCOVERY)
    sent = 0
    while True:
        for message in _paced(bag.messages(publishers), rate):
            try:
                publishers[message.topic].publish(message.cdr())
                sent += message.topic == topic
            except CloudError as error:
                node.get_logger().warning(str(error), throttle_duration_sec=5)
        if not loop or not sent:
            publishers[topic].wait_for_all_acked(Duration(seconds=5))
            return sent


def _transform_publishers(node: Node, bag: Bag) -> dict[str, Publisher]:
    publishers = {}
    for name, static in transforms.TOPICS.items():
        if name in bag.topics and (kind := message_class(wire.TRANSFORMS)):
            durability = DurabilityPolicy.TRANSIENT_LOCAL if static else DurabilityPolicy.VOLATILE
            publishers[name] = node.create_publisher(kind, name, QoSProfile(depth=100, durability=durability))
    return publishers


def _paced(messages: Iterator[Message], rate: float) -> Iterator[Message]:
    """Each message when it is due."""
    start = None  # on the steady clock, of the recording's time 0
    for message in messages:
        offset = message.time / 1e9 / rate
        start = time.monotonic() - offset if start is None else start
        time.sleep(max(0, start + offset - time.monotonic()))
        yield message
