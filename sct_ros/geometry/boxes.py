"""Oriented boxes: batches of them for Python, and single ones for kernels."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Record, subroutine
from sct_ros.geometry.rotations import about_z
from sct_ros.geometry.vectors import (
    ABOVE_ALL,
    BELOW_ALL,
    Axes,
    Vector,
    along,
    axes_of,
    column,
    greatest,
    least,
    minus,
    plus,
    scaled,
    store,
    store_axes,
    turned,
    vector,
)

_CORNER_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))  # (8, 3)
# Pairs of indices into `Box.corners` that an edge joins.
EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]


class Box(NamedTuple):
    """One box, or a batch of them along leading axes that all three arrays share."""

    center: np.ndarray  # (..., 3), metres
    rotation: np.ndarray  # (..., 3, 3); the columns are the box's forward, left and up
    size: np.ndarray  # (..., 3): length, width and height, in metres

    @classmethod
    def from_yaw(cls, rows: np.ndarray) -> Box:
        """Level boxes from (..., 7) rows of centre, size and yaw about +z, as an object set stores them."""
        return cls(rows[..., :3], about_z(rows[..., 6]), rows[..., 3:6])

    def take(self, rows: np.ndarray | int) -> Box:
        return Box(self.center[rows], self.rotation[rows], self.size[rows])

    def local(self, points: np.ndarray) -> np.ndarray:
        """(..., n, 3) coordinates along each box's own axes, of (n, 3) points or of (..., n, 3) for each box."""
        return (points - self.center[..., None, :]) @ self.rotation

    def contains(self, points: np.ndarray, margin: float | np.ndarray = 0.0) -> np.ndarray:
        """Whether each of the (n, 3) points lies in each box, as (..., n).

        `margin` grows the boxes on every side: metres, or (..., 3) metres along their own axes.
        """
        # With the coordinates in rows, as here, numpy is several times faster on many points than with them last.
        offsets = np.swapaxes(points, -1, -2) - self.center[..., :, None]
        local = np.swapaxes(self.rotation, -1, -2) @ offsets  # (..., 3, n)
        reach = (self.size / 2 + margin)[..., :, None]
        return np.asarray((np.abs(local) <= reach).all(-2))

    def corners(self) -> np.ndarray:
        """(..., 8, 3)."""
        local = _CORNER_SIGNS * self.size[..., None, :] / 2
        return self.center[..., None, :] + local @ np.swapaxes(self.rotation, -1, -2)


@subroutine
def bounds_along(xyz: np.ndarray, start: int, count: int, origin: Vector, axes: Axes) -> tuple[Vector, Vector]:
    """The lowest and the highest coordinates, in a frame, of `count` of the (3, n) points."""
    low = ABOVE_ALL
    high = BELOW_ALL
    for index in range(start, start + count):
        local = along(axes, minus(column(xyz, index), origin))
        low = least(low, local)
        high = greatest(high, local)
    return low, high


@subroutine
def store_box(box: Record, origin: Vector, axes: Axes, low: Vector, high: Vector) -> None:
    """Give a record with `center`, `rotation` and `size` the box that reaches from `low` to `high` in a frame."""
    store(box.center, plus(origin, turned(axes, scaled(plus(low, high), 0.5))))
    store_axes(box.rotation, axes)
    store(box.size, minus(high, low))


@subroutine
def enclose(box: Record, xyz: np.ndarray, cluster: Record) -> None:
    """Make it the least box with its rotation that holds a cluster, which is a `SUMMARY` of the (3, n) points."""
    origin = vector(cluster.centroid)
    axes = axes_of(box.rotation)
    low, high = bounds_along(xyz, cluster.start, cluster.count, origin, axes)
    store_box(box, origin, axes, low, high)


@subroutine
def is_inside(point: Vector, center: Vector, axes: Axes, reach: Vector) -> bool:
    """Whether a point lies within `reach` of `center`, along each of the axes."""
    x, y, z = along(axes, minus(point, center))
    return (abs(x) <= reach[0]) & (abs(y) <= reach[1]) & (abs(z) <= reach[2])
