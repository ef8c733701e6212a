"""Grouping the points above the ground into clusters, as seen from above.

Seen from above, the scan lines of one object fall on each other, so the gap between beams does not matter.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from sct_ros.geometry.cat import MIN_POINTS

KNEE = 0.35  # metres above the ground; what is lower, such as a kerb or grass, joins no two objects
_OVERHEAD = 2.3  # metres above the ground; what is higher, such as a tree's crown or a ceiling, joins none either
_LYING_TOP = 1.0  # metres above the ground; a lower thing keeps its parts that are under the knee
_LYING_COLUMNS = 25  # the most that it may cover; a kerb covers more
_VERTICAL_GAP = 0.35  # metres, near the sensor, that part a column from what hangs over it
_BEAM_GAP = 0.042  # radians: a little over the 2° between the beams of a 16-beam sensor


class Columns(NamedTuple):
    """The occupied cells of a grid, seen from above."""

    of_point: np.ndarray  # (n,): each point's column
    centres: np.ndarray  # (columns, 2): the mean of each one's points


def cluster(xy: np.ndarray, height: np.ndarray, distance: np.ndarray, tolerance: float, speck_gap: float) -> np.ndarray:
    """Cluster ids from 0, or -1 in a group too small to judge, for points that are not ground.

    Args:
        xy: (2, n) metres, on a level plane.
        height: (n,) metres above the ground.
        distance: (n,) metres from the sensor.
        tolerance: the gap in `xy` that parts two clusters.
        speck_gap: the wider gap across which a group too small to judge joins another small one.
    """
    if not len(height):
        return np.empty(0, np.int32)
    of_point, centres = columns(xy, tolerance / 2)
    count = len(centres)

    # Each column is two nodes of a graph: its part up to overhead height, and `count` later the part above that.
    node = of_point + count * (height > _OVERHEAD)
    bottom, top = extremes(height, node, 2 * count)
    standing = top[:count] > KNEE
    low = np.isfinite(top[:count]) & ~standing
    gap = np.empty(count, np.float32)
    gap[of_point] = np.maximum(_VERTICAL_GAP, _BEAM_GAP * distance)

    pairs = neighbours(centres, tolerance)
    support = _supports(pairs, np.where(standing, top[:count], -np.inf), bottom[count:] - gap)
    supported = np.flatnonzero(support >= 0)
    hanging = np.isfinite(bottom[count:]) & (support < 0)
    links = [
        _among(pairs, standing),
        _among(pairs, low),
        _among(pairs, hanging) + count,
        np.stack([supported + count, support[supported]]),
    ]
    group = components(np.concatenate(links, axis=1), 2 * count)

    size = np.bincount(group[node], minlength=2 * count)[group[:count]]  # of each column's group
    small = np.flatnonzero(standing & (size < 2 * MIN_POINTS))
    loose = small[neighbours(centres[small], speck_gap)]
    loose = loose[:, size[loose].min(axis=0) < MIN_POINTS]
    lying = _among(pairs, _of_lying_thing(group, top))
    return _without_specks(components(group[np.concatenate([loose, lying], axis=1)], 2 * count)[group][node])


def _of_lying_thing(group: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Which columns are in a low and short group, such as the legs or the body of a person who lies on the road."""
    lower = group[: len(group) // 2]
    _, group_top = extremes(top, group, len(group))
    short = np.bincount(lower)[lower] <= _LYING_COLUMNS
    return np.isfinite(top[: len(lower)]) & (group_top[lower] < _LYING_TOP) & short


def _supports(pairs: np.ndarray, top: np.ndarray, reach_down: np.ndarray) -> np.ndarray:
    """For each column's overhead part, a column at or beside it whose `top` it reaches down to; or -1."""
    support = np.full(len(top), -1)
    itself = np.arange(len(top))
    for upper, lower in (pairs, pairs[::-1], (itself, itself)):
        touching = reach_down[upper] < top[lower]
        support[upper[touching]] = lower[touching]
    return support


def _among(pairs: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The pairs whose two ends are both set in `members`."""
    return pairs.compress(members[pairs[0]] & members[pairs[1]], axis=1)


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


def extremes(values: np.ndarray, group: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each of `count` groups; inf and -inf in an empty one."""
    least = np.full(count, np.inf, values.dtype)
    greatest = -least
    np.minimum.at(least, group, values)
    np.maximum.at(greatest, group, values)
    return least, greatest


def _without_specks(group: np.ndarray) -> np.ndarray:
    """Renumber each point's group from 0, with -1 for the groups that are too small to judge."""
    large = np.bincount(group) >= MIN_POINTS
    return np.where(large, np.cumsum(large) - 1, -1).astype(np.int32)[group]
