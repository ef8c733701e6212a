"""Standing road users level, except those whose points clearly show that they lie otherwise."""

import math

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, kernel
from sct_ros.geometry.boxes import enclose
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import along, axes_of, axes_with_up, column, dot, longest, minus, store_axes, vector
from sct_ros.results import NO_TRUST, ResultRecords, Results, is_road_user, road_user_probability, scale_odds
from sct_ros.scene.overlap import sampled_heights

LEVEL = math.cos(math.radians(30))  # an object is about level if the dot product of its up and the scene's passes this

# What it takes to believe that an object is not level.
_MIN_POINTS = 40
_LONGEST = 20.0  # metres
_TALLEST = 3.0  # metres: a truck on its side is as tall as it is wide
_MIN_PROBABILITY = 0.95  # that it is a road user, and again that its up is right
_MAX_TILT_SIGMA = math.radians(8)
_TRUCK_LENGTH = 6.5  # metres

_TILTED_ODDS = 0.15  # the factor on the odds of a road user that a model could only explain as tilted


def could_be_overturned(clusters: Clusters, rows: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Those of the `rows` that have enough points to show it, and the size of something that lies."""
    return _could_be_overturned(clusters.xyz, clusters.summaries, rows, up)


@kernel
def _could_be_overturned(xyz: Floats2D, clusters: Summaries, rows: Integers, up: Floats) -> np.ndarray:
    kept = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        cluster = clusters[row]
        span = longest(minus(vector(cluster.high), vector(cluster.low)))
        if cluster.count >= _MIN_POINTS and span < _LONGEST:
            bottom, top = sampled_heights(xyz, cluster, vector(up))
            kept[count] = row
            count += top - bottom < _TALLEST
    return kept[:count]


def is_overturned(results: Results, counts: np.ndarray, up: np.ndarray) -> np.ndarray:
    """(rows,): where an any-pose model is sure of a road user that is not level, and that could rest as it lies."""
    return _is_overturned(results.records, results.probabilities, results.background_id, counts, up)


@kernel
def _is_overturned(
    results: ResultRecords, probabilities: Floats2D, background_id: int, counts: Integers, up: Floats
) -> np.ndarray:
    overturned = np.zeros(len(results), np.bool_)
    for row, result in enumerate(results):
        if not is_road_user(result.class_id, background_id):
            continue
        x, y, z = along(axes_of(result.rotation), vector(up))  # how nearly each of the box's axes is vertical
        sure = min(road_user_probability(probabilities[row], background_id), result.up_probability) >= _MIN_PROBABILITY
        precise = result.tilt_sigma <= _MAX_TILT_SIGMA and counts[row] >= _MIN_POINTS
        # Nothing comes to rest on its end. A tree, with its crown, does look like a person who stands on their head.
        vertical = 0 if abs(x) >= max(abs(y), abs(z)) else 1 if abs(y) >= abs(z) else 2
        on_end = result.size[vertical] == longest(vector(result.size))
        # A truck falls on its side and no further, while a building with a canopy looks like one on its roof.
        truck_on_roof = result.size[0] > _TRUCK_LENGTH and z < -LEVEL
        overturned[row] = z < LEVEL and sure and precise and not on_end and not truck_on_roof
    return overturned


def levelled(results: Results, clusters: Clusters, up: np.ndarray) -> Results:
    """An any-pose model's results with `up` as every road user's own. One that was far from level loses odds."""
    level = results.copy()
    _level(level.records, level.probabilities, level.background_id, clusters.xyz, clusters.summaries, up)
    return level


@kernel
def _level(
    results: ResultRecords, probabilities: Floats2D, background_id: int, xyz: Floats2D, clusters: Summaries, up: Floats
) -> None:
    for row, result in enumerate(results):
        if not is_road_user(result.class_id, background_id):
            continue
        is_tilted = dot(column(result.rotation, 2), vector(up)) < LEVEL
        store_axes(result.rotation, axes_with_up(column(result.rotation, 0), vector(up)))
        if result.up_probability == 0:  # a class that has no pose of its own keeps to its points
            enclose(result, xyz, clusters[row])
        elif is_tilted:
            result.trust = NO_TRUST
            result.flip_probability = 0.5
            scale_odds(result, probabilities[row], background_id, _TILTED_ODDS)
