"""The result messages, serialised. The node publishes these bytes, and replay writes them to its bag."""

import colorsys
import itertools
from collections.abc import Callable

import numpy as np

from sct_ros.bundle.manifest import BACKGROUND, UNKNOWN
from sct_ros.geometry.rotations import quaternions
from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.io.results import UNKNOWN_ID, Results, Trust
from sct_ros.io.scan import Scan

UNKNOWN_VARIANCE = 1e3  # square radians
ARROW_OPACITY = (0.15, 0.45, 1.0)  # for each level of trust

_ARROW, _CUBE, _TEXT = 0, 1, 9
_ADD, _DELETE_ALL = 0, 3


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
    variance = results.deviation**2
    about_own = np.where(results.trust[:, None] == Trust.NONE, UNKNOWN_VARIANCE, variance[:, [1, 1, 0]])
    covariance = np.zeros((len(results), 6, 6))
    covariance[:, :3, :3] = variance[:, 2, None, None] * np.eye(3)
    covariance[:, 3:, 3:] = (results.rotation * about_own[:, None]) @ results.rotation.transpose(0, 2, 1)
    return covariance.reshape(-1, 36)


def objects_message(scan: Scan, results: Results) -> bytes:
    point, quaternion, pose, vector, uncertain = (
        wire.kind(f"geometry_msgs/{name}") for name in ("Point", "Quaternion", "Pose", "Vector3", "PoseWithCovariance")
    )
    hypothesis, posed, box, detection, array = (wire.kind(f"vision_msgs/{name}") for name in wire.VISION_MSGS)
    columns = (results.label, results.score, results.center, quaternions(results.rotation), results.size)
    reverse = np.where(results.trust == Trust.AXIS, results.reverse, -1).tolist()
    rows = zip(scan.names(), covariances(results), reverse, *(column.tolist() for column in columns), strict=True)
    header, detections = scan.cloud.header, []
    for name, covariance, reversed_chance, label, score, center, (x, y, z, w), size in rows:
        place = pose(point(*center), quaternion(x, y, z, w))
        guesses = [posed(hypothesis(label, score), uncertain(place, covariance))]
        if reversed_chance >= 0:
            turned = pose(place.position, quaternion(y, -x, w, -z))  # by 180 degrees about the object's own up
            guesses.append(posed(hypothesis(label, score * reversed_chance), uncertain(turned, covariance)))
        detections.append(detection(header, guesses, box(place, vector(*size)), name))
    return wire.encode(array(header, detections))


class MarkerWriter:
    """A whole scan replaces every marker. Those of a one-cluster message join the others, and expire."""

    def __init__(self, lifetime: float) -> None:
        duration = wire.kind("builtin_interfaces/Duration")
        self._lifetime, self._forever = duration(*divmod(round(lifetime * 1e9), 10**9)), duration(0, 0)
        self._numbers = itertools.count()
        nothing = np.empty(0, np.uint8)
        self._texture = wire.kind("sensor_msgs/CompressedImage")(wire.header(0, ""), "", nothing)
        self._mesh = wire.kind("visualization_msgs/MeshFile")("", nothing)

    def __call__(self, scan: Scan, results: Results) -> bytes:
        point, quaternion, pose, vector = (
            wire.kind(f"geometry_msgs/{n}") for n in ("Point", "Quaternion", "Pose", "Vector3")
        )
        make, rgba = wire.kind("visualization_msgs/Marker"), wire.kind("std_msgs/ColorRGBA")
        header, lifetime, markers = scan.cloud.header, self._forever if scan.whole else self._lifetime, []

        def add(
            group: str, number: int, shape: int, place: object, scale: object, tint: object, text: str = ""
        ) -> None:
            action = _ADD if group else _DELETE_ALL
            unused: tuple[object, ...] = ("", self._texture, [])
            markers.append(
                make(
                    header,
                    group,
                    number,
                    shape,
                    action,
                    place,
                    scale,
                    tint,
                    lifetime,
                    False,
                    [],
                    [],
                    *unused,
                    text,
                    "",
                    self._mesh,
                    False,
                )
            )

        if scan.whole:
            add("", 0, _ARROW, pose(point(0, 0, 0), quaternion(0, 0, 0, 1)), vector(1, 1, 1), rgba(0, 0, 0, 0))
        labels = results.label
        rows = np.flatnonzero((labels != BACKGROUND) & (labels != UNKNOWN))
        above = results.center + results.rotation[:, :, 2] * (results.size[:, 2:] / 2 + 0.4)
        for row, turn in zip(rows.tolist(), quaternions(results.rotation[rows]).tolist(), strict=True):
            number = row if scan.whole else next(self._numbers) % (1 << 31)
            place, size = pose(point(*results.center[row]), quaternion(*turn)), np.maximum(results.size[row], 0.01)
            tint, label = colour(int(results.class_id[row])), f"{labels[row]} {results.score[row]:.2f}"
            sureness = ARROW_OPACITY[results.trust[row]]
            add("boxes", number, _CUBE, place, vector(*size), rgba(*tint, 0.35))
            add("headings", number, _ARROW, place, vector(size[0] / 2 + 0.8, 0.15, 0.15), rgba(*tint, sureness))
            add(
                "names",
                number,
                _TEXT,
                pose(point(*above[row]), place.orientation),
                vector(0, 0, 0.6),
                rgba(1, 1, 1, 1),
                label,
            )
        return wire.encode(wire.kind("visualization_msgs/MarkerArray")(markers))


Builder = Callable[[Scan, Results], bytes]


def builders(marker_lifetime: float = 0.2) -> dict[str, tuple[str, Builder]]:
    """By topic name: the message type, and what builds it."""
    return {
        "objects": (wire.DETECTIONS, objects_message),
        "points": (wire.CLOUD, points_message),
        "markers": (wire.MARKERS, MarkerWriter(marker_lifetime)),
    }
