"""Clusters and their boxes, thinned to what a picture needs, as plain data."""

from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import BACKGROUND, UNKNOWN
from sct_ros.results import Results


class Box(NamedTuple):
    label: str
    class_id: int
    center: list[float]
    axes: list[list[float]]  # forward, left and up, each half as long as the box
    trust: int


class View(NamedTuple):
    title: str
    points: list[list[float]]  # x, y, z and the class id, or -1 for what is no road user
    boxes: list[Box]


def view_of(
    title: str, clusters: Clusters, results: Results, rows: np.ndarray | None = None, most: int = 25_000
) -> View:
    rows = np.arange(len(clusters)) if rows is None else rows
    chosen, labels = clusters.take(rows), results.label
    named = (labels != BACKGROUND) & (labels != UNKNOWN)
    classes = chosen.spread(np.where(named, results.class_id.astype(int), -1)[rows])
    points = np.vstack([chosen.xyz, classes]).T[:: 1 + len(classes) // most]
    boxes = [
        Box(
            str(labels[row]),
            int(results.class_id[row]),
            results.center[row].tolist(),
            (results.rotation[row] * results.size[row] / 2).T.tolist(),
            int(results.trust[row]),
        )
        for row in rows[named[rows]]
    ]
    return View(title, points[np.isfinite(points).all(1)].round(2).tolist(), boxes)
