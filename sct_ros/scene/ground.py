"""The plane of the ground, and so the up direction, from a raw scan's geometry alone."""

import math

import numpy as np

from sct_ros.geometry.cells import extremes, numbered
from sct_ros.geometry.rotations import level_frame
from sct_ros.scene.planes import (
    BAND,
    CLEAR,
    MIN_SUPPORT,
    REACH,
    Plane,
    Sample,
    random_planes,
    refined,
    shares,
    thin,
)

_RIVALS = 6  # distinct planes that are compared in full
_LEVEL = math.cos(math.radians(20))  # of the angle between the ground and a direction that is given as near it
_MOST_NEAR_PLANES = 60  # of the random planes that face that way
_LOW_DOWN = np.geomspace(0.005, 0.5, 20)  # the quantiles of height at which level planes are tried as well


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


def ground_plane(sample: Sample) -> Plane | None:
    """Of the large planes in a scan, the one most like ground. Its point is relative to the sample's middle."""
    count = len(sample.weights)
    if count < MIN_SUPPORT:
        return None
    normals, anchors = random_planes(sample)
    on, under, over = shares(sample.xyz, np.full(count, 1 / count), normals, anchors)
    support = on / (1 + 10 * np.minimum(under, over))
    rivals: list[Plane | None] = []
    while len(rivals) < _RIVALS and support.any():
        best = support.argmax()
        plane = Plane(normals[best], anchors[best])
        rivals.append(refined(sample, plane))
        # A parallel plane that shares its points is the same surface.
        own = sample.xyz.compress(np.abs(plane.normal @ sample.xyz - plane.normal @ plane.point) < BAND, axis=1)
        (parallel,) = (np.abs(normals @ plane.normal) > _LEVEL).nonzero()
        shared = shares(own, np.full(own.shape[1], 1 / own.shape[1]), normals[parallel], anchors[parallel]).on
        support[parallel[shared > 0.1]] = 0
        support[best] = 0
    sides = [side for rival in rivals if rival for side in _both_sides(sample, rival)]
    return max(sides, key=lambda side: side[0])[1] if sides else None


def ground_plane_near(sample: Sample, up: np.ndarray, depth: float | None = None) -> Plane | None:
    """The lowest large plane that faces about `up`. Its point is relative to the sample's middle.

    With a `depth`, a large plane about that many metres under the cloud's origin wins over any other.
    """
    count = len(sample.weights)
    if count < MIN_SUPPORT:
        return None
    normals, anchors = random_planes(sample)
    cosine = normals @ up
    rows = (np.abs(cosine) > _LEVEL).nonzero()[0][:_MOST_NEAR_PLANES]
    levels = np.sort(up @ sample.xyz)[(count * _LOW_DOWN).astype(int)]
    normals = np.concatenate([normals[rows] * np.sign(cosine[rows, None]), up[None].repeat(len(levels), axis=0)])
    anchors = np.concatenate([anchors[rows], levels[:, None] * up])
    area, below, _ = shares(sample.xyz, sample.weights, normals, anchors)
    origin_heights = ((-sample.middle - anchors) * normals).sum(axis=1)
    # Much may lie under a bridge or a quay. A plane that may be above the sensor is then more likely a ceiling.
    under_sensor = (origin_heights > -CLEAR) & (math.hypot(*sample.middle) < REACH)
    support = area / (1 + np.where(under_sensor, 4, 30) * below)
    if depth is not None:
        expected = (np.abs(origin_heights - depth) < CLEAR) & (area > area.max() / 4)
        support = area * expected if expected.any() else support
    best = (support * (normals @ up) ** 20).argmax()  # a tilt of 15° halves the support
    return refined(sample, Plane(normals[best], anchors[best]))


def _both_sides(sample: Sample, plane: Plane) -> list[tuple[float, Plane]]:
    """How much each side is like ground, rather than a wall or a ceiling, as a weighted sum of logarithms."""
    x, y, heights = level_frame(plane.normal).T @ (sample.xyz - plane.point[:, None])
    on_plane = np.abs(heights) < BAND
    area = sample.weights @ on_plane
    width = np.sqrt(np.linalg.eigvalsh(np.cov(x[on_plane], y[on_plane]))[0])
    depth = np.sort(np.abs(heights))[len(heights) * 9 // 10]  # a street is wider than it is high
    of_either_side = np.log(area) + 0.5 * np.log(width) - np.log(depth + 1)
    place, places = numbered(np.floor(x / 0.5) * 1000 + np.floor(y / 0.5))

    sides = []
    for sign in (1, -1):
        side = Plane(sign * plane.normal, plane.point)
        likeness = (
            of_either_side
            + 0.3 * np.log(sample.weights @ (sign * heights > CLEAR) + 0.02)
            - 1.3 * np.log(sample.weights @ (sign * heights < -CLEAR) + 0.02)
            + 1.2 * np.log(_standing_share(sign * heights, place, len(places)))
            + _frame_prior(sample, side)
        )
        sides.append((float(likeness), side))
    return sides


def _standing_share(heights: np.ndarray, place: np.ndarray, places: int) -> float:
    """Of the places with something over the plane, the share where it is of the height of furniture, people or cars."""
    over = heights > 2 * BAND
    bottom, top = extremes(heights[over], place[over], places)
    return (np.count_nonzero((bottom < 1) & (top < 2.1)) + 3) / (np.count_nonzero(top > 0) + 6)


def _frame_prior(sample: Sample, plane: Plane) -> float:
    """What the cloud's frame suggests. It settles a bare room, whose floor, walls and ceiling are much alike."""
    prior = float(plane.normal[2] > _LEVEL)  # most frames have z up
    if np.linalg.norm(sample.middle) < REACH:  # the origin is a sensor or a vehicle's base: on the ground, or near it
        origin_height = float(plane.height(-sample.middle))
        prior -= 3 if origin_height < -CLEAR else np.log(1 + max(origin_height, 0))
    return prior
