"""The peaks of the density of points, as seen from above, by persistence-based clustering (Chazal et al., 2013)."""

import math
from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Pairs, Singles, kernel
from sct_ros.geometry.cells import neighbours, root

_RADIUS = 0.22  # metres within which columns are neighbours
_SIGMA = 0.08  # metres: the width of the Gaussian that smooths the density
_VALLEY = 0.5  # of a peak's density; a peak with no valley under this is part of its higher neighbour


class Peaks(NamedTuple):
    of_column: np.ndarray  # (columns,): each one's peak, from 0
    contact: np.ndarray  # (peaks,): the density of its highest saddle over its own
    touching: np.ndarray  # (pairs, 2): peaks that are neighbours


def find_peaks(centres: np.ndarray, weights: np.ndarray) -> Peaks:
    """Of the smoothed density of columns with (columns, 2) `centres` in metres."""
    pairs = neighbours(centres, _RADIUS)
    density, saddles = _density(centres, weights, pairs)
    return Peaks(*_climb(density, pairs, saddles))


@kernel
def _density(centres: Floats2D, weights: Floats, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """That of each column, and about that halfway between each pair."""
    density = weights.copy()
    for index in range(len(density)):
        density[index] += 1e-9 * index  # no two are equal, so that no climb goes in a circle
    saddles = np.empty(len(pairs), np.float32)
    for pair in range(len(pairs)):
        first, second = pairs[pair, 0], pairs[pair, 1]
        squared_gap = (centres[first, 0] - centres[second, 0]) ** 2 + (centres[first, 1] - centres[second, 1]) ** 2
        halfway = math.exp(np.float32(squared_gap * (-1 / (8 * _SIGMA**2))))  # the Gaussian at half the gap
        density[first] += halfway**4 * weights[second]
        density[second] += halfway**4 * weights[first]
        saddles[pair] = halfway
    for pair in range(len(pairs)):
        saddles[pair] *= min(density[pairs[pair, 0]], density[pairs[pair, 1]])
    return density, saddles


@kernel
def _climb(density: Floats, pairs: Pairs, saddles: Singles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Peaks`. It uses up `pairs` and `saddles`.

    Each column climbs to a denser neighbour. Then each peak that no valley parts from a higher one joins that.
    """
    count = len(density)
    parent = np.arange(count)
    highest = np.empty(count, np.float32)  # of each column's saddles
    beyond = np.empty(count, np.int32)  # the column across that saddle
    left = len(pairs)  # that lie between two peaks
    valley = 0.0
    while True:
        highest.fill(0)
        for pair in range(left):
            first, second = pairs[pair, 0], pairs[pair, 1]
            lower = first if density[first] < density[second] else second
            is_higher = saddles[pair] > highest[lower]
            beyond[lower] = first + second - lower if is_higher else beyond[lower]
            highest[lower] = max(highest[lower], saddles[pair])
        climbs = 0
        for index in range(count):
            if highest[index] > valley * density[index]:
                parent[index] = beyond[index]
                climbs += 1
        if not climbs:
            break
        for index in range(count):
            parent[index] = root(parent, index)
        before = left
        left = 0
        for pair in range(before):
            first, second = parent[pairs[pair, 0]], parent[pairs[pair, 1]]
            pairs[left, 0] = first
            pairs[left, 1] = second
            saddles[left] = saddles[pair]
            left += first != second
        valley = _VALLEY

    number = np.empty(count, np.int64)
    peaks = 0
    for index in range(count):
        number[index] = peaks
        peaks += parent[index] == index
    contact = np.zeros(peaks)
    for pair in range(left):
        for end in range(2):
            peak = pairs[pair, end]
            contact[number[peak]] = max(contact[number[peak]], saddles[pair] / density[peak])
            pairs[pair, end] = number[peak]
    for index in range(count):
        parent[index] = number[parent[index]]
    return parent, contact, pairs[:left]
