"""What importers need of a segmenter, which lies above them in the layers, and the object sets that they make."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sct_ros.datasets.labels import MAJORITY
from sct_ros.datasets.objects import ObjectSet
from sct_ros.geometry.boxes import Box

_BOX_MARGIN = 0.15  # metres; labelled boxes are tight, and leave out some of their object's points


class Cut(NamedTuple):
    """What a segmenter makes of a scan."""

    clusters: Sequence[np.ndarray]  # for each, the rows of its points; two may share points
    height: np.ndarray  # (n,): metres above the ground


Segment = Callable[[np.ndarray], Cut]  # takes (n, 3) points with z up


class Example(NamedTuple):
    """One row of an object set."""

    points: np.ndarray  # (n, 3), metres, with z up and the sensor at the origin
    label: str
    box: np.ndarray | None
    group: str
    ground: float  # the z of the ground under it


def object_set(examples: Sequence[Example]) -> ObjectSet:
    objects = ObjectSet.of([(example.points, example.label, example.box, example.group) for example in examples])
    return replace(objects, extra={"ground": np.array([example.ground for example in examples], np.float32)})


def ground_under(points: np.ndarray, heights: np.ndarray) -> float:
    """The z of the ground under (n, 3) points, whose heights above it are given."""
    return float(np.mean(points[:, 2] - heights))


def owning_box(points: np.ndarray, boxes: np.ndarray) -> tuple[int | None, bool]:
    """Which of the (boxes, 7) holds most of a cluster, if any; and whether the cluster is clear of them all."""
    shares = Box.from_yaw(boxes).contains(points, _BOX_MARGIN).mean(1)
    owner = int(shares.argmax()) if shares.max(initial=0) >= MAJORITY else None
    return owner, not shares.any()
