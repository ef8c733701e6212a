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
_APART = 1000.0  # metres by which clusters are moved apart, so that no piece spans two

# The least and the most, in metres, of the pieces that are worth judging.
_PERSON_TOP = (1.0, 2.15)
_PERSON_LENGTH = (0.15, 2.0)  # with a bicycle
_VEHICLE_TOP = (1.0, _HEADROOM)
_VEHICLE_LENGTH = (1.2, 7.0)
_MIN_RISE = 0.6  # from a piece's lowest point to its highest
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


class _Columns(NamedTuple):
    """What the choice of pieces needs to know of each occupied cell, seen from above."""

    centres: np.ndarray  # (columns, 2), metres
    counts: np.ndarray  # (columns,): of points
    bottom: np.ndarray  # (columns,), metres above the ground
    top: np.ndarray  # (columns,), metres above the ground
    parent_count: np.ndarray  # (columns,): the points of its cluster


class _Shapes(NamedTuple):
    """Of each group of columns."""

    counts: np.ndarray
    top: np.ndarray  # metres above the ground
    length: np.ndarray  # metres, seen from above, along its longer axis
    worth_judging: np.ndarray  # it has some height, and is clearly less than its whole cluster

    def within(self, top: tuple[float, float], length: tuple[float, float]) -> np.ndarray:
        tall = (top[0] < self.top) & (self.top < top[1])
        return self.worth_judging & tall & (length[0] < self.length) & (self.length < length[1])


def propose(clusters: Clusters, up: np.ndarray, height: np.ndarray | None = None) -> Proposals:
    """The pieces of a scan's clusters that have the size of a person or a vehicle.

    Args:
        clusters: all of a scan's, with finite points.
        up: (3,), of unit length.
        height: (points,) metres above the ground. Without it, the ground is taken to lie under the lowest points.
    """
    parent = clusters.spread(np.arange(len(clusters)))
    level = level_frame(up).T @ (clusters.xyz - clusters.xyz[:, :1])
    if height is None:
        height = height_without_ground(level)
    rows = np.flatnonzero((height < _HEADROOM) & (clusters.counts >= 2 * MIN_POINTS)[parent])
    if not len(rows):
        return Proposals(pieces_of(clusters, rows, rows), np.empty(0), np.empty(0), np.empty(0, bool))
    xy = level[:2].take(rows, axis=1)
    xy[0] += _APART * parent[rows]
    height = height[rows]

    of_point, centres = columns(xy, _CELL)
    parent_count = np.empty(len(centres), np.intp)
    parent_count[of_point] = clusters.counts[parent[rows]]
    cells = _Columns(centres, np.bincount(of_point), *extremes(height, of_point, len(centres)), parent_count)
    pairs = neighbours(centres, _RADIUS)
    weights = np.bincount(of_point, np.where(height > KNEE, 1, 0.2))  # feet and kerbs count for little

    peak, contact = _peaks(centres, weights, pairs)
    peaks = _measure(cells, peak)
    people = peaks.within(_PERSON_TOP, _PERSON_LENGTH)
    island = components(pairs, len(centres))
    islands = _measure(cells, island)
    vehicles = islands.within(_VEHICLE_TOP, _VEHICLE_LENGTH) & (islands.counts >= _VEHICLE_POINTS)

    index = np.concatenate([_members(people, peak[of_point]), _members(vehicles, island[of_point])])
    counts = np.concatenate([peaks.counts[people], islands.counts[vehicles]])
    return Proposals(
        pieces_of(clusters, rows[index], counts),
        contact=np.concatenate([contact[people], np.zeros(vehicles.sum())]),
        top=np.concatenate([peaks.top[people], islands.top[vehicles]]),
        person_sized=np.arange(len(counts)) < people.sum(),
    )


def pieces_of(clusters: Clusters, index: np.ndarray, counts: np.ndarray) -> Pieces:
    """The points at `index`, as pieces of `counts` points each."""
    pieces = Clusters(clusters.xyz.take(index, axis=1), counts)
    return Pieces(pieces, np.searchsorted(clusters.starts, index[pieces.starts], side="right") - 1, index)


def _peaks(centres: np.ndarray, weights: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the column of its peak of density; and, at each peak, its contact with its neighbours."""
    count = len(centres)
    first, second = pairs
    x, y = centres.T
    kernel = np.exp(((x[first] - x[second]) ** 2 + (y[first] - y[second]) ** 2) / (-2 * _SIGMA**2))
    density = weights + np.bincount(first, kernel * weights[second], count)
    density += np.bincount(second, kernel * weights[first], count)
    density += 1e-9 * np.arange(count)  # no two are equal, so that no climb goes in a circle
    saddle = np.minimum(density[first], density[second]) * kernel**0.25  # about the density halfway between the two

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
            np.maximum.at(best, higher, saddle)
            return peak, best / density
        step = np.arange(count)
        step[lower[climbs]] = higher[climbs]
        step = _roots(step)
        peak = step[peak]
        between = np.flatnonzero(step[first] != step[second])
        first, second = step[first[between]], step[second[between]]
        saddle = saddle[between]
        valley = _VALLEY


def _roots(parent: np.ndarray) -> np.ndarray:
    """The root of each node in a forest, where a root is its own parent."""
    while not np.array_equal(parent, grandparent := parent[parent]):
        parent = grandparent
    return parent


def _measure(cells: _Columns, group: np.ndarray) -> _Shapes:
    """The shape of each group, for as many groups as there are columns."""
    count = len(group)
    counts = np.bincount(group, cells.counts, count)
    share = cells.counts / counts[group]
    x, y = (axis - np.bincount(group, share * axis)[group] for axis in cells.centres.T)
    xx, yy, xy = (np.bincount(group, share * product, count) for product in (x * x, y * y, x * y))
    variance = (xx + yy) / 2 + np.hypot((xx - yy) / 2, xy)
    bottom = extremes(cells.bottom, group, count)[0]
    top = extremes(cells.top, group, count)[1]
    rest = np.zeros(count)
    rest[group] = cells.parent_count - counts[group]
    worth_judging = (counts >= MIN_POINTS) & (rest >= MIN_POINTS) & (top - bottom > _MIN_RISE)
    return _Shapes(counts.astype(np.intp), top, np.sqrt(12 * variance), worth_judging)


def _members(chosen: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The points of the chosen groups, one group after another."""
    rows = np.flatnonzero(chosen[group])
    return rows[np.argsort(group[rows], kind="stable")]
