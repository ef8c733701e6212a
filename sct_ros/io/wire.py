"""ROS message types and their bytes, through `rosbags`."""

import struct
from functools import cache, lru_cache
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

CLOUD = "sensor_msgs/msg/PointCloud2"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
MARKERS = "visualization_msgs/msg/MarkerArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
FEATURE_OBJECTS = "tier4_perception_msgs/msg/DetectedObjectsWithFeature"
DETECTED_OBJECTS = "autoware_perception_msgs/msg/DetectedObjects"
TRACKED_OBJECTS = "autoware_perception_msgs/msg/TrackedObjects"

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

# The layouts of Autoware's messages. Constants are no part of a type's bytes or hash, and are in io/autoware.py.
AUTOWARE_MSGS = {
    "ObjectClassification": "uint8 label\nfloat32 probability\n",
    "Shape": "uint8 type\ngeometry_msgs/Polygon footprint\ngeometry_msgs/Vector3 dimensions\n",
    "DetectedObjectKinematics": (
        "geometry_msgs/PoseWithCovariance pose_with_covariance\nbool has_position_covariance\n"
        "uint8 orientation_availability\ngeometry_msgs/TwistWithCovariance twist_with_covariance\n"
        "bool has_twist\nbool has_twist_covariance\n"
    ),
    "DetectedObject": (
        "float32 existence_probability\nObjectClassification[] classification\n"
        "DetectedObjectKinematics kinematics\nShape shape\n"
    ),
    "DetectedObjects": "std_msgs/Header header\nDetectedObject[] objects\n",
    "TrackedObjectKinematics": (
        "geometry_msgs/PoseWithCovariance pose_with_covariance\n"
        "geometry_msgs/TwistWithCovariance twist_with_covariance\n"
        "geometry_msgs/AccelWithCovariance acceleration_with_covariance\n"
        "uint8 orientation_availability\nbool is_stationary\n"
    ),
    "TrackedObject": (
        "unique_identifier_msgs/UUID object_id\nfloat32 existence_probability\n"
        "ObjectClassification[] classification\nTrackedObjectKinematics kinematics\nShape shape\n"
    ),
    "TrackedObjects": "std_msgs/Header header\nTrackedObject[] objects\n",
}
TIER4_MSGS = {
    "Feature": "sensor_msgs/PointCloud2 cluster\nsensor_msgs/RegionOfInterest roi\n",
    "DetectedObjectWithFeature": "autoware_perception_msgs/DetectedObject object\nFeature feature\n",
    "DetectedObjectsWithFeature": "std_msgs/Header header\nDetectedObjectWithFeature[] feature_objects\n",
}

# By package, each after those that it needs.
LAYOUTS = {"vision_msgs": VISION_MSGS, "autoware_perception_msgs": AUTOWARE_MSGS, "tier4_perception_msgs": TIER4_MSGS}


@cache
def ros2() -> Typestore:
    """Every message type that is read or written."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types: dict[str, Any] = {}
    for package, layouts in LAYOUTS.items():
        for name, text in layouts.items():
            types |= get_types_from_msg(text, f"{package}/msg/{name}")
    store.register(types)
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
    seconds = min(nanoseconds // 10**9, 2**31 - 1)  # a stamp that was read may have had over a second in `nanosec`
    stamp = kind("builtin_interfaces/Time")(seconds, nanoseconds - seconds * 10**9)
    return kind("std_msgs/Header")(stamp, frame)


def nanoseconds(header: Any) -> int:
    return int(header.stamp.sec * 10**9 + header.stamp.nanosec)


class Message(bytearray):
    """CDR from pieces that are packed already, for long lists: an object for each field costs ten times as much.

    Every piece is a multiple of 4 bytes long, so only a float64 can need padding.
    """

    def __init__(self, start: bytes) -> None:
        super().__init__(b"\0\1\0\0" + start)  # little-endian; alignment counts from after these four

    def add(self, before: bytes, from_a_double: bytes) -> None:
        """Append two pieces, of which the second starts with a float64 and is aligned for it."""
        self.extend(before)
        self.extend(from_a_double if len(self) % 8 else bytes(4) + from_a_double)


def integers(*values: int) -> bytes:
    return struct.pack("<" + "i" * len(values), *values)


@lru_cache(maxsize=4096)  # labels, ids and frames recur
def text(value: str) -> bytes:
    """A string, padded to a multiple of 4 bytes."""
    content = value.encode() + b"\0"
    return integers(len(content)) + content + bytes(-len(content) % 4)


def doubles(table: np.ndarray) -> list[bytes]:
    """One piece for each row."""
    packed = table.astype("<f8", copy=False).tobytes()
    step = 8 * table.shape[1]
    return [packed[start : start + step] for start in range(0, len(packed), step)]


def packed_header(header: Any) -> bytes:
    return struct.pack("<iI", header.stamp.sec, header.stamp.nanosec) + text(header.frame_id)
