"""How a sighting starts a track, or changes one."""

import math

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, Record, kernel, subroutine
from sct_ros.geometry.vectors import (
    ZERO,
    Vector,
    along,
    axes_of,
    axes_with_up,
    column,
    dot,
    minus,
    norm,
    normalized,
    plus,
    plus_outer,
    principal_axes,
    scaled,
    store,
    store_axes,
    towards,
    turned,
    vector,
)
from sct_ros.results import FULL_TRUST, UNKNOWN_ID, ResultRecords, is_road_user, road_user_probability
from sct_ros.scene.detections import Views, doubt
from sct_ros.scene.track_state import MOVING_SIGMAS, NO_TRACK, TrackRecords, speed_sigmas

_CENTER_SIGMA_FLOOR = 0.05  # metres
_HEADING_SIGMA_FLOOR = 0.02  # radians
_OUTLIER_SIGMAS = 2.0  # a sighting that is farther than this from where it was expected counts for less
_CLIMB_DAMPING = 0.3  # the share of a vertical velocity that each sighting takes away, since most of it is noise
_SPEED_PER_METRE = 3.0  # the standard deviation of a new object's velocity, for each metre of its length up to a car's

_LEAST_LOG_ODDS = -2.5  # that one sighting can give
_MOST_LOG_ODDS = 4.0
_DOUBTED_SIGHTINGS = 8.0  # over which the doubt about a poor view fades to 1/e
_CLASS_LEAD = 1.5  # the factor by which another class must lead before the label changes
_FRONT_LEAD = 2.0  # the log odds by which the other end must lead before the heading turns round


@kernel
def start_tracks(
    tracks: TrackRecords,
    class_sums: Floats2D,
    sightings: Integers,
    results: ResultRecords,
    probabilities: Floats2D,
    background_id: int,
    views: Views,
    velocity: Floats,
    least_speed_sigma: float,
) -> None:
    """Fill in each of the blank `tracks` from its row of `sightings`, with a (3,) guess of the velocity."""
    for row, track in enumerate(tracks):
        seen = sightings[row]
        result = results[seen]
        track.id = NO_TRACK
        track.evidence_sum = _evidence(track, result, probabilities[seen], background_id, views[seen])
        track.evidence_weight = 1
        track.verified = views[seen].verified
        track.sightings = 1
        track.class_id = result.class_id
        _add_classes(class_sums[row], probabilities[seen], background_id, views[seen])

        # A large object may be fast. A doubtful one must prove it, or it would hop along a row of parked cars.
        clarity = max(track.evidence_sum / _MOST_LOG_ODDS, 0.25)
        speed_sigma = max(_SPEED_PER_METRE * min(result.size[0], 4.0) * clarity, least_speed_sigma)
        store(track.center, vector(result.center))
        store(track.velocity, vector(velocity))
        track.position_variance = track.sighting_variance = _center_variance(result)
        track.velocity_variance = speed_sigma**2
        store(track.size, vector(result.size))
        track.size_precision = 1 / _center_variance(result)

        store_axes(track.rotation, axes_of(result.rotation))
        _add_axis(track, column(result.rotation, 0), result.heading_sigma)
        track.axis_weight = 1
        track.front_sum = _front_term(result)
        track.front_weight = 1
        store(track.up_sum, column(result.rotation, 2))
        track.overturned_sum = _overturned_term(views[seen])
        track.tilt_sigma = result.tilt_sigma
        track.best_trust = result.trust


@kernel
def continue_tracks(
    tracks: TrackRecords,
    class_sums: Floats2D,
    sightings: Integers,
    results: ResultRecords,
    probabilities: Floats2D,
    background_id: int,
    views: Views,
    up: Floats,
    over_ground: bool,
) -> None:
    """Update each track with its row of `sightings`, unless that is -1. `up` is zero if it is not known."""
    for row, track in enumerate(tracks):
        seen = sightings[row]
        if seen < 0 or results[seen].class_id == UNKNOWN_ID:
            continue
        result = results[seen]
        view = views[seen]
        weight = min(1.0, math.sqrt(view.point_count / 40))  # a few points can be anything
        track.evidence_sum += weight * _evidence(track, result, probabilities[seen], background_id, view)
        track.evidence_weight += weight
        if result.class_id == background_id:
            continue
        _add_classes(class_sums[row], probabilities[seen], background_id, view)
        _choose_class(track, class_sums[row])
        _update_size(track, result)
        _update_position(track, result, view, vector(up))
        _update_own_up(track, result, view, vector(up))
        _update_heading(track, result, over_ground and speed_sigmas(track) > MOVING_SIGMAS)
        track.sightings += 1
        track.unseen = 0


@subroutine
def _evidence(track: Record, result: Record, probabilities: np.ndarray, background_id: int, view: Record) -> float:
    """A poor view is doubted at first. One that shows a road user scan after scan is taken at its word."""
    log_odds = _log_odds(road_user_probability(probabilities, background_id))
    if is_road_user(result.class_id, background_id):
        log_odds -= doubt(result, view) * math.exp(-track.sightings / _DOUBTED_SIGHTINGS)
    return min(max(log_odds, _LEAST_LOG_ODDS), _MOST_LOG_ODDS)


@subroutine
def _add_classes(class_sum: np.ndarray, probabilities: np.ndarray, background_id: int, view: Record) -> None:
    """A sighting with more points counts for more."""
    weight = math.sqrt(min(view.point_count, 400))
    for class_id in range(len(class_sum)):
        if class_id != background_id:
            class_sum[class_id] += (probabilities[class_id] + 1e-9) * weight


@subroutine
def _choose_class(track: Record, class_sum: np.ndarray) -> None:
    to_beat = _CLASS_LEAD * class_sum[track.class_id]
    for class_id in range(len(class_sum)):
        if class_sum[class_id] > to_beat:
            to_beat = class_sum[class_id]
            track.class_id = class_id


@subroutine
def _update_size(track: Record, result: Record) -> None:
    """A weighted mean. A sighting that is sure of the centre has seen enough to be sure of the size."""
    weight = 1 / _center_variance(result)
    track.size_precision += weight
    for axis in range(3):
        track.size[axis] += weight / track.size_precision * (result.size[axis] - track.size[axis])


@subroutine
def _update_position(track: Record, result: Record, view: Record, up: Vector) -> None:
    """A Kalman update with Huber's weights."""
    variance = _center_variance(result)
    innovation = minus(_anchored_center(track, result, view), vector(track.center))
    innovation_variance = track.position_variance + variance
    sigmas = norm(innovation) / math.sqrt(2 * innovation_variance)
    innovation_variance *= max(1.0, sigmas / _OUTLIER_SIGMAS)
    position_gain = track.position_variance / innovation_variance
    velocity_gain = track.covariance / innovation_variance

    velocity = plus(vector(track.velocity), scaled(innovation, velocity_gain))
    store(track.velocity, minus(velocity, scaled(up, _CLIMB_DAMPING * dot(velocity, up))))
    store(track.center, plus(vector(track.center), scaled(innovation, position_gain)))
    track.velocity_variance -= velocity_gain * track.covariance
    track.covariance *= 1 - position_gain
    track.position_variance *= 1 - position_gain
    track.sighting_variance += position_gain * (variance - track.sighting_variance)


@subroutine
def _anchored_center(track: Record, result: Record, view: Record) -> Vector:
    """Where the centre is if the object has the track's size. The faces that were seen stay; the hidden ones move."""
    axes = axes_of(result.rotation)
    x, y, z = along(axes, minus(vector(view.centroid), vector(result.center)))
    shift = (
        _shift_to_seen_face(x, result.size[0], track.size[0]),
        _shift_to_seen_face(y, result.size[1], track.size[1]),
        _shift_to_seen_face(z, result.size[2], track.size[2]),
    )
    return plus(vector(result.center), turned(axes, shift))


@subroutine
def _shift_to_seen_face(centroid: float, seen_size: float, size: float) -> float:
    """Along one of a box's axes."""
    seen_side = min(max(4 * centroid / (seen_size + 0.01), -1.0), 1.0)
    return seen_side * (seen_size - size) / 2


@subroutine
def _update_own_up(track: Record, result: Record, view: Record, up: Vector) -> None:
    """An object stands level unless it has lately been seen overturned, or the scene's `up` is not known."""
    track.overturned_sum += _overturned_term(view)
    track.tilt_sigma = result.tilt_sigma
    up_is_known = dot(up, up) > 0
    if up_is_known and track.overturned_sum <= 0:
        store(track.up_sum, ZERO)
    else:
        if view.overturned or not up_is_known:
            store(track.up_sum, plus(vector(track.up_sum), column(result.rotation, 2)))
        up = vector(track.up_sum)
    store_axes(track.rotation, axes_with_up(column(track.rotation, 0), up))


@subroutine
def _update_heading(track: Record, result: Record, is_moving: bool) -> None:
    """The forward axis is the main one of all that were seen. Where an object moves, its course counts too."""
    last_forward = column(track.rotation, 0)
    seen_forward = column(result.rotation, 0)
    course = normalized(vector(track.velocity)) if is_moving else ZERO
    _add_axis(track, seen_forward, result.heading_sigma)
    _add_axis(track, course, 0.5 / max(speed_sigmas(track), 1.0) + _HEADING_SIGMA_FLOOR)
    _, axes = principal_axes(axes_of(track.axis_sum))
    forward = towards(axes[2], last_forward)  # the same end as before

    # What is fast goes forwards; what is slow may be reversing.
    track.front_sum *= dot(forward, last_forward) ** 2
    track.front_sum += dot(forward, seen_forward) * _front_term(result)
    track.front_sum += dot(forward, course) * min(norm(vector(track.velocity)), 8.0)
    end = -1.0 if track.front_sum < -_FRONT_LEAD else 1.0
    track.front_sum *= end
    store_axes(track.rotation, axes_with_up(scaled(forward, end), column(track.rotation, 2)))
    track.axis_weight += 1
    track.front_weight += 1
    track.best_trust = FULL_TRUST if is_moving else max(track.best_trust, int(result.trust))


@subroutine
def _add_axis(track: Record, forward: Vector, sigma: float) -> None:
    store_axes(track.axis_sum, plus_outer(axes_of(track.axis_sum), forward, 1 / (sigma**2 + _HEADING_SIGMA_FLOOR**2)))


@subroutine
def _center_variance(result: Record) -> float:
    return result.center_sigma**2 + _CENTER_SIGMA_FLOOR**2


@subroutine
def _front_term(result: Record) -> float:
    return min(max(_log_odds(1 - result.flip_probability), -_MOST_LOG_ODDS), _MOST_LOG_ODDS)


@subroutine
def _overturned_term(view: Record) -> float:
    """It takes more to be seen overturned than level, so such a sighting counts for more."""
    return 2.0 if view.overturned else -1.0


@subroutine
def _log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(probability / (1 - probability))
