"""Where the sensor is in a cloud, and which points are of the vehicle that carries it."""

import numpy as np

_JUMP = 1.0  # metres between two points in a row, from which they lie on different surfaces
_MAX_RAYS = 600
_MIN_RAYS = 30
_AGREEMENT = 0.4  # of the rays, that must pass by a place for it to be the sensor's
_SAME_PLACE = 0.5  # metres; a sensor found this near the cloud's origin is at the origin
_LOWEST = 0.15  # metres above the ground; an origin below this is a vehicle's base, not a sensor
_USUAL_HEIGHT = 1.7  # metres, where the data does not show the sensor's
_STRIDES = (1, 16, 32, 40, 64, 128)  # from a point to the next of the same beam, in drivers' orders


def locate_sensor(xyz: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The sensor's position, (3,), in the frame of `xyz`.

    Drivers keep points in firing order. Where the range jumps from one point to the next, the two lie on nearly the
    same ray, and all such rays meet in the sensor.

    Args:
        xyz: (3, n) metres from the middle of the scan, with z above the ground's plane.
        origin: (3,), the cloud's own origin in that frame.
    """
    place = _meeting_point(*_rays(xyz[:2], 1))
    if place is None:
        among_points = np.hypot(*origin[:2]) < 30
        place = origin[:2] if among_points else np.zeros(2)
    if np.hypot(*(place - origin[:2])) < _SAME_PLACE and _LOWEST < origin[2] < 50:
        return origin
    return np.append(place, _height_over(xyz, place))


def _rays(points: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """A point and a unit direction, (rays, axes) each, for jumps between (axes, n) points that are `stride` apart."""
    steps = points[:, stride:] - points[:, :-stride]
    jumps = np.flatnonzero(steps[0] ** 2 + steps[1] ** 2 > _JUMP**2)
    if len(jumps) > _MAX_RAYS:
        jumps = jumps[np.random.default_rng(0).integers(len(jumps), size=_MAX_RAYS)]
    steps = steps[:, jumps].T.astype(np.float64)
    return points[:, jumps].T.astype(np.float64), steps / np.linalg.norm(steps, axis=1, keepdims=True)


def _meeting_point(points: np.ndarray, directions: np.ndarray) -> np.ndarray | None:
    """Where most of the lines in a plane meet, by reweighted least squares; None if they do not."""
    if len(points) < _MIN_RAYS:
        return None
    normals = directions[:, ::-1] * [1, -1]
    offsets = (normals * points).sum(axis=1)
    place = np.zeros(2)
    for scale in (8, 4, 2, 1, 0.5, 0.3, 0.2):  # metres
        weighted = normals.T / (1 + ((normals @ place - offsets) / scale) ** 2) ** 2
        place = np.linalg.solve(weighted @ normals + 1e-6 * np.eye(2), weighted @ offsets)
    return place if np.mean(np.abs(normals @ place - offsets) < _SAME_PLACE) > _AGREEMENT else None


def _height_over(xyz: np.ndarray, place: np.ndarray) -> float:
    """The height at which most rays pass over `place`."""
    heights = []
    for stride in _STRIDES:
        points, directions = _rays(xyz, stride)
        along = ((place - points[:, :2]) * directions[:, :2]).sum(axis=1) / (directions[:, :2] ** 2).sum(axis=1)
        passing = points + along[:, None] * directions
        close = np.hypot(*(passing[:, :2] - place).T) < _SAME_PLACE
        heights.append(passing[close & (passing[:, 2] > 2 * _LOWEST), 2])
    ordered = np.sort(np.concatenate(heights))
    if len(ordered) < _MIN_RAYS:
        return _USUAL_HEIGHT
    within = np.searchsorted(ordered, ordered + 0.15) - np.arange(len(ordered))
    densest = within.argmax()
    return float(ordered[densest + within[densest] // 2])
