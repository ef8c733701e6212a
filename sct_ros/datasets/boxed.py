"""The labels of clusters, from labelled boxes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sct_ros.datasets.labels import MAJORITY
from sct_ros.datasets.segmented import Example, ground_under
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.clusters import Clusters
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.labels import BACKGROUND, NO_TRUTH
from sct_ros.scan import Scan

_MARGIN = 0.15  # metres by which a box is widened, since labelled boxes are tight
_MOST_TILT = np.radians(20)  # an object set holds level boxes only


class LevelCut(NamedTuple):
    """All that the node would judge of a scan, with z up and the sensor at the origin."""

    clusters: Clusters
    height: np.ndarray  # (points,): metres above the ground, or NaN
    axes: np.ndarray  # (3, 3): the columns are its x, y and z in the cloud's frame
    sensor: np.ndarray  # (3,): its origin in the cloud's frame


Cutter = Callable[[Scan], LevelCut]  # the segmenter lies above the importers in the layers


class ClusterTruth(NamedTuple):
    """One row for each cluster."""

    label: np.ndarray  # NO_TRUTH where it is not known
    box: Box  # NaN where it has none


def cluster_truth(clusters: Clusters, boxes: LabelledBoxes) -> ClusterTruth:
    """A cluster takes the box that holds most of it, and is background if next to none of it is in any box."""
    objects = boxes.objects()
    owner, share = _fullest_box(clusters, objects.box)
    _, share_in_regions = _fullest_box(clusters, boxes.regions())
    owned = share >= MAJORITY
    label = np.full(len(clusters), NO_TRUTH, object)
    label[np.maximum(share, share_in_regions) < 1 - MAJORITY] = BACKGROUND
    label[owned] = objects.label[owner[owned]]

    count = len(clusters)
    box = Box(np.full((count, 3), np.nan), np.full((count, 3, 3), np.nan), np.full((count, 3), np.nan))
    for values, true_values in zip(box, objects.box, strict=True):
        values[owned] = true_values[owner[owned]]
    return ClusterTruth(label.astype(str), box)


def examples_from_boxes(cut: LevelCut, boxes: LabelledBoxes, reach: float, group: str) -> Iterator[Example]:
    """The clusters of one scan whose class is known.

    Args:
        cut: the scan's clusters.
        boxes: in the cloud's frame.
        reach: metres from the sensor, within which every object has a box. Nothing beyond is taken for background.
        group: for every example.
    """
    truth = cluster_truth(cut.clusters, boxes.in_frame(cut.axes, cut.sensor))
    heights = cut.clusters.unpack(cut.height)
    for row, (points, label) in enumerate(zip(cut.clusters.split(), truth.label.tolist(), strict=True)):
        if label == NO_TRUTH or len(points) < MIN_POINTS:
            continue
        if label != BACKGROUND or np.linalg.norm(points.mean(0)) <= reach:
            yield Example(points, label, _level_box(truth.box.take(row)), group, ground_under(points, heights[row]))


def _fullest_box(clusters: Clusters, boxes: Box) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster, the box that holds most of it and the share that it holds. Of equal boxes, the smallest."""
    owner = np.zeros(len(clusters), np.intp)
    best_share = np.zeros(len(clusters))
    if not len(clusters):
        return owner, best_share
    low, high = clusters.bounds()
    for index in np.argsort(boxes.size.prod(1), kind="stable"):
        box = boxes.take(index)
        reach = np.linalg.norm(box.size) / 2 + 2 * _MARGIN
        rows = np.flatnonzero(((low < box.center + reach) & (high > box.center - reach)).all(1))
        if not len(rows):
            continue
        near = clusters.take(rows)
        share = near.mean(box.contains(near.xyz.T, _MARGIN).astype(float))
        owner[rows[share > best_share[rows]]] = index
        best_share[rows] = np.maximum(best_share[rows], share)
    return owner, best_share


def _level_box(box: Box) -> np.ndarray | None:
    """(7,) centre, size and yaw; None for a box that is unknown or far from level."""
    if not box.rotation[2, 2] >= np.cos(_MOST_TILT):
        return None
    return np.array([*box.center, *box.size, np.arctan2(box.rotation[1, 0], box.rotation[0, 0])])
