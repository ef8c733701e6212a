"""Resampling by rank of distance from the barycentre, which no pose or point order changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from sct_ros.geometry.clusters import Clusters

_POINT_BITS, _KEY_BITS, _CLUSTER_BITS = 22, 27, 14
MAX_POINTS, MAX_CLUSTERS = 1 << _POINT_BITS, 1 << _CLUSTER_BITS  # for one call of `rank`


def rank(clusters: Clusters, key: np.ndarray, largest: np.ndarray) -> np.ndarray:
    """Point indices, cluster by cluster, by rising `key`, which lies between 0 and the cluster's `largest`.

    Cluster, key and index share one integer, since sorting values is several times faster than an argsort.
    """
    packed = (key * clusters.spread(((1 << _KEY_BITS) - 1) / np.maximum(largest, 1e-200))).astype(np.int64)
    packed <<= _POINT_BITS
    packed += clusters.spread(np.arange(len(clusters), dtype=np.int64) << (_KEY_BITS + _POINT_BITS))
    packed += np.arange(len(packed))
    packed.sort()
    packed &= MAX_POINTS - 1
    return packed


def pick(counts: np.ndarray, size: int) -> np.ndarray:
    """`size` ranks for each cluster. A small cluster repeats its points; a large one favours its contour."""
    step = np.arange(size)
    outward = 1 - (1 - step / (size - 1)) ** 1.5
    counts = counts[:, None]
    return np.where(counts <= size, step * counts // size, step + ((counts - size) * outward).astype(np.intp))


def farthest_first(points: np.ndarray, count: int) -> np.ndarray:
    """An order for samples of shape (3, clusters, size) whose every start, up to `count`, is a farthest point sample.

    It begins with the last point, which is the farthest from the barycentre.
    """
    _, clusters, size = points.shape
    squared = np.einsum("icp,icp->cp", points, points)[None]
    ones, rows = np.ones_like(squared), np.arange(clusters)
    left = np.concatenate([-2 * points, ones, squared]).transpose(1, 2, 0)[:, :, None]
    right = np.concatenate([points, squared, ones]).transpose(1, 0, 2)
    nearest, chosen = np.full((clusters, size), np.inf, points.dtype), np.full(clusters, size - 1)
    order = np.empty((clusters, size), np.intp)
    for step in range(count):
        order[:, step] = chosen
        np.minimum(nearest, (left[rows, chosen] @ right)[:, 0], out=nearest)
        nearest[rows, chosen] = -np.inf
        chosen = nearest.argmax(1)
    order[:, count:] = np.nonzero(nearest > -np.inf)[1].reshape(clusters, -1)
    return order


def buckets(counts: np.ndarray, sizes: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each sample size in use, with the clusters for which it is the smallest that holds every point."""
    bucket = np.searchsorted(sizes[:-1], counts)
    for index, size in enumerate(sizes):
        rows = np.flatnonzero(bucket == index)
        if len(rows):
            yield size, rows
