"""What is known of each tracked object, and how time and a sighting change it.

Each function takes a `TrackState` and returns a new one. All is in the frame of the latest scan.
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import frame_with_up, unit
from sct_ros.labels import BACKGROUND
from sct_ros.results import Trust
from sct_ros.scene.detections import Detections
from sct_ros.scene.ego_motion import Step

NO_TRACK = -1  # the id of an object that has not been published yet

# Motion is at constant velocity, with the same Kalman filter along each axis.
_ACCELERATION = 1.0  # m²/s³: the density of random accelerations
_RELATIVE_ACCELERATION = 4.0  # the same where the sensor's own accelerations add to them
_CENTER_SIGMA_FLOOR = 0.05  # metres
_HEADING_SIGMA_FLOOR = 0.02  # radians
_OUTLIER_SIGMAS = 2.0  # a sighting that is farther than this from where it was expected counts for less
_CLIMB_DAMPING = 0.3  # the share of a vertical velocity that each sighting takes away, since most of it is noise
_MOVING_SIGMAS = 2.5  # standard deviations of speed from which an object counts as moving

# Seconds over which old evidence fades to 1/e.
_BELIEF_MEMORY = 1.5
_SHAPE_MEMORY = 6.0  # class and size
_FRONT_MEMORY = 8.0
_AXIS_MEMORY_PARKED = 1.5
_AXIS_MEMORY_MOVING = 0.25
_OVERTURNED_MEMORY = 0.5

CORRELATION = 0.5  # between the errors of two sightings of one object, which look much alike
_LEAST_LOG_ODDS = -2.5  # that one sighting can give
_MOST_LOG_ODDS = 4.0
_DOUBTED_SIGHTINGS = 8.0  # over which the doubt about a poor view fades to 1/e
_CLASS_LEAD = 1.5  # the factor by which another class must lead before the label changes
_FRONT_LEAD = 2.0  # the log odds by which the other end must lead before the heading turns round


@dataclass(frozen=True, eq=False)
class TrackState:
    """A row for each object. The sums fade with time, and each weight says how many sightings are left in its sum."""

    track: np.ndarray  # (rows,) int64, or NO_TRACK
    sightings: np.ndarray  # (rows,): in how many scans it was taken for a road user
    unseen: np.ndarray  # (rows,): seconds since the last of those

    center: np.ndarray  # (rows, 3), metres
    velocity: np.ndarray  # (rows, 3), metres a second
    covariance: np.ndarray  # (rows, 2, 2): of position and velocity along any one axis
    sighting_variance: np.ndarray  # (rows,): of the centre in its recent sightings

    rotation: np.ndarray  # (rows, 3, 3): forward, left and up
    axis_sum: np.ndarray  # (rows, 3, 3): of the forward axis times itself, over its variance; blind to front and back
    axis_weight: np.ndarray  # (rows,)
    front_sum: np.ndarray  # (rows,): of the log odds that `rotation` has the front right
    front_weight: np.ndarray  # (rows,)
    up_sum: np.ndarray  # (rows, 3): of its own up, in the sightings in which it did not stand level
    overturned_sum: np.ndarray  # (rows,): positive if it has lately been seen overturned
    tilt_sigma: np.ndarray  # (rows,), radians: of its last sighting
    best_trust: np.ndarray  # (rows,): the highest `Trust` of any sighting

    size: np.ndarray  # (rows, 3), metres
    size_precision: np.ndarray  # (rows,): the sum of the weights in `size`

    class_id: np.ndarray  # (rows,)
    class_sum: np.ndarray  # (rows, classes): of probabilities, with 0 for background
    evidence_sum: np.ndarray  # (rows,): that it is a road user, in log odds
    evidence_weight: np.ndarray  # (rows,)

    def __len__(self) -> int:
        return len(self.track)

    @property
    def boxes(self) -> Box:
        return Box(self.center, self.rotation, self.size)

    @property
    def belief(self) -> np.ndarray:
        """(rows,): the log odds that it is a road user."""
        return self.evidence_sum / redundancy(self.evidence_weight)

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


def redundancy(count: np.ndarray) -> np.ndarray:
    """The factor by which the plain sum of so many correlated sightings overstates their evidence."""
    return 1 + CORRELATION * np.maximum(count - 1, 0)


def started(seen: Detections, velocity: np.ndarray, velocity_sigma: np.ndarray) -> TrackState:
    """New objects from their first sightings, with a (3,) guess of their velocity and its (rows,) deviations."""
    results = seen.results
    count = len(seen)
    variance = _center_variance(seen)
    covariance = np.zeros((count, 2, 2))
    covariance[:, 0, 0] = variance
    covariance[:, 1, 1] = velocity_sigma**2
    return TrackState(
        track=np.full(count, NO_TRACK, np.int64),
        sightings=np.ones(count, np.intp),
        unseen=np.zeros(count),
        center=results.center,
        velocity=np.tile(velocity, (count, 1)),
        covariance=covariance,
        sighting_variance=variance,
        rotation=results.rotation,
        axis_sum=_axis_term(results.rotation[:, :, 0], results.heading_sigma),
        axis_weight=np.ones(count),
        front_sum=_front_term(seen),
        front_weight=np.ones(count),
        up_sum=results.rotation[:, :, 2],
        overturned_sum=_overturned_term(seen),
        tilt_sigma=results.tilt_sigma,
        best_trust=results.trust,
        size=results.size,
        size_precision=1 / variance,
        class_id=results.class_id,
        class_sum=_class_term(seen),
        evidence_sum=_evidence(seen),
        evidence_weight=np.ones(count),
    )


def predicted(state: TrackState, step: Step) -> TrackState:
    """The objects at the time of the next scan, and in its frame."""
    elapsed = abs(step.seconds)
    transition = np.array([[1, step.seconds], [0, 1]])
    cross_term = step.seconds * elapsed / 2
    density = _RELATIVE_ACCELERATION if step.motion is None else _ACCELERATION
    noise = density * np.array([[elapsed**3 / 3, cross_term], [cross_term, elapsed]])
    motion = np.eye(4) if step.motion is None else step.motion
    turn = motion[:3, :3]

    parked = (state.speed_sigmas < _MOVING_SIGMAS) & (step.motion is not None)
    axis_fading = np.exp(-elapsed / np.where(parked, _AXIS_MEMORY_PARKED, _AXIS_MEMORY_MOVING))
    front_fading = np.exp(-elapsed / _FRONT_MEMORY)
    shape_fading = np.exp(-elapsed / _SHAPE_MEMORY)
    belief_fading = np.exp(-elapsed / _BELIEF_MEMORY)
    return replace(
        state,
        unseen=state.unseen + elapsed,
        center=(state.center + step.seconds * state.velocity) @ turn.T + motion[:3, 3],
        velocity=state.velocity @ turn.T,
        covariance=transition @ state.covariance @ transition.T + noise,
        rotation=turn @ state.rotation,
        axis_sum=turn @ state.axis_sum @ turn.T * axis_fading[:, None, None],
        axis_weight=state.axis_weight * axis_fading,
        front_sum=state.front_sum * front_fading,
        front_weight=state.front_weight * front_fading,
        up_sum=state.up_sum @ turn.T * axis_fading[:, None],
        overturned_sum=state.overturned_sum * np.exp(-elapsed / _OVERTURNED_MEMORY),
        size_precision=state.size_precision * shape_fading,
        class_sum=state.class_sum * shape_fading,
        evidence_sum=state.evidence_sum * belief_fading,
        evidence_weight=state.evidence_weight * belief_fading,
    )


def with_verdicts(state: TrackState, seen: Detections) -> TrackState:
    """After the points in each object's place were judged, whether as a road user or as background."""
    weight = np.minimum(1, np.sqrt(seen.point_count / 40))  # a few points can be anything
    return replace(
        state,
        evidence_sum=state.evidence_sum + weight * _evidence(seen, state.sightings),
        evidence_weight=state.evidence_weight + weight,
    )


def with_sightings(state: TrackState, seen: Detections, up: np.ndarray | None, over_ground: bool) -> TrackState:
    """After each object was seen as a road user. `over_ground` says that the velocities are not relative."""
    state = with_verdicts(state, seen)
    state = _with_class(state, seen)
    state = _with_size(state, seen)
    state = _with_position(state, seen, up)
    moving = over_ground & (state.speed_sigmas > _MOVING_SIGMAS)
    state = _with_own_up(state, seen, up)
    state = _with_heading(state, seen, moving)
    return replace(state, sightings=state.sightings + 1, unseen=np.zeros(len(state)))


def _with_class(state: TrackState, seen: Detections) -> TrackState:
    class_sum = state.class_sum + _class_term(seen)
    current = class_sum[np.arange(len(state)), state.class_id]
    class_id = np.where(class_sum.max(1) > _CLASS_LEAD * current, class_sum.argmax(1), state.class_id)
    return replace(state, class_sum=class_sum, class_id=class_id.astype(np.uint8))


def _with_size(state: TrackState, seen: Detections) -> TrackState:
    """A weighted mean. A sighting that is sure of the centre has seen enough to be sure of the size."""
    weight = 1 / _center_variance(seen)
    precision = state.size_precision + weight
    size = state.size + (weight / precision)[:, None] * (seen.results.size - state.size)
    return replace(state, size=size, size_precision=precision)


def _with_position(state: TrackState, seen: Detections, up: np.ndarray | None) -> TrackState:
    """A Kalman update with Huber's weights."""
    variance = _center_variance(seen)
    innovation = _anchored_center(state, seen) - state.center
    innovation_variance = state.covariance[:, 0, 0] + variance
    sigmas = np.sqrt((innovation**2).sum(1) / (2 * innovation_variance))
    gain = state.covariance[:, :, 0] / (innovation_variance * np.maximum(1, sigmas / _OUTLIER_SIGMAS))[:, None]
    velocity = state.velocity + gain[:, 1:] * innovation
    if up is not None:
        velocity = velocity - _CLIMB_DAMPING * np.outer(velocity @ up, up)
    return replace(
        state,
        center=state.center + gain[:, :1] * innovation,
        velocity=velocity,
        covariance=state.covariance - gain[:, :, None] * state.covariance[:, None, 0],
        sighting_variance=state.sighting_variance + gain[:, 0] * (variance - state.sighting_variance),
    )


def _anchored_center(state: TrackState, seen: Detections) -> np.ndarray:
    """Where the centre is if the object has the track's size. The faces that were seen stay; the hidden ones move."""
    box = seen.results.boxes
    offset = box.local(seen.centroid[:, None])[:, 0]
    seen_side = np.clip(4 * offset / (box.size + 0.01), -1, 1)  # along each of the box's axes
    shift = seen_side * (box.size - state.size) / 2
    return box.center + (box.rotation @ shift[:, :, None])[:, :, 0]


def _with_own_up(state: TrackState, seen: Detections, up: np.ndarray | None) -> TrackState:
    """An object stands level unless it has lately been seen overturned, or the scene's `up` is not known."""
    overturned_sum = state.overturned_sum + _overturned_term(seen)
    seen_up = seen.results.rotation[:, :, 2]
    if up is None:
        up_sum = state.up_sum + seen_up
        own_up = unit(up_sum)
    else:
        lies_otherwise = (overturned_sum > 0)[:, None]
        up_sum = (state.up_sum + seen_up * seen.overturned[:, None]) * lies_otherwise
        own_up = np.where(lies_otherwise, unit(up_sum), up)
    return replace(
        state,
        rotation=frame_with_up(state.rotation[:, :, 0], own_up),
        up_sum=up_sum,
        overturned_sum=overturned_sum,
        tilt_sigma=seen.results.tilt_sigma,
    )


def _with_heading(state: TrackState, seen: Detections, moving: np.ndarray) -> TrackState:
    """The forward axis is the main one of all that were seen. Where an object is `moving`, its course counts too."""
    last_forward = state.rotation[:, :, 0]
    seen_forward = seen.results.rotation[:, :, 0]
    course = unit(state.velocity) * moving[:, None]
    course_sigma = 0.5 / np.maximum(state.speed_sigmas, 1) + _HEADING_SIGMA_FLOOR  # radians
    axis_sum = state.axis_sum + _axis_term(seen_forward, seen.results.heading_sigma) + _axis_term(course, course_sigma)
    _, axes = np.linalg.eigh(axis_sum)
    alignment = (axes[:, :, 2] * last_forward).sum(1)
    forward = axes[:, :, 2] * np.where(alignment < 0, -1, 1)[:, None]  # the same end as before

    # What is fast goes forwards; what is slow may be reversing.
    speed = np.linalg.norm(state.velocity, axis=1)
    front_sum = state.front_sum * alignment**2
    front_sum += (forward * seen_forward).sum(1) * _front_term(seen)
    front_sum += (forward * course).sum(1) * np.minimum(speed, 8)
    end = np.where(front_sum < -_FRONT_LEAD, -1, 1)
    return replace(
        state,
        rotation=frame_with_up(forward * end[:, None], state.rotation[:, :, 2]),
        axis_sum=axis_sum,
        axis_weight=state.axis_weight + 1,
        front_sum=front_sum * end,
        front_weight=state.front_weight + 1,
        best_trust=np.where(moving, Trust.FULL, np.maximum(state.best_trust, seen.results.trust)).astype(np.uint8),
    )


def _center_variance(seen: Detections) -> np.ndarray:
    return seen.results.center_sigma**2 + _CENTER_SIGMA_FLOOR**2


def _axis_term(forward: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return forward[:, :, None] * forward[:, None] / (sigma**2 + _HEADING_SIGMA_FLOOR**2)[:, None, None]


def _front_term(seen: Detections) -> np.ndarray:
    return _log_odds(1 - seen.results.flip_probability).clip(-_MOST_LOG_ODDS, _MOST_LOG_ODDS)


def _overturned_term(seen: Detections) -> np.ndarray:
    """It takes more to be seen overturned than level, so such a sighting counts for more."""
    return np.where(seen.overturned, 2.0, -1.0)


def _class_term(seen: Detections) -> np.ndarray:
    """(rows, classes). A sighting with more points counts for more."""
    is_road_user = np.array(seen.results.labels) != BACKGROUND
    weight = np.sqrt(np.minimum(seen.point_count, 400))
    return (seen.results.probabilities + 1e-9) * is_road_user * weight[:, None]


def _evidence(seen: Detections, sightings: np.ndarray | int = 0) -> np.ndarray:
    """A poor view is doubted at first. One that shows a road user scan after scan is taken at its word."""
    doubt = seen.doubt * np.exp(-sightings / _DOUBTED_SIGHTINGS)
    return (_log_odds(seen.results.road_user_probability) - doubt).clip(_LEAST_LOG_ODDS, _MOST_LOG_ODDS)


def clarity(seen: Detections) -> np.ndarray:
    """(rows,): up to 1, for a first sighting that leaves no doubt of a road user."""
    return _evidence(seen) / _MOST_LOG_ODDS


def _log_odds(probability: np.ndarray) -> np.ndarray:
    probability = probability.clip(1e-6, 1 - 1e-6)
    return np.log(probability / (1 - probability))
