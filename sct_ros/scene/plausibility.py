"""What the scene says for or against a sighting that the model, which sees its points alone, has named."""

import math

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, kernel, subroutine
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import along, axes_of, dot, squared_gap, vector
from sct_ros.results import ResultRecords
from sct_ros.scene.detections import PERSON_LENGTH, Detections
from sct_ros.scene.overlap import sampled_heights

_SURE = 0.95  # the probability of a road user that says something about its surroundings

_FREE_CLEARANCE = 0.4  # metres above the ground at which a box may still be standing on it
_FLOATING_COST = 5.0  # log odds for each metre more
_GROUND_SLOPE = 0.1  # the most that the ground is expected to rise from one cluster to another
_ROAD_SLOPE = 0.02  # the same from one road user to another, since up follows the road
_REFLECTIONS = 2  # so many clusters may lie under the ground
_WITNESSES = (3, 5)  # the fewest and the most road users that bound the ground

# Vehicles queue and park in rows, where they hide each other.
_ROW_LOG_ODDS = 3.0  # for a vehicle with another near it
_ROW_GAPS = (2.0, 12.0)  # the least and the most metres between their centres
_ROW_STEP = 0.4  # the most metres between the heights of their bottoms
_ROW_SIGMA = 0.35  # metres: how well the other must be placed


def in_context(detections: Detections, clusters: Clusters, up: np.ndarray | None) -> Detections:
    """With lower odds for what floats above the ground, and higher ones for an unverified vehicle in a row of vehicles.

    Clusters come without the ground, so it is bounded from above in two ways, and the higher bound counts: reflections
    and embankments put clusters below the road, and there may be few other road users.
    """
    results = detections.results
    if up is None or not len(results):
        return detections
    (sure,) = (results.road_user_probability >= _SURE).nonzero()
    bottoms = _bottoms(results.records, up)
    ground = _ground_by_clusters(results.records, clusters.xyz, clusters.summaries, up)
    if len(sure) < _WITNESSES[0]:
        ground += _FREE_CLEARANCE  # one bound alone proves less
    else:
        ground = np.maximum(ground, _ground_by_road_users(results.records, bottoms, sure))
    floating = np.maximum(bottoms - ground - _FREE_CLEARANCE, 0)
    in_row = _is_in_row(results.records, bottoms, sure) & ~detections.views["verified"]
    log_odds = _ROW_LOG_ODDS * in_row - _FLOATING_COST * floating
    return detections._replace(results=results.with_odds(np.exp(np.maximum(log_odds, -20))))


@kernel
def _bottoms(results: ResultRecords, up: Floats) -> np.ndarray:
    """(rows,): the height of each box's lowest corner along `up`, in metres."""
    bottoms = np.empty(len(results))
    for row, result in enumerate(results):
        x, y, z = along(axes_of(result.rotation), vector(up))
        bottoms[row] = dot(vector(result.center), vector(up)) - dot((abs(x), abs(y), abs(z)), vector(result.size)) / 2
    return bottoms


@kernel
def _ground_by_clusters(results: ResultRecords, xyz: Floats2D, clusters: Summaries, up: Floats) -> np.ndarray:
    """(rows,): a height that the ground at each box lies under, since no cluster is below the ground."""
    lowest = np.empty(len(clusters))
    for row, cluster in enumerate(clusters):
        lowest[row], _ = sampled_heights(xyz, cluster, vector(up))
    ground = np.empty(len(results))
    bounds = np.empty(min(_REFLECTIONS + 1, len(clusters)))  # the lowest so far, rising
    for row, result in enumerate(results):
        bounds.fill(np.inf)
        for index, cluster in enumerate(clusters):
            if lowest[index] < bounds[-1]:
                gap = math.sqrt(squared_gap(vector(result.center), vector(cluster.centroid)))
                _insert(bounds, lowest[index] + _GROUND_SLOPE * gap)
        ground[row] = bounds[-1]
    return ground


@kernel
def _ground_by_road_users(results: ResultRecords, bottoms: Floats, sure: Integers) -> np.ndarray:
    """(rows,): the same, as the median of what the nearest of the `sure` road users show."""
    count = min(_WITNESSES[1], len(sure))
    ground = np.empty(len(results))
    gaps = np.empty(len(sure))
    nearest = np.empty(count)
    bounds = np.empty(count)
    for row, result in enumerate(results):
        nearest.fill(np.inf)
        bounds.fill(np.inf)
        for place, other in enumerate(sure):
            gaps[place] = math.sqrt(squared_gap(vector(result.center), vector(results[other].center)))
            _insert(nearest, gaps[place])
        for place, other in enumerate(sure):
            if gaps[place] <= nearest[-1]:
                _insert(bounds, bottoms[other] + _ROAD_SLOPE * gaps[place])
        ground[row] = (bounds[(count - 1) // 2] + bounds[count // 2]) / 2
    return ground


@subroutine
def _insert(rising: np.ndarray, value: float) -> None:
    """Into a short sorted array, from which the highest drops out."""
    for place in range(len(rising)):
        rising[place], value = min(rising[place], value), max(rising[place], value)


@kernel
def _is_in_row(results: ResultRecords, bottoms: Floats, sure: Integers) -> np.ndarray:
    """(rows,): whether it is a vehicle on the same ground as a clear one nearby."""
    in_row = np.zeros(len(results), np.bool_)
    for other in sure:
        if results[other].size[0] <= PERSON_LENGTH or results[other].center_sigma >= _ROW_SIGMA:
            continue
        for row, result in enumerate(results):
            gap = squared_gap(vector(result.center), vector(results[other].center))
            is_near = _ROW_GAPS[0] ** 2 < gap < _ROW_GAPS[1] ** 2
            same_ground = abs(bottoms[row] - bottoms[other]) < _ROW_STEP
            in_row[row] |= result.size[0] > PERSON_LENGTH and is_near and same_ground
    return in_row
