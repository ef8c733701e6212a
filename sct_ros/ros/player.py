"""`sct play`: a bag's clouds and transforms, published at their recorded pace."""

import time
from collections.abc import Callable

import rclpy
from rclpy.duration import Duration
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from sct_ros.errors import CloudError, SctError
from sct_ros.io import transforms, wire
from sct_ros.io.bags import Bag
from sct_ros.ros.context import message_class

_DEPTH = 400


def wait_for(condition: Callable[[], object], seconds: float, what: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise SctError(f"{what} within {seconds:g} s")
        time.sleep(0.02)


def play(bag: Bag, topic: str, to: str, rate: float, loop: bool, wait: float) -> int:
    """Returns how many clouds were published."""
    node = rclpy.create_node("sct_play")
    publishers: dict[str, Publisher] = {topic: node.create_publisher(message_class(wire.CLOUD), to, _DEPTH)}
    for name, static in transforms.TOPICS.items():
        if name in bag.topics and (kind := message_class(wire.TRANSFORMS)):
            durability = DurabilityPolicy.TRANSIENT_LOCAL if static else DurabilityPolicy.VOLATILE
            publishers[name] = node.create_publisher(kind, name, QoSProfile(depth=100, durability=durability))
    if wait:
        wait_for(publishers[topic].get_subscription_count, wait, f"nothing subscribed to {to}")
        time.sleep(0.5)  # the subscriber may discover this publisher a little later
    sent = 0
    while True:
        start = None
        for message in bag.messages(publishers):
            start = start or (time.monotonic(), message.time)
            time.sleep(max(0, start[0] + (message.time - start[1]) / 1e9 / rate - time.monotonic()))
            try:
                publishers[message.topic].publish(message.cdr())
                sent += message.topic == topic
            except CloudError as error:
                node.get_logger().warning(str(error), throttle_duration_sec=5)
        if not loop or not sent:
            publishers[topic].wait_for_all_acked(Duration(seconds=5))
            return sent
