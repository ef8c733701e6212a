"""Following road users from scan to scan: which sighting belongs to which track, and which tracks are published."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from sct_ros.geometry.boxes import Box
from sct_ros.labels import BACKGROUND
from sct_ros.results import Results, Trust
from sct_ros.scene import track_state
from sct_ros.scene.detections import Detections
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.track_state import NO_TRACK, TrackState
from sct_ros.tracks import Tracks

# Judges the points that lie in each of some boxes. It gives a sighting for each, with no points if the box is empty.
Search = Callable[[Box], Detections]

MAX_TRACKS = 1000  # of one sensor; those that are least believed give way

_GATE = 9.0  # the largest cost at which a sighting can belong to a track
_FIRST_BELIEF = 1.0  # the log odds at which an object is published
_KEPT_BELIEF = 0.0  # and down to which it stays so
_LOST_BELIEF = -2.0  # at which it is forgotten
_SHOWN_HIDDEN = 0.55  # seconds for which a hidden object is still published
_KEPT_HIDDEN = 2.0  # and for which it keeps its id
_KEPT_UNCONFIRMED = 0.45
_STILL = 1.5
_GATE_FLOOR = 0.15
_SEARCH_MARGIN = 0.3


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
            state = track_state.started(detections.take(np.empty(0, np.intp)), np.zeros(3))
        else:
            state = track_state.predicted(self._rebased(self._state, step), step)

        tracked, detected = _associate(state, detections)
        missed = np.setdiff1d(np.arange(len(state)), tracked, assume_unique=True)
        fresh = detections.take(np.setdiff1d(np.arange(len(detections)), detected, assume_unique=True))
        seen = detections.take(detected)
        if len(missed):
            seen = seen.joined(search(_search_boxes(state.take(missed))))
        state = state.take(np.concatenate([tracked, missed]))

        named = np.flatnonzero(seen.results.is_road_user)
        rejected = np.flatnonzero(~seen.results.is_road_user & (seen.results.score > 0))
        hidden = np.flatnonzero(~seen.results.is_road_user & (seen.results.score == 0))
        state = TrackState.join(
            [
                track_state.with_sightings(state.take(named), seen.take(named), up, self.over_ground),
                track_state.with_verdicts(state.take(rejected), seen.take(rejected)),
                state.take(hidden),
                track_state.started(fresh, self._usual_velocity(state)),
            ]
        )
        cluster_rows = [seen.cluster_rows[row] for row in np.concatenate([named, rejected, hidden])]
        cluster_rows += fresh.cluster_rows

        kept = _survivors(state, cluster_rows)
        state = state.take(kept)
        shown = _is_shown(state)
        self._state = state = self._numbered(state, shown)
        rows = np.flatnonzero(shown)
        rows = rows[np.argsort(state.track[rows])]
        return _published(
            state.take(rows), detections.results.labels, [cluster_rows[row] for row in kept[rows]], self.over_ground
        )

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

    def _usual_velocity(self, state: TrackState) -> np.ndarray:
        """Most things stand still. Seen from a moving sensor, they all share one velocity."""
        settled = state.sightings >= 2
        if self.over_ground or not settled.any():
            return np.zeros(3)
        return np.median(state.velocity[settled], axis=0)

    def _numbered(self, state: TrackState, shown: np.ndarray) -> TrackState:
        track = state.track.copy()
        for row in np.flatnonzero(shown & (track == NO_TRACK)):
            track[row] = next(self._track_ids)
        return replace(state, track=track)


def _associate(state: TrackState, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
    """The rows of tracks, and of the sightings that continue them."""
    results = detections.results
    squared_gap = ((state.center[:, None] - results.center) ** 2).sum(2)
    length = state.size.max(1)
    variance = (state.covariance[:, 0, 0] + (_GATE_FLOOR * length + 0.1) ** 2)[:, None] + results.center_sigma**2
    unlike = 4 * np.log((length[:, None] + 0.3) / (results.size[:, 0] * 0 + results.size.max(1) + 0.3)) ** 2
    unlike = unlike + 6 * np.log((state.size[:, :2].max(1)[:, None] + 0.3) / (results.size[:, :2].max(1) + 0.3)) ** 2
    distance = squared_gap / variance + unlike
    allowed = distance < _GATE
    # A track that is vague about its place, or has never been published, yields to one that is not.
    cost = distance + 2 * np.log(variance) + 2 * (state.track == NO_TRACK)[:, None]
    tracked, detected = linear_sum_assignment(np.where(allowed, cost - 20, 0))
    paired = allowed[tracked, detected]
    return tracked[paired], detected[paired]


def _search_boxes(state: TrackState) -> Box:
    """Where to look for objects that no cluster showed: a little wider than each, and clear of the ground."""
    margin = np.minimum(_SEARCH_MARGIN, 0.25 * state.size[:, :1]) * np.array([1, 1, 0.0])
    return Box(state.center + 0.2 * state.rotation[:, :, 2], state.rotation, state.size + 2 * margin)


def _survivors(state: TrackState, cluster_rows: list[np.ndarray]) -> np.ndarray:
    """The rows worth keeping. Of two objects in one place, the better established takes the clusters of both."""
    confirmed = state.track != NO_TRACK
    alive = state.unseen <= np.where(confirmed, _KEPT_HIDDEN, _KEPT_UNCONFIRMED)
    alive &= state.belief > _LOST_BELIEF
    merit = state.belief + 2 * np.log(state.sightings) - 5 * state.unseen + np.log(state.size[:, 0] + 0.1)
    order = np.argsort(-merit, kind="stable")
    order = order[alive[order]][:MAX_TRACKS]

    boxes = state.boxes.take(order)
    inside = boxes.contains(boxes.center, np.array([0, 0, 0.5]))  # (boxes, centres)
    kept = np.ones(len(order), bool)
    for better, worse in zip(*np.nonzero(np.triu(inside | inside.T, 1)), strict=True):
        if kept[better] and kept[worse]:
            kept[worse] = False
            cluster_rows[order[better]] = np.union1d(cluster_rows[order[better]], cluster_rows[order[worse]])
    return order[kept]


def _is_shown(state: TrackState) -> np.ndarray:
    believed = state.belief >= np.where(state.track == NO_TRACK, _FIRST_BELIEF, _KEPT_BELIEF)
    # An object that was glimpsed once or twice has no velocity to go on.
    patience = np.minimum(_SHOWN_HIDDEN, 0.11 * (state.sightings - 1))
    return believed & (state.unseen <= patience)


def _published(state: TrackState, labels: tuple[str, ...], cluster_rows: list[np.ndarray], over_ground: bool) -> Tracks:
    road_user = 1 / (1 + np.exp(-state.belief)) if BACKGROUND in labels else np.ones(len(state))
    probabilities = road_user[:, None] * state.class_sum / state.class_sum.sum(1, keepdims=True)
    probabilities[:, np.array(labels) == BACKGROUND] = 1 - road_user[:, None]
    heading_sigma = np.trace(state.axis_sum, axis1=1, axis2=2) ** -0.5
    flip = 1 / (1 + np.exp(state.front_log_odds))
    trust = np.where(heading_sigma < np.radians(15), np.where(flip < 0.05, Trust.FULL, Trust.AXIS), Trust.NONE)
    results = Results(
        labels,
        class_id=state.class_id,
        score=probabilities[np.arange(len(state)), state.class_id],
        probabilities=probabilities,
        rotation=state.rotation,
        center=state.center,
        size=state.size,
        trust=trust.astype(np.uint8),
        flip_probability=flip,
        up_probability=np.ones(len(state)),
        heading_sigma=heading_sigma,
        tilt_sigma=np.full(len(state), 0.03),
        center_sigma=np.sqrt(state.covariance[:, 0, 0]),
    )
    velocity = state.velocity
    if over_ground:
        velocity = velocity * (1 - np.exp(-((state.speed_sigmas / _STILL) ** 4)))[:, None]
    return Tracks(state.track, results, velocity, np.sqrt(state.covariance[:, 1, 1]), cluster_rows)
