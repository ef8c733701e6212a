"""Pieces of clusters that may be road users: a person beside a wall, a pole, a car or another person.

Seen from above, a standing person is a peak of point density, with a valley between it and whatever it is next to,
even where a hand or a foot touches. A vehicle is an island of peaks that touch each other.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.compiled import Floats2D, Indices, Integers, Layout, Singles, Singles2D, kernel, record_type
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.cells import by_group, columns, components
from sct_ros.geometry.clusters import FARTHEST, Clusters, Summaries
from sct_ros.geometry.recentring import in_frame
from sct_ros.geometry.rotations import level_frame
from sct_ros.scene.clustering import KNEE
from sct_ros.scene.peaks import find_peaks
from sct_ros.scene.terrain import height_without_ground

_CELL = 0.1  # metres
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

# A group of points, as seen from above and from the side. Lengths are in metres.
_SHAPE = record_type(
    cluster=int,  # the row of the one that it is part of
    count=int,
    overhead=int,  # how many of the points are higher than a person
    bottom=float,  # above the ground
    top=float,  # above the ground, without the points overhead
    sums=(float, 5),  # of the points' x, y, xx, yy and xy
)
_Shapes = Annotated[np.ndarray, Layout(_SHAPE)]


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


def propose(clusters: Clusters, up: np.ndarray, height: np.ndarray | None = None) -> Proposals:
    """The pieces of a scan's clusters that have the size of a person or a vehicle.

    Args:
        clusters: all of a scan's, with finite points.
        up: (3,), of unit length.
        height: (points,) metres above the ground. Without it, the ground is taken to lie under the lowest points.
    """
    level, _ = in_frame(clusters.xyz, level_frame(up), _middle(clusters), FARTHEST)
    if height is None:
        height = height_without_ground(level)
    rows, xy, height = _divisible_points(level, height, clusters.summaries)
    of_point, centres = columns(xy, _CELL)
    of_columns, weights = _column_shapes(of_point, centres, height)
    peaks = find_peaks(centres, weights)
    island, island_count = components(peaks.touching, len(peaks.contact))

    small = _merged(of_columns, peaks.of_column, len(peaks.contact))
    large = _merged(small, island, island_count)
    people = _within(small, clusters.counts, *_PERSON_LENGTH, MIN_POINTS)
    people = people[small["overhead"][people] < _MAX_OVERHEAD * small["count"][people]]
    vehicles = _within(large, clusters.counts, *_VEHICLE_LENGTH, _VEHICLE_POINTS)

    members, counts = _members(of_point, height, peaks.of_column, island, people, vehicles)
    parent = np.concatenate([small["cluster"][people], large["cluster"][vehicles]])
    index = rows.take(members)
    return Proposals(
        Pieces(Clusters(clusters.xyz.take(index, axis=1), counts), parent, index),
        contact=np.concatenate([peaks.contact[people], np.zeros(len(vehicles))]),
        top=np.concatenate([small["top"][people], large["top"][vehicles]]),
        person_sized=np.arange(len(counts)) < len(people),
    )


def _middle(clusters: Clusters) -> np.ndarray:
    """(3,): the median of their centroids."""
    return np.sort(clusters.summaries["centroid"], axis=0)[len(clusters) // 2] if len(clusters) else np.zeros(3)


@kernel
def _divisible_points(
    level: Singles2D, height: Singles, clusters: Summaries
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points that may be in a piece: indices, (2, n) places with the clusters moved apart, and heights."""
    rows = np.empty(len(height) + 1, np.uint32)
    owner = np.empty(len(height) + 1, np.int32)
    count = 0
    for row, cluster in enumerate(clusters):
        if cluster.count < 2 * MIN_POINTS:
            continue
        before = count
        top = -math.inf
        for index in range(cluster.start, cluster.start + cluster.count):
            top = max(top, height[index])
            rows[count] = index
            owner[count] = row
            count += (height[index] < _HEADROOM) & (max(abs(level[0, index]), abs(level[1, index])) < _APART / 3)
        if top <= _MIN_TOP:
            count = before
    xy = np.empty((2, count))
    heights = np.empty(count, np.float32)
    for place in range(count):
        xy[0, place] = level[0, rows[place]] + _APART * owner[place]
        xy[1, place] = level[1, rows[place]]
        heights[place] = height[rows[place]]
    return rows[:count], xy, heights


@kernel
def _column_shapes(of_point: Indices, centres: Floats2D, height: Singles) -> tuple[np.ndarray, np.ndarray]:
    """Each column's `_SHAPE`, and its weight in the density."""
    shapes = np.zeros(len(centres), _SHAPE)
    weights = np.zeros(len(centres))
    for shape in shapes:
        shape.bottom = math.inf
        shape.top = -math.inf
    for index, row in enumerate(of_point):
        shape = shapes[row]
        shape.count += 1
        is_overhead = height[index] >= _HEAD
        shape.overhead += is_overhead
        shape.bottom = min(shape.bottom, math.inf if is_overhead else height[index])
        shape.top = max(shape.top, -math.inf if is_overhead else height[index])
        weights[row] += 0.2 if is_overhead | (height[index] <= KNEE) else 1.0  # feet, kerbs and branches
    for row, shape in enumerate(shapes):
        shape.cluster = math.floor(centres[row, 0] / _APART + 0.5)
        x = centres[row, 0] - _APART * shape.cluster
        y = centres[row, 1]
        for term, value in enumerate((x, y, x * x, y * y, x * y)):
            shape.sums[term] = shape.count * value
    return shapes, weights


@kernel
def _merged(parts: _Shapes, group: Integers, count: int) -> np.ndarray:
    """The shapes of `count` larger groups, given which of those each part belongs to."""
    shapes = np.zeros(count, _SHAPE)
    for shape in shapes:
        shape.bottom = math.inf
        shape.top = -math.inf
    for row, part in enumerate(parts):
        shape = shapes[group[row]]
        shape.cluster = part.cluster
        shape.count += part.count
        shape.overhead += part.overhead
        shape.bottom = min(shape.bottom, part.bottom)
        shape.top = max(shape.top, part.top)
        for term in range(5):
            shape.sums[term] += part.sums[term]
    return shapes


@kernel
def _within(shapes: _Shapes, cluster_counts: Integers, shortest: float, longest: float, min_points: int) -> np.ndarray:
    """The rows that have such a length, and are clearly less than their whole cluster."""
    rows = np.empty(len(shapes), np.int64)
    found = 0
    for row, shape in enumerate(shapes):
        is_part = min_points <= shape.count <= cluster_counts[shape.cluster] - MIN_POINTS
        if not (is_part and shape.top > _MIN_TOP and shape.top - shape.bottom > _MIN_RISE):
            continue
        x = shape.sums[0] / shape.count
        y = shape.sums[1] / shape.count
        xx = shape.sums[2] / shape.count - x * x
        yy = shape.sums[3] / shape.count - y * y
        xy = shape.sums[4] / shape.count - x * y
        squared_length = 12 * ((xx + yy) / 2 + math.hypot((xx - yy) / 2, xy))  # of an even rectangle
        if shortest**2 < squared_length < longest**2:
            rows[found] = row
            found += 1
    return rows[:found]


@kernel
def _members(
    of_point: Indices, height: Singles, peak: Integers, island: Integers, people: Integers, vehicles: Integers
) -> tuple[np.ndarray, np.ndarray]:
    """The points of the peaks `people` and then of the islands `vehicles`, and how many each of those has."""
    piece_of_peak = np.full(len(island), -1)
    piece_of_island = np.full(len(island), -1)
    for piece, row in enumerate(people):
        piece_of_peak[row] = piece
    for piece, row in enumerate(vehicles):
        piece_of_island[row] = len(people) + piece
    points = np.empty(2 * len(of_point), np.int64)
    pieces = np.empty(2 * len(of_point), np.int64)
    count = 0
    for index, row in enumerate(of_point):
        as_person = piece_of_peak[peak[row]] if height[index] < _HEAD else -1
        for piece in (as_person, piece_of_island[island[peak[row]]]):
            if piece >= 0:
                points[count] = index
                pieces[count] = piece
                count += 1
    order, counts = by_group(pieces[:count], len(people) + len(vehicles))
    for place, index in enumerate(order):
        order[place] = points[index]
    return order, counts
