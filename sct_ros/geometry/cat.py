"""The Contour-Aware Transformation (SCT, equations 11 to 17), for a whole scan at once."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sct_ros.geometry import sampling
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, frame_from, level_frame

Anchors = Literal["extremes", "moments"]

MIN_POINTS = 10
MIN_RADIUS = 1e-3  # metres; a cluster within this of its barycentre has no extent
FULL_COUNT = 1024  # the networks are not told how far a cluster's count passes this
FEATURES = 13


@dataclass(frozen=True)
class Canonical:
    """Clusters in their own frames: a point of the cloud is `origin + frame @ local`."""

    origin: np.ndarray
    frame: np.ndarray
    local: Clusters
    low: np.ndarray
    high: np.ndarray
    order: np.ndarray
    features: np.ndarray  # what a sample of the points would lose: count, bounds and spread
    judgeable: np.ndarray
    unit: np.ndarray  # metres in one unit of what the networks take and give

    def sample_index(self, rows: np.ndarray, size: int, centres: int = 0) -> np.ndarray:
        """`size` points of each of the clusters `rows`. The first `centres` are a farthest point sample of them."""
        index = self.order[self.local.starts[rows, None] + sampling.pick(self.local.counts[rows], size)]
        if not centres:
            return index
        return np.take_along_axis(index, sampling.farthest_first(self.local.xyz.take(index, axis=1), centres), 1)

    def inputs(self, rows: np.ndarray, size: int, centres: int = 0) -> dict[str, np.ndarray]:
        """What a network takes for the clusters `rows`."""
        return self.inputs_at(rows, self.sample_index(rows, size, centres))

    def inputs_at(self, rows: np.ndarray, index: np.ndarray) -> dict[str, np.ndarray]:
        points = self.local.xyz.take(index, axis=1)
        points /= self.unit[rows, None]
        return {"points": np.ascontiguousarray(points.transpose(1, 2, 0)), "features": self.features[rows]}


def canonicalize(
    clusters: Clusters, anchors: Anchors | None, up: np.ndarray | None = None, unit_sphere: bool = False
) -> Canonical:
    """CAT of finite, non-empty clusters. Given a unit `up`, frames only turn about it; without anchors, not at all."""
    origin = clusters.mean(clusters.xyz)  # equation 11, in float64: map coordinates lose centimetres in float32
    centred = Clusters(clusters.xyz - clusters.spread(origin), clusters.counts)
    squared = np.einsum("ip,ip->p", centred.xyz, centred.xyz)
    largest = centred.reduce(np.maximum, squared)
    order = sampling.rank(centred, squared, largest)
    covariance = _covariance(centred)

    if anchors is None:
        frame = np.tile(np.eye(3) if up is None else level_frame(up), (len(clusters), 1, 1))
    elif anchors == "moments":
        frame = _moment_frames(covariance, centred.reduce(np.add, centred.xyz * squared).T, up)
    else:
        frame = _extreme_frames(centred, order, up)

    local = centred.in_frames(frame)  # equation 17
    low, high = local.bounds()
    spread = np.sqrt(np.maximum((frame * (covariance @ frame)).sum(1), 0))
    count = np.log(np.minimum(clusters.counts, FULL_COUNT) / 64)[:, None]
    unit = np.sqrt(largest).clip(MIN_RADIUS).astype(np.float32) if unit_sphere else np.ones_like(low[:, 0])
    least, most, spread = (lengths / unit[:, None] for lengths in (low, high, spread))
    features = [count, np.arcsinh(least), np.arcsinh(most), np.log(most - least + 0.05), np.log(spread + 0.01)]
    judgeable = (clusters.counts >= MIN_POINTS) & (largest > MIN_RADIUS**2)
    return Canonical(origin.T, frame, local, low, high, order, np.hstack(features).astype(np.float32), judgeable, unit)


def _covariance(centred: Clusters) -> np.ndarray:
    covariance = np.empty((len(centred), 3, 3))
    for row in range(3):
        products = centred.mean(centred.xyz[row:] * centred.xyz[row]).T
        covariance[:, row, row:] = covariance[:, row:, row] = products
    return covariance


def _extreme_frames(centred: Clusters, order: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """The paper's anchors: the farthest point (equation 12) and the closest (equation 13)."""
    if up is not None:
        level = level_frame(up)
        flat = level[:, :2].T @ centred.xyz
        squared = (flat * flat).sum(0)
        order = sampling.rank(centred, squared, centred.reduce(np.maximum, squared))
        return _turned(level, flat[:, order[centred.starts + centred.counts - 1]].T)
    ranked = centred.xyz[:, order]
    farthest = ranked[:, centred.starts + centred.counts - 1]
    # A closest point on the barycentre, or in line with the farthest, spans no plane: take the next that does.
    area = np.linalg.norm(np.cross(ranked, centred.spread(farthest), axis=0), axis=0)
    spans = area > 1e-5 * centred.spread((farthest * farthest).sum(0))
    closest = centred.reduce(np.minimum, np.where(spans, np.arange(len(spans)), len(spans)))
    closest = np.where(closest < len(spans), closest, centred.starts)
    return frame_from(farthest.T, ranked[:, closest].T)


def _moment_frames(covariance: np.ndarray, lean: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """Anchors that no single point can move: the longest and the shortest principal axis.

    Each points to the side of `lean`, the sum of the points weighted by squared distance: a soft farthest point.
    """

    def signed(axis: np.ndarray, towards: np.ndarray) -> np.ndarray:
        return np.where((axis * towards).sum(1, keepdims=True) < 0, -axis, axis)

    if up is None:
        axes = np.linalg.eigh(covariance)[1]
        return frame_from(signed(axes[:, :, 2], lean), signed(axes[:, :, 0], lean))
    level = level_frame(up)
    flat = level.T @ covariance @ level
    angle = np.arctan2(2 * flat[:, 0, 1], flat[:, 0, 0] - flat[:, 1, 1]) / 2
    return _turned(level, signed(np.stack([np.cos(angle), np.sin(angle)], axis=1), lean @ level[:, :2]))


def _turned(level: np.ndarray, heading: np.ndarray) -> np.ndarray:
    return level @ about_z(np.arctan2(heading[:, 1], heading[:, 0]))
