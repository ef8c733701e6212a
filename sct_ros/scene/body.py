"""Which points are of the vehicle that carries the sensor."""

import numpy as np

from sct_ros.scene.clustering import columns, components, extremes, neighbours

# Lengths are in sensor heights, since a vehicle is about as large as its sensor is high.
_REACH = 1.7  # from the sensor to the end of a bonnet
_CORE = 0.5  # from the sensor to the side of a roof
_CLEARANCE = 0.3  # above the ground, under which a sensor cannot see its own vehicle
_THICKNESS = 0.2  # of a mirror, or of the visible part of a bonnet or roof
_TALLEST = 2.2  # metres; a higher sensor is on a mast, and its vehicle is no larger for that
_GAP = 0.25  # metres that part the body from a neighbour


def own_body(xy: np.ndarray, height: np.ndarray, distance: np.ndarray, sensor_height: float) -> np.ndarray:
    """Which of the points above the ground are the vehicle's own, (n,).

    The body is what hovers close around the sensor and no higher than it: a roof, a bonnet, mirrors. Whatever reaches
    down to the ground, rises past the sensor, stands upright beside it or leads away is an obstacle.

    Args:
        xy: (2, n) metres, on a level plane.
        height: (n,) metres above the ground.
        distance: (n,) metres from the sensor, on that plane.
        sensor_height: metres above the ground.
    """
    scale = min(sensor_height, _TALLEST)
    body = np.zeros(len(height), bool)
    near = np.flatnonzero((distance < _REACH * scale + 2 * _GAP) & (height < sensor_height + 0.5))
    if not len(near):
        return body
    of_point, centres = columns(xy[:, near], _GAP / 2)
    group = components(neighbours(centres, _GAP), len(centres))[of_point]
    lowest, highest = extremes(height[near], group, group.max() + 1)
    nearest, farthest = extremes(distance[near], group, group.max() + 1)
    hovering = (lowest > _CLEARANCE * scale) & (highest < sensor_height) & (farthest < _REACH * scale)
    thin = highest - lowest < _THICKNESS * scale
    body[near] = (hovering & (thin | (nearest < _CORE * scale)))[group]
    return body
