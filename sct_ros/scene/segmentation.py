"""From a raw scan to the ground, the vehicle's own body and clusters of the rest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.geometry.rotations import direction, level_frame
from sct_ros.scene.body import own_body
from sct_ros.scene.clustering import cluster
from sct_ros.scene.ground import MAX_RANGE, Plane, Sample, ground_plane_near, thin
from sct_ros.scene.sensor import locate_sensor
from sct_ros.scene.terrain import height_above_ground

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
        xyz = _in_frame(points, axes, base)
        usable = np.einsum("ip,ip->p", xyz, xyz) < MAX_RANGE**2
        if not usable.all():
            xyz = xyz[:, usable]

        sensor = locate_sensor(xyz, origin=-base @ axes)
        if self._sensor_height is not None:
            sensor[2] = self._sensor_height
        height = xyz[2] if plane is None else height_above_ground(xyz, sensor[2])
        ground = height < float(np.clip(sensor[2] / 5, _GROUND_BAND / 2, _GROUND_BAND))
        if plane is None and self._sensor_height is None:
            ground[:] = False
        ids, body = self._cut(xyz, height, ground, sensor)
        return Segmentation(
            ids=_for_all(ids, usable, -1),
            ground=_for_all(ground, usable, False),
            body=_for_all(body, usable, False),
            height=_for_all(height, usable, np.nan),
            sensor=base + axes @ sensor,
        )

    def _ground_frame(self, sample: Sample, plane: Plane | None, up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The axes, as columns, and the origin of a frame on the ground under the middle of the scan."""
        if plane is not None:
            return level_frame(plane.normal), sample.middle + plane.height(np.zeros(3)) * -plane.normal
        if self._sensor_height is not None:
            return level_frame(up), sample.middle - (sample.middle @ up + self._sensor_height) * up
        # With no ground in view, it lies somewhere under the lowest point.
        lowest = (sample.points @ up).min(initial=0)
        return level_frame(up), sample.middle + (lowest - 2 * _GROUND_BAND) * up

    def _cut(
        self, xyz: np.ndarray, height: np.ndarray, ground: np.ndarray, sensor: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's cluster id, and whether it is of the vehicle's body."""
        rows = np.flatnonzero(~ground)
        xy = xyz[:2].take(rows, axis=1) - sensor[:2, None].astype(np.float32)
        distance = np.sqrt(xy[0] ** 2 + xy[1] ** 2)
        body = np.zeros(len(height), bool)
        if self._min_range is None:
            body[rows] = own_body(xy, height[rows], distance, sensor[2])
        else:
            body[rows] = np.hypot(distance, xyz[2, rows] - sensor[2]) < self._min_range

        others = ~body[rows]
        rows = rows[others]
        xy = xy.compress(others, axis=1)
        distance = distance[others]
        ids = np.full(len(height), -1, np.int32)
        if self._tolerance is None:
            xy /= 1 + distance / _DOUBLING  # far points lie farther apart, so they are drawn together
            ids[rows] = cluster(xy, height[rows], distance, _TOLERANCE, speck_gap=2 * _TOLERANCE)
        else:
            ids[rows] = cluster(xy, height[rows], distance, self._tolerance, speck_gap=self._tolerance)
        return ids, body


def _in_frame(points: np.ndarray, axes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(n, 3) points as (3, n) float32 along `axes`. Map coordinates lose their offset before they lose precision."""
    with np.errstate(invalid="ignore", over="ignore"):
        centred = np.empty((3, len(points)), np.float32)
        np.subtract(points.T, origin[:, None], out=centred, casting="same_kind")
        return axes.T.astype(np.float32) @ centred


def _for_all(values: np.ndarray, usable: np.ndarray, fill: float) -> np.ndarray:
    """Values of the usable points, with `fill` for the others."""
    if len(values) == len(usable):
        return values
    filled = np.full(len(usable), fill, values.dtype)
    filled[usable] = values
    return filled
