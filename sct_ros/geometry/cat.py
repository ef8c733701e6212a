"""The Contour-Aware Transformation, or CAT (SCT, equations 11 to 17), for a whole scan at once.

CAT gives each cluster a frame that is built from its own points, so the cluster looks the same in that frame however
it is moved or turned. Released bundles depend on every number here; `test/released/` pins them.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from sct_ros.compiled import Column, Floats, Floats2D, Integers, Integers2D, Layout, kernel, record_type, subroutine
from sct_ros.geometry import sampling
from sct_ros.geometry.boxes import bounds_along
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, frame_from, level_frame
from sct_ros.geometry.vectors import (
    IDENTITY,
    ZERO,
    Axes,
    Vector,
    axes_from,
    axes_of,
    axes_with_up,
    column,
    dot,
    longest,
    minus,
    plus,
    plus_outer,
    principal_axes,
    scaled,
    scaled_axes,
    store,
    store_axes,
    towards,
    turned,
    vector,
)

# What fixes the frame's axes: the paper's farthest and closest point, or the principal axes.
Anchors = Literal["extremes", "moments"]

MIN_POINTS = 10
MIN_RADIUS = 1e-3  # metres; a cluster within this of its barycentre has no extent
FULL_COUNT = 1024  # the networks are not told how far a cluster's count passes this
FEATURES = 13
ANY_EXTENT = np.full(2, np.inf)

# One cluster's frame: a point of the cloud is `origin + frame @ local`. Lengths are in metres.
CAT_FRAME = record_type(
    start=int,  # where the cluster's first point lies
    count=int,
    origin=(float, 3),  # the barycentre, in the cloud's frame
    frame=(float, (3, 3)),  # the columns are CAT's axes in the cloud's frame
    covariance=(float, (3, 3)),  # in the cloud's frame
    radius=float,  # from the barycentre to the farthest point
    low=(float, 3),  # the least of each local coordinate
    high=(float, 3),  # the greatest
    extent=(float, 2),  # the longest side of those bounds, and the second longest
    unit=float,  # metres in one unit of what the networks take and give
    judgeable=bool,  # whether it has enough points and any extent
    too_large=bool,  # for every class; its points are not ranked, so it cannot be sampled
)
CatFrames = Annotated[np.ndarray, Layout(CAT_FRAME)]


@dataclass(frozen=True, eq=False)
class Canonical:
    """Clusters with their own frames. Each field of `CAT_FRAME` below is an array with a row for each cluster."""

    clusters: Clusters  # in the cloud's frame
    records: np.ndarray  # (clusters,) of CAT_FRAME
    squared_distance: np.ndarray  # (points,): from each point's barycentre
    order: np.ndarray  # (points,): point indices, cluster by cluster, from the barycentre outwards
    features: np.ndarray  # (clusters, FEATURES): what a sample of the points would lose: count, bounds and spread

    origin = Column()
    frame = Column()
    unit = Column()
    judgeable = Column()
    too_large = Column()

    def local(self, rows: np.ndarray) -> Clusters:
        """All points of the clusters `rows` in CAT's frames, in metres, as float32."""
        some = self.clusters.take(rows)
        return Clusters(some.xyz - some.spread(self.origin[rows].T), some.counts).in_frames(self.frame[rows])

    def with_features(self, further: np.ndarray) -> "Canonical":
        """With (clusters, n) further features after the first FEATURES, in place of any that were there."""
        features = np.concatenate([self.features[:, :FEATURES], further], axis=1)
        return Canonical(self.clusters, self.records, self.squared_distance, self.order, features)

    def sample_index(self, rows: np.ndarray, size: int, centres: int = 0) -> np.ndarray:
        """(rows, size) point indices for the clusters `rows`. The first `centres` are a farthest point sample."""
        index = sampling.pick(self.order, self.clusters.starts[rows], self.clusters.counts[rows], size)
        if not centres:
            return index
        local = self.local(rows)
        points = local.xyz.take(index + (local.starts - self.clusters.starts[rows])[:, None], axis=1)
        return np.take_along_axis(index, sampling.farthest_first(points, centres), axis=1)

    def inputs(self, rows: np.ndarray, size: int, centres: int = 0) -> dict[str, np.ndarray]:
        """What a network takes for the clusters `rows`: `points` (rows, size, 3) and `features` (rows, FEATURES)."""
        return self.inputs_at(rows, self.sample_index(rows, size, centres))

    def inputs_at(self, rows: np.ndarray, index: np.ndarray) -> dict[str, np.ndarray]:
        """The same for a sample that `sample_index` has drawn."""
        points = _sampled(self.clusters.xyz, self.records, rows, index)
        return {"points": points, "features": self.features.take(rows, axis=0)}


def canonicalize(
    clusters: Clusters,
    anchors: Anchors | None,
    up: np.ndarray | None = None,
    unit_sphere: bool = False,
    largest_extent: np.ndarray = ANY_EXTENT,
) -> Canonical:
    """CAT of finite, non-empty clusters.

    Args:
        clusters: in metres.
        anchors: what fixes the axes. Without anchors, a frame does not turn with its cluster.
        up: (3,), of unit length. If it is given, it is the z of every frame.
        unit_sphere: whether the networks' unit of length is each cluster's radius, rather than the metre.
        largest_extent: (2,), metres. A cluster whose longest or second longest side passes these is `too_large`.
    """
    frames, squared_distance = _moment_frames(clusters.xyz, clusters.counts, np.zeros(3) if up is None else up)
    if anchors is None:
        frames["frame"] = np.eye(3) if up is None else level_frame(up)
    elif anchors == "extremes":
        centred = Clusters(clusters.xyz - clusters.spread(frames["origin"].T), clusters.counts)
        frames["frame"] = _extreme_frames(centred, squared_distance, up)
    features = _measure(clusters.xyz, frames, unit_sphere, largest_extent)
    order = sampling.rank(squared_distance, clusters.counts, ~frames["too_large"])
    return Canonical(clusters, frames, squared_distance, order, features)


@kernel
def _moment_frames(xyz: Floats2D, counts: Integers, up: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Frames on the principal axes, and each point's squared distance from its barycentre. `up` may be zero."""
    frames = np.zeros(len(counts), CAT_FRAME)
    squared_distance = np.empty(xyz.shape[1])
    stop = 0
    for row in range(len(counts)):
        start = stop
        stop += counts[row]
        total = ZERO
        for index in range(start, stop):
            total = plus(total, column(xyz, index))
        origin = (total[0] / counts[row], total[1] / counts[row], total[2] / counts[row])  # equation 11

        moments = (ZERO, ZERO, ZERO)
        skew = ZERO
        squared_radius = 0.0
        for index in range(start, stop):
            offset = minus(column(xyz, index), origin)
            squared = dot(offset, offset)
            squared_distance[index] = squared
            squared_radius = max(squared_radius, squared)
            moments = plus_outer(moments, offset, 1.0)
            skew = plus(skew, scaled(offset, squared))
        covariance = scaled_axes(moments, 1 / counts[row])

        cat = frames[row]
        cat.start = start
        cat.count = counts[row]
        cat.radius = math.sqrt(squared_radius)
        store(cat.origin, origin)
        store_axes(cat.covariance, covariance)
        store_axes(cat.frame, _moment_axes(covariance, skew, vector(up)))
    return frames, squared_distance


@subroutine
def _moment_axes(covariance: Axes, skew: Vector, up: Vector) -> Axes:
    """Anchors that no single point can move: the longest and the shortest principal axis.

    Each points to the side of `skew`: the sum of the points weighted by their squared distance, which is a soft form
    of the farthest point.
    """
    if dot(up, up) == 0:
        _, axes = principal_axes(covariance)
        return axes_from(towards(axes[2], skew), towards(axes[0], skew))
    x, y, z = axes_with_up(IDENTITY[0], up)
    xx = dot(x, turned(covariance, x))
    xy = dot(x, turned(covariance, y))
    yy = dot(y, turned(covariance, y))
    angle = math.atan2(2 * xy, xx - yy) / 2
    return axes_with_up(towards(plus(scaled(x, math.cos(angle)), scaled(y, math.sin(angle))), skew), z)


def _extreme_frames(centred: Clusters, squared_distance: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """The paper's anchors: the farthest point (equation 12) and the closest (equation 13)."""
    last = centred.starts + centred.counts - 1
    every = np.ones(len(centred), bool)
    if up is not None:
        level = level_frame(up)
        from_above = level[:, :2].T @ centred.xyz  # (2, points)
        order = sampling.rank((from_above * from_above).sum(0), centred.counts, every)
        x, y = from_above[:, order[last]]
        return level @ about_z(np.arctan2(y, x))

    ranked = centred.xyz[:, sampling.rank(squared_distance, centred.counts, every)]
    farthest = ranked[:, last]  # (3, clusters)
    # A closest point on the barycentre, or in line with the farthest, spans no plane: take the next that does.
    area = np.linalg.norm(np.cross(ranked, centred.spread(farthest), axis=0), axis=0)
    spans_plane = area > 1e-5 * centred.spread((farthest * farthest).sum(0))
    nowhere = len(spans_plane)
    closest = centred.reduce(np.minimum, np.where(spans_plane, np.arange(nowhere), nowhere))
    closest = np.where(closest < nowhere, closest, centred.starts)
    return frame_from(farthest.T, ranked[:, closest].T)


@kernel
def _measure(xyz: Floats2D, frames: CatFrames, unit_sphere: bool, largest_extent: Floats) -> np.ndarray:
    """Fill in the fields that follow from the axes. Gives (clusters, FEATURES), each squeezed to a few units."""
    features = np.empty((len(frames), FEATURES), np.float32)
    for row in range(len(frames)):
        cat = frames[row]
        axes = axes_of(cat.frame)
        low, high = bounds_along(xyz, cat.start, cat.count, vector(cat.origin), axes)
        store(cat.low, low)
        store(cat.high, high)
        sides = minus(high, low)
        cat.extent[0] = longest(sides)
        cat.extent[1] = max(min(sides[0], sides[1]), min(max(sides[0], sides[1]), sides[2]))
        cat.unit = max(cat.radius, MIN_RADIUS) if unit_sphere else 1.0
        cat.judgeable = cat.count >= MIN_POINTS and cat.radius > MIN_RADIUS
        cat.too_large = cat.extent[0] > largest_extent[0] or cat.extent[1] > largest_extent[1]

        features[row, 0] = math.log(min(cat.count, FULL_COUNT) / 64)
        for axis in range(3):
            variance = dot(axes[axis], turned(axes_of(cat.covariance), axes[axis]))
            features[row, 1 + axis] = math.asinh(low[axis] / cat.unit)
            features[row, 4 + axis] = math.asinh(high[axis] / cat.unit)
            features[row, 7 + axis] = math.log(sides[axis] / cat.unit + 0.05)
            features[row, 10 + axis] = math.log(math.sqrt(max(variance, 0.0)) / cat.unit + 0.01)
    return features


@kernel
def _sampled(xyz: Floats2D, frames: CatFrames, rows: Integers, index: Integers2D) -> np.ndarray:
    """(rows, size, 3): the points at the (rows, size) `index`, in CAT's frames (equation 17) and the networks' unit.

    They are turned in float32. A backbone that searches for neighbours can tell the last bit, where two are tied.
    """
    points = np.empty((len(rows), index.shape[1], 3), np.float32)
    for place in range(len(rows)):
        cat = frames[rows[place]]
        origin = vector(cat.origin)
        frame = cat.frame.astype(np.float32)
        unit = np.float32(cat.unit)
        for step in range(index.shape[1]):
            offset = minus(column(xyz, index[place, step]), origin)
            x, y, z = np.float32(offset[0]), np.float32(offset[1]), np.float32(offset[2])
            for axis in range(3):
                points[place, step, axis] = (x * frame[0, axis] + y * frame[1, axis] + z * frame[2, axis]) / unit
    return points
