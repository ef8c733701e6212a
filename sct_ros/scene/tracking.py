"""Following road users from scan to scan: when a track starts, is published and ends."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sct_ros.labels import BACKGROUND
from sct_ros.results import Results, Trust
from sct_ros.runtime.interpret import TRUSTED_SIGMA
from sct_ros.scene import track_state
from sct_ros.scene.association import Search, associate, look_for
from sct_ros.scene.detections import PERSON_LENGTH, Detections
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.overlap import holds_centres
from sct_ros.scene.track_state import CORRELATION, NO_TRACK, TrackState, redundancy
from sct_ros.tracks import Tracks

MAX_TRACKS = 1000  # of one sensor; those that are least believed give way

# The log odds of a road user at which an object is first published, down to which it stays so, and at which it goes.
_FIRST_BELIEF = 1.6
_KEPT_BELIEF = 1.4
_LOST_BELIEF = -4.0
_SOUGHT_BELIEF = -1.0  # from which the points are searched for it when no cluster shows it

# Seconds for which a hidden object is still published, keeps its id, and is remembered if it never had one.
_SHOWN_HIDDEN = 0.55
_KEPT_HIDDEN = 2.0
_KEPT_UNPUBLISHED = 0.45
_SHOWN_PER_SIGHTING = 0.11  # an object that was seen only a few times has no velocity to go on, so it gets less

# Standard deviations of a new object's velocity, in metres a second.
_SPEED_PER_METRE = 3.0  # for each metre of its length, up to a car's
_LEAST_SPEED_SIGMA = 1.5
_RELATIVE_SPEED_SIGMA = 4.0  # without poses
_UNKNOWN_SPEED_SIGMA = 10.0  # without poses, and with no other track to show how the sensor moves

_STILL_SIGMAS = 1.5  # a speed under this many standard deviations is published as about 0, since most things stand
_TRUSTED_FLIP = 0.05  # the probability of a wrong front under which a heading is fully trusted


class Tracker:
    """The tracks of one sensor. `track_ids` gives the numbers of new ones."""

    def __init__(self, track_ids: Iterator[int]) -> None:
        self._track_ids = track_ids
        self._state: TrackState | None = None
        self._sensor_velocity = np.zeros(3)  # over the ground, when that was last known
        self.over_ground = False  # whether velocities are over the ground, rather than relative to the sensor

    def update(
        self, detections: Detections, step: Step | None, has_pose: bool, up: np.ndarray | None, search: Search
    ) -> Tracks:
        """Take one scan's `detections`, and give the objects to publish. Without a `step`, all tracks start afresh."""
        if self._state is None or step is None:
            self.over_ground = has_pose
            state = self._started(detections, known=None)
            cluster_rows = detections.cluster_rows
        else:
            state = track_state.predicted(self._rebased(self._state, step), step)
            state, cluster_rows = self._continued(state, detections, up, search)

        state, cluster_rows = _pruned(state, cluster_rows)
        shown = np.flatnonzero(_is_shown(state))
        self._state = state = self._numbered(state, shown)
        shown = shown[np.argsort(state.track[shown])]
        return self._published(state.take(shown), [cluster_rows[row] for row in shown], detections.results.labels)

    def _rebased(self, state: TrackState, step: Step) -> TrackState:
        """When poses come or go, velocities change from relative to over the ground, or back."""
        was_over_ground = self.over_ground
        self.over_ground = step.motion is not None
        if self.over_ground:
            self._sensor_velocity = step.sensor_velocity()
        if self.over_ground == was_over_ground:
            return state
        change = self._sensor_velocity if self.over_ground else -self._sensor_velocity
        return replace(state, velocity=state.velocity + change)

    def _continued(
        self, state: TrackState, detections: Detections, up: np.ndarray | None, search: Search
    ) -> tuple[TrackState, list[np.ndarray]]:
        """The old tracks after this scan, and new ones for the other detections; and the clusters of each."""
        tracked, detected = associate(state, detections)
        missed = _others(tracked, len(state))
        fresh = detections.take(_others(detected, len(detections)))
        seen = detections.take(detected)
        worth_seeking = state.belief[missed] >= _SOUGHT_BELIEF
        sought = missed[worth_seeking]
        if len(sought):
            seen = seen.joined(look_for(state.take(sought), search))
        passed_over = state.take(missed[~worth_seeking])
        state = state.take(np.concatenate([tracked, sought]))

        named = np.flatnonzero(seen.results.is_road_user)
        rejected = np.flatnonzero(seen.results.label == BACKGROUND)
        hidden = _others(np.concatenate([named, rejected]), len(state))
        updated = [
            track_state.with_sightings(state.take(named), seen.take(named), up, self.over_ground),
            track_state.with_verdicts(state.take(rejected), seen.take(rejected)),
            state.take(hidden),
            passed_over,
            self._started(fresh, known=state),
        ]
        cluster_rows = [seen.cluster_rows[row] for row in np.concatenate([named, rejected, hidden])]
        cluster_rows += [np.empty(0, np.intp)] * len(passed_over)
        return TrackState.join(updated), cluster_rows + fresh.cluster_rows

    def _started(self, fresh: Detections, known: TrackState | None) -> TrackState:
        """A large object may be fast. A doubtful one must prove it, or it would hop along a row of parked cars."""
        clarity = np.maximum(track_state.clarity(fresh), 0.25)
        sigma = _SPEED_PER_METRE * np.minimum(fresh.results.size[:, 0], 4) * clarity
        if self.over_ground:
            return track_state.started(fresh, np.zeros(3), np.maximum(sigma, _LEAST_SPEED_SIGMA))
        # Most things stand still, so from a moving sensor they share one velocity.
        velocities = np.empty((0, 3)) if known is None else known.velocity[known.sightings >= 2]
        if not len(velocities):
            return track_state.started(fresh, np.zeros(3), np.maximum(sigma, _UNKNOWN_SPEED_SIGMA))
        return track_state.started(fresh, np.median(velocities, axis=0), np.maximum(sigma, _RELATIVE_SPEED_SIGMA))

    def _numbered(self, state: TrackState, shown: np.ndarray) -> TrackState:
        track = state.track.copy()
        for row in shown[track[shown] == NO_TRACK]:
            track[row] = next(self._track_ids)
        return replace(state, track=track)

    def _published(self, state: TrackState, cluster_rows: list[np.ndarray], labels: tuple[str, ...]) -> Tracks:
        velocity = state.velocity
        if self.over_ground:
            velocity = velocity * (1 - np.exp(-((state.speed_sigmas / _STILL_SIGMAS) ** 4)))[:, None]
        return Tracks(state.track, _results(state, labels), velocity, np.sqrt(state.covariance[:, 1, 1]), cluster_rows)


def _others(rows: np.ndarray, count: int) -> np.ndarray:
    """The indices under `count` that are not among `rows`."""
    left = np.ones(count, bool)
    left[rows] = False
    return np.flatnonzero(left)


def _pruned(state: TrackState, cluster_rows: list[np.ndarray]) -> tuple[TrackState, list[np.ndarray]]:
    """Without lost tracks. Of two objects in one place, the better established stays, with the clusters of both."""
    published = state.track != NO_TRACK
    alive = (state.unseen <= np.where(published, _KEPT_HIDDEN, _KEPT_UNPUBLISHED)) & (state.belief > _LOST_BELIEF)
    merit = state.belief + 2 * np.log(state.sightings) - 5 * state.unseen + np.log(state.size[:, 0] + 0.1)
    order = np.argsort(-merit, kind="stable")
    order = order[alive[order]][:MAX_TRACKS]

    boxes = state.boxes.take(order)
    holds = holds_centres(boxes, boxes.center)
    # A second box on one vehicle may lie across it, with only its front or rear half inside.
    is_vehicle = boxes.size[:, 0] > PERSON_LENGTH
    to_half = boxes.rotation[:, :, 0] * boxes.size[:, :1] / 4
    for half_center in (boxes.center + to_half, boxes.center - to_half):
        holds |= holds_centres(boxes, half_center) & is_vehicle & is_vehicle[:, None]
    kept = np.ones(len(order), bool)
    cluster_rows = [cluster_rows[row] for row in order]
    for better, worse in zip(*np.nonzero(np.triu(holds | holds.T, 1)), strict=True):
        if kept[better] and kept[worse]:
            kept[worse] = False
            cluster_rows[better] = np.union1d(cluster_rows[better], cluster_rows[worse])
    return state.take(order[kept]), [cluster_rows[row] for row in np.flatnonzero(kept)]


def _is_shown(state: TrackState) -> np.ndarray:
    believed = state.belief >= np.where(state.track == NO_TRACK, _FIRST_BELIEF, _KEPT_BELIEF)
    patience = np.minimum(_SHOWN_HIDDEN, _SHOWN_PER_SIGHTING * (state.sightings - 1))
    return believed & (state.unseen <= patience)


def _results(state: TrackState, labels: tuple[str, ...]) -> Results:
    """Classes, boxes and the errors to expect, from all the evidence."""
    road_user = 1 / (1 + np.exp(-state.belief)) if BACKGROUND in labels else np.ones(len(state))
    probabilities = road_user[:, None] * state.class_sum / state.class_sum.sum(1, keepdims=True)
    probabilities[:, np.array(labels) == BACKGROUND] = 1 - road_user[:, None]

    # Sightings that disagree with the heading add to its variance.
    forward = state.rotation[:, :, 0]
    precision = np.einsum("nii->n", state.axis_sum)
    scatter = 1 - np.einsum("ni,nij,nj->n", forward, state.axis_sum, forward) / precision
    heading_sigma = np.sqrt(redundancy(state.axis_weight) / precision + CORRELATION * scatter.clip(0)).clip(max=np.pi)
    flip_probability = 1 / (1 + np.exp(state.front_sum / redundancy(state.front_weight)))
    trust = np.where(flip_probability < _TRUSTED_FLIP, Trust.FULL, Trust.AXIS) * (heading_sigma <= TRUSTED_SIGMA)
    return Results(
        labels,
        class_id=state.class_id,
        score=probabilities[np.arange(len(state)), state.class_id],
        probabilities=probabilities,
        rotation=state.rotation,
        center=state.center,
        size=state.size,
        trust=np.minimum(trust, state.best_trust).astype(np.uint8),
        flip_probability=flip_probability,
        up_probability=np.ones(len(state)),
        heading_sigma=heading_sigma,
        tilt_sigma=state.tilt_sigma,
        center_sigma=np.sqrt((1 - CORRELATION) * state.covariance[:, 0, 0] + CORRELATION * state.sighting_variance),
    )
