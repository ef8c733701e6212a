"""Setting results beside the truth."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import Observed
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, axis_angles
from sct_ros.labels import NO_TRUTH
from sct_ros.results import Results, Trust


class Truth(NamedTuple):
    """One row for each cluster, NaN where it is not known."""

    label: np.ndarray  # (rows,): class names, or NO_TRUTH
    rotation: np.ndarray  # (rows, 3, 3)
    center: np.ndarray  # (rows, 3), metres, in the cloud's frame
    size: np.ndarray  # (rows, 3), metres
    parts: np.ndarray | None = None  # (points,): the model's indices, or -1

    @classmethod
    def blank(cls, count: int) -> Truth:
        return cls(np.full(count, NO_TRUTH), np.full((count, 3, 3), np.nan), *np.full((2, count, 3), np.nan))


def posed(objects: ObjectSet, architecture: Architecture, turns: np.ndarray | None = None) -> tuple[Clusters, Truth]:
    """An object set with its truth, each object turned about the sensor if `turns` are given."""
    clusters = objects.clusters
    box = objects.box.astype(float)
    truth = Truth(objects.label, about_z(box[:, 6]), box[:, :3], box[:, 3:6], objects.parts_as(architecture.part_names))
    if turns is None:
        return clusters, truth
    turned = np.einsum("ijp,jp->ip", clusters.spread(turns.transpose(1, 2, 0)), clusters.xyz)
    center = (turns @ truth.center[:, :, None])[:, :, 0]
    return Clusters(turned, clusters.counts), truth._replace(rotation=turns @ truth.rotation, center=center)


def observe(clusters: Clusters, results: Results, truth: Truth, architecture: Architecture) -> Observed:
    angles = axis_angles(results.rotation, truth.rotation)
    return Observed(
        truth.label,
        results.label,
        results.score,
        fully_trusted=results.trust == Trust.FULL,
        heading_error=angles[:, 0],
        up_error=angles[:, 2],
        center_error=np.linalg.norm(results.center - truth.center, axis=1),
        size_error=np.abs(results.size - truth.size).mean(1),
        part_iou=_part_iou(clusters, results, truth, architecture),
        points=clusters.counts,
        range=np.linalg.norm(results.center, axis=1),
    )


def _part_iou(clusters: Clusters, results: Results, truth: Truth, architecture: Architecture) -> np.ndarray:
    """ShapeNetPart's measure: the mean IoU over the true class's parts, where one that neither side has counts as 1.

    The class is not given to the model, so one that it gets wrong costs its parts too.
    """
    iou = np.full(len(clusters), np.nan)
    if results.parts is None or truth.parts is None:
        return iou
    count = len(architecture.part_names)
    known = (truth.parts > 0) & (truth.parts < count)
    first_cell = clusters.spread(np.arange(len(clusters)) * count)[known]
    true_cell = first_cell + truth.parts[known]
    said_cell = first_cell + results.parts[known]

    def points_in(cells: np.ndarray) -> np.ndarray:
        """(clusters, parts)."""
        return np.bincount(cells, minlength=len(clusters) * count).reshape(-1, count)

    true_points = points_in(true_cell)
    both = points_in(true_cell[true_cell == said_cell])
    union = true_points + points_in(said_cell) - both
    each = np.where(union, both / np.maximum(union, 1), 1)
    for label, own in zip(architecture.labels, architecture.part_table(), strict=True):
        rows = (truth.label == label) & true_points.any(1)
        iou[rows] = each[rows][:, own].mean(1)
    return iou
