"""The checks that coordinates pass, whether they come from the API, a message, a file or a data set.

Points are the columns of a (3, n) array here, since numpy reduces along rows far faster than across them.
"""

import math
from functools import lru_cache

import numpy as np

from sct_ros.compiled import Coordinates, Integers, kernel
from sct_ros.errors import CloudError
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.clusters import FARTHEST, Clusters
from sct_ros.geometry.vectors import ABOVE_ALL, BELOW_ALL, column, greatest, least, longest, minus, scaled, squared_gap

FLOAT32_REACH = 2.0**18  # metres from the origin, beyond which float32 has steps of 3 cm or more
MAX_SPAN = 1000.0  # metres that the middle 90% of a scan's points may span
PLAIN_SPAN = 30.0  # what spans less is in metres: in centimetres, any road user is larger
MAX_SPACING = 1.0  # metres from a typical point to its nearest neighbour
MAX_THICKNESS = 6.0  # metres that the middle half of one object's points may span, where it is thinnest

_STORED_NEARBY = 64  # points before and after one
_CONVERT = "convert the coordinates to metres"


def valid_points(xyz: np.ndarray) -> np.ndarray | None:
    """(n,): which points are finite and not the (0, 0, 0) that stands for no return. None if all are."""
    valid, count = _valid_points(xyz)
    return None if count == len(valid) else valid


@kernel
def _valid_points(xyz: Coordinates) -> tuple[np.ndarray, int]:
    valid = np.empty(xyz.shape[1], np.bool_)
    count = 0
    for index in range(len(valid)):
        x, y, z = abs(xyz[0, index]), abs(xyz[1, index]), abs(xyz[2, index])
        valid[index] = (x < FARTHEST) & (y < FARTHEST) & (z < FARTHEST) & (x + y + z > 0)
        count += valid[index]
    return valid, count


def check_scan(xyz: np.ndarray) -> None:
    """Raise `CloudError` if the valid points of one cloud are not in metres, or have lost their precision."""
    if xyz.shape[1] < MIN_POINTS:
        return
    index = sample_index(xyz.shape[1], 256)
    span, farthest = span_and_reach(xyz, index)
    if farthest >= FLOAT32_REACH:
        _check_precision(xyz[:, index].astype(np.float64))
    if span > MAX_SPAN:
        low, high = np.percentile(xyz[:, index], (5, 95), axis=1)  # a few wild points say nothing of the unit
        if (high - low).max() > MAX_SPAN:
            raise CloudError(f"the points span {(high - low).max():,.0f}, which cannot be metres: {_CONVERT}")
    if span > PLAIN_SPAN:
        _check_spacing(xyz)


def check_thickness(xyz: np.ndarray) -> None:
    """Raise `CloudError` for a cloud that is thicker than any one object or street is in metres."""
    index = sample_index(xyz.shape[1], 256)
    if xyz.shape[1] < MIN_POINTS or span_and_reach(xyz, index)[0] <= PLAIN_SPAN:
        return
    sample = xyz[:, index].astype(np.float64)
    thinnest_axis = np.linalg.eigh(np.cov(sample))[1][:, 0]
    low, high = np.percentile(thinnest_axis @ sample, (25, 75))
    if high - low > MAX_THICKNESS:
        raise CloudError(f"the points are {2 * (high - low):,.0f} thick, which cannot be metres: {_CONVERT}")


def check_clusters(clusters: Clusters) -> None:
    """The same for separate clusters. Most must be at fault, so one odd cluster is still judged."""
    (rows,) = (clusters.counts >= MIN_POINTS).nonzero()
    if not len(rows):
        return
    rows = rows[sample_index(len(rows), 15)]
    index = clusters.starts[rows, None] + clusters.counts[rows, None] * np.arange(MIN_POINTS) // MIN_POINTS
    sample = clusters.xyz.take(index.ravel(), axis=1)  # MIN_POINTS of each
    if valid_points(sample) is not None:
        check_clusters(_only_valid(clusters))
        return
    spans, reaches = zip(*(span_and_reach(clusters.xyz, own) for own in index), strict=True)
    if max(reaches) >= FLOAT32_REACH:
        _check_precision(sample)
    if sum(span > PLAIN_SPAN / 2 for span in spans) <= len(rows) / 2:  # so few points span less than all
        return
    errors = []
    for points in _only_valid(clusters.take(rows)).split():
        try:
            check_scan(points.T)
            check_thickness(points.T)
        except CloudError as error:
            errors.append(error)
    if len(errors) > len(rows) / 2:
        raise errors[0]


@kernel
def span_and_reach(xyz: Coordinates, index: Integers) -> tuple[float, float]:
    """Of some valid points: the longest side of their bounds, and their largest coordinate."""
    low = ABOVE_ALL
    high = BELOW_ALL
    for point in index:
        low = least(low, column(xyz, point))
        high = greatest(high, column(xyz, point))
    return longest(minus(high, low)), longest(greatest(high, scaled(low, -1.0)))


def sample_index(count: int, size: int) -> np.ndarray:
    """Up to `size` rising indices below `count`. They are not evenly spaced, which could pick one laser's points."""
    return np.arange(count) if count <= size else (_sample_places(size) * count).astype(np.intp)


@lru_cache
def _sample_places(size: int) -> np.ndarray:
    """One place in each of `size` equal parts of the interval from 0 to 1."""
    return (np.arange(size) + np.random.default_rng(0).random(size)) / size


def _only_valid(clusters: Clusters) -> Clusters:
    valid = valid_points(clusters.xyz)
    return clusters if valid is None else clusters.keep(valid)


def _check_precision(sample: np.ndarray) -> None:
    """The values are judged, not their type: widening to float64 does not bring the centimetres back."""
    far = np.abs(sample) >= FLOAT32_REACH
    if far.any(0).mean() > 0.5 and (sample[far] == sample[far].astype(np.float32)).all():
        distance = np.median(np.abs(sample).max(0))
        raise CloudError(
            f"the coordinates are float32 near {distance:,.0f}, where it has steps of "
            f"{np.spacing(np.float32(distance)):.2g} m. Keep map coordinates in float64, or use the sensor's frame."
        )


def _check_spacing(xyz: np.ndarray) -> None:
    """Neighbours are sought among the points that are stored nearby, and among all only if none is found there."""
    probes = sample_index(xyz.shape[1], 15)
    for window in (_STORED_NEARBY, xyz.shape[1] // 2):
        spacing = sorted(_spacings(xyz, probes, window).tolist())[len(probes) // 2]
        if spacing <= MAX_SPACING:
            return
    if spacing < math.inf:
        raise CloudError(f"neighbouring points lie {spacing:.3g} apart, which cannot be metres: {_CONVERT}")


@kernel
def _spacings(xyz: Coordinates, probes: Integers, window: int) -> np.ndarray:
    """From each probe to the nearest other place, among the points that are stored within `window` of it."""
    spacings = np.empty(len(probes))
    for place, probe in enumerate(probes):
        nearest = math.inf
        for other in range(probe - window, probe + window + 1):
            gap = squared_gap(column(xyz, probe), column(xyz, other % xyz.shape[1]))
            nearest = min(nearest, gap if gap > 0 else math.inf)
        spacings[place] = math.sqrt(nearest)
    return spacings
