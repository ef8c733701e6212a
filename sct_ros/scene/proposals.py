"""Pieces of clusters that may be road users: a person beside a wall, a pole, a car or another person.

Seen from above, a standing person is a peak of point density, with a valley between it and whatever it is next to,
even where a hand or a foot touches. The peaks are found as in persistence-based clustering (Chazal et al., 2013).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import level_frame
from sct_ros.scene.clustering import KNEE, columns, components, extremes, neighbours
from sct_ros.scene.terrain import height_without_ground

_CELL = 0.1  # metres
_RADIUS = 0.22  # metres within which columns are neighbours
_SIGMA = 0.08  # metres: the width of the Gaussian that smooths the density
_VALLEY = 0.5  # of a peak's density; a peak with no valley under this is part of its higher neighbour
_HEADROOM = 2.5  # metres above the ground; higher points are in no piece
_APART = 10_000.0  # metres by which clusters are moved apart, so that no piece spans two

# The pieces that are worth judging, in metres.
_MIN_TOP = 1.0  # above the ground
_MIN_RISE = 0.6  # from a piece's lowest point to its highest
_PERSON_LENGTH = (0.15, 2.0)  # with a bicycle
_VEHICLE_LENGTH = (1.2, 7.0)
_HEAD = 2.05  # above the ground; a person has no points that are higher
_MAX_OVERHEAD = 0.1  # the share of points over a head that may be of a sign or a branch; a pole or a wall has more
_VEHICLE_POINTS = 40


@dataclass(frozen=True, eq=False)
class Pieces:
    """Parts of some clusters, as clusters of their own."""

    clusters: Clusters
    parent: np.ndarray  # (pieces,): the row of the cluster that each was cut from
    index: np.ndarray  # (points,): where their points lie in the `xyz` of those clusters

    def take(self, rows: np.ndarray) -> "Pieces":
        return Pieces(self.clusters.take(rows), self.parent[rows], self.index[self.clusters.index(rows)])


class Proposals(NamedTuple):
    """Pieces for the recognizer to choose among. Two may share points."""

    pieces: Pieces
    contact: np.ndarray  # (pieces,): the density where each meets the rest, over that of its peak; 0 across a gap
    top: np.ndarray  # (pieces,): metres above the ground
    person_sized: np.ndarray  # (pieces,) bool; the others are of a vehicle's size

    def take(self, rows: np.ndarray) -> "Proposals":
        return Proposals(self.pieces.take(rows), self.contact[rows], self.top[rows], self.person_sized[rows])


class _Shapes(NamedTuple):
    """Groups of points, as seen from above and from the side. Each field has a row for each group."""

    counts: np.ndarray
    centres: np.ndarray  # (groups, 2), metres
    covariance: np.ndarray  # (3, groups): xx, yy and xy, in square metres
    bottom: np.ndarray  # metres above the ground
    top: np.ndarray  # metres above the ground, without the points overhead
    overhead: np.ndarray  # how many of the points are higher than a person
    cluster_count: np.ndarray  # the points of the cluster that it is part of

    @classmethod
    def of_columns(
        cls, of_point: np.ndarray, centres: np.ndarray, height: np.ndarray, cluster_count: np.ndarray
    ) -> "_Shapes":
        count = len(centres)
        under = height < _HEAD
        bottom, top = extremes(height[under], of_point[under], count)
        overhead = np.bincount(of_point[~under], minlength=count)
        return cls(np.bincount(of_point), centres, np.zeros((3, count)), bottom, top, overhead, cluster_count)

    def merged(self, group: np.ndarray) -> "_Shapes":
        """The shapes of larger groups, given which of those, from 0, each row belongs to."""
        counts = np.bincount(group, self.counts)
        share = self.counts / counts[group]
        centres = np.stack([np.bincount(group, share * axis) for axis in self.centres.T], axis=1)
        x, y = (self.centres - centres.take(group, axis=0)).T
        covariance = [np.bincount(group, share * term) for term in self.covariance + [x * x, y * y, x * y]]
        bottom, _ = extremes(self.bottom, group, len(counts))
        _, top = extremes(self.top, group, len(counts))
        cluster_count = np.empty(len(counts), np.intp)
        cluster_count[group] = self.cluster_count
        overhead = np.bincount(group, self.overhead).astype(np.intp)
        return _Shapes(counts.astype(np.intp), centres, np.stack(covariance), bottom, top, overhead, cluster_count)

    def within(self, length: tuple[float, float], min_points: int) -> np.ndarray:
        """Which have that size, and are clearly less than their whole cluster."""
        xx, yy, xy = self.covariance
        longer_side = np.sqrt(12 * ((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)))  # of an even rectangle
        return (
            (self.counts >= min_points)
            & (self.cluster_count - self.counts >= MIN_POINTS)
            & (self.top - self.bottom > _MIN_RISE)
            & (self.top > _MIN_TOP)
            & (length[0] < longer_side)
            & (longer_side < length[1])
        )


class _Peaks(NamedTuple):
    of_column: np.ndarray  # (columns,): each one's peak, from 0
    contact: np.ndarray  # (peaks,): the density of its highest saddle over its own
    touching: np.ndarray  # (2, pairs): peaks that are neighbours


def propose(clusters: Clusters, up: np.ndarray, height: np.ndarray | None = None) -> Proposals:
    """The pieces of a scan's clusters that have the size of a person or a vehicle.

    Args:
        clusters: all of a scan's, with finite points.
        up: (3,), of unit length.
        height: (points,) metres above the ground. Without it, the ground is taken to lie under the lowest points.
    """
    if not len(clusters):
        return _nothing(clusters)
    level = level_frame(up).T @ clusters.xyz
    if height is None:
        height = height_without_ground(level)
    divisible = (clusters.counts >= 2 * MIN_POINTS) & (clusters.reduce(np.maximum, height) > _MIN_TOP)
    level[0] -= clusters.spread(level[0, clusters.starts])
    rows = np.flatnonzero((height < _HEADROOM) & clusters.spread(divisible) & (np.abs(level[0]) < _APART / 3))
    if not len(rows):
        return _nothing(clusters)
    level[0] += clusters.spread(_APART * np.arange(len(clusters)))
    height = height[rows]

    of_point, centres = columns(level[:2].take(rows, axis=1), _CELL)
    cluster_count = clusters.counts[np.rint(centres[:, 0] / _APART).astype(np.intp)]
    weights = np.where((height > KNEE) & (height < _HEAD), 1, 0.2)  # feet, kerbs and branches count for little
    peaks = _find_peaks(centres, np.bincount(of_point, weights))
    peak = peaks.of_column[of_point]

    small = _Shapes.of_columns(of_point, centres, height, cluster_count).merged(peaks.of_column)
    people = small.within(_PERSON_LENGTH, MIN_POINTS) & (small.overhead < _MAX_OVERHEAD * small.counts)
    island = components(peaks.touching, len(people))
    large = small.merged(island)
    vehicles = large.within(_VEHICLE_LENGTH, _VEHICLE_POINTS)

    of_people = _by_group(people[peak] & (height < _HEAD), peak)
    of_vehicles = _by_group(vehicles[island][peak], island[peak])
    counts = np.concatenate([(small.counts - small.overhead)[people], large.counts[vehicles]])
    return Proposals(
        pieces_of(clusters, rows[np.concatenate([of_people, of_vehicles])], counts),
        contact=np.concatenate([peaks.contact[people], np.zeros(vehicles.sum())]),
        top=np.concatenate([small.top[people], large.top[vehicles]]),
        person_sized=np.arange(len(counts)) < people.sum(),
    )


def _nothing(clusters: Clusters) -> Proposals:
    none = np.empty(0, np.intp)
    return Proposals(pieces_of(clusters, none, none), np.empty(0), np.empty(0), np.empty(0, bool))


def pieces_of(clusters: Clusters, index: np.ndarray, counts: np.ndarray) -> Pieces:
    """The points at `index`, as pieces of `counts` points each."""
    pieces = Clusters(clusters.xyz.take(index, axis=1), counts)
    return Pieces(pieces, np.searchsorted(clusters.starts, index[pieces.starts], side="right") - 1, index)


def _find_peaks(centres: np.ndarray, weights: np.ndarray) -> _Peaks:
    """The peaks of the smoothed density of weighted columns."""
    count = len(centres)
    first, second = np.ascontiguousarray(neighbours(centres, _RADIUS))
    x, y = np.ascontiguousarray(centres.T)
    kernel = np.exp(((x[first] - x[second]) ** 2 + (y[first] - y[second]) ** 2) / (-2 * _SIGMA**2))
    density = weights + np.bincount(first, kernel * weights[second], count)
    density += np.bincount(second, kernel * weights[first], count)
    density += 1e-9 * np.arange(count)  # no two are equal, so that no climb goes in a circle
    saddle = np.minimum(density[first], density[second]) * np.sqrt(
        np.sqrt(kernel)
    )  # about the density halfway between the two

    # Each column climbs to a denser neighbour. Then each peak that no valley parts from a higher one joins that.
    peak = np.arange(count)
    valley = 0.0
    while True:
        rising = density[first] < density[second]
        lower = np.where(rising, first, second)
        higher = np.where(rising, second, first)
        best = np.zeros(count)
        np.maximum.at(best, lower, saddle)
        climbs = np.flatnonzero((saddle == best[lower]) & (saddle > valley * density[lower]))
        if not len(climbs):
            break
        step = np.arange(count)
        step[lower[climbs]] = higher[climbs]
        step = _roots(step)
        peak = step[peak]
        between = np.flatnonzero(step[first] != step[second])
        first, second = step[first[between]], step[second[between]]
        saddle = saddle[between]
        valley = _VALLEY

    np.maximum.at(best, higher, saddle)
    is_peak = peak == np.arange(count)
    number = np.cumsum(is_peak) - 1
    return _Peaks(number[peak], (best / density)[is_peak], number[np.stack([first, second])])


def _roots(parent: np.ndarray) -> np.ndarray:
    """The root of each node in a forest, where a root is its own parent."""
    while not np.array_equal(parent, grandparent := parent[parent]):
        parent = grandparent
    return parent


def _by_group(chosen: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The rows of the chosen points, one group after another."""
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(group[rows], kind="stable")]
