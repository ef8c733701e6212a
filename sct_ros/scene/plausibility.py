"""What the scene says against a sighting that the model, which sees its points alone, has named."""

from dataclasses import replace

import numpy as np

from sct_ros.results import Results
from sct_ros.scene.detections import Detections
from sct_ros.scene.overlap import ClusterIndex

_SPARSE_POINTS = 40
_SPARSE_COST = 1.0  # log odds for each factor of e by which a sighting has fewer points
_USUAL_SIGMA = 0.04  # of the centre of a real road user, for each metre of its length and one more
_VAGUE_COST = 1.5  # log odds for each factor of e by which it is larger

_FREE_CLEARANCE = 0.4  # metres above the ground at which a box may still be standing on it
_FLOATING_COST = 5.0  # log odds for each metre more
_GROUND_SLOPE = 0.1  # the most that the ground is expected to rise from one cluster to another
_ROAD_SLOPE = 0.02  # the same from one road user to another, since up follows the road
_SURE = 0.95  # the probability of a road user whose box shows where the ground is


def discounted(detections: Detections) -> Detections:
    """With lower odds for a sighting that has few points, or whose centre the model itself cannot place."""
    results = detections.results
    sparseness = _SPARSE_POINTS / detections.point_count.clip(10, _SPARSE_POINTS)
    vagueness = results.center_sigma / (_USUAL_SIGMA * (results.size.max(1) + 1))
    cost = _SPARSE_COST * np.log(sparseness) + _VAGUE_COST * np.log(vagueness.clip(1, 4)) * results.has_pose
    return replace(detections, results=results.with_odds(np.exp(-cost * results.is_road_user)))


def grounded(detections: Detections, index: ClusterIndex, up: np.ndarray | None) -> Detections:
    """With lower odds for what floats above the ground."""
    if up is None or not len(detections):
        return detections
    clearance = _clearance(detections.results, index, up)
    cost = _FLOATING_COST * np.maximum(clearance - _FREE_CLEARANCE, 0)
    return replace(detections, results=detections.results.with_odds(np.exp(-np.minimum(cost, 20))))


def _clearance(results: Results, index: ClusterIndex, up: np.ndarray) -> np.ndarray:
    """(rows,): metres by which each box is sure to be above the ground.

    Clusters come without the ground, so it is bounded from above in two ways, and the higher bound counts: reflections
    and embankments put clusters below the road, and there may be few other road users.
    """
    bottoms = results.center @ up - (np.abs(up @ results.rotation) * results.size).sum(1) / 2
    lowest = (index.samples @ up).min(1)  # (clusters,)
    by_clusters = lowest + _GROUND_SLOPE * _distances(results.center, index.centroids)
    rank = min(2, len(lowest) - 1)
    ground = np.partition(by_clusters, rank, axis=1)[:, rank]

    sure = np.flatnonzero(results.road_user_probability >= _SURE)
    if len(sure) < 3:
        return bottoms - ground - _FREE_CLEARANCE
    distances = _distances(results.center, results.center[sure])
    nearest = np.argsort(distances, axis=1)[:, :5]
    by_road_users = np.take_along_axis(bottoms[sure] + _ROAD_SLOPE * distances, nearest, axis=1)
    return bottoms - np.maximum(ground, np.median(by_road_users, axis=1))


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.sqrt(sum((first[:, axis, None] - second[:, axis]) ** 2 for axis in range(3)))
