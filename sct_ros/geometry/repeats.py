"""Repeated returns: a LiDAR in dual-return mode reports most points twice."""

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, kernel
from sct_ros.geometry.cat import Canonical, CatFrames
from sct_ros.geometry.sampling import KEY_STEPS
from sct_ros.geometry.vectors import column, squared_gap

REPEATED_SHARE = 0.1  # rounding makes fewer of a cluster's points coincide than this

_MOST_TIES = 256  # points at one distance from the barycentre that are compared with each other


def first_occurrences(canonical: Canonical) -> np.ndarray | None:
    """For each point, its own index, or that of the point which it repeats. None if no cluster has many repeats."""
    first, found = _first_occurrences(
        canonical.clusters.xyz, canonical.records, canonical.order, canonical.squared_distance
    )
    return first if found else None


@kernel
def _first_occurrences(
    xyz: Floats2D, frames: CatFrames, order: Integers, squared_distance: Floats
) -> tuple[np.ndarray, bool]:
    """Equal points have the same rank, so each is compared with the few before it in `order`."""
    first = np.arange(len(order))
    found = False
    for cat in frames:
        if cat.too_large:
            continue
        rank_step = 2 * cat.radius**2 / KEY_STEPS
        repeats = 0
        for place in range(cat.start + 1, cat.start + cat.count):
            point = order[place]
            before = place - 1
            earliest = max(cat.start, place - _MOST_TIES)
            while before >= earliest and squared_distance[point] - squared_distance[order[before]] <= rank_step:
                if squared_gap(column(xyz, point), column(xyz, order[before])) == 0:
                    first[point] = first[order[before]]
                    repeats += 1
                    break
                before -= 1
        if repeats > max(REPEATED_SHARE * cat.count, 1):
            found = True
        elif repeats:
            for point in range(cat.start, cat.start + cat.count):
                first[point] = point
    return first, found
