"""What is known of each tracked object, and how time and a sighting change it.

Each function takes a `TrackState` and returns a new one. All is in the frame of the latest scan.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import frame_with_up, unit
from sct_ros.labels import BACKGROUND
from sct_ros.scene.detections import Detections
from sct_ros.scene.ego_motion import Step

NO_TRACK = -1  # the id of an object that has not been published yet

# Motion: constant velocity, with the same Kalman filter along each axis.
_ACCELERATION = 1.0  # m²/s³: the density of the random accelerations
_RELATIVE_ACCELERATION = 4.0  # the same where the sensor's own accelerations add to them
_FIRST_SPEED_SIGMA = 6.0  # metres a second
_CENTER_SIGMA_FLOOR = 0.05  # metres
_OUTLIER_SIGMAS = 2.0
_MOVING_SPEED = 1.0

# Seconds over which old evidence fades to 1/e.
_BELIEF_MEMORY = 1.5
_CLASS_MEMORY = 6.0
_SIZE_MEMORY = 6.0
_FRONT_MEMORY = 4.0
_AXIS_MEMORY_PARKED = 1.5
_AXIS_MEMORY_MOVING = 0.25

_MOST_LOG_ODDS = 4.0  # of one sighting
_LEAST_LOG_ODDS = -2.5
_CORRELATION = 0.5  # between the errors of two sightings of one object, which look much alike
_CLASS_LEAD = 1.5  # the factor by which another class must lead before the label changes
_FRONT_LEAD = 0.5
_MOTION_BONUS = 1.0
_ANCHOR = 1.0


@dataclass(frozen=True, eq=False)
class TrackState:
    """A row for each object. The sums are weighted, and fade with time."""

    track: np.ndarray  # (rows,) int64, or NO_TRACK
    sightings: np.ndarray  # (rows,): in how many scans it was taken for a road user
    unseen: np.ndarray  # (rows,): seconds since the last of those

    center: np.ndarray  # (rows, 3), metres
    velocity: np.ndarray  # (rows, 3), metres a second
    covariance: np.ndarray  # (rows, 2, 2): of position and velocity along any one axis

    rotation: np.ndarray  # (rows, 3, 3): forward, left and up
    axis_sum: np.ndarray  # (rows, 3, 3): of the forward axis times itself, over its variance; blind to front and back
    front_log_odds: np.ndarray  # (rows,): that `rotation` has the front right
    up_sum: np.ndarray  # (rows, 3): of the object's own up
    overturned_sum: np.ndarray  # (rows,): positive if it has mostly been seen overturned

    size: np.ndarray  # (rows, 3), metres
    size_weight: np.ndarray  # (rows,)

    class_id: np.ndarray  # (rows,)
    class_sum: np.ndarray  # (rows, classes): of probabilities, with 0 for background
    log_odds_sum: np.ndarray  # (rows,): that it is a road user
    log_odds_weight: np.ndarray  # (rows,)

    def __len__(self) -> int:
        return len(self.track)

    @property
    def boxes(self) -> Box:
        return Box(self.center, self.rotation, self.size)

    @property
    def belief(self) -> np.ndarray:
        """(rows,): the log odds that it is a road user. Correlated sightings cannot add up without bound."""
        return self.log_odds_sum / (1 + _CORRELATION * np.maximum(self.log_odds_weight - 1, 0))

    @property
    def speed_sigmas(self) -> np.ndarray:
        """(rows,): the speed, in standard deviations."""
        return np.sqrt((self.velocity**2).sum(1) / self.covariance[:, 1, 1])

    def take(self, rows: np.ndarray) -> TrackState:
        return TrackState(*(getattr(self, name)[rows] for name in _COLUMNS))

    @classmethod
    def join(cls, many: list[TrackState]) -> TrackState:
        return cls(*(np.concatenate([getattr(state, name) for state in many]) for name in _COLUMNS))


_COLUMNS = [field.name for field in fields(TrackState)]


def started(seen: Detections, velocity: np.ndarray) -> TrackState:
    """New objects from their first sightings, with a (3,) guess of their `velocity`."""
    results = seen.results
    count = len(seen)
    covariance = np.zeros((count, 2, 2))
    covariance[:, 0, 0] = _center_variance(seen)
    covariance[:, 1, 1] = _FIRST_SPEED_SIGMA**2
    return TrackState(
        track=np.full(count, NO_TRACK, np.int64),
        sightings=np.ones(count, np.intp),
        unseen=np.zeros(count),
        center=results.center,
        velocity=np.tile(velocity, (count, 1)),
        covariance=covariance,
        rotation=results.rotation,
        axis_sum=_axis_term(results.rotation[:, :, 0], results.heading_sigma),
        front_log_odds=_front_log_odds(seen),
        up_sum=results.rotation[:, :, 2],
        overturned_sum=np.where(seen.overturned, 1.0, -1.0),
        size=results.size,
        size_weight=1 / _center_variance(seen),
        class_id=results.class_id,
        class_sum=_class_term(seen),
        log_odds_sum=_log_odds(seen),
        log_odds_weight=np.ones(count),
    )


def predicted(state: TrackState, step: Step) -> TrackState:
    """The objects at the time of the next scan, and in its frame."""
    seconds = abs(step.seconds)
    transition = np.array([[1, step.seconds], [0, 1]])
    density = _RELATIVE_ACCELERATION if step.motion is None else _ACCELERATION
    noise = density * np.array([[seconds**3 / 3, step.seconds * seconds / 2], [step.seconds * seconds / 2, seconds]])
    parked = (state.speed_sigmas < 2) & (step.motion is not None)
    axis_fading = np.exp(-seconds / np.where(parked, _AXIS_MEMORY_PARKED, _AXIS_MEMORY_MOVING))
    belief_fading = np.exp(-seconds / _BELIEF_MEMORY)
    motion = np.eye(4) if step.motion is None else step.motion
    turn = motion[:3, :3]
    return replace(
        state,
        unseen=state.unseen + seconds,
        center=(state.center + step.seconds * state.velocity) @ turn.T + motion[:3, 3],
        velocity=state.velocity @ turn.T,
        covariance=transition @ state.covariance @ transition.T + noise,
        rotation=turn @ state.rotation,
        axis_sum=turn @ state.axis_sum @ turn.T * axis_fading[:, None, None],
        front_log_odds=state.front_log_odds * np.exp(-seconds / _FRONT_MEMORY),
        up_sum=state.up_sum @ turn.T * axis_fading[:, None],
        overturned_sum=state.overturned_sum * np.exp(-seconds / 0.5),
        size_weight=state.size_weight * np.exp(-seconds / _SIZE_MEMORY),
        class_sum=state.class_sum * np.exp(-seconds / _CLASS_MEMORY),
        log_odds_sum=state.log_odds_sum * belief_fading,
        log_odds_weight=state.log_odds_weight * belief_fading,
    )


def with_verdicts(state: TrackState, seen: Detections) -> TrackState:
    """After the points in each object's place were judged, whether as a road user or as background."""
    weight = np.minimum(1, np.sqrt(seen.point_count / 40))
    return replace(
        state,
        log_odds_sum=state.log_odds_sum + weight * _log_odds(seen),
        log_odds_weight=state.log_odds_weight + weight,
    )


def with_sightings(state: TrackState, seen: Detections, up: np.ndarray | None, over_ground: bool) -> TrackState:
    """After each object was seen as a road user. `over_ground` says that the velocities are not relative."""
    state = with_verdicts(state, seen)
    state = _with_class(state, seen)
    state = _with_size(state, seen)
    state = _with_position(state, seen, up)
    state = _with_orientation(state, seen, up, over_ground)
    if over_ground:
        moving = (state.speed_sigmas > 3) & (state.sightings > 3)
        state = replace(state, log_odds_sum=state.log_odds_sum + _MOTION_BONUS * moving)
    return replace(state, sightings=state.sightings + 1, unseen=np.zeros(len(state)))


def _with_class(state: TrackState, seen: Detections) -> TrackState:
    class_sum = state.class_sum + _class_term(seen)
    current = class_sum[np.arange(len(state)), state.class_id]
    class_id = np.where(class_sum.max(1) > _CLASS_LEAD * current, class_sum.argmax(1), state.class_id)
    return replace(state, class_sum=class_sum, class_id=class_id.astype(np.uint8))


def _with_size(state: TrackState, seen: Detections) -> TrackState:
    weight = 1 / _center_variance(seen)
    size_weight = state.size_weight + weight
    size = state.size + (weight / size_weight)[:, None] * (seen.results.size - state.size)
    return replace(state, size=size, size_weight=size_weight)


def _with_position(state: TrackState, seen: Detections, up: np.ndarray | None) -> TrackState:
    """A Kalman update, in which a sighting far from where it was expected counts for less."""
    innovation = _anchored_center(state, seen) - state.center
    expected = state.covariance[:, 0, 0] + _center_variance(seen)
    surprise = (innovation**2).sum(1) / (2 * expected * _OUTLIER_SIGMAS**2)
    gain = state.covariance[:, :, 0] / (expected * np.maximum(1, np.sqrt(surprise)))[:, None]  # (rows, 2)
    velocity = state.velocity + gain[:, 1:] * innovation
    if up is not None:  # road users climb only as the road does, so most of a vertical velocity is noise
        velocity = velocity - 0.3 * np.outer(velocity @ up, up)
    return replace(
        state,
        center=state.center + gain[:, :1] * innovation,
        velocity=velocity,
        covariance=state.covariance - gain[:, :, None] * state.covariance[:, None, 0],
    )


def _anchored_center(state: TrackState, seen: Detections) -> np.ndarray:
    """Where the centre is if the object has the track's size. The faces that were seen stay; the hidden ones move."""
    results = seen.results
    offset = ((seen.centroid - results.center)[:, None] @ results.rotation)[:, 0]  # along the box's own axes
    seen_side = np.clip(4 * offset / (results.size + 0.01), -1, 1)
    shift = _ANCHOR * seen_side * (results.size - state.size) / 2
    return results.center + (results.rotation @ shift[:, :, None])[:, :, 0]


def _with_orientation(state: TrackState, seen: Detections, up: np.ndarray | None, over_ground: bool) -> TrackState:
    seen_forward = seen.results.rotation[:, :, 0]
    axis_sum = state.axis_sum + _axis_term(seen_forward, seen.results.heading_sigma)
    course = unit(state.velocity)
    moving = over_ground & (state.speed_sigmas > 2.5)
    axis_sum += moving[:, None, None] * _axis_term(course, 0.1 + 1 / np.maximum(state.speed_sigmas, 1))

    # The forward axis is the main one of those seen, and keeps to the same end as before.
    forward = np.linalg.eigh(axis_sum)[1][:, :, 2]
    turned = (forward * state.rotation[:, :, 0]).sum(1)
    forward = forward * np.where(turned < 0, -1, 1)[:, None]
    front_log_odds = state.front_log_odds * turned**2 + (forward * seen_forward).sum(1) * _front_log_odds(seen)
    front_log_odds += moving * (forward * course).sum(1) * np.minimum(np.linalg.norm(state.velocity, axis=1), 5)
    reverse = np.where(front_log_odds < -_FRONT_LEAD, -1, 1)

    overturned_sum = state.overturned_sum + np.where(seen.overturned, 2.0, -1.0)
    up_sum = state.up_sum + seen.results.rotation[:, :, 2]
    own_up = unit(up_sum)
    if up is not None:
        up_sum = np.where(seen.overturned[:, None], up_sum, state.up_sum * (overturned_sum > 0)[:, None])
        own_up = np.where((overturned_sum > 0)[:, None], unit(up_sum), up)
    return replace(
        state,
        rotation=frame_with_up(forward * reverse[:, None], own_up),
        axis_sum=axis_sum,
        front_log_odds=front_log_odds * reverse,
        up_sum=up_sum,
        overturned_sum=overturned_sum,
    )


def _center_variance(seen: Detections) -> np.ndarray:
    return seen.results.center_sigma**2 + _CENTER_SIGMA_FLOOR**2


def _axis_term(forward: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return forward[:, :, None] * forward[:, None] / (sigma**2 + 1e-4)[:, None, None]


def _front_log_odds(seen: Detections) -> np.ndarray:
    flip = seen.results.flip_probability.clip(0.02, 0.98)
    return np.log((1 - flip) / flip)


def _class_term(seen: Detections) -> np.ndarray:
    """(rows, classes). A sighting with more points counts for more."""
    is_road_user = np.array(seen.results.labels) != BACKGROUND
    return seen.results.probabilities * is_road_user * np.sqrt(np.minimum(seen.point_count, 400))[:, None]


def _log_odds(seen: Detections) -> np.ndarray:
    probability = seen.results.road_user_probability.clip(1e-6, 1 - 1e-6)
    return np.log(probability / (1 - probability)).clip(_LEAST_LOG_ODDS, _MOST_LOG_ODDS)
