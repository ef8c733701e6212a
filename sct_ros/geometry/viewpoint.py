"""What a whole scan tells of its clusters: how high each lies above the ground, and from where it is seen."""

from __future__ import annotations

import math

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, Singles, kernel, subroutine
from sct_ros.errors import CloudError
from sct_ros.geometry.cat import Canonical, CatFrames
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.vectors import Vector, along, axes_of, column, dot, minus, scaled, squared_gap, store, vector

VIEWPOINT_FEATURES = 10  # the last two are a direction in the x-y plane of CAT's frame

_POINTS_PER_SAMPLE = 64  # a cluster gives one sample of the ground for each so many of its points


class Viewpoint:
    """The sensor's position and the ground of one scan, in the cloud's frame. Either may be unknown.

    It serves any clusters of that scan: all, some, pieces of them, or several joined.

    Args:
        sensor: (3,), metres.
        ground: (n, 3), metres: points on the ground, under or near the clusters.

    Example:
        viewpoint = Viewpoint.from_heights(clusters, height, up, sensor=np.zeros(3))
        results = recognizer.recognize(clusters, up, viewpoint)
    """

    def __init__(self, sensor: np.ndarray | None = None, ground: np.ndarray | None = None) -> None:
        self.sensor = sensor
        self.ground = None  # by rising x
        if ground is not None and len(ground):
            if np.shape(ground)[1:] != (3,):
                raise CloudError(f"ground must be an (n, 3) array of points; its shape is {np.shape(ground)}")
            self.ground = ground.take(ground[:, 0].argsort(), axis=0)

    @classmethod
    def from_heights(
        cls, clusters: Clusters, height: np.ndarray, up: np.ndarray, sensor: np.ndarray | None = None
    ) -> Viewpoint:
        """From the (points,) metres that the points of `clusters` lie above the ground, along the unit vector `up`."""
        every_nth = np.arange(0, len(height), _POINTS_PER_SAMPLE)
        sample = np.concatenate([every_nth, clusters.starts[clusters.counts > 0]])
        return cls(sensor, _footpoints(clusters.xyz, height, sample, up))

    def features(self, canonical: Canonical) -> np.ndarray:
        """`viewpoint_features` of clusters of this scan."""
        count = len(canonical.records)
        if self.sensor is None and self.ground is None:
            return np.zeros((count, VIEWPOINT_FEATURES), np.float32)
        sensor = np.full((count, 3), np.nan if self.sensor is None else self.sensor)
        ground = np.full((count, 3), np.nan) if self.ground is None else _ground_under(canonical.records, self.ground)
        return _features(canonical.records, sensor, ground)


def viewpoint_features(canonical: Canonical, sensor: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """(clusters, VIEWPOINT_FEATURES), each within a few units, and zero for what is not known.

    Args:
        canonical: clusters in upright frames.
        sensor: (3,) or (clusters, 3), metres; NaN where not known.
        ground: (clusters, 3), metres: a point on the ground under each cluster; NaN where not known.
    """
    return _features(canonical.records, np.broadcast_to(sensor, ground.shape), ground)


@kernel
def _features(frames: CatFrames, sensor: Floats2D, ground: Floats2D) -> np.ndarray:
    features = np.zeros((len(frames), VIEWPOINT_FEATURES), np.float32)
    for row in range(len(frames)):
        cat = frames[row]
        height = dot(minus(vector(cat.origin), vector(ground[row])), column(cat.frame, 2))  # of the barycentre
        if not math.isnan(height):
            bottom = height + cat.low[2]
            top = height + cat.high[2]
            features[row, 0] = 1
            features[row, 1] = math.asinh(3 * min(max(bottom, -1.0), 5.0))
            features[row, 2] = math.asinh(2 * (min(max(top, 0.0), 8.0) - 1.6))
            features[row, 3] = math.tanh(4 * (top - 1.7))  # finer where cars, vans and people differ
            features[row, 4] = math.tanh(2 * (height - 1))

        x, y, z = along(axes_of(cat.frame), minus(vector(sensor[row]), vector(cat.origin)))
        if not math.isnan(x):
            distance = max(math.hypot(x, y), 0.5)
            features[row, 5] = 1
            features[row, 6] = 1.5 * math.log(min(distance, 150.0) / 20)
            features[row, 7] = math.tanh(5 * z / min(distance, 150.0))
            features[row, 8] = 2 * x / distance
            features[row, 9] = 2 * y / distance
    return features


@kernel
def _footpoints(xyz: Floats2D, height: Singles, sample: Integers, up: Floats) -> np.ndarray:
    """(n, 3): the ground under those of the points `sample` whose height is known."""
    ground = np.empty((len(sample), 3))
    count = 0
    for index in sample:
        if math.isfinite(height[index]):
            store(ground[count], minus(column(xyz, index), scaled(vector(up), float(height[index]))))
            count += 1
    return ground[:count]


@kernel
def _ground_under(frames: CatFrames, ground: Floats2D) -> np.ndarray:
    """(clusters, 3). One search finds the ground's level, and a second what lies straight under at that level."""
    under = np.empty((len(frames), 3))
    for row in range(len(frames)):
        origin = vector(frames[row].origin)
        up = column(frames[row].frame, 2)
        height = dot(minus(origin, _nearest(ground, origin)), up)
        store(under[row], _nearest(ground, minus(origin, scaled(up, height))))
    return under


@subroutine
def _nearest(points: np.ndarray, place: Vector) -> Vector:
    """Of (n, 3) points by rising x. The search goes both ways from the place, until x alone is too far off."""
    middle = first_beyond(points, place[0])
    nearest = 0
    least_gap = math.inf
    for step in (1, -1):
        index = middle if step > 0 else middle - 1
        while 0 <= index < len(points) and (points[index, 0] - place[0]) ** 2 < least_gap:
            gap = squared_gap((points[index, 0], points[index, 1], points[index, 2]), place)
            if gap < least_gap:
                least_gap = gap
                nearest = index
            index += step
    return vector(points[nearest])


@subroutine
def first_beyond(points: np.ndarray, x: float) -> int:
    """By bisection: the first of (n, 3) points by rising x that lies at or beyond `x`, or n."""
    low = 0
    high = len(points)
    while low < high:
        middle = (low + high) // 2
        if points[middle, 0] < x:
            low = middle + 1
        else:
            high = middle
    return low
