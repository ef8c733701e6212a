"""Resampling by rank of distance from the barycentre, which no pose or point order changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from sct_ros.compiled import Floats, Integers, Mask, kernel, subroutine

# Keys are ranked in steps of the largest, by a radix sort of so many digits.
KEY_STEPS = (1 << 27) - 1
_DIGITS = 4
_DIGIT_BITS = 7
_DIGIT_VALUES = 1 << _DIGIT_BITS
_FEW = 40  # up to so many are sorted faster by insertion
_INDEX_BITS = 32


@kernel
def rank(keys: Floats, counts: Integers, wanted: Mask) -> np.ndarray:
    """Point indices, cluster by cluster, by rising key, which is not negative. Only `wanted` clusters are sorted."""
    order = np.empty(len(keys), np.int64)
    spare = np.empty(len(keys), np.int64)
    places = np.empty(_DIGIT_VALUES, np.int64)
    stop = 0
    for row in range(len(counts)):
        start = stop
        stop += counts[row]
        own_keys = keys[start:stop]
        own_order = order[start:stop]
        if wanted[row]:
            largest = 1e-200
            for key in own_keys:
                largest = max(largest, key)
            steps = KEY_STEPS / largest
            for index in range(len(own_keys)):  # key and index share one integer
                own_order[index] = int(own_keys[index] * steps) << _INDEX_BITS | start + index
            _sort(own_order, spare[: counts[row]], places)
        for index in range(len(own_keys)):
            own_order[index] = own_order[index] & (1 << _INDEX_BITS) - 1 if wanted[row] else start + index
    return order


@subroutine
def _sort(values: np.ndarray, spare: np.ndarray, places: np.ndarray) -> None:
    """In place, by the bits above the index. Equal keys keep their order."""
    if len(values) <= _FEW:
        for index in range(1, len(values)):
            value = values[index]
            place = index
            while place > 0 and values[place - 1] > value:
                values[place] = values[place - 1]
                place -= 1
            values[place] = value
        return
    for digit in range(_DIGITS):
        shift = _INDEX_BITS + digit * _DIGIT_BITS
        places.fill(0)
        for value in values:
            places[value >> shift & _DIGIT_VALUES - 1] += 1
        before = 0
        for bucket in range(_DIGIT_VALUES):
            places[bucket], before = before, before + places[bucket]
        for value in values:
            bucket = value >> shift & _DIGIT_VALUES - 1
            spare[places[bucket]] = value
            places[bucket] += 1
        values, spare = spare, values


@kernel
def pick(order: Integers, starts: Integers, counts: Integers, size: int) -> np.ndarray:
    """(clusters, size) entries of `order`. A small cluster repeats its points; a large one favours its contour."""
    index = np.empty((len(counts), size), np.int64)
    for step in range(size):
        outward = 1 - (1 - step / (size - 1)) ** 1.5
        for row in range(len(counts)):
            count = counts[row]
            place = step * count // size if count <= size else step + int((count - size) * outward)
            index[row, step] = order[starts[row] + place]
    return index


def farthest_first(points: np.ndarray, count: int) -> np.ndarray:
    """An order for samples of shape (3, clusters, size) whose every start, up to `count`, is a farthest point sample.

    It begins with the last point, which is the farthest from the barycentre.
    """
    _, clusters, size = points.shape
    squared = np.einsum("icp,icp->cp", points, points)[None]
    ones = np.ones_like(squared)
    # A row of `left` times `right` gives the squared distances from that point to all of its sample.
    left = np.concatenate([-2 * points, ones, squared]).transpose(1, 2, 0)[:, :, None]
    right = np.concatenate([points, squared, ones]).transpose(1, 0, 2)

    rows = np.arange(clusters)
    nearest = np.full((clusters, size), np.inf, points.dtype)  # squared distance to the points chosen so far
    chosen = np.full(clusters, size - 1)
    order = np.empty((clusters, size), np.intp)
    for step in range(count):
        order[:, step] = chosen
        np.minimum(nearest, (left[rows, chosen] @ right)[:, 0], out=nearest)
        nearest[rows, chosen] = -np.inf
        chosen = nearest.argmax(1)
    order[:, count:] = np.nonzero(nearest > -np.inf)[1].reshape(clusters, -1)
    return order


def buckets(counts: np.ndarray, sizes: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
    """Each sample size in use, with the clusters for which it is the smallest that holds every point."""
    smaller = -1
    for size in sizes:
        fits = counts > smaller if size == sizes[-1] else (counts > smaller) & (counts <= size)
        (rows,) = fits.nonzero()
        if len(rows):
            yield size, rows
        smaller = size
