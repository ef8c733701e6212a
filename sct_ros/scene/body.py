"""Which points are of the vehicle that carries the sensor."""

import numpy as np

from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.cells import columns, components, extremes, neighbours

# These lengths are in sensor heights, since a vehicle is about as large as its sensor is high.
_HOUSING = 0.25  # from the sensor to the edge of its own mount
_ROOF = 0.6  # from the sensor to the side of a roof
_BONNET = 1.7  # from the sensor to the end of a bonnet
_PANEL = 0.5  # across a roof or a bonnet; more than a person, of whom the sensor may see only the shoulders
_MIRROR = 1.15  # from the sensor to a wing mirror
_CLEARANCE = 0.35  # above the ground, under which a sensor cannot see its own vehicle
_BELTLINE = 0.78  # above the ground, under which a bonnet and mirrors lie
_THICKNESS = 0.2  # of the visible part of a bonnet or a mirror

_CAR = (1.4, 2.2)  # metres: the height of a sensor on a car; a lower one is on a robot, a higher one on a mast
_POST = 0.25  # metres across an aerial or a strut
_TWINS = 0.12  # metres by which two wing mirrors may differ in range and in height
_GAP = 0.25  # metres that part the body from a neighbour


def body_range(sensor_height: float) -> float:
    """Metres from the sensor within which `own_body` needs the points."""
    return _reach(sensor_height) + 2 * _GAP


def _reach(sensor_height: float) -> float:
    return min(sensor_height, _CAR[1]) * (_BONNET if sensor_height >= _CAR[0] else 1)


def own_body(xy: np.ndarray, height: np.ndarray, distance: np.ndarray, sensor_height: float) -> np.ndarray:
    """Which of the points above the ground are the vehicle's own, (n,).

    The body is what hovers close around the sensor with the shape of a roof, a bonnet, a mirror or a strut. Whatever
    reaches down to the ground, leads away or could be the upper part of a person is an obstacle.

    Args:
        xy: (2, n) metres, on a level plane.
        height: (n,) metres above the ground.
        distance: (n,) metres from the sensor, on that plane.
        sensor_height: metres above the ground.
    """
    scale = min(sensor_height, _CAR[1])
    reach = _reach(sensor_height)
    body = np.zeros(len(height), bool)
    near = np.flatnonzero((distance < body_range(sensor_height)) & (height < sensor_height + 0.5))
    if not len(near):
        return body
    of_point, centres = columns(xy[:, near], _GAP / 2)
    of_column, count = components(neighbours(centres, _GAP), len(centres))
    group = of_column[of_point]
    lowest, highest = extremes(height[near], group, count)
    nearest, farthest = extremes(distance[near], group, count)
    hovering = (lowest > _CLEARANCE * scale) & (farthest < reach)
    if not hovering.any():
        return body
    width = _width(xy[:, near], group, count)
    wide = width > _PANEL * scale
    post = (farthest < _ROOF * scale) & (width < _POST)
    housing = farthest < _HOUSING * scale
    roof = wide & (highest < sensor_height) & (nearest < _ROOF * scale)
    low = (highest < _BELTLINE * scale) & (highest - lowest < _THICKNESS * scale)
    bonnet = wide & low
    mirror = low & (farthest < _MIRROR * scale)
    mirror &= _has_twin(mirror & hovering, nearest, highest)  # one alone may be the top of a child's head
    glint = np.bincount(group) < MIN_POINTS  # a real thing this near has more points
    body[near] = (hovering & (post | housing | roof | bonnet | mirror | glint))[group]
    return body


def _has_twin(candidates: np.ndarray, distance: np.ndarray, height: np.ndarray) -> np.ndarray:
    """For each group, whether another of the `candidates` is as far from the sensor and as high, as mirrors are."""
    alike = (np.abs(distance[:, None] - distance) < _TWINS) & (np.abs(height[:, None] - height) < _TWINS)
    np.fill_diagonal(alike, False)
    return np.asarray((alike & candidates).any(1))


def _width(xy: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """The diagonal of each group's bounds, seen from above."""
    (left, right), (back, front) = (extremes(axis, group, count) for axis in xy)
    return np.hypot(right - left, front - back)
