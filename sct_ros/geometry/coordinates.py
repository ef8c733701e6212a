"""The checks that coordinates pass, whether they come from the API, a message, a file or a data set.

Points are the columns of a (3, n) array here, since numpy reduces along rows far faster than across them.
"""

from functools import lru_cache

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.clusters import FARTHEST, Clusters

FLOAT32_REACH = 2.0**18  # metres from the origin, beyond which float32 has steps of 3 cm or more
MAX_SPAN = 1000.0  # metres that the middle 90% of a scan's points may span
PLAIN_SPAN = 30.0  # what spans less is in metres: in centimetres, any road user is larger
MAX_SPACING = 1.0  # metres from a typical point to its nearest neighbour
MAX_THICKNESS = 6.0  # metres that the middle half of one object's points may span, where it is thinnest
REPEATED_SHARE = 0.1  # rounding makes fewer of a cluster's points coincide than this

_CONVERT = "convert the coordinates to metres"


def valid_points(xyz: np.ndarray) -> np.ndarray | None:
    """(n,): which points are finite and not the (0, 0, 0) that stands for no return. None if all are."""
    with np.errstate(invalid="ignore"):  # signalling NaNs
        finite = xyz.min(initial=0) > -FARTHEST and xyz.max(initial=0) < FARTHEST
        if finite and not ((xyz[0] == 0) & (xyz[1] == 0)).any():
            return None
        largest = np.abs(xyz).max(0)
        valid = (largest > 0) & (largest < FARTHEST)
    return None if valid.all() else valid


def first_occurrences(clusters: Clusters, order: np.ndarray) -> np.ndarray | None:
    """For each point, its own index, or that of the point which it repeats. None if no cluster has many repeats.

    A LiDAR in dual-return mode reports most points twice. `order` is any order of the points, cluster by cluster,
    that puts equal ones side by side, such as that by distance from the barycentre.
    """
    x = clusters.xyz[0].take(order)
    repeats = np.flatnonzero(x[1:] == x[:-1]) + 1  # places in `order`
    repeats = repeats[(clusters.xyz[1:, order[repeats]] == clusters.xyz[1:, order[repeats - 1]]).all(0)]
    if not len(repeats):
        return None
    rows = np.searchsorted(clusters.starts, repeats, side="right") - 1
    counts = np.bincount(rows[repeats != clusters.starts[rows]], minlength=len(clusters))
    many = np.flatnonzero(counts > np.maximum(REPEATED_SHARE * clusters.counts, 1))
    if not len(many):
        return None

    # Points at the same distance can lie between two equal ones in `order`, so these clusters are sorted again.
    index = clusters.index(many)
    x, y, z = clusters.xyz[:, index] - np.repeat(clusters.xyz[:, clusters.starts[many]], clusters.counts[many], axis=1)
    # Only equal points of one cluster have the same key.
    key = x * np.e + y * np.pi + z * np.euler_gamma + np.repeat(many, clusters.counts[many])
    by_key = np.argsort(key)
    starts = np.flatnonzero(np.diff(key[by_key], prepend=np.nan))
    first = np.arange(len(order))
    first[index[by_key]] = np.repeat(np.minimum.reduceat(index[by_key], starts), np.diff(starts, append=len(key)))
    return first


def check_scan(xyz: np.ndarray) -> None:
    """Raise `CloudError` if the valid points of one cloud are not in metres, or have lost their precision."""
    if xyz.shape[1] < MIN_POINTS:
        return
    sample = xyz[:, sample_index(xyz.shape[1], 256)].astype(np.float64)
    _check_precision(sample)
    span = np.ptp(sample, axis=1).max()
    if span > MAX_SPAN:
        low, high = np.percentile(sample, (5, 95), axis=1)  # a few wild points say nothing of the unit
        if (high - low).max() > MAX_SPAN:
            raise CloudError(f"the points span {(high - low).max():,.0f}, which cannot be metres: {_CONVERT}")
    if span > PLAIN_SPAN:
        _check_spacing(xyz)


def check_thickness(xyz: np.ndarray) -> None:
    """Raise `CloudError` for a cloud that is thicker than any one object or street is in metres."""
    sample = xyz[:, sample_index(xyz.shape[1], 256)].astype(np.float64)
    if xyz.shape[1] < MIN_POINTS or np.ptp(sample, axis=1).max() <= PLAIN_SPAN:
        return
    thinnest_axis = np.linalg.eigh(np.cov(sample))[1][:, 0]
    low, high = np.percentile(thinnest_axis @ sample, (25, 75))
    if high - low > MAX_THICKNESS:
        raise CloudError(f"the points are {2 * (high - low):,.0f} thick, which cannot be metres: {_CONVERT}")


def check_clusters(clusters: Clusters) -> None:
    """The same for separate clusters. Most must be at fault, so one odd cluster is still judged."""
    rows = np.flatnonzero(clusters.counts >= MIN_POINTS)
    rows = rows[sample_index(len(rows), 15)]
    index = clusters.starts[rows, None] + clusters.counts[rows, None] * np.arange(MIN_POINTS) // MIN_POINTS
    sample = clusters.xyz[:, index]  # (3, rows, MIN_POINTS)
    if valid_points(sample.reshape(3, -1)) is not None:
        check_clusters(_only_valid(clusters))
        return
    if not len(rows):
        return
    _check_precision(sample.reshape(3, -1))
    if np.mean(np.ptp(sample, axis=2).max(0) > PLAIN_SPAN / 2) <= 0.5:  # so few points span less than all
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
    count = xyz.shape[1]
    probes = sample_index(count, 15)
    stored_nearby = (probes[:, None] + np.arange(-64, 65)) % count
    if _median_spacing(xyz[:, probes], xyz[:, stored_nearby]) <= MAX_SPACING:
        return
    spacing = np.median([_median_spacing(xyz[:, [probe]], xyz[:, None]) for probe in probes])
    if MAX_SPACING < spacing < np.inf:
        raise CloudError(f"neighbouring points lie {spacing:.3g} apart, which cannot be metres: {_CONVERT}")


def _median_spacing(probes: np.ndarray, others: np.ndarray) -> float:
    """From each of the (3, m) probes to the nearest of its (3, m, k) others that is not the probe itself."""
    offsets = others - probes[:, :, None]
    squared = np.einsum("imk,imk->mk", offsets, offsets)
    nearest = np.sort(np.where(squared > 0, squared, np.inf).min(1))
    return float(np.sqrt(nearest[len(nearest) // 2]))
