"""From a raw scan to clusters: Patchwork++ removes the ground, and Euclidean clustering cuts up the rest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from sct_ros.errors import CloudError, needs
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.rotations import level_frame

MAX_RANGE = 300.0  # metres from the sensor; points beyond are left out


class Segmenter:
    """Takes points in the sensor's frame. Each scan is cut on its own, so replay in any order gives the same."""

    def __init__(self, sensor_height: float = 1.73, tolerance: float = 0.5, min_range: float = 0.0) -> None:
        with needs("segment"):
            import pypatchworkpp
        self._patchwork = pypatchworkpp
        self._settings = self._patchwork.Parameters()
        self._settings.sensor_height = sensor_height
        self._settings.enable_RNR = False  # it needs intensities on KITTI's scale
        self._settings.min_range, self._settings.max_range = 1.0, 100.0
        self._tolerance, self._min_range = tolerance, min_range

    def __call__(self, points: np.ndarray, up: np.ndarray | None = None) -> np.ndarray:
        """A cluster id for each of the finite (n, 3) points: -1 for the ground and for specks."""
        level = points if up is None else points @ level_frame(up)
        squared = np.einsum("pi,pi->p", level, level)
        standing = squared < MAX_RANGE**2
        if standing.mean() < 0.5:
            raise CloudError(f"most points are over {MAX_RANGE:g} m from the origin: segment needs the sensor's frame")
        standing &= squared >= self._min_range**2
        with _quiet():
            ground = self._patchwork.patchworkpp(self._settings)
        ground.estimateGround(np.asfortranarray(level, np.float32))
        standing[ground.getGroundIndices().ravel()] = False
        ids = np.full(len(points), -1, np.int64)
        ids[standing] = euclidean_clusters(level[standing], self._tolerance)
        return ids


def euclidean_clusters(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Ids from 0 for groups linked by steps under `tolerance`, judged between the centroids of small voxels."""
    if not len(points):
        return np.empty(0, np.int64)
    cells = np.floor(points.T / (0.45 * tolerance)).astype(np.int64) + (1 << 19)
    _, voxel, weight = np.unique(cells[0] << 40 | cells[1] << 20 | cells[2], return_inverse=True, return_counts=True)
    centroids = np.stack([np.bincount(voxel, axis) / weight for axis in points.T], axis=1)
    tree = cKDTree(centroids, balanced_tree=False, compact_nodes=False)
    links = tree.query_pairs(tolerance, output_type="ndarray").T
    graph = coo_matrix((np.ones(links.shape[1], bool), (links[0], links[1])), shape=(len(weight),) * 2)
    group = connected_components(graph, directed=False)[1]
    large = np.bincount(group, weight) >= MIN_POINTS
    return np.where(large, np.cumsum(large) - 1, -1)[group][voxel]


@contextmanager
def _quiet() -> Iterator[None]:
    """Patchwork++ greets on standard output, which would break `sct predict --json`."""
    saved = os.dup(1)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
