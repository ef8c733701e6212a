"""Which of a scan's objects are true ones. `sct eval` and benchmarks/drives.py share these rules."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sct_ros.geometry.boxes import Box
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.labels import PEOPLE

MIN_POINTS = 10  # a true object with fewer does not count
VEHICLES = ("car", "van", "truck")  # one of these may be taken for another

_BOX_MARGIN = 0.1  # metres; labelled boxes are tight
_GROUND_LAYER = 0.2  # metres above a box's floor, in which points may be the ground's
_FORBIDDEN = 1e6  # the cost of a pair that may not be made


class Matching(NamedTuple):
    """The outcome of one scan. An object that is neither a hit nor a phantom is excused."""

    hits: np.ndarray  # (hits, 2): the row of a true object that counts, and that of the object that found it
    phantoms: np.ndarray  # (phantoms,): rows of objects
    similarity: np.ndarray  # (true objects, objects): 1 at the same centre, 0.5 at the limit of a hit, never under 0


def point_counts(boxes: Box, points: np.ndarray) -> np.ndarray:
    """(boxes,): how many of the (n, 3) points each box holds, without the ground at its floor."""
    counts = np.zeros(len(boxes.center), int)
    for row in range(len(counts)):
        box = boxes.take(row)
        near = points[np.abs(points[:, 0] - box.center[0]) <= np.linalg.norm(box.size) / 2 + 2 * _BOX_MARGIN]
        above_ground = box.local(near)[:, 2] > _GROUND_LAYER - box.size[2] / 2
        counts[row] = np.sum(box.contains(near, _BOX_MARGIN) & above_ground)
    return counts


def match(
    truth: LabelledBoxes, counted: np.ndarray, labels: np.ndarray, centers: np.ndarray, in_labelled_area: np.ndarray
) -> Matching:
    """Pair true objects with found ones, one to one.

    A pair is of one class, or of two vehicles. Seen from above, its centres are within 1 m for people, and for all
    else within 2 m or a third of the true length. An object without a pair is a phantom, unless it lies outside the
    labelled area or as near to a true object that does not count.

    Args:
        truth: the true objects.
        counted: (true objects,) bool: which of them have to be found.
        labels: (objects,): the class of each found object.
        centers: (objects, 3), metres.
        in_labelled_area: (objects,) bool: whether a road user there would have a true box.
    """
    gap = np.linalg.norm(truth.box.local(centers)[..., :2], axis=2)  # (true objects, objects), metres
    limit = np.where(np.isin(truth.label, PEOPLE), 1, np.maximum(2, truth.box.size[:, 0] / 3))[:, None]
    near = gap <= limit
    alike = _kinds(truth.label)[:, None] == _kinds(labels)
    allowed = near & alike
    pairs = np.column_stack(linear_sum_assignment(np.where(allowed, gap, _FORBIDDEN)))
    pairs = pairs[allowed[pairs[:, 0], pairs[:, 1]]]

    unpaired = ~np.isin(np.arange(len(centers)), pairs[:, 1])
    phantoms = np.flatnonzero(unpaired & in_labelled_area & ~near[~counted].any(0))
    return Matching(pairs[counted[pairs[:, 0]]], phantoms, alike * np.maximum(1 - gap / (2 * limit), 0))


def _kinds(labels: np.ndarray) -> np.ndarray:
    return np.where(np.isin(labels, VEHICLES), VEHICLES[0], labels)
