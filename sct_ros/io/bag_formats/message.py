"""A message as a bag stores it."""

from collections import Counter
from typing import NamedTuple

from sct_ros.errors import CloudError
from sct_ros.io import wire

Counts = Counter[tuple[str, str]]  # how many messages there are, by topic and type


class Message(NamedTuple):
    topic: str
    kind: str  # the type in ROS 2's spelling, such as sensor_msgs/msg/PointCloud2
    time: int  # when it was recorded, in nanoseconds
    data: bytes
    ros1: bool = False  # whether `data` is in ROS 1's serialisation

    def cdr(self) -> bytes:
        """The bytes that a ROS 2 subscriber would get."""
        try:
            return bytes(wire.ros2().ros1_to_cdr(self.data, self.kind)) if self.ros1 else self.data
        except Exception as error:  # damaged bytes can fail anywhere in the generated converter
            raise CloudError(f"a message on {self.topic} is not a readable {self.kind}") from error


def ros2_type(name: str) -> str:
    """`sensor_msgs/msg/PointCloud2` for ROS 1's `sensor_msgs/PointCloud2`."""
    return name if "/msg/" in name else name.replace("/", "/msg/", 1)
