"""Following road users from scan to scan: when a track starts, is published and ends."""

import math
from collections.abc import Iterator

import numpy as np

from sct_ros.compiled import Floats2D, Integers, Record, kernel, subroutine
from sct_ros.geometry.vectors import (
    axes_of,
    column,
    dot,
    minus,
    plus,
    scaled,
    squared_gap,
    store,
    store_axes,
    turned,
    vector,
)
from sct_ros.results import AXIS_TRUST, FULL_TRUST, ResultRecords, Results
from sct_ros.runtime.interpret import TRUSTED_SIGMA
from sct_ros.scene.association import associate, vetted
from sct_ros.scene.detections import PERSON_LENGTH, Detections
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.overlap import holds, interior
from sct_ros.scene.sightings import continue_tracks, start_tracks
from sct_ros.scene.track_state import CORRELATION, NO_TRACK, TrackRecords, TrackState, belief, redundancy, speed_sigmas
from sct_ros.tracks import Tracks

MAX_TRACKS = 1000  # of one sensor; those that are least believed give way

# The log odds of a road user at which an object is first published, down to which it stays so, and at which it goes.
_FIRST_BELIEF = 1.6
_KEPT_BELIEF = 1.4
_LOST_BELIEF = -4.0
# The verifier's odds can be taken at their word, so what it has judged stays published down to this. That is also
# enough in a first scan, in which all road users are new. Later most have a track, and what is new is more often false.
_VERIFIED_BELIEF = 0.6

# Seconds for which a hidden object is still published, keeps its id, and is remembered if it never had one.
_SHOWN_HIDDEN = 0.55
_KEPT_HIDDEN = 2.0
_KEPT_UNPUBLISHED = 0.45
_SHOWN_PER_SIGHTING = 0.11  # an object that was seen only a few times has no velocity to go on, so it gets less

# The least standard deviation of a new object's velocity, in metres a second.
_LEAST_SPEED_SIGMA = 1.5
_RELATIVE_SPEED_SIGMA = 4.0  # without poses
_UNKNOWN_SPEED_SIGMA = 10.0  # without poses, and with no other track to show how the sensor moves

_STILL_SIGMAS = 1.5  # a speed under this many standard deviations is published as about 0, since most things stand
_TRUSTED_FLIP = 0.05  # the probability of a wrong front under which a heading is fully trusted


class Tracker:
    """The tracks of one sensor. `track_ids` gives the numbers of new ones."""

    def __init__(self, track_ids: Iterator[int], labels: tuple[str, ...]) -> None:
        self._track_ids = track_ids
        self._labels = labels
        self._state: TrackState | None = None
        self._is_first_scan = True
        self._sensor_velocity = np.zeros(3)  # over the ground, when that was last known

    def predict(self, step: Step | None, has_pose: bool) -> TrackState:
        """Where the tracks should be in the next scan. Without a `step`, all start afresh."""
        self._is_first_scan = self._state is None or step is None
        if self._state is None or step is None:
            return TrackState.empty(len(self._labels), over_ground=has_pose)
        if step.motion is not None:
            self._sensor_velocity = step.sensor_velocity()
        return self._state.predicted(step, self._sensor_velocity)

    def update(
        self,
        predicted: TrackState,
        detections: Detections,
        sought: np.ndarray,
        found: Detections,
        up: np.ndarray | None,
    ) -> Tracks:
        """Take one scan, and give the objects to publish.

        Args:
            predicted: what `predict` gave.
            detections: the scan's road users.
            sought: (n,) rows of `predicted` that were looked for in the points.
            found: (n,) sightings: what was there.
            up: (3,), of unit length, if it is known.
        """
        detection_count = len(detections.views)
        sighting = associate(predicted, detections.results)
        is_fresh = np.ones(detection_count + 1, bool)  # with a last place for -1
        is_fresh[sighting] = False
        (fresh,) = is_fresh[:-1].nonzero()
        sighting[sought] = np.where(sighting[sought] < 0, detection_count + np.arange(len(sought)), sighting[sought])
        seen = detections.joined(found._replace(results=vetted(found.results, predicted, sought)))

        state = _with_sightings(predicted, sighting, fresh, seen, up)
        kept, heir = _pruned(state)
        self._state = state = state.take(kept)
        shown = self._numbered(state)

        # Each sighting's clusters go to its track, or to the one that has taken that over. Last places are for -1.
        object_of_track = np.full(len(state) + 1, -1)
        object_of_track[shown] = np.arange(len(shown))
        object_of_sighting = np.full(len(seen.views) + 1, -1)
        object_of_sighting[np.concatenate([sighting, fresh])] = object_of_track[heir]
        links = seen.links.copy()
        links[:, 0] = object_of_sighting[links[:, 0]]
        return self._published(state.take(shown), links[links[:, 0] >= 0])

    def _numbered(self, state: TrackState) -> np.ndarray:
        """The rows to publish, by rising id. Those that are new to it get theirs."""
        shown = _shown(state.records, self._is_first_scan)
        ids = state.records["id"]
        for row in shown[ids[shown] == NO_TRACK]:
            ids[row] = next(self._track_ids)
        return shown[ids[shown].argsort()]

    def _published(self, state: TrackState, links: np.ndarray) -> Tracks:
        results = Results.blank(self._labels, len(state))
        velocity = _describe(
            results.records,
            results.probabilities,
            results.background_id,
            state.records,
            state.class_sums,
            state.over_ground,
        )
        return Tracks(state.records["id"].copy(), results, velocity, np.sqrt(state.records["velocity_variance"]), links)


def _with_sightings(
    predicted: TrackState, sighting: np.ndarray, fresh: np.ndarray, seen: Detections, up: np.ndarray | None
) -> TrackState:
    """The old tracks after their rows `sighting` of what was `seen`, and a new one for each of the rows `fresh`."""
    state = predicted.extended(len(fresh))
    old = len(predicted)
    evidence = seen.results.records, seen.results.probabilities, seen.results.background_id, seen.views
    known_up = np.zeros(3) if up is None else up
    continue_tracks(state.records[:old], state.class_sums[:old], sighting, *evidence, known_up, state.over_ground)
    start_tracks(state.records[old:], state.class_sums[old:], fresh, *evidence, *_first_velocity(predicted, sighting))
    return state


def _first_velocity(known: TrackState, sighting: np.ndarray) -> tuple[np.ndarray, float]:
    """A guess for new objects, and its least standard deviation."""
    if known.over_ground:
        return np.zeros(3), _LEAST_SPEED_SIGMA
    # Most things stand still, so from a moving sensor they share one velocity.
    velocities = known.records["velocity"][(known.records["sightings"] >= 2) & (sighting >= 0)]
    if not len(velocities):
        return np.zeros(3), _UNKNOWN_SPEED_SIGMA
    return np.median(velocities, axis=0), _RELATIVE_SPEED_SIGMA


def _pruned(state: TrackState) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, and for each track its own place among them, that of the track it gave way to, or -1."""
    merit = _merits(state.records)
    order = (-merit).argsort(kind="stable")[:MAX_TRACKS]
    return _without_doubles(state.records, order[merit[order] > -np.inf])


@kernel
def _merits(tracks: TrackRecords) -> np.ndarray:
    """How well each is established; -inf for one that is lost."""
    merits = np.full(len(tracks), -np.inf)
    for row, track in enumerate(tracks):
        patience = _KEPT_UNPUBLISHED if track.id == NO_TRACK else _KEPT_HIDDEN
        if track.unseen <= patience and belief(track) > _LOST_BELIEF:
            merits[row] = belief(track) + 2 * math.log(track.sightings) - 5 * track.unseen
            merits[row] += math.log(track.size[0] + 0.1)
    return merits


@kernel
def _without_doubles(tracks: TrackRecords, best_first: Integers) -> tuple[np.ndarray, np.ndarray]:
    """Of two objects in one place, the better established stays."""
    kept = np.empty(len(best_first), np.int64)
    heir = np.full(len(tracks), -1)
    count = 0
    for row in best_first:
        track = tracks[row]
        place = 0
        while place < count and not _share_a_place(track, tracks[kept[place]]):
            place += 1
        heir[row] = place
        if place == count:
            kept[count] = row
            count += 1
    return kept[:count], heir


@subroutine
def _share_a_place(first: Record, second: Record) -> bool:
    reach = plus(plus(vector(first.size), vector(second.size)), (1.0, 1.0, 1.0))
    if squared_gap(vector(first.center), vector(second.center)) > dot(reach, reach) / 4:
        return False
    return _is_within(first, second) or _is_within(second, first)


@subroutine
def _is_within(inner: Record, outer: Record) -> bool:
    """A second box on one vehicle may lie across it, with only its front or rear half inside."""
    region = interior(outer)
    center = vector(inner.center)
    are_vehicles = min(inner.size[0], outer.size[0]) > PERSON_LENGTH
    to_half = scaled(column(inner.rotation, 0), are_vehicles * inner.size[0] / 4)
    return holds(region, center) or holds(region, plus(center, to_half)) or holds(region, minus(center, to_half))


@kernel
def _shown(tracks: TrackRecords, is_first_scan: bool) -> np.ndarray:
    rows = np.empty(len(tracks), np.int64)
    count = 0
    for row, track in enumerate(tracks):
        is_believed = belief(track) >= _needed_belief(track, is_first_scan)
        if is_believed and track.unseen <= min(_SHOWN_HIDDEN, _SHOWN_PER_SIGHTING * (track.sightings - 1)):
            rows[count] = row
            count += 1
    return rows[:count]


@subroutine
def _needed_belief(track: Record, is_first_scan: bool) -> float:
    if track.verified and (track.id != NO_TRACK or is_first_scan):
        return _VERIFIED_BELIEF
    return _FIRST_BELIEF if track.id == NO_TRACK else _KEPT_BELIEF


@kernel
def _describe(
    results: ResultRecords,
    probabilities: Floats2D,
    background_id: int,
    tracks: TrackRecords,
    class_sums: Floats2D,
    over_ground: bool,
) -> np.ndarray:
    """Fill in blank results with classes, boxes and the errors to expect. Gives the (rows, 3) velocities to publish."""
    velocities = np.empty((len(tracks), 3))
    for row, track in enumerate(tracks):
        result = results[row]
        road_user = 1 / (1 + math.exp(-belief(track))) if background_id >= 0 else 1.0
        total = class_sums[row].sum()
        for class_id in range(class_sums.shape[1]):
            share = class_sums[row, class_id] / total
            probabilities[row, class_id] = 1 - road_user if class_id == background_id else road_user * share
        result.class_id = track.class_id
        result.score = probabilities[row, track.class_id]

        store(result.center, vector(track.center))
        store(result.size, vector(track.size))
        variance = (1 - CORRELATION) * track.position_variance + CORRELATION * track.sighting_variance
        result.center_sigma = math.sqrt(variance)
        _describe_orientation(result, track)

        moving = 1 - math.exp(-((speed_sigmas(track) / _STILL_SIGMAS) ** 4)) if over_ground else 1.0
        store(velocities[row], scaled(vector(track.velocity), moving))
    return velocities


@subroutine
def _describe_orientation(result: Record, track: Record) -> None:
    """Sightings that disagree with the heading add to its variance."""
    store_axes(result.rotation, axes_of(track.rotation))
    forward = column(track.rotation, 0)
    precision = track.axis_sum[0, 0] + track.axis_sum[1, 1] + track.axis_sum[2, 2]
    scatter = max(1 - dot(forward, turned(axes_of(track.axis_sum), forward)) / precision, 0.0)
    result.heading_sigma = min(math.sqrt(redundancy(track.axis_weight) / precision + CORRELATION * scatter), math.pi)
    result.flip_probability = 0.5 - 0.5 * math.tanh(track.front_sum / redundancy(track.front_weight) / 2)
    result.up_probability = 1
    result.tilt_sigma = track.tilt_sigma
    if result.heading_sigma <= TRUSTED_SIGMA:
        result.trust = min(FULL_TRUST if result.flip_probability < _TRUSTED_FLIP else AXIS_TRUST, track.best_trust)
