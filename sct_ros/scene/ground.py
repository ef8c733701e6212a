"""The plane of the ground, and so the up direction, from a raw scan's geometry alone."""

from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import cross, level_frame, unit
from sct_ros.scene.clustering import extremes

MAX_RANGE = 300.0  # metres from the middle of a scan; points beyond are left out

_SAMPLE = 4000  # points that are drawn from a scan
_VOXEL = 0.4  # metres; the sample keeps one point in each, so that a surface counts by its area
_REACH = 40.0  # metres from the middle of the scan; farther ground says little about the ground here
_NEAR = 10.0  # metres from the middle of the scan at which a point counts half
_BAND = 0.12  # metres from a plane within which a point lies on it
_CLEAR = 0.4  # metres from a plane beyond which a point is plainly above or below it
_MIN_SUPPORT = 30  # sampled points on a plane
_MIN_WIDTH = 0.3  # metres: their standard deviation across the plane, in its narrower direction
_TRIALS = 400  # random triples of points
_RIVALS = 6  # distinct planes that are compared in full
_MAX_TILT = np.radians(20)  # between the ground and a direction that is given as near it


class Plane(NamedTuple):
    normal: np.ndarray  # (3,), of unit length, towards the open side
    point: np.ndarray  # (3,), metres, on the plane

    def height(self, points: np.ndarray) -> np.ndarray:
        """Metres above the plane, for (..., 3) points."""
        return (points - self.point) @ self.normal


class Sample(NamedTuple):
    """A scan, thinned to about even density."""

    middle: np.ndarray  # (3,) float64, metres, in the cloud's frame: the median of the scan
    points: np.ndarray  # (m, 3) float32, metres from `middle`


def find_up(points: np.ndarray, near: np.ndarray | None = None) -> np.ndarray | None:
    """The unit normal of the ground in a raw scan, or None if the scan shows no ground.

    Args:
        points: (n, 3) metres, in any frame.
        near: (3,), an up direction such as the last scan's. Only ground within 20° of it is sought, which is quicker.

    Example:
        >>> find_up(scan * [1, -1, -1]).round(1)  # the sensor hangs upside down
        array([ 0.,  0., -1.])
    """
    sample = thin(points)
    plane = ground_plane(sample) if near is None else ground_plane_near(sample, near)
    return None if plane is None else plane.normal


def thin(points: np.ndarray) -> Sample:
    """A seeded sample of the (n, 3) points. It is random because a stride can pick a single beam."""
    if len(points) > _SAMPLE:
        points = points[np.random.default_rng(0).integers(len(points), size=_SAMPLE)]
    points = points[np.isfinite(points).all(axis=1)].astype(np.float64)
    if not len(points):
        return Sample(np.zeros(3), np.empty((0, 3), np.float32))
    middle = np.median(points, axis=0)
    centred = points - middle
    centred = centred[np.linalg.norm(centred, axis=1) < _REACH]
    voxel = np.floor(centred / _VOXEL).astype(np.int64) @ [1 << 20, 1 << 10, 1]
    first = np.unique(voxel, return_index=True)[1]
    return Sample(middle, centred[first].astype(np.float32))


def ground_plane(sample: Sample) -> Plane | None:
    """Of the large planes in a scan, the one most like ground. Its point is relative to the sample's middle."""
    points = sample.points
    if len(points) < _MIN_SUPPORT:
        return None
    normals, anchors = _random_planes(points)
    heights = _heights(points, normals, anchors)
    on_plane = np.abs(heights) < _BAND
    behind = np.minimum((heights > _CLEAR).sum(axis=1), (heights < -_CLEAR).sum(axis=1))
    support = on_plane.sum(axis=1) / (1 + 10 * behind / len(points))
    rivals: list[Plane | None] = []
    while len(rivals) < _RIVALS and support.any():
        best = support.argmax()
        rivals.append(_refine(points, Plane(normals[best], anchors[best])))
        shared = on_plane[:, on_plane[best]].sum(axis=1)
        parallel = np.abs(normals @ normals[best]) > np.cos(_MAX_TILT)
        support[parallel & (shared > 0.1 * shared[best])] = 0
        support[best] = 0
    planes = [Plane(sign * plane.normal, plane.point) for plane in rivals if plane for sign in (1, -1)]
    return max(planes, key=lambda plane: _likeness(sample, plane), default=None)


def ground_plane_near(sample: Sample, up: np.ndarray, depth: float | None = None) -> Plane | None:
    """The lowest large plane that faces about `up`. Its point is relative to the sample's middle.

    With a `depth`, a large plane about that many metres under the cloud's origin wins over any other.
    """
    points = sample.points
    if len(points) < _MIN_SUPPORT:
        return None
    normals, anchors = _random_planes(points)
    cosine = normals @ up
    rows = np.flatnonzero(np.abs(cosine) > np.cos(_MAX_TILT))[:60]
    level = np.argsort(points @ up)[(len(points) * np.geomspace(0.005, 0.5, 20)).astype(int)]  # ground is low down
    normals = np.concatenate([normals[rows] * np.sign(cosine[rows, None]), np.tile(up, (len(level), 1))])
    anchors = np.concatenate([anchors[rows], points[level]])
    heights = _heights(points, normals, anchors)
    weights = _nearness(points)
    area = (np.abs(heights) < _BAND) @ weights
    origin_heights = ((-sample.middle - anchors) * normals).sum(axis=1)
    # Much may lie under a bridge or a quay. A plane that may be above the sensor is then more likely a ceiling.
    under_sensor = (origin_heights > -_CLEAR) & (np.linalg.norm(sample.middle) < _REACH)
    support = area / (1 + np.where(under_sensor, 4, 30) * ((heights < -_CLEAR) @ weights))
    if depth is not None:
        expected = (np.abs(origin_heights - depth) < _CLEAR) & (area > area.max() / 4)
        support = area * expected if expected.any() else support
    best = (support * (normals @ up) ** 20).argmax()  # a tilt of 15° halves the support
    return _refine(points, Plane(normals[best], anchors[best]))


def _heights(points: np.ndarray, normals: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(planes, points) metres above each plane."""
    return normals.astype(np.float32) @ points.T - (normals * anchors).sum(axis=1, keepdims=True, dtype=np.float32)


def _nearness(points: np.ndarray) -> np.ndarray:
    """Weights that sum to 1 and favour the middle of the scan, where the vehicle stands, over the banks beside it."""
    weights = 1 / (1 + (points * points).sum(axis=1) / _NEAR**2)
    return weights / weights.sum()


def _random_planes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals and a point, (planes, 3) each, of planes through three of the points."""
    rng = np.random.default_rng(0)
    first = points[rng.integers(len(points), size=_TRIALS)]
    others = points[rng.integers(len(points), size=(2, _TRIALS, 4))] - first[:, None]
    nearest = (others * others).sum(axis=3).argmin(axis=2)  # points near each other more often share a surface
    second, third = np.take_along_axis(others, nearest[:, :, None, None], axis=2)[:, :, 0]
    normals = cross(second, third)
    spanning = np.linalg.norm(normals, axis=1) > 0.1
    return unit(normals[spanning]), first[spanning]


def _refine(points: np.ndarray, plane: Plane) -> Plane | None:
    """The least-squares plane through the points near `plane`, or None if they are too few or lie in a line."""
    for band in (2 * _BAND, 1.5 * _BAND, _BAND):
        inliers = points[np.abs(plane.height(points)) < band].astype(np.float64)
        if len(inliers) < _MIN_SUPPORT:
            return None
        centre = inliers.mean(axis=0)
        variances, axes = np.linalg.eigh((inliers - centre).T @ (inliers - centre) / len(inliers))
        if variances[1] < _MIN_WIDTH**2:
            return None
        plane = Plane(np.copysign(1, axes[:, 0] @ plane.normal) * axes[:, 0], centre)
    return plane


def _likeness(sample: Sample, plane: Plane) -> float:
    """How much a plane is like ground, rather than a wall or a ceiling, as a weighted sum of logarithms."""
    heights = plane.height(sample.points)
    weights = _nearness(sample.points)
    on_plane = np.abs(heights) < _BAND
    area = weights @ on_plane
    width = np.sqrt(np.linalg.eigvalsh(np.cov(sample.points[on_plane].T))[1])
    depth = np.quantile(np.abs(heights), 0.9)  # a street is wider than it is high
    above = weights @ (heights > _CLEAR)
    below = weights @ (heights < -_CLEAR)
    return float(
        np.log(area)
        + 0.5 * np.log(width)
        - np.log(depth + 1)
        + 0.3 * np.log(above + 0.02)
        - 1.3 * np.log(below + 0.02)
        + 1.2 * np.log(_standing_share(sample.points, plane))
        + _frame_prior(sample, plane)
    )


def _standing_share(points: np.ndarray, plane: Plane) -> float:
    """Of the places with something over the plane, the share where it is of the height of furniture, people or cars."""
    level = (points - plane.point) @ level_frame(plane.normal)
    level = level[level[:, 2] > 2 * _BAND]
    places, place = np.unique(np.floor(level[:, :2] / 0.5) @ [1000, 1], return_inverse=True)
    bottom, top = extremes(level[:, 2], place, len(places))
    return (np.count_nonzero((bottom < 1) & (top < 2.1)) + 3) / (len(places) + 6)


def _frame_prior(sample: Sample, plane: Plane) -> float:
    """What the cloud's frame suggests. It settles a bare room, whose floor, walls and ceiling are much alike."""
    prior = float(plane.normal[2] > np.cos(_MAX_TILT))  # most frames have z up
    if np.linalg.norm(sample.middle) < _REACH:  # the origin is a sensor or a vehicle's base: on the ground, or near it
        origin_height = float(plane.height(-sample.middle))
        prior -= 3 if origin_height < -_CLEAR else np.log(1 + max(origin_height, 0))
    return prior
