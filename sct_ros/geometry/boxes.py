"""Oriented boxes."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z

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

    @classmethod
    def from_bounds(cls, origin: np.ndarray, rotation: np.ndarray, low: np.ndarray, high: np.ndarray) -> Box:
        """Boxes that reach from `low` to `high`, both (..., 3), along the columns of `rotation` from `origin`."""
        middle = (low + high) / 2
        return cls(origin + (rotation @ middle[..., None])[..., 0], rotation, high - low)

    @classmethod
    def enclosing(cls, clusters: Clusters, rotation: np.ndarray) -> Box:
        """The least box with each of the (clusters, 3, 3) rotations that holds a cluster. None may be empty."""
        origin = clusters.mean(clusters.xyz)
        centred = clusters.relative_to(origin)
        return cls.from_bounds(origin.T, rotation, *centred.in_frames(rotation).bounds())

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
