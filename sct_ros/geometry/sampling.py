"""Resampling by rank of distance from the barycentre, which no pose or point order changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from sct_ros.geometry.clusters import Clusters

# How `rank` shares out the 63 bits of an integer, and what one call can therefore take.
_POINT_BITS = 22
_KEY_BITS = 27
_CLUSTER_BITS = 14
MAX_POINTS = 1 << _POINT_BITS
MAX_CLUSTERS = 1 << _CLUSTER_BITS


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
    """(clusters, size) ranks. A small cluster repeats its points; a large one favours its contour."""
    step = np.arange(size)
    outward = 1 - (1 - step / (size - 1)) ** 1.5
    ranks = step + ((counts[:, None] - size) * outward).astype(np.intp)
    small = np.flatnonzero(counts <= size)
    ranks[small] = step * counts[small, None] // size
    return ranks


def farthest_first(points: np.ndarray, count: int) -> np.ndarray:
    """An order for samples of shape (3, clusters, size) whose every start, up to `count`, is a farthest point sample.

    It begins with the last point, which is the farthest from the barycentre.
    """
    _, clusters, size = points.shape
    squared = np.einsum("icp,icp->cp", points, points)[None]
    ones = np.ones_like(squared)
    # A row of `left` times `right` gives the squared distances from that point to all of its sample.
    left = np.concatenate([-2 * points, ones, squared]).transpose(1, 2, 0)[:, :, None]
    right = np.concatenate([points, squared, ones]).transpose(1, 0, 2)

    rows = np.arange(clusters)
    nearest = np.full((clusters, size), np.inf, points.dtype)  # squared distance to the points chosen so far
    chosen = np.full(clusters, size - 1)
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
