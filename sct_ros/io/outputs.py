"""The result messages, serialised. The node publishes these bytes, and replay writes them to its bag."""

import colorsys
import itertools
import struct
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from sct_ros.geometry.rotations import quaternions
from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.io.scan import Scan
from sct_ros.labels import BACKGROUND, UNKNOWN
from sct_ros.results import UNKNOWN_ID, Results, Trust

UNKNOWN_VARIANCE = 1e3  # square radians
ARROW_OPACITY = (0.15, 0.45, 1.0)  # for each level of trust

_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3
_COLOUR = struct.Struct("<4f")
_UNMOVED = struct.pack("<10d", 0, 0, 0, 0, 0, 0, 1, 1, 1, 1)  # a pose and a scale
_EMPTY, _NONE = wire.text(""), wire.integers(0)
# A marker's fields from frame_locked to uv_coordinates, and from mesh_resource to the end.
_NO_TEXTURE = 3 * _NONE + _EMPTY + 2 * _NONE + 2 * _EMPTY + 2 * _NONE
_NO_MESH = 2 * _EMPTY + 2 * _NONE


def colour(class_id: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb((0.58 + 0.382 * (class_id - 1)) % 1, 0.8, 0.85)


def points_message(scan: Scan, results: Results) -> bytes:
    columns = dict(zip("xyz", scan.xyz, strict=True)) | {"cluster_id": scan.point_ids}
    columns["class_id"] = scan.scattered(scan.clusters.spread(results.class_id), UNKNOWN_ID)
    if results.parts is not None:
        columns["part_id"] = scan.scattered(results.parts, 0)
    return encode_cloud(scan.cloud.header, columns)


def covariances(results: Results) -> np.ndarray:
    """Of x, y, z and the rotations about the frame's fixed axes, as in PoseWithCovariance."""
    variance = np.c_[results.heading_sigma, results.tilt_sigma, results.center_sigma] ** 2
    about_own = np.where(results.trust[:, None] == Trust.NONE, UNKNOWN_VARIANCE, variance[:, [1, 1, 0]])
    covariance = np.zeros((len(results), 6, 6))
    covariance[:, :3, :3] = variance[:, 2, None, None] * np.eye(3)
    covariance[:, 3:, 3:] = (results.rotation * about_own[:, None]) @ results.rotation.transpose(0, 2, 1)
    return covariance.reshape(-1, 36)


def objects_message(scan: Scan, results: Results) -> bytes:
    """Where front and back are in doubt, a second hypothesis is turned by 180 degrees about the object's own up."""
    turn, covariance = quaternions(results.rotation), covariances(results)
    ahead = np.c_[results.score, results.center, turn, covariance]
    behind = np.c_[
        results.score * results.flip_probability, results.center, turn[:, [1, 0, 3, 2]] * (1, -1, 1, -1), covariance
    ]
    blocks = map(wire.doubles, (ahead, behind, np.c_[results.center, turn, results.size]))
    doubts, names = (results.trust == Trust.AXIS).tolist(), map(wire.text, scan.names())
    header = wire.packed_header(scan.cloud.header)
    message = wire.Message(header + wire.integers(len(results)))
    one, two = header + wire.integers(1), header + wire.integers(2)
    labels = map(cache(wire.text), results.label.tolist())
    for label, doubt, name, first, second, box in zip(labels, doubts, names, *blocks, strict=True):
        if doubt:
            message.add(two + label, first)
            message.add(label, second + box + name)
        else:
            message.add(one + label, first + box + name)
    return bytes(message)


class MarkerWriter:
    """A whole scan replaces every marker. Those of a one-cluster message join the others, and expire."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = wire.integers(*divmod(round(lifetime * 1e9), 10**9))
        self._numbers = itertools.count()

    def __call__(self, scan: Scan, results: Results) -> bytes:
        header, lifetime = wire.packed_header(scan.cloud.header), wire.integers(0, 0) if scan.whole else self._lifetime
        labels = results.label
        rows = np.flatnonzero((labels != BACKGROUND) & (labels != UNKNOWN))
        message = wire.Message(wire.integers(scan.whole + 3 * len(rows)))

        def add(group: str, number: int, shape: int, place: bytes, tint: Sequence[float], text: str = "") -> None:
            before = header + wire.text(group) + wire.integers(number, shape, _ADD if group else _DELETE_ALL)
            message.add(before, place + _COLOUR.pack(*tint) + lifetime + _NO_TEXTURE + wire.text(text) + _NO_MESH)

        if scan.whole:
            add("", 0, _ARROW, _UNMOVED, (0, 0, 0, 0))
        center, size, turn = results.center[rows], results.size[rows], quaternions(results.rotation[rows])
        above = center + results.rotation[rows, :, 2] * (size[:, 2:] / 2 + 0.4)
        boxes = wire.doubles(np.c_[center, turn, size.clip(0.01)])
        arrows = wire.doubles(np.c_[center, turn, size * (0.5, 0, 0) + (0.8, 0.15, 0.15)])
        names = wire.doubles(np.c_[above, turn, size * 0 + (0, 0, 0.6)])
        for row, box, arrow, name in zip(rows.tolist(), boxes, arrows, names, strict=True):
            number, tint = row if scan.whole else next(self._numbers) % (1 << 31), colour(int(results.class_id[row]))
            add("boxes", number, _CUBE, box, (*tint, 0.35))
            add("headings", number, _ARROW, arrow, (*tint, ARROW_OPACITY[results.trust[row]]))
            add("names", number, _TEXT, name, (1, 1, 1, 1), f"{labels[row]} {results.score[row]:.2f}")
        return bytes(message)


Builder = Callable[[Scan, Results], bytes]


def builders(marker_lifetime: float = 0.2) -> dict[str, tuple[str, Builder]]:
    """By topic name: the message type, and what builds it."""
    return {
        "objects": (wire.DETECTIONS, objects_message),
        "points": (wire.CLOUD, points_message),
        "markers": (wire.MARKERS, MarkerWriter(marker_lifetime)),
    }
