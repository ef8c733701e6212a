"""ROS message types and their bytes, through `rosbags`."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

CLOUD = "sensor_msgs/msg/PointCloud2"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
MARKERS = "visualization_msgs/msg/MarkerArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"

# The layout of vision_msgs 4, as in Humble, Jazzy and Kilted.
VISION_MSGS = {
    "ObjectHypothesis": "string class_id\nfloat64 score\n",
    "ObjectHypothesisWithPose": "vision_msgs/ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose\n",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size\n",
    "Detection3D": (
        "std_msgs/Header header\nvision_msgs/ObjectHypothesisWithPose[] results\n"
        "vision_msgs/BoundingBox3D bbox\nstring id\n"
    ),
    "Detection3DArray": "std_msgs/Header header\nvision_msgs/Detection3D[] detections\n",
}


@cache
def ros2() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in VISION_MSGS.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    return store


@cache
def kind(name: str) -> Any:
    """The class of a message such as `geometry_msgs/Pose`. It takes the fields in their order on the wire."""
    return ros2().types[name.replace("/", "/msg/")]


def encode(message: Any) -> bytes:
    return bytes(ros2().serialize_cdr(message, message.__msgtype__))


def decode(raw: bytes, name: str) -> Any:
    return ros2().deserialize_cdr(raw, name)


def header(nanoseconds: int, frame: str) -> Any:
    return kind("std_msgs/Header")(kind("builtin_interfaces/Time")(*divmod(nanoseconds, 10**9)), frame)


def nanoseconds(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)
