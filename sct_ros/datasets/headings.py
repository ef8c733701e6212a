"""Giving the upright shapes of a class one heading, without labels for it."""

import numpy as np

_CELLS = 10  # along each side of the cube round the unit sphere
_ROUNDS = 20


def common_headings(shapes: list[np.ndarray], is_training: np.ndarray) -> np.ndarray:
    """(shapes,): how many quarter turns about z make each shape most like the mean of the training shapes.

    The mean and the turns are found in alternation, on coarse grids of the points' density.

    Args:
        shapes: (n, 3) points of one class, z up, centred and in the unit sphere.
        is_training: (shapes,): which of them make up the mean. If none does, all do.
    """
    bounds = [(-1, 1)] * 3
    grids = np.sqrt([np.histogramdd(points, _CELLS, bounds)[0] / len(points) for points in shapes])
    turned = np.stack([np.rot90(grids, turns, axes=(1, 2)).reshape(len(shapes), -1) for turns in range(4)], 1)
    members = np.flatnonzero(is_training) if is_training.any() else np.arange(len(shapes))
    turns = np.zeros(len(shapes), np.intp)
    for _ in range(_ROUNDS):
        mean = turned[members, turns[members]].mean(0)
        turns = (turned @ mean).argmax(1)
    return turns
