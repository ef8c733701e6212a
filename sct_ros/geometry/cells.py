"""Gathering points in cells, finding the cells' neighbours, and joining those into groups, all in linear time."""

import math
from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats2D, Indices, Integers, Pairs, Singles, kernel, subroutine

_HASH_FACTOR = 0x4F1BBCDCBFA53E0B  # 2**63 over the golden ratio, which spreads neighbouring keys evenly


class Columns(NamedTuple):
    """The occupied cells of a grid, seen from above."""

    of_point: np.ndarray  # (n,): each point's column
    centres: np.ndarray  # (columns, 2): the mean of each one's points


def columns(xy: np.ndarray, size: float) -> Columns:
    """Gather (2, n) points in square cells of `size`."""
    of_point, firsts = numbered(_cell_keys(xy, size))
    return Columns(of_point, _centres(xy, of_point, len(firsts)))


@kernel
def _cell_keys(xy: Floats2D, size: float) -> np.ndarray:
    keys = np.empty(xy.shape[1], np.int64)
    per_metre = 1 / size
    for index in range(len(keys)):
        keys[index] = (math.floor(xy[0, index] * per_metre) << 32) + math.floor(xy[1, index] * per_metre)
    return keys


@kernel
def _centres(xy: Floats2D, group: Indices, count: int) -> np.ndarray:
    centres = np.zeros((count, 2))
    members = np.zeros(count, np.int64)
    for index, row in enumerate(group):
        centres[row, 0] += xy[0, index]
        centres[row, 1] += xy[1, index]
        members[row] += 1
    for row in range(count):
        centres[row, 0] /= members[row]
        centres[row, 1] /= members[row]
    return centres


@subroutine
def _bits_for(count: int) -> int:
    """Of the size of a hash table that `count` entries leave partly empty."""
    bits = 4
    while 3 << bits < 4 * count:
        bits += 1
    return bits


@kernel
def numbered(keys: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct keys from 0, as they appear. Gives each key's number, and where each number first appears."""
    bits = _bits_for(len(keys))
    last_slot = (1 << bits) - 1
    table = np.zeros(last_slot + 1, np.int32)  # a number plus 1, or 0 in a free slot
    distinct = np.empty(len(keys), np.int64)
    numbers = np.empty(len(keys), np.uint32)
    firsts = np.empty(len(keys), np.int64)
    count = 0
    for index, key in enumerate(keys):
        slot = key * _HASH_FACTOR >> 63 - bits & last_slot
        while table[slot] and distinct[table[slot] - 1] != key:
            slot = slot + 1 & last_slot
        if not table[slot]:
            distinct[count] = key
            firsts[count] = index
            count += 1
            table[slot] = count
        numbers[index] = table[slot] - 1
    return numbers, firsts[:count]


@kernel
def by_group(group: Integers, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices, one of `count` groups after another, and how many each has. A negative group is none."""
    sizes = np.zeros(count, np.int64)
    for row in group:
        if row >= 0:
            sizes[row] += 1
    places = np.empty(count, np.int64)
    total = 0
    for row in range(count):
        places[row] = total
        total += sizes[row]
    order = np.empty(total, np.uint32)
    for index, row in enumerate(group):
        if row >= 0:
            order[places[row]] = index
            places[row] += 1
    return order, sizes


@kernel
def neighbours(centres: Floats2D, radius: float) -> np.ndarray:
    """(pairs, 2) indices of the (n, 2) centres that lie within `radius` of each other. Each pair comes once.

    The centres are sorted into square cells of that size. The rows of cells are wound round a ring of buckets, so the
    cells that can hold neighbours are two short runs of buckets. Far cells that share a bucket only cost a comparison.
    """
    count = len(centres)
    ring = 2 << _bits_for(count)
    row_step = int(0.618034 * ring) | 1
    bucket = np.empty(count, np.int64)
    for index in range(count):
        bucket[index] = math.floor(centres[index, 0] / radius) * row_step + math.floor(centres[index, 1] / radius)
        bucket[index] &= ring - 1
    order, sizes = by_group(bucket, ring)

    # Everything goes twice round the ring, so that no run has to wrap.
    starts = np.zeros(2 * ring + 1, np.int32)
    for index in range(2 * ring):
        starts[index + 1] = starts[index] + sizes[index & ring - 1]
    twice = np.empty(2 * count, np.uint32)
    most_pairs = 1
    for place, index in enumerate(order):
        twice[place] = twice[place + count] = index
        for start, stop in _runs_after(starts, bucket[index], row_step, place):
            most_pairs += stop - start

    pairs = np.empty((most_pairs, 2), np.uint32)
    found = 0
    for place, index in enumerate(order):
        x, y = centres[index, 0], centres[index, 1]
        for start, stop in _runs_after(starts, bucket[index], row_step, place):
            for other_place in range(start, stop):
                other = twice[other_place]
                pairs[found, 0] = index
                pairs[found, 1] = other
                found += (centres[other, 0] - x) ** 2 + (centres[other, 1] - y) ** 2 <= radius * radius
    return pairs[:found]


@subroutine
def _runs_after(starts: np.ndarray, bucket: int, row_step: int, place: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The rest of a centre's own cell with the cell after it, and the three cells beside it in the next row."""
    own_row = place + 1, np.int64(starts[bucket + 2])
    next_row = np.int64(starts[bucket + row_step - 1]), np.int64(starts[bucket + row_step + 2])
    return own_row, next_row  # type: ignore[return-value]


@subroutine
def root(parent: np.ndarray, node: int) -> int:
    """In a forest of disjoint sets, where a root is its own parent. The path to it is halved on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@subroutine
def unite(parent: np.ndarray, first: int, second: int) -> None:
    first = root(parent, np.int64(first))  # type: ignore[arg-type]
    second = root(parent, np.int64(second))  # type: ignore[arg-type]
    parent[max(first, second)] = min(first, second)


@kernel
def components(links: Pairs, count: int) -> tuple[np.ndarray, int]:
    """The connected component of each of `count` nodes, from 0, and how many components there are."""
    parent = np.arange(count)
    for link in range(len(links)):
        unite(parent, links[link, 0], links[link, 1])
    found = 0
    for node in range(count):  # a parent comes before its children, so it already holds its component
        if parent[node] == node:
            parent[node] = found
            found += 1
        else:
            parent[node] = parent[parent[node]]
    return parent, found


@kernel
def extremes(values: Singles, group: Integers, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest value in each of `count` groups; inf and -inf in an empty one."""
    least = np.full(count, np.inf, np.float32)
    greatest = np.full(count, -np.inf, np.float32)
    for index, row in enumerate(group):
        least[row] = min(least[row], values[index])
        greatest[row] = max(greatest[row], values[index])
    return least, greatest
