"""Autoware's DetectedObjects and TrackedObjects, in the conventions of its tracker and its predictor.

A pose is at the middle of a shape. A twist, its covariance and a polygon's corners are along the object's own axes,
and a pose's covariance along the frame's. The likeliest class comes first.

A scan has hundreds of footprints, so the objects are packed from arrays rather than built one by one.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sct_ros.geometry.footprints import Footprints
from sct_ros.geometry.rotations import quaternions
from sct_ros.io import wire
from sct_ros.io.covariance import covariances
from sct_ros.io.obstacles import obstacles
from sct_ros.labels import BACKGROUND
from sct_ros.results import UNKNOWN_ID, Results
from sct_ros.tracks import Frame, Tracks

# The constants of ObjectClassification for a model's labels. Any other label is UNKNOWN.
UNKNOWN = 0
CLASSES = {
    "car": 1,
    "van": 1,
    "truck": 2,
    "bus": 3,
    "trailer": 4,
    "motorcycle": 5,
    "bicycle": 6,
    "cyclist": 6,
    "pedestrian": 7,
    "person": 7,
    "animal": 8,
}
# The constants of Shape. Those of orientation_availability equal `Trust`.
BOUNDING_BOX = 0
POLYGON = 2

_NOT_MEASURED = 1e3  # the variance of an acceleration, a rate of turn, or a velocity that is not known
_STATIONARY = 0.3  # metres a second
_RUN = os.urandom(7)  # starts every UUID, so that a node that is started again repeats none
_SURELY_UNKNOWN = struct.pack("<fIB3xf", 1, 1, UNKNOWN, 1)  # a footprint's points exist, whatever they are

# The fields of the two kinds of kinematics. C aligns them as CDR does.
_POSE = [("pose", "<f8", 7), ("pose_covariance", "<f8", 36)]
_TWIST = [("twist", "<f8", 6), ("twist_covariance", "<f8", 36)]
_DETECTED = [
    *_POSE,
    ("has_position_covariance", "?"),
    ("orientation_availability", "u1"),
    *_TWIST,
    ("has_twist", "?"),
    ("has_twist_covariance", "?"),
]
_TRACKED = [
    *_POSE,
    *_TWIST,
    ("acceleration", "<f8", 6),
    ("acceleration_covariance", "<f8", 36),
    ("orientation_availability", "u1"),
    ("is_stationary", "?"),
]


class _Objects(NamedTuple):
    """Objects with one type of shape."""

    classes: list[bytes]  # for each, its existence probability and classification, packed
    values: dict[str, np.ndarray | float]  # the kinematics and shapes by field: a row for each, or one value for all


def detected_objects(frame: Frame) -> bytes:
    """The road users that this scan shows, and the footprints of all else, in the cloud's frame."""
    users, pieces = obstacles(frame)
    boxes = _boxes(users, has_twist=has_ground_velocities(frame))
    seen = [len(rows) > 0 for rows in users.cluster_rows]
    packed = [item for item, is_seen in zip(_packed(boxes, _DETECTED), seen, strict=True) if is_seen]
    packed += _packed(_polygons(pieces), _DETECTED)
    return _message(frame.scan.stamp, frame.scan.frame_id, packed)


def has_ground_velocities(frame: Frame) -> bool:
    """Autoware takes any twist for one over the ground, so it is never given one that is relative to the sensor."""
    return frame.tracks is not None and frame.scan.pose is not None and not frame.relative_velocities


def tracked_objects(frame: Frame, fixed_frame: str) -> bytes:
    """Every tracked road user, hidden ones too, and the footprints of all else, in the frame of the scan's pose."""
    assert frame.scan.pose is not None
    users, pieces = obstacles(frame)
    rotation = frame.scan.pose[:3, :3]
    translation = frame.scan.pose[:3, 3]
    results = users.results
    results = results.with_columns(
        center=results.center @ rotation.T + translation, rotation=rotation @ results.rotation
    )
    users = replace(users, results=results, velocity=users.velocity @ rotation.T)
    pieces = pieces._replace(center=pieces.center @ rotation.T + translation, axes=rotation @ pieces.axes)

    packed = [*_packed(_boxes(users, has_twist=True), _TRACKED), *_packed(_polygons(pieces), _TRACKED)]
    # Footprints are not followed from scan to scan, so theirs are new each time.
    uuids = [_RUN + b"\0" + track.to_bytes(8, "big") for track in users.track.tolist()]
    of_this_scan = os.urandom(12)
    uuids += [of_this_scan + wire.integers(number) for number in range(len(pieces.source))]
    named = [(uuid + classes, body) for uuid, (classes, body) in zip(uuids, packed, strict=True)]
    return _message(frame.scan.stamp, fixed_frame, named)


def _boxes(users: Tracks, has_twist: bool) -> _Objects:
    results = users.results
    velocity = np.einsum("nij,ni->nj", results.rotation, users.velocity) * has_twist
    twist_variance = np.full((len(users), 6), _NOT_MEASURED)
    if has_twist:
        twist_variance[:, :3] = users.velocity_sigma[:, None] ** 2
    values: dict[str, np.ndarray | float] = {
        "pose": np.column_stack([results.center, quaternions(results.rotation)]),
        "pose_covariance": covariances(results),
        "has_position_covariance": True,
        "orientation_availability": results.trust,
        "twist": np.pad(velocity, ((0, 0), (0, 3))),
        "twist_covariance": _diagonal(twist_variance),
        "has_twist": has_twist,
        "has_twist_covariance": has_twist,
        "acceleration_covariance": _diagonal(np.full((1, 6), _NOT_MEASURED)),
        "is_stationary": np.linalg.norm(velocity, axis=1) < _STATIONARY,
        "shape": BOUNDING_BOX,
        "corners": np.empty((len(users), 0, 3)),
        "dimensions": results.size,
    }
    return _Objects(list(_classifications(results)), values)


def _polygons(pieces: Footprints) -> _Objects:
    """As Autoware's own shape estimation gives unknown objects. They are taken to stand, for want of a velocity."""
    count = len(pieces.source)
    variance = np.full((count, 6), _NOT_MEASURED)
    variance[:, :3] = (pieces.corners**2).sum(2).mean(1, keepdims=True) / 4  # the middle moves as the cuts do
    unknown_motion = _diagonal(np.full((1, 6), _NOT_MEASURED))
    values: dict[str, np.ndarray | float] = {
        "pose": np.column_stack([pieces.center, quaternions(pieces.axes[None]).repeat(count, axis=0)]),
        "pose_covariance": _diagonal(variance),
        "has_position_covariance": False,  # so that the tracker takes its own for unknown objects
        "twist_covariance": unknown_motion,
        "acceleration_covariance": unknown_motion,
        "is_stationary": True,
        "shape": POLYGON,
        "corners": np.pad(pieces.corners, ((0, 0), (0, 0), (0, 1))),
        "dimensions": np.pad(pieces.height[:, None], ((0, 0), (2, 0))),
    }
    return _Objects([_SURELY_UNKNOWN] * count, values)


def _classifications(results: Results) -> Iterator[bytes]:
    """For each row: the probability that it is a road user at all, and then, given that, of each class."""
    to_class = np.zeros((len(results.labels), max(CLASSES.values()) + 1))
    for row, label in enumerate(results.labels):
        to_class[row, CLASSES.get(label.lower(), UNKNOWN)] = label != BACKGROUND
    by_class = (results.probabilities @ to_class).tolist()
    for class_id, probabilities in zip(results.class_id.tolist(), by_class, strict=True):
        if class_id == UNKNOWN_ID:
            yield _SURELY_UNKNOWN
            continue
        existence = sum(probabilities)
        ranked = sorted(((share, label) for label, share in enumerate(probabilities) if share > 0), reverse=True)
        classes = b"".join(struct.pack("<B3xf", label, share / existence) for share, label in ranked)
        yield struct.pack("<fI", existence, len(ranked)) + classes


def _diagonal(variances: np.ndarray) -> np.ndarray:
    """(n, 36) covariances from (n, 6) variances."""
    covariance = np.zeros((len(variances), 36))
    covariance[:, ::7] = variances
    return covariance


def _packed(objects: _Objects, kinematics: list[Any]) -> Iterator[tuple[bytes, bytes]]:
    """For each object: its classes, and then its kinematics and shape. A field without a value is 0."""
    corner_count = np.shape(objects.values["corners"])[1]
    shape = [("shape", "u1"), ("corner_count", "<u4"), ("corners", "<f4", (corner_count, 3)), ("dimensions", "<f8", 3)]
    layout = np.dtype(kinematics + shape, align=True)
    table = np.zeros(len(objects.classes), layout)
    table["corner_count"] = corner_count
    for name in objects.values.keys() & set(layout.names or ()):
        table[name] = objects.values[name]
    return zip(objects.classes, table.view(f"V{layout.itemsize}").tolist(), strict=True)


def _message(stamp: int, frame_id: str, objects: list[tuple[bytes, bytes]]) -> bytes:
    message = wire.Message(wire.packed_header(wire.header(stamp, frame_id)) + wire.integers(len(objects)))
    for start, from_the_pose in objects:
        message.add(start, from_the_pose)
    return bytes(message)
