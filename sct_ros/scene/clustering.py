"""Grouping the points above the ground into clusters, as seen from above.

Seen from above, the scan lines of one object fall on each other, so the gap between beams does not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from sct_ros.geometry.cat import MIN_POINTS

_KNEE = 0.35  # metres above the ground; what is lower, such as a kerb or grass, joins no two objects
_OVERHEAD = 2.3  # metres above the ground; what is higher, such as a tree's crown or a ceiling, joins none either
_VERTICAL_GAP = 0.35  # metres, near the sensor, that part a column from what hangs over it
_BEAM_GAP = np.radians(2)  # the widest between the beams of common sensors


class Columns(NamedTuple):
    """The occupied cells of a grid, seen from above."""

    of_point: np.ndarray  # (n,): each point's column
    centres: np.ndarray  # (columns, 2): the mean of each one's points


def cluster(xy: np.ndarray, height: np.ndarray, distance: np.ndarray, tolerance: float) -> np.ndarray:
    """Cluster ids from 0, or -1 in a group too small to judge, for points that are not ground.

    Args:
        xy: (2, n) metres, on a level plane.
        height: (n,) metres above the ground.
        distance: (n,) metres from the sensor.
        tolerance: the gap in `xy` that parts two clusters.
    """
    if not len(height):
        return np.empty(0, np.int32)
    of_point, centres = columns(xy, tolerance / 2)
    count = len(centres)
    high = height > _OVERHEAD
    top = np.full(count, -np.inf, np.float32)
    np.maximum.at(top, of_point[~high], height[~high])
    pairs = neighbours(centres, tolerance)

    # Each column has two nodes: its part up to overhead height, and the part above that.
    standing = top > _KNEE
    low = np.isfinite(top) & ~standing
    bottom = np.full(count, np.inf, np.float32)
    np.minimum.at(bottom, of_point[high], height[high])
    reach = np.empty(count, np.float32)
    reach[of_point] = distance
    reach = np.maximum(_VERTICAL_GAP, 1.2 * _BEAM_GAP * reach)
    first, second = np.concatenate([pairs, pairs[::-1], np.tile(np.arange(count), (2, 1))], axis=1)
    carried = standing[second] & (bottom[first] - top[second] < reach[first])
    support = np.full(count, -1)
    support[first[carried]] = second[carried]
    hanging = np.isfinite(bottom) & (support < 0)

    first, second = pairs
    alike = (standing[first] & standing[second]) | (low[first] & low[second])
    supported = np.flatnonzero(support >= 0)
    overhead = pairs[:, hanging[first] & hanging[second]] + count
    links = [pairs[:, alike], overhead, np.stack([supported + count, support[supported]])]
    group = components(np.concatenate(links, axis=1), 2 * count)
    return without_specks(group[of_point + count * high])


def columns(xy: np.ndarray, size: float) -> Columns:
    """Gather (2, n) points in square cells of `size`."""
    index = np.floor(xy / size).astype(np.int64)
    key = (index[0] << 32) + index[1]
    # Points that follow each other in a scan mostly share a cell, so only the first of each run is sorted.
    starts = np.flatnonzero(np.concatenate([[True], key[1:] != key[:-1]]))
    of_run = np.unique(key[starts], return_inverse=True)[1]
    of_point = np.repeat(of_run, np.diff(starts, append=len(key)))
    counts = np.bincount(of_point)
    return Columns(of_point, np.stack([np.bincount(of_point, axis) / counts for axis in xy], axis=1))


def neighbours(centres: np.ndarray, radius: float) -> np.ndarray:
    """(2, pairs) indices of the centres that lie within `radius` of each other."""
    tree = cKDTree(centres, balanced_tree=False, compact_nodes=False)
    return tree.query_pairs(radius, output_type="ndarray").T


def components(links: np.ndarray, count: int) -> np.ndarray:
    """The connected component of each of `count` nodes, given (2, links) indices."""
    graph = coo_matrix((np.ones(links.shape[1]), (links[0], links[1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def without_specks(group: np.ndarray) -> np.ndarray:
    """Renumber each point's group from 0, with -1 for the groups that are too small to judge."""
    large = np.bincount(group) >= MIN_POINTS
    return np.where(large, np.cumsum(large) - 1, -1).astype(np.int32)[group]
