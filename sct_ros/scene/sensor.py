"""Where the sensor is in a cloud.

Drivers keep points in firing order. Where the range jumps from one point to the next, the two lie on nearly the same
ray, and all such rays meet in the sensor. Drivers that send a whole column of beams at once give rays that meet only
as seen from above.
"""

from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Singles2D, kernel
from sct_ros.geometry.vectors import column, minus, normalized, store
from sct_ros.scene.planes import random_fractions

_PROBES = 12_000  # points that are compared with their successors
_LARGE_PRIME = 104_729  # no smaller count shares a factor with it
_JUMP = 1.0  # metres between two points in a row, from which they lie on different surfaces
_MIN_RAYS = 30
_MAX_RAYS = 300
_MISS = 0.25  # metres by which a ray may pass the sensor
_AGREEMENT = 0.15  # of the rays, that must pass through a place for it to be the sensor's
_LOWEST = 0.1  # metres above the ground; an origin below this is a vehicle's base, not a sensor
_NEARBY = 30.0  # metres from the middle of the scan; an origin beyond this is a map's
_USUAL_HEIGHT = 1.7  # metres, where the data does not show the sensor's
_STRIDES = (1, 16, 32, 40, 64, 128)  # from a point to the next of the same beam, in drivers' orders


class _Rays(NamedTuple):
    """Lines in space, or in the plane as seen from above."""

    points: np.ndarray  # (rays, axes), metres
    directions: np.ndarray  # (rays, axes), of unit length

    def from_above(self) -> "_Rays":
        directions = self.directions[:, :2]
        return _Rays(self.points[:, :2], directions / np.linalg.norm(directions, axis=1, keepdims=True))

    def misses(self, places: np.ndarray) -> np.ndarray:
        """(..., rays) metres by which each passes each of the (..., axes) places."""
        along = places @ self.directions.T - (self.points * self.directions).sum(axis=1)
        squared = (places**2).sum(axis=-1)[..., None] - 2 * places @ self.points.T + (self.points**2).sum(axis=1)
        return np.sqrt(np.maximum(squared - along**2, 0))

    def agreement(self, places: np.ndarray) -> np.ndarray:
        """The share of the rays that pass through each of the (..., axes) places."""
        return np.mean(self.misses(places) < _MISS, axis=-1)


def locate_sensor(xyz: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The sensor's position, (3,), in the frame of `xyz`. It is the origin unless the scan shows otherwise.

    Args:
        xyz: (3, n) metres from the middle of the scan, with z above the ground's plane.
        origin: (3,), the cloud's own origin in that frame.
    """
    nearby = np.linalg.norm(origin) < _NEARBY
    plausible = nearby and origin[2] > _LOWEST
    rays = _jumps(xyz, 1)
    if len(rays.points) >= _MIN_RAYS:
        at_origin = float(rays.agreement(origin)) if plausible else 0
        if at_origin > _AGREEMENT:
            return origin
        place = _meeting_point(rays, max(_AGREEMENT, 5 * at_origin))
        if place is not None and place[2] > _LOWEST:
            return origin if plausible and np.linalg.norm(place - origin) < 2 * _MISS else place
        level = rays.from_above()
        if plausible and level.agreement(origin[:2]) > _AGREEMENT / 2:
            return origin
        place = _meeting_point(level, 3 * _AGREEMENT if plausible else _AGREEMENT)
        if place is not None:
            return np.append(place, _height_over(xyz, place))
    if plausible:
        return origin
    return np.append(origin[:2] if nearby else np.zeros(2), _USUAL_HEIGHT)


def _jumps(xyz: np.ndarray, stride: int) -> _Rays:
    """The lines through some of the points that are `stride` apart in the cloud and far apart in space."""
    return _Rays(*_random_jumps(xyz, stride, random_fractions(_PROBES)))


@kernel
def _random_jumps(xyz: Singles2D, stride: int, fractions: Floats) -> tuple[np.ndarray, np.ndarray]:
    """The fields of `_Rays`. In a small cloud, each point is probed once, in an order that jumps about."""
    points = np.empty((_MAX_RAYS, 3))
    directions = np.empty((_MAX_RAYS, 3))
    count = 0
    probed = xyz.shape[1] - stride
    for probe in range(min(probed, len(fractions))):
        index = int(fractions[probe] * probed) if probed > len(fractions) else probe * _LARGE_PRIME % probed
        x, y, _ = step = minus(column(xyz, index + stride), column(xyz, index))
        if x * x + y * y > _JUMP**2:
            store(points[count], column(xyz, index))
            store(directions[count], normalized(step))
            count += 1
            if count == _MAX_RAYS:
                break
    return points[:count], directions[:count]


def _meeting_point(rays: _Rays, share: float) -> np.ndarray | None:
    """Where at least `share` of the rays meet, or None: the best crossing of two, refined by least squares."""
    identity = np.eye(rays.points.shape[1])
    across = identity - rays.directions[:, :, None] * rays.directions[:, None, :]  # projects onto a ray's normal space
    across += 1e-6 * identity  # parallel rays meet nowhere
    offsets = across @ rays.points[:, :, None]
    crossings = np.linalg.solve(across[:-1:2] + across[1::2], offsets[:-1:2] + offsets[1::2])[:, :, 0]
    place = crossings[rays.agreement(crossings).argmax()]
    for _ in range(2):
        if rays.agreement(place) < share:
            return None
        through = rays.misses(place) < _MISS
        place = np.linalg.solve(across[through].sum(axis=0), offsets[through].sum(axis=0))[:, 0]
    return place


def _height_over(xyz: np.ndarray, place: np.ndarray) -> float:
    """The height at which most rays pass over the (2,) `place`, whichever the driver's order."""
    heights = []
    for stride in _STRIDES:
        points, directions = _jumps(xyz, stride)
        along = ((place - points[:, :2]) * directions[:, :2]).sum(axis=1) / (directions[:, :2] ** 2).sum(axis=1)
        passing = points + along[:, None] * directions
        close = np.hypot(*(passing[:, :2] - place).T) < _MISS
        heights.append(passing[close & (passing[:, 2] > 2 * _LOWEST), 2])
    ordered = np.sort(np.concatenate(heights))
    if len(ordered) < _MIN_RAYS:
        return _USUAL_HEIGHT
    within = np.searchsorted(ordered, ordered + 0.15) - np.arange(len(ordered))
    densest = within.argmax()
    return float(ordered[densest + within[densest] // 2])
