"""What the scene says for or against a sighting that the model, which sees its points alone, has named."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from sct_ros.results import Results
from sct_ros.scene.detections import PERSON_LENGTH, Detections
from sct_ros.scene.overlap import ClusterIndex

_SURE = 0.95  # the probability of a road user that says something about its surroundings

_FREE_CLEARANCE = 0.4  # metres above the ground at which a box may still be standing on it
_FLOATING_COST = 5.0  # log odds for each metre more
_GROUND_SLOPE = 0.1  # the most that the ground is expected to rise from one cluster to another
_ROAD_SLOPE = 0.02  # the same from one road user to another, since up follows the road

# Vehicles queue and park in rows, where they hide each other.
_ROW_LOG_ODDS = 3.0  # for a vehicle with another near it
_ROW_GAPS = (2.0, 12.0)  # the least and the most metres between their centres
_ROW_STEP = 0.4  # the most metres between the heights of their bottoms
_ROW_SIGMA = 0.35  # metres: how well the other must be placed


def in_context(detections: Detections, index: ClusterIndex, up: np.ndarray | None) -> Detections:
    """With lower odds for what floats above the ground, and higher ones for a vehicle in a row of vehicles."""
    if up is None or not len(detections):
        return detections
    results = detections.results
    bottoms = results.center @ up - (np.abs(up @ results.rotation) * results.size).sum(1) / 2
    floating = np.maximum(_clearance(results, bottoms, index, up) - _FREE_CLEARANCE, 0)
    log_odds = _ROW_LOG_ODDS * _is_in_row(results, bottoms) - _FLOATING_COST * floating
    return replace(detections, results=results.with_odds(np.exp(log_odds.clip(min=-20))))


def _clearance(results: Results, bottoms: np.ndarray, index: ClusterIndex, up: np.ndarray) -> np.ndarray:
    """(rows,): metres by which each box is sure to be above the ground. `bottoms` are their heights along `up`.

    Clusters come without the ground, so it is bounded from above in two ways, and the higher bound counts: reflections
    and embankments put clusters below the road, and there may be few other road users.
    """
    lowest = (index.samples @ up).min(1)  # (clusters,)
    by_clusters = lowest + _GROUND_SLOPE * cdist(results.center, index.centroids)
    rank = min(2, len(lowest) - 1)  # the two lowest may be reflections
    ground = np.partition(by_clusters, rank, axis=1)[:, rank]

    sure = np.flatnonzero(results.road_user_probability >= _SURE)
    if len(sure) < 3:
        return bottoms - ground - _FREE_CLEARANCE  # one bound alone proves less
    gaps = cdist(results.center, results.center[sure])
    nearest = np.argsort(gaps, axis=1)[:, :5]
    by_road_users = np.take_along_axis(bottoms[sure] + _ROAD_SLOPE * gaps, nearest, axis=1)
    return bottoms - np.maximum(ground, np.median(by_road_users, axis=1))


def _is_in_row(results: Results, bottoms: np.ndarray) -> np.ndarray:
    """(rows,): whether it is a vehicle on the same ground as a clear one nearby."""
    vehicle = results.size[:, 0] > PERSON_LENGTH
    clear = vehicle & (results.road_user_probability >= _SURE) & (results.center_sigma < _ROW_SIGMA)
    gaps = cdist(results.center, results.center[clear])
    near = (gaps > _ROW_GAPS[0]) & (gaps < _ROW_GAPS[1])
    same_ground = np.abs(bottoms[:, None] - bottoms[clear]) < _ROW_STEP
    return vehicle & (near & same_ground).any(1)
