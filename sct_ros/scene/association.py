"""Which sighting continues which track, and where to look for the tracks that none does."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from sct_ros.compiled import Integers, Record, kernel, subroutine
from sct_ros.geometry.vectors import axes_of, column, longest, plus, scaled, squared_gap, store, store_axes, vector
from sct_ros.results import UNKNOWN_ID, ResultRecords, Results, is_road_user
from sct_ros.scene.overlap import BOX
from sct_ros.scene.track_state import NO_TRACK, TrackRecords, TrackState, belief

_GATE = 9.0  # the largest squared distance, in standard deviations, at which a sighting can belong to a track
_UNPAIRED_COST = 20.0  # above that of nearly every pair within the gate
_PLACE_SHARE = 0.15  # of an object's length: how far off a sighting can be without the model's knowing it
_LENGTH_SIGMA = 0.29  # of the logarithm of a sighting's length; it keeps a person from continuing a car's track

_SOUGHT_BELIEF = -1.0  # the log odds of a road user from which the points are searched for it
_SEARCH_MARGIN = 0.3  # metres by which a search looks beyond a track's box
_SEARCH_CLEARANCE = 0.2  # metres by which it keeps clear of the ground


def associate(state: TrackState, results: Results) -> np.ndarray:
    """(tracks,): the row of the sighting that continues each, by the assignment of least cost; or -1."""
    costs = _costs(state.records, results.records)
    tracked, detected = linear_sum_assignment(costs)
    sighting = np.full(len(state), -1)
    sighting[tracked] = np.where(costs[tracked, detected] < 0, detected, -1)
    return sighting


@kernel
def _costs(tracks: TrackRecords, results: ResultRecords) -> np.ndarray:
    """(tracks, sightings), beside that of leaving both unpaired: negative for a pair within the gate, else 0."""
    costs = np.zeros((len(tracks), len(results)))
    for row, track in enumerate(tracks):
        center = vector(track.center)
        place_variance = track.position_variance + (_PLACE_SHARE * longest(vector(track.size)) + 0.1) ** 2
        for seen, result in enumerate(results):
            variance = place_variance + result.center_sigma**2
            gap = squared_gap(center, vector(result.center))
            if gap >= _GATE * variance:
                continue
            distance = gap / variance + _length_distance(track, result)
            if distance < _GATE:
                # A track that is vague about its place, or has never been published, yields to one that is not.
                cost = distance + 2 * math.log(variance) + 2 * (track.id == NO_TRACK)
                costs[row, seen] = min(cost - _UNPAIRED_COST, -1e-9)
    return costs


def missing(state: TrackState, results: Results) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the tracks that no sighting continues, and for each the `BOX` in which its points should be.

    The object may have been joined to a wall, cut into fragments or misjudged.
    """
    return _missing(state.records, associate(state, results))


@kernel
def _missing(tracks: TrackRecords, sighting: Integers) -> tuple[np.ndarray, np.ndarray]:
    rows = np.empty(len(tracks), np.int64)
    boxes = np.zeros(len(tracks), BOX)
    count = 0
    for row, track in enumerate(tracks):
        if sighting[row] < 0 and belief(track) >= _SOUGHT_BELIEF:
            box = boxes[count]
            margin = min(_SEARCH_MARGIN, track.size[0] / 4)
            store(box.center, plus(vector(track.center), scaled(column(track.rotation, 2), _SEARCH_CLEARANCE)))
            store_axes(box.rotation, axes_of(track.rotation))
            store(box.size, plus(vector(track.size), (2 * margin, 2 * margin, 0.0)))
            rows[count] = row
            count += 1
    return rows[:count], boxes[:count]


def vetted(found: Results, state: TrackState, rows: np.ndarray) -> Results:
    """What was `found` in the places of the tracks `rows`, made unknown where it says nothing about them."""
    found = found.copy()
    _vet(found.records, found.background_id, state.records, rows)
    return found


@kernel
def _vet(found: ResultRecords, background_id: int, tracks: TrackRecords, rows: Integers) -> None:
    for place, result in enumerate(found):
        track = tracks[rows[place]]
        of_other_kind = is_road_user(result.class_id, background_id) and _length_distance(track, result) > _GATE / 2
        if of_other_kind or track.overturned_sum > 0:  # the search takes all that it finds to stand level
            result.class_id = UNKNOWN_ID


@subroutine
def _length_distance(track: Record, result: Record) -> float:
    """The squared difference of their lengths, in standard deviations."""
    return (math.log((track.size[0] + 0.3) / (result.size[0] + 0.3)) / _LENGTH_SIGMA) ** 2
