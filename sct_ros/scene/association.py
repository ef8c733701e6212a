"""Which sighting continues which track."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sct_ros.geometry.boxes import Box
from sct_ros.results import Results
from sct_ros.scene.detections import Detections
from sct_ros.scene.track_state import NO_TRACK, TrackState

# Judges the points that lie in each of some boxes, and gives a sighting for each.
Search = Callable[[Box], Detections]

_GATE = 9.0  # the largest squared distance, in standard deviations, at which a sighting can belong to a track
_UNPAIRED_COST = 20.0  # above that of nearly every pair within the gate
_PLACE_SHARE = 0.15  # of an object's length: how far off a sighting can be without the model's knowing it
_LENGTH_SIGMA = 0.29  # of the logarithm of a sighting's length; it keeps a person from continuing a car's track
_SEARCH_MARGIN = 0.3  # metres by which a search looks beyond a track's box
_SEARCH_CLEARANCE = 0.2  # metres by which it keeps clear of the ground


def associate(state: TrackState, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """The rows of tracks, and of the sightings that continue them, by the assignment of least cost."""
    results = detections.results
    squared_gap = cdist(state.center, results.center, "sqeuclidean")
    place_variance = state.covariance[:, 0, 0] + (_PLACE_SHARE * state.size.max(1) + 0.1) ** 2
    variance = place_variance[:, None] + results.center_sigma**2
    distance = squared_gap / variance + _length_distance(state.size[:, None], results.size)
    allowed = distance < _GATE

    # A track that is vague about its place, or has never been published, yields to one that is not.
    cost = distance + 2 * np.log(variance) + 2 * (state.track == NO_TRACK)[:, None]
    tracked, detected = linear_sum_assignment(np.where(allowed, cost - _UNPAIRED_COST, 0).clip(max=0))
    paired = allowed[tracked, detected]
    return tracked[paired], detected[paired]


def look_for(missed: TrackState, search: Search) -> Detections:
    """A sighting for each track that no cluster showed, from the points where it should be.

    The object may have been joined to a wall, cut into fragments or misjudged. The result is unknown if there are too
    few points, or if they are of a road user of another kind.
    """
    margin = np.minimum(_SEARCH_MARGIN, missed.size[:, :1] / 4) * np.array([1, 1, 0])
    raised = missed.center + _SEARCH_CLEARANCE * missed.rotation[:, :, 2]
    found = search(Box(raised, missed.rotation, missed.size + 2 * margin))
    other_kind = found.results.is_road_user & (_length_distance(missed.size, found.results.size) > _GATE / 2)
    says_nothing = other_kind | (missed.overturned_sum > 0)  # the search takes all that it finds to stand level
    return replace(found, results=found.results.with_rows(says_nothing, Results.blank(found.results.labels, 1)))


def _length_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Between (..., 3) sizes: the squared difference of their lengths, in standard deviations."""
    return (np.log((first[..., 0] + 0.3) / (second[..., 0] + 0.3)) / _LENGTH_SIGMA) ** 2
