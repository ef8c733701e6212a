"""What is known of each tracked object, and how time changes it. All is in the frame of the latest scan."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from sct_ros.compiled import Floats2D, Layout, Record, kernel, record_type, subroutine
from sct_ros.compiled.records import join_records, take_records
from sct_ros.geometry.vectors import (
    axes_of,
    composed,
    norm,
    plus,
    scaled,
    scaled_axes,
    store,
    store_axes,
    transposed,
    turned,
    vector,
)
from sct_ros.scene.ego_motion import Step

NO_TRACK = -1  # the id of an object that has not been published yet
CORRELATION = 0.5  # between the errors of two sightings of one object, which look much alike
MOVING_SIGMAS = 2.5  # standard deviations of speed from which an object counts as moving

# Motion is at constant velocity, with the same Kalman filter along each axis.
_ACCELERATION = 1.0  # m²/s³: the density of random accelerations
_RELATIVE_ACCELERATION = 4.0  # the same where the sensor's own accelerations add to them

# Seconds over which old evidence fades to 1/e.
_BELIEF_MEMORY = 1.5
_SHAPE_MEMORY = 6.0  # class and size
_FRONT_MEMORY = 8.0
_AXIS_MEMORY_PARKED = 1.5
_AXIS_MEMORY_MOVING = 0.25
_OVERTURNED_MEMORY = 0.5

# One object. The sums fade with time, and each weight says how many sightings are left in its sum.
TRACK = record_type(
    id=int,  # or NO_TRACK
    sightings=int,  # in how many scans it was taken for a road user
    unseen=float,  # seconds since the last of those
    # Where it is.
    center=(float, 3),  # metres
    velocity=(float, 3),  # metres a second
    position_variance=float,  # along any one axis
    velocity_variance=float,
    covariance=float,  # of position and velocity
    sighting_variance=float,  # of the centre in its recent sightings
    # How it lies.
    rotation=(float, (3, 3)),  # the columns are its forward, left and up
    axis_sum=(float, (3, 3)),  # of the forward axis times itself, over its variance; blind to front and back
    axis_weight=float,
    front_sum=float,  # of the log odds that `rotation` has the front right
    front_weight=float,
    up_sum=(float, 3),  # of its own up, in the sightings in which it did not stand level
    overturned_sum=float,  # positive if it has lately been seen overturned
    tilt_sigma=float,  # radians: of its last sighting
    best_trust=int,  # the highest `Trust` of any sighting
    # What it is.
    size=(float, 3),  # metres
    size_precision=float,  # the sum of the weights in `size`
    class_id=int,
    evidence_sum=float,  # that it is a road user, in log odds
    evidence_weight=float,
    verified=bool,  # whether its first sighting was
)
TrackRecords = Annotated[np.ndarray, Layout(TRACK)]


@dataclass(frozen=True, eq=False)
class TrackState:
    records: np.ndarray  # (rows,) of TRACK
    class_sums: np.ndarray  # (rows, classes): of probabilities, with 0 for background
    over_ground: bool  # whether the velocities are over the ground, rather than relative to the sensor

    @classmethod
    def empty(cls, classes: int, over_ground: bool) -> TrackState:
        return cls(np.zeros(0, TRACK), np.zeros((0, classes)), over_ground)

    def __len__(self) -> int:
        return len(self.records)

    def take(self, rows: np.ndarray) -> TrackState:
        return TrackState(take_records(self.records, rows), self.class_sums[rows], self.over_ground)

    def extended(self, count: int) -> TrackState:
        """A copy with `count` more rows, which are all zero."""
        records = join_records([self.records, np.zeros(count, TRACK)])
        class_sums = np.concatenate([self.class_sums, np.zeros((count, self.class_sums.shape[1]))])
        return TrackState(records, class_sums, self.over_ground)

    def predicted(self, step: Step, sensor_velocity: np.ndarray) -> TrackState:
        """The objects at the time of the next scan, and in its frame.

        When poses come or go, velocities change from relative to over the ground, or back, by `sensor_velocity`.
        """
        state = TrackState(join_records([self.records]), self.class_sums.copy(), step.motion is not None)
        if state.over_ground != self.over_ground:
            state.records["velocity"] += sensor_velocity if state.over_ground else -sensor_velocity
        motion = np.eye(4) if step.motion is None else step.motion
        _predict(state.records, state.class_sums, step.seconds, motion, state.over_ground)
        return state


@subroutine
def redundancy(count: float) -> float:
    """The factor by which the plain sum of so many correlated sightings overstates their evidence."""
    return 1 + CORRELATION * max(count - 1, 0.0)


@subroutine
def belief(track: Record) -> float:
    """The log odds that it is a road user."""
    return track.evidence_sum / redundancy(track.evidence_weight)


@subroutine
def speed_sigmas(track: Record) -> float:
    """The speed, in standard deviations."""
    return norm(vector(track.velocity)) / math.sqrt(track.velocity_variance)


@kernel
def _predict(tracks: TrackRecords, class_sums: Floats2D, seconds: float, motion: Floats2D, over_ground: bool) -> None:
    elapsed = abs(seconds)
    density = _ACCELERATION if over_ground else _RELATIVE_ACCELERATION
    turn = axes_of(motion)
    shift = (motion[0, 3], motion[1, 3], motion[2, 3])
    front_fading = math.exp(-elapsed / _FRONT_MEMORY)
    shape_fading = math.exp(-elapsed / _SHAPE_MEMORY)
    belief_fading = math.exp(-elapsed / _BELIEF_MEMORY)
    for row, track in enumerate(tracks):
        is_parked = over_ground and speed_sigmas(track) < MOVING_SIGMAS
        axis_fading = math.exp(-elapsed / (_AXIS_MEMORY_PARKED if is_parked else _AXIS_MEMORY_MOVING))
        track.unseen += elapsed

        moved = plus(vector(track.center), scaled(vector(track.velocity), seconds))
        store(track.center, plus(turned(turn, moved), shift))
        store(track.velocity, turned(turn, vector(track.velocity)))
        track.position_variance += seconds * (2 * track.covariance + seconds * track.velocity_variance)
        track.position_variance += density * elapsed**3 / 3
        track.covariance += seconds * (track.velocity_variance + density * elapsed / 2)
        track.velocity_variance += density * elapsed

        store_axes(track.rotation, composed(turn, axes_of(track.rotation)))
        axis_sum = composed(composed(turn, axes_of(track.axis_sum)), transposed(turn))
        store_axes(track.axis_sum, scaled_axes(axis_sum, axis_fading))
        track.axis_weight *= axis_fading
        track.front_sum *= front_fading
        track.front_weight *= front_fading
        store(track.up_sum, scaled(turned(turn, vector(track.up_sum)), axis_fading))
        track.overturned_sum *= math.exp(-elapsed / _OVERTURNED_MEMORY)

        track.size_precision *= shape_fading
        for class_id in range(class_sums.shape[1]):
            class_sums[row, class_id] *= shape_fading
        track.evidence_sum *= belief_fading
        track.evidence_weight *= belief_fading
