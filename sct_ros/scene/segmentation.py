"""From a raw scan to the ground, the vehicle's own body and clusters of the rest."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.compiled import Floats, Mask, Singles, Singles2D, kernel
from sct_ros.geometry.recentring import in_frame
from sct_ros.geometry.rotations import direction, level_frame
from sct_ros.scene.body import body_range, own_body
from sct_ros.scene.clustering import cluster
from sct_ros.scene.ground import ground_plane_near
from sct_ros.scene.planes import Plane, Sample, thin
from sct_ros.scene.sensor import locate_sensor
from sct_ros.scene.terrain import height_above_ground

MAX_RANGE = 300.0  # metres from the middle of a scan; points beyond are left out

_GROUND_BAND = 0.2  # metres above the ground, up to which a point is ground; down to half for a low robot
_TOLERANCE = 0.5  # metres that part two clusters at the sensor
_DOUBLING = 60.0  # metres from the sensor at which that gap has doubled across the view, and is fourfold along it


@dataclass(frozen=True, eq=False)
class Segmentation:
    ids: np.ndarray  # (n,) int32: each point's cluster, from 0; -1 for none
    ground: np.ndarray  # (n,) bool
    body: np.ndarray  # (n,) bool: of the vehicle that carries the sensor
    height: np.ndarray  # (n,) float32, metres above the local ground; NaN for a point that is left out
    sensor: np.ndarray  # (3,), metres, in the cloud's frame: where the sensor is, as far as the data shows
    normal: np.ndarray | None  # (3,), of unit length: of the ground's plane, if one was found


class _FromAbove(NamedTuple):
    """Some of a scan's points."""

    rows: np.ndarray  # (n,): which they are
    xy: np.ndarray  # (2, n), metres from the sensor, on a level plane
    height: np.ndarray  # (n,), metres above the ground
    distance: np.ndarray  # (n,), metres from the sensor, on that plane


class Segmenter:
    """Cuts raw scans of any sensor, in any frame. Each scan is cut on its own, so their order does not matter.

    Args:
        sensor_height: metres from the ground up to the sensor. None finds it from the data.
        tolerance: the gap in metres, seen from above, that parts two clusters. None lets it grow with range.
        min_range: metres from the sensor within which all is the vehicle's own body. None finds the body by its shape.

    Example:
        >>> cut = Segmenter()(points, find_up(points))
        >>> obstacles = points[~cut.ground & ~cut.body]
    """

    def __init__(
        self, sensor_height: float | None = None, tolerance: float | None = None, min_range: float | None = None
    ) -> None:
        self._sensor_height = sensor_height
        self._tolerance = tolerance
        self._min_range = min_range

    def __call__(self, points: np.ndarray, up: ArrayLike = (0, 0, 1)) -> Segmentation:
        """Segment (n, 3) points in metres. `up` is in their frame, and within 20° of the ground's normal."""
        up = direction(up)
        sample = thin(points)
        plane = ground_plane_near(sample, up, self._sensor_height)
        axes, base = self._ground_frame(sample, plane, up)
        xyz, usable = in_frame(points.T, axes, base, MAX_RANGE)
        if not usable.all():
            xyz = xyz[:, usable]

        sensor = locate_sensor(xyz, origin=-base @ axes)
        if self._sensor_height is not None:
            sensor[2] = self._sensor_height
        height = xyz[2] if plane is None else height_above_ground(xyz, sensor[2])
        ground = height < min(max(float(sensor[2]) / 5, _GROUND_BAND / 2), _GROUND_BAND)
        if plane is None and self._sensor_height is None:
            ground[:] = False
        body = self._body(xyz, height, ground, sensor)
        ids = self._clusters(xyz, height, ground | body, sensor)
        return Segmentation(
            ids=_for_all(ids, usable, -1),
            ground=_for_all(ground, usable, False),
            body=_for_all(body, usable, False),
            height=_for_all(height, usable, np.nan),
            sensor=base + axes @ sensor,
            normal=None if plane is None else plane.normal,
        )

    def _ground_frame(self, sample: Sample, plane: Plane | None, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The axes, as columns, and the origin of a frame on the ground under the middle of the scan."""
        if plane is not None:
            return level_frame(plane.normal), sample.middle + plane.height(np.zeros(3)) * -plane.normal
        if self._sensor_height is not None:
            return level_frame(up), sample.middle - (sample.middle @ up + self._sensor_height) * up
        # With no ground in view, it lies somewhere under the lowest point.
        lowest = (up @ sample.xyz).min(initial=0)
        return level_frame(up), sample.middle + (lowest - 2 * _GROUND_BAND) * up

    def _body(self, xyz: np.ndarray, height: np.ndarray, ground: np.ndarray, sensor: np.ndarray) -> np.ndarray:
        """(n,): whether each point is of the vehicle's body."""
        reach = body_range(sensor[2]) if self._min_range is None else self._min_range
        near = _FromAbove(*_from_above(xyz, height, ground, sensor, reach, math.inf))
        body = np.zeros(len(height), bool)
        if self._min_range is None:
            body[near.rows] = own_body(near.xy, near.height, near.distance, sensor[2])
        else:
            body[near.rows] = np.hypot(near.distance, xyz[2, near.rows] - sensor[2]) < self._min_range
        return body

    def _clusters(self, xyz: np.ndarray, height: np.ndarray, left_out: np.ndarray, sensor: np.ndarray) -> np.ndarray:
        """(n,): each point's cluster id."""
        if self._tolerance is None:
            doubling, tolerance, speck_gap = _DOUBLING, _TOLERANCE, 2 * _TOLERANCE
        else:
            doubling, tolerance, speck_gap = math.inf, self._tolerance, self._tolerance
        rest = _FromAbove(*_from_above(xyz, height, left_out, sensor, math.inf, doubling))
        ids = np.full(len(height), -1, np.int32)
        ids[rest.rows] = cluster(rest.xy, rest.height, rest.distance, tolerance, speck_gap)
        return ids


@kernel
def _from_above(
    xyz: Singles2D, height: Singles, left_out: Mask, sensor: Floats, reach: float, doubling: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `_FromAbove`, for the points within `reach`. Far points lie farther apart, so they are drawn in."""
    sensor_x, sensor_y = sensor[0], sensor[1]
    rows = np.empty(len(height) + 1, np.intp)
    count = 0
    for index in range(len(height)):
        rows[count] = index
        is_near = (xyz[0, index] - sensor_x) ** 2 + (xyz[1, index] - sensor_y) ** 2 < reach * reach
        count += is_near & (not left_out[index])
    xy = np.empty((2, count))
    heights = np.empty(count, np.float32)
    distances = np.empty(count, np.float32)
    for place in range(count):
        x = xyz[0, rows[place]] - sensor_x
        y = xyz[1, rows[place]] - sensor_y
        distance = math.sqrt(x * x + y * y)
        shrink = 1 / (1 + distance * (1 / doubling))
        xy[0, place] = x * shrink
        xy[1, place] = y * shrink
        heights[place] = height[rows[place]]
        distances[place] = distance
    return rows[:count], xy, heights, distances


def _for_all(values: np.ndarray, usable: np.ndarray, fill: float) -> np.ndarray:
    """Values of the usable points, with `fill` for the others."""
    if len(values) == len(usable):
        return values
    filled = np.full(len(usable), fill, values.dtype)
    filled[usable] = values
    return filled
