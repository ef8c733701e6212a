"""Grouping the points above the ground into clusters, as seen from above.

Seen from above, the scan lines of one object fall on each other, so the gap between beams does not matter.
Each column of points is two nodes of a graph: its part up to overhead height, and the part above that.
"""

from typing import Annotated

import numpy as np

from sct_ros.compiled import Indices, Integers, Layout, Mask, Pairs, Record, Singles, kernel, record_type, subroutine
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.cells import columns, components, neighbours

KNEE = 0.35  # metres above the ground; what is lower, such as a kerb or grass, joins no two objects
_OVERHEAD = 2.3  # metres above the ground; what is higher, such as a tree's crown or a ceiling, joins none either
_LYING_TOP = 1.0  # metres above the ground; a lower thing keeps its parts that are under the knee
_LYING_COLUMNS = 25  # the most that it may cover; a kerb covers more
_VERTICAL_GAP = 0.35  # metres, near the sensor, that part a column from what hangs over it
_BEAM_GAP = 0.042  # radians: a little over the 2° between the beams of a 16-beam sensor

# Heights are metres above the ground.
_COLUMN = record_type(
    lower_points=np.int32,
    upper_points=np.int32,
    top=np.float32,  # of the lower part
    reach=np.float32,  # how far down the upper part can find something to rest on
)
_Columns = Annotated[np.ndarray, Layout(_COLUMN)]


def cluster(xy: np.ndarray, height: np.ndarray, distance: np.ndarray, tolerance: float, speck_gap: float) -> np.ndarray:
    """Cluster ids from 0, or -1 in a group too small to judge, for points that are not ground.

    Args:
        xy: (2, n) metres, on a level plane.
        height: (n,) metres above the ground.
        distance: (n,) metres from the sensor.
        tolerance: the gap in `xy` that parts two clusters.
        speck_gap: the wider gap across which a group too small to judge joins another small one.
    """
    of_point, centres = columns(xy, tolerance / 2)
    stacks, node = _stack(of_point, height, distance, len(centres))
    pairs = neighbours(centres, tolerance)
    group, group_count = components(_links(stacks, pairs), 2 * len(centres))
    points, is_lying = _describe_groups(stacks, group, group_count)

    lower = group[: len(centres)]
    size = points[lower]  # of each column's group
    (small,) = ((stacks["top"] > KNEE) & (size < 2 * MIN_POINTS)).nonzero()
    loose = small[neighbours(centres[small], speck_gap)]
    loose = loose[np.minimum(*size[loose].T) < MIN_POINTS]
    lying = _among(pairs, is_lying[lower] & (stacks["lower_points"] > 0))
    joined, joined_count = components(lower[np.concatenate([loose, lying])], group_count)

    large = np.bincount(joined, points, joined_count) >= MIN_POINTS
    return np.where(large, large.cumsum() - 1, -1).astype(np.int32)[joined][group].take(node)


@kernel
def _stack(of_point: Indices, height: Singles, distance: Singles, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` records of `_COLUMN`, and each point's node: its column, or `count` later if it is overhead."""
    stacks = np.zeros(count, _COLUMN)
    for stack in stacks:
        stack.top = -np.inf
        stack.reach = np.inf
    node = np.empty(len(of_point), np.int64)
    for index, row in enumerate(of_point):
        stack = stacks[row]
        if height[index] > _OVERHEAD:
            node[index] = row + count
            stack.upper_points += 1
            stack.reach = min(stack.reach, height[index] - max(_VERTICAL_GAP, _BEAM_GAP * distance[index]))
        else:
            node[index] = row
            stack.lower_points += 1
            stack.top = max(stack.top, height[index])
    return stacks, node


@kernel
def _links(stacks: _Columns, pairs: Pairs) -> np.ndarray:
    """(links, 2) nodes: neighbours that both stand, are both low or both hang; and an upper part with its support."""
    count = len(stacks)
    support = np.full(count, -1, np.int32)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        if _rests_on(stacks[first], stacks[second]):
            support[first] = second
        if _rests_on(stacks[second], stacks[first]):
            support[second] = first

    links = np.empty((2 * len(pairs) + count + 1, 2), np.uint32)
    found = 0  # each link is written, and counted only if it holds
    for row in range(count):
        if _rests_on(stacks[row], stacks[row]):
            support[row] = row
        links[found, 0] = row + count
        links[found, 1] = max(support[row], 0)
        found += support[row] >= 0
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        a, b = stacks[first], stacks[second]
        links[found, 0] = first
        links[found, 1] = second
        found += (a.lower_points > 0) & (b.lower_points > 0) & ((a.top > KNEE) == (b.top > KNEE))
        links[found, 0] = first + count
        links[found, 1] = second + count
        found += (a.upper_points > 0) & (b.upper_points > 0) & (support[first] < 0) & (support[second] < 0)
    return links[:found]


@subroutine
def _rests_on(upper: Record, lower: Record) -> bool:
    return (upper.reach < lower.top) & (lower.top > KNEE)


@kernel
def _describe_groups(stacks: _Columns, group: Integers, count: int) -> tuple[np.ndarray, np.ndarray]:
    """How many points each group has, and whether it is low and short, as the legs of a person who lies on the road."""
    points = np.zeros(count, np.int64)
    covered = np.zeros(count, np.int64)  # columns
    is_lying = np.ones(count, np.bool_)
    for row, stack in enumerate(stacks):
        lower = group[row]
        upper = group[row + len(stacks)]
        points[lower] += stack.lower_points
        points[upper] += stack.upper_points
        covered[lower] += 1
        if stack.top >= _LYING_TOP or covered[lower] > _LYING_COLUMNS:
            is_lying[lower] = False
        is_lying[upper] = False
    return points, is_lying


@kernel
def _among(pairs: Pairs, members: Mask) -> np.ndarray:
    """The pairs whose two ends are both set in `members`."""
    kept = np.empty((len(pairs) + 1, 2), np.int64)
    found = 0
    for pair in range(len(pairs)):
        kept[found, 0] = pairs[pair, 0]
        kept[found, 1] = pairs[pair, 1]
        found += members[pairs[pair, 0]] & members[pairs[pair, 1]]
    return kept[:found]
