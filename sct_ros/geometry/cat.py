"""The Contour-Aware Transformation, or CAT (SCT, equations 11 to 17), for a whole scan at once.

CAT gives each cluster a frame that is built from its own points, so the cluster looks the same in that frame however
it is moved or turned. Released bundles depend on every number here; `test/released/` pins them.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sct_ros.geometry import sampling
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, frame_from, level_frame

# What fixes the frame's axes: the paper's farthest and closest point, or the principal axes.
Anchors = Literal["extremes", "moments"]

MIN_POINTS = 10
MIN_RADIUS = 1e-3  # metres; a cluster within this of its barycentre has no extent
FULL_COUNT = 1024  # the networks are not told how far a cluster's count passes this
FEATURES = 13


@dataclass(frozen=True)
class Canonical:
    """Clusters in their own frames: a point of the cloud is `origin + frame @ local`."""

    origin: np.ndarray  # (clusters, 3): the barycentres, in metres, in the cloud's frame
    frame: np.ndarray  # (clusters, 3, 3); the columns are CAT's axes in the cloud's frame
    local: Clusters  # the points in CAT's frames, in metres, as float32
    low: np.ndarray  # (clusters, 3): the least of each local coordinate
    high: np.ndarray  # (clusters, 3): the greatest
    extent: np.ndarray  # (clusters, 2): the longest side of those bounds, and the second longest
    order: np.ndarray  # (points,): point indices, cluster by cluster, from the barycentre outwards
    features: np.ndarray  # (clusters, FEATURES): what a sample of the points would lose: count, bounds and spread
    judgeable: np.ndarray  # (clusters,): whether it has enough points and any extent
    unit: np.ndarray  # (clusters,): metres in one unit of what the networks take and give

    def with_features(self, further: np.ndarray) -> "Canonical":
        """With (clusters, n) further features after the first FEATURES, in place of any that were there."""
        return replace(self, features=np.hstack([self.features[:, :FEATURES], further]))

    def sample_index(self, rows: np.ndarray, size: int, centres: int = 0) -> np.ndarray:
        """(rows, size) point indices for the clusters `rows`. The first `centres` are a farthest point sample."""
        ranks = sampling.pick(self.local.counts[rows], size)
        index = self.order[self.local.starts[rows, None] + ranks]
        if not centres:
            return index
        farthest_first = sampling.farthest_first(self.local.xyz.take(index, axis=1), centres)
        return np.take_along_axis(index, farthest_first, axis=1)

    def inputs(self, rows: np.ndarray, size: int, centres: int = 0) -> dict[str, np.ndarray]:
        """What a network takes for the clusters `rows`: `points` (rows, size, 3) and `features` (rows, FEATURES)."""
        return self.inputs_at(rows, self.sample_index(rows, size, centres))

    def inputs_at(self, rows: np.ndarray, index: np.ndarray) -> dict[str, np.ndarray]:
        """The same for a sample that `sample_index` has drawn."""
        points = self.local.xyz.take(index, axis=1)
        points /= self.unit[rows, None]
        return {"points": np.ascontiguousarray(points.transpose(1, 2, 0)), "features": self.features[rows]}


def canonicalize(
    clusters: Clusters, anchors: Anchors | None, up: np.ndarray | None = None, unit_sphere: bool = False
) -> Canonical:
    """CAT of finite, non-empty clusters.

    Args:
        clusters: in metres.
        anchors: what fixes the axes. Without anchors, a frame does not turn with its cluster.
        up: (3,), of unit length. If it is given, it is the z of every frame.
        unit_sphere: whether the networks' unit of length is each cluster's radius, rather than the metre.
    """
    origin = clusters.mean(clusters.xyz)  # equation 11, in float64: map coordinates lose centimetres in float32
    centred = clusters.relative_to(origin)
    squared_distance = np.einsum("ip,ip->p", centred.xyz, centred.xyz)
    squared_radius = centred.reduce(np.maximum, squared_distance)
    order = sampling.rank(centred, squared_distance, squared_radius)
    covariance = centred.second_moments()

    if anchors is None:
        frame = np.tile(np.eye(3) if up is None else level_frame(up), (len(clusters), 1, 1))
    elif anchors == "moments":
        skew = centred.reduce(np.add, centred.xyz * squared_distance).T
        frame = _moment_frames(covariance, skew, up)
    else:
        frame = _extreme_frames(centred, order, up)

    local = centred.in_frames(frame)  # equation 17
    low, high = local.bounds()
    deviation = np.sqrt(np.maximum((frame * (covariance @ frame)).sum(1), 0))  # along each of the frame's axes
    unit = np.sqrt(squared_radius).clip(MIN_RADIUS) if unit_sphere else np.ones(len(clusters))
    unit = unit.astype(np.float32)
    sides = np.sort(high.astype(float) - low, axis=1)
    return Canonical(
        origin=origin.T,
        frame=frame,
        local=local,
        low=low.astype(float),
        high=high.astype(float),
        extent=sides[:, :0:-1],
        order=order,
        features=_features(clusters.counts, low / unit[:, None], high / unit[:, None], deviation / unit[:, None]),
        judgeable=(clusters.counts >= MIN_POINTS) & (squared_radius > MIN_RADIUS**2),
        unit=unit,
    )


def _features(counts: np.ndarray, low: np.ndarray, high: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """(clusters, FEATURES), each squeezed to a few units. The lengths are (clusters, 3), in the networks' unit."""
    columns = [
        np.log(np.minimum(counts, FULL_COUNT) / 64)[:, None],
        np.arcsinh(low),
        np.arcsinh(high),
        np.log(high - low + 0.05),
        np.log(deviation + 0.01),
    ]
    return np.hstack(columns).astype(np.float32)


def _extreme_frames(centred: Clusters, order: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """The paper's anchors: the farthest point (equation 12) and the closest (equation 13)."""
    last = centred.starts + centred.counts - 1
    if up is not None:
        level = level_frame(up)
        from_above = level[:, :2].T @ centred.xyz  # (2, points)
        squared_distance = (from_above * from_above).sum(0)
        order = sampling.rank(centred, squared_distance, centred.reduce(np.maximum, squared_distance))
        return _facing(level, from_above[:, order[last]].T)

    ranked = centred.xyz[:, order]
    farthest = ranked[:, last]  # (3, clusters)
    # A closest point on the barycentre, or in line with the farthest, spans no plane: take the next that does.
    area = np.linalg.norm(np.cross(ranked, centred.spread(farthest), axis=0), axis=0)
    spans_plane = area > 1e-5 * centred.spread((farthest * farthest).sum(0))
    nowhere = len(spans_plane)
    closest = centred.reduce(np.minimum, np.where(spans_plane, np.arange(nowhere), nowhere))
    closest = np.where(closest < nowhere, closest, centred.starts)
    return frame_from(farthest.T, ranked[:, closest].T)


def _moment_frames(covariance: np.ndarray, skew: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """Anchors that no single point can move: the longest and the shortest principal axis.

    Each points to the side of `skew`, (clusters, 3): the sum of the points weighted by their squared distance, which
    is a soft form of the farthest point.
    """
    if up is None:
        _, axes = np.linalg.eigh(covariance)
        longest = _towards(axes[:, :, 2], skew)
        shortest = _towards(axes[:, :, 0], skew)
        return frame_from(longest, shortest)

    level = level_frame(up)
    levelled = level.T @ covariance @ level
    angle = np.arctan2(2 * levelled[:, 0, 1], levelled[:, 0, 0] - levelled[:, 1, 1]) / 2
    longest = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    return _facing(level, _towards(longest, skew @ level[:, :2]))


def _towards(axes: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Each row of `axes`, reversed if it points away from its row of `sides`."""
    return np.where((axes * sides).sum(1, keepdims=True) < 0, -axes, axes)


def _facing(level: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """The `level` frame, turned about its z so that its x lies along each (clusters, 2) heading."""
    return level @ about_z(np.arctan2(heading[:, 1], heading[:, 0]))
