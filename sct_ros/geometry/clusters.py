"""Many clusters in one array, so that nothing loops over them in Python."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.compiled import Coordinates, Floats2D, Indices, Integers, Layout, kernel, record_type
from sct_ros.errors import CloudError
from sct_ros.geometry.vectors import ZERO, column, dot, greatest, least, minus, plus, scaled, store

FARTHEST = 1e12  # metres; a coordinate beyond this is treated like an infinite one

# One cluster, in a few numbers. Lengths are in metres, in the cloud's frame.
SUMMARY = record_type(
    start=int,  # where its first point lies
    count=int,
    low=(float, 3),  # the least of each coordinate
    high=(float, 3),
    centroid=(float, 3),
    spread=float,  # the root mean square distance of the points from their centroid
)
Summaries = Annotated[np.ndarray, Layout(SUMMARY)]


class Clusters:
    """Clusters of any sizes, packed end to end.

    `spread` takes a value for each cluster to one for each point, and `reduce` and `mean` take it back.
    """

    def __init__(self, xyz: np.ndarray, counts: np.ndarray) -> None:
        self.xyz = xyz  # (3, points), metres, one cluster after another
        self.counts = counts  # (clusters,): how many points each has

    @classmethod
    def pack(cls, clusters: Sequence[ArrayLike]) -> Clusters:
        """From a user's (n, 3) arrays. Raises `CloudError` for any other shape or type."""
        try:
            arrays = [np.asarray(points) for points in clusters]
        except (TypeError, ValueError) as error:
            raise CloudError(f"give a list of (n, 3) arrays of x, y, z in metres: {error}") from error
        for index, points in enumerate(arrays):
            if not points.size:
                arrays[index] = np.empty((0, 3), np.float32)
            elif points.shape[1:] != (3,) or points.dtype.kind not in "fiu":
                raise CloudError(
                    f"cluster {index} has shape {points.shape} and type {points.dtype}; "
                    "give a list of (n, 3) arrays of x, y, z in metres"
                )
        xyz = _transposed(np.concatenate(arrays) if arrays else np.empty((0, 3)))
        return cls(xyz, np.array([len(points) for points in arrays], np.intp))

    @classmethod
    def join(cls, many: Sequence[Clusters]) -> Clusters:
        if len(many) == 1:
            return many[0]
        return cls(np.concatenate([c.xyz for c in many], axis=1), np.concatenate([c.counts for c in many]))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """(clusters,): where each cluster's first point lies."""
        return self.counts.cumsum() - self.counts

    @cached_property
    def summaries(self) -> np.ndarray:
        """(clusters,) records of `SUMMARY`. The points must be finite, and must not change afterwards."""
        return _summaries(self.xyz, self.counts)

    def split(self) -> list[np.ndarray]:
        """One (n, 3) view for each cluster."""
        return self.unpack(self.xyz.T)

    def unpack(self, values: np.ndarray) -> list[np.ndarray]:
        """Cut per-point values, along their first axis, into a view for each cluster."""
        return [values[at : at + count] for at, count in zip(self.starts.tolist(), self.counts.tolist(), strict=True)]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat per-cluster values, along their last axis, for each point."""
        return np.repeat(values, self.counts, axis=-1)

    def reduce(self, operation: np.ufunc, values: np.ndarray) -> np.ndarray:
        """Reduce per-point values, along their last axis, for each cluster. No cluster may be empty."""
        return operation.reduceat(values, self.starts, axis=-1)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.reduce(np.add, values) / self.counts

    def count(self, mask: np.ndarray) -> np.ndarray:
        """How many points of each cluster are set in `mask`."""
        before = np.concatenate([[0], np.cumsum(mask)])
        return before[self.starts + self.counts] - before[self.starts]

    def index(self, rows: np.ndarray) -> np.ndarray:
        """Where the points of the clusters `rows` lie."""
        return _runs(self.starts[rows], self.counts[rows])

    def take(self, rows: np.ndarray) -> Clusters:
        """The clusters with these indices, in that order."""
        counts = self.counts[rows]
        return Clusters(_copied_runs(self.xyz, self.starts[rows], counts), counts)

    def keep(self, mask: np.ndarray) -> Clusters:
        """The same clusters, with only the points that the (points,) `mask` sets. Some may become empty."""
        return Clusters(self.xyz.compress(mask, axis=1), self.count(mask))

    def finite(self) -> np.ndarray | None:
        """Which points are usable, or None if all are."""
        if self.xyz.min(initial=0) > -FARTHEST and self.xyz.max(initial=0) < FARTHEST:
            return None
        return np.asarray((np.abs(self.xyz) < FARTHEST).all(axis=0))

    def in_frames(self, frames: np.ndarray) -> Clusters:
        """Coordinates along the columns of each cluster's 3x3 frame, in float32."""
        axes = self.spread(np.ascontiguousarray(frames.transpose(2, 1, 0), np.float32))
        return Clusters(np.einsum("ajp,jp->ap", axes, self.xyz.astype(np.float32, copy=False)), self.counts)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner of each cluster, (clusters, 3) each."""
        return self.summaries["low"], self.summaries["high"]


@kernel
def _summaries(xyz: Floats2D, counts: Integers) -> np.ndarray:
    summaries = np.zeros(len(counts), SUMMARY)
    start = 0
    for row in range(len(counts)):
        summary = summaries[row]
        summary.start = start
        summary.count = counts[row]
        if not counts[row]:
            continue
        first = low = high = column(xyz, start)
        total = ZERO  # of the offsets from the first point, which are small even in map coordinates
        squares = 0.0
        for index in range(start, start + counts[row]):
            point = column(xyz, index)
            low = least(low, point)
            high = greatest(high, point)
            offset = minus(point, first)
            total = plus(total, offset)
            squares += dot(offset, offset)
        mean = scaled(total, 1 / counts[row])
        store(summary.low, low)
        store(summary.high, high)
        store(summary.centroid, plus(first, mean))
        summary.spread = math.sqrt(max(squares / counts[row] - dot(mean, mean), 0.0))
        start += counts[row]
    return summaries


@kernel
def gathered(xyz: Coordinates, index: Indices) -> np.ndarray:
    """`xyz[:, index]`, in float64."""
    copy = np.empty((len(xyz), len(index)))
    for axis in range(len(xyz)):
        source = xyz[axis]
        target = copy[axis]
        for place in range(len(index)):
            target[place] = source[index[place]]
    return copy


@kernel
def _transposed(points: Coordinates) -> np.ndarray:
    """From (n, 3) to (3, n) float64."""
    xyz = np.empty((3, len(points)))
    flat = points.reshape(points.size)
    for index in range(len(points)):
        xyz[0, index], xyz[1, index], xyz[2, index] = flat[3 * index], flat[3 * index + 1], flat[3 * index + 2]
    return xyz


@kernel
def _runs(starts: Integers, counts: Integers) -> np.ndarray:
    """`counts` consecutive indices from each of the `starts`."""
    index = np.empty(counts.sum(), np.int64)
    filled = 0
    for row in range(len(counts)):
        for step in range(counts[row]):
            index[filled + step] = starts[row] + step
        filled += counts[row]
    return index


@kernel
def _copied_runs(xyz: Floats2D, starts: Integers, counts: Integers) -> np.ndarray:
    """`xyz[:, _runs(starts, counts)]`, without the index."""
    copy = np.empty((len(xyz), counts.sum()))
    for axis in range(len(xyz)):
        filled = 0
        for row in range(len(counts)):
            source = xyz[axis, starts[row] :]
            target = copy[axis, filled:]
            for step in range(counts[row]):
                target[step] = source[step]
            filled += counts[row]
    return copy
