"""Planes through a thinned scan, found by random sampling and refined by least squares."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Singles, Singles2D, kernel, subroutine
from sct_ros.errors import CloudError
from sct_ros.geometry.cells import numbered
from sct_ros.geometry.vectors import (
    ZERO,
    Vector,
    column,
    cross,
    dot,
    minus,
    norm,
    normalized,
    plus,
    plus_outer,
    principal_axes,
    scaled,
    scaled_axes,
    store,
    towards,
    vector,
)

REACH = 40.0  # metres from the middle of the scan; farther ground says little about the ground here
BAND = 0.12  # metres from a plane within which a point lies on it
CLEAR = 0.4  # metres from a plane beyond which a point is plainly above or below it
MIN_SUPPORT = 30  # sampled points on a plane

_SAMPLE = 4000  # points that are drawn from a scan
_MEDIAN_SAMPLE = 500  # of those, for the middle
_VOXEL = 0.4  # metres; the sample keeps one point in each, so that a surface counts by its area
_NEAR = 10.0  # metres from the middle of the scan at which a point counts half
_MIN_WIDTH = 0.3  # metres: the standard deviation of a plane's points, in its narrower direction
_TRIALS = 400  # random triples of points
_CHOICES = 4  # random points, of which the nearest to a triple's first is taken: near points more often share a surface


class Plane(NamedTuple):
    normal: np.ndarray  # (3,), of unit length, towards the open side
    point: np.ndarray  # (3,), metres, on the plane

    def height(self, points: np.ndarray) -> np.ndarray:
        """Metres above the plane, for (..., 3) points."""
        return (points - self.point) @ self.normal


class Sample(NamedTuple):
    """A scan, thinned to about even density."""

    middle: np.ndarray  # (3,) float64, metres, in the cloud's frame: the median of the scan
    xyz: np.ndarray  # (3, m) float32, metres from `middle`
    weights: np.ndarray  # (m,): they sum to 1, and favour the vehicle's road over the banks beside it


@cache
def random_fractions(count: int) -> np.ndarray:
    """Between 0 and 1, and the same in every call. Samples are random because a stride can pick a single beam."""
    return np.random.default_rng(0).random(count)


def thin(points: np.ndarray) -> Sample:
    """A seeded sample of the (n, 3) points."""
    if points.shape[1:] != (3,):
        raise CloudError(f"points must be an (n, 3) array of x, y, z in metres; its shape is {points.shape}")
    xyz = points.T
    if len(points) > _SAMPLE:
        xyz = xyz[:, (random_fractions(_SAMPLE) * len(points)).astype(np.intp)]
    xyz = xyz.astype(np.float64, order="C")
    if not np.isfinite(xyz).all():
        xyz = xyz[:, np.isfinite(xyz).all(axis=0)]
    some = np.sort(xyz[:, :: 1 + xyz.shape[1] // _MEDIAN_SAMPLE])
    middle = some[:, some.shape[1] // 2].copy() if some.size else np.zeros(3)
    return Sample(middle, *_one_in_each_voxel(xyz, middle))


@kernel
def _one_in_each_voxel(xyz: Floats2D, middle: Floats) -> tuple[np.ndarray, np.ndarray]:
    """A `Sample`'s `xyz` and `weights`."""
    near = np.empty((xyz.shape[1], 3))
    voxels = np.empty(xyz.shape[1], np.int64)
    count = 0
    for index in range(xyz.shape[1]):
        x, y, z = offset = minus(column(xyz, index), vector(middle))
        if norm(offset) < REACH:
            store(near[count], offset)
            voxels[count] = (math.floor(x / _VOXEL) << 20) + (math.floor(y / _VOXEL) << 10) + math.floor(z / _VOXEL)
            count += 1
    _, firsts = numbered(voxels[:count])
    kept = np.empty((3, len(firsts)), np.float32)
    weights = np.empty(len(firsts), np.float32)
    total = 0.0
    for place, index in enumerate(firsts):
        kept[0, place], kept[1, place], kept[2, place] = offset = vector(near[index])
        weights[place] = 1 / (1 + dot(offset, offset) / _NEAR**2)
        total += weights[place]
    for place in range(len(weights)):
        weights[place] /= total
    return kept, weights


def random_planes(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Unit normals and a point, (planes, 3) each, of planes through three of the sample's points."""
    return _random_planes(sample.xyz, random_fractions(_TRIALS * (1 + 2 * _CHOICES)).reshape(_TRIALS, -1))


@kernel
def _random_planes(xyz: Singles2D, fractions: Floats2D) -> tuple[np.ndarray, np.ndarray]:
    normals = np.empty((len(fractions), 3))
    anchors = np.empty((len(fractions), 3))
    count = 0
    for trial in fractions:
        first = column(xyz, int(trial[0] * xyz.shape[1]))
        normal = cross(_nearest_offset(xyz, first, trial, 1), _nearest_offset(xyz, first, trial, 1 + _CHOICES))
        if norm(normal) > 0.1:
            store(normals[count], normalized(normal))
            store(anchors[count], first)
            count += 1
    return normals[:count], anchors[:count]


@subroutine
def _nearest_offset(xyz: np.ndarray, place: Vector, fractions: np.ndarray, start: int) -> Vector:
    """From `place` to the nearest of `_CHOICES` random points."""
    nearest = (math.inf, 0.0, 0.0)
    for choice in range(start, start + _CHOICES):
        offset = minus(column(xyz, int(fractions[choice] * xyz.shape[1])), place)
        if dot(offset, offset) < dot(nearest, nearest):
            nearest = offset
    return nearest


class Shares(NamedTuple):
    """(planes,) each: of the weight of some points."""

    on: np.ndarray
    under: np.ndarray  # plainly so
    over: np.ndarray


def shares(xyz: np.ndarray, weights: np.ndarray, normals: np.ndarray, anchors: np.ndarray) -> Shares:
    """How (3, m) points lie to each plane. Their `weights` sum to 1."""
    return Shares(*_shares(xyz, weights, normals, anchors))


@kernel
def _shares(xyz: Singles2D, weights: Singles, normals: Floats2D, anchors: Floats2D) -> np.ndarray:
    whole = 1 << 30  # the weights are summed as integers, which a CPU can do many at a time
    parts = np.empty(len(weights), np.int32)
    for index, weight in enumerate(weights):
        parts[index] = weight * whole
    found = np.empty((3, len(normals)))
    for plane, normal in enumerate(normals):
        x, y, z = np.float32(normal[0]), np.float32(normal[1]), np.float32(normal[2])
        level = np.float32(dot(vector(normal), vector(anchors[plane])))
        on = under = over = 0
        for index in range(len(parts)):
            height = x * xyz[0, index] + y * xyz[1, index] + z * xyz[2, index] - level
            on += parts[index] * (abs(height) < np.float32(BAND))
            under += parts[index] * (height < np.float32(-CLEAR))
            over += parts[index] * (height > np.float32(CLEAR))
        found[0, plane], found[1, plane], found[2, plane] = on / whole, under / whole, over / whole
    return found


def refined(sample: Sample, plane: Plane) -> Plane | None:
    """The least-squares plane through the points near `plane`, or None if they are too few or lie in a line."""
    normal, point, is_plane = _refined(sample.xyz, plane.normal, plane.point)
    return Plane(np.array(normal), np.array(point)) if is_plane else None


@kernel
def _refined(xyz: Singles2D, first_normal: Floats, first_point: Floats) -> tuple[Vector, Vector, bool]:
    normal = vector(first_normal)
    centre = vector(first_point)
    for band in (2 * BAND, 1.5 * BAND, BAND):
        count = 0
        total = ZERO
        moments = (ZERO, ZERO, ZERO)
        for index in range(xyz.shape[1]):
            offset = minus(column(xyz, index), centre)
            if abs(dot(offset, normal)) < band:
                count += 1
                total = plus(total, offset)
                moments = plus_outer(moments, offset, 1.0)
        if count < MIN_SUPPORT:
            return normal, centre, False
        mean = scaled(total, 1 / count)
        variances, axes = principal_axes(plus_outer(scaled_axes(moments, 1 / count), mean, -1.0))
        if variances[1] < _MIN_WIDTH**2:
            return normal, centre, False
        normal = towards(axes[0], normal)
        centre = plus(centre, mean)
    return normal, centre, True
