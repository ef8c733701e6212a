"""From tracked objects back to a result for each cluster."""

from dataclasses import replace

import numpy as np

from sct_ros.bundle.manifest import Architecture
from sct_ros.geometry.boxes import Box
from sct_ros.labels import BACKGROUND
from sct_ros.results import UNKNOWN_ID, Results
from sct_ros.scene.overlap import ClusterIndex
from sct_ros.tracks import Tracks


def relabelled(results: Results, index: ClusterIndex, tracks: Tracks, architecture: Architecture) -> Results:
    """The clusters' own `results`, brought into line with the objects.

    An object's largest cluster gets its whole result. A lesser fragment gets its class, in a box round its own points.
    A cluster that was taken for a road user but belongs to none becomes background.
    """
    owner = _owners(results, index, tracks)
    owned = np.flatnonzero(owner >= 0)
    by_count = owned[np.argsort(-index.clusters.counts[owned], kind="stable")]
    largest = by_count[np.unique(owner[by_count], return_index=True)[1]]
    fragments = np.setdiff1d(owned, largest, assume_unique=True)
    rejected = np.flatnonzero(results.is_road_user & (owner < 0))

    rows = np.concatenate([fragments, rejected])
    without_pose = Results.join([tracks.results.take(owner[fragments]), _as_background(results.take(rejected))])
    results = results.with_rows(rows, _enclosing(without_pose, index, rows))
    results = results.with_rows(largest, tracks.results.take(owner[largest]))
    if results.parts is None:
        return results
    class_id = index.clusters.spread(np.minimum(results.class_id, len(results.labels) - 1))
    return replace(results, parts=results.parts * np.array(architecture.part_table())[class_id, results.parts])


def _owners(results: Results, index: ClusterIndex, tracks: Tracks) -> np.ndarray:
    """(clusters,): the object's row, or -1. A wall from which a person's points were taken stays a wall."""
    owner = np.full(len(results), -1)
    boxes = tracks.results.boxes
    belongs = index.covered(boxes) | (results.is_road_user & boxes.contains(results.center, margin=0.5))
    for row, cluster_rows in enumerate(tracks.cluster_rows):
        owner[cluster_rows[belongs[row, cluster_rows]]] = row
    return owner


def _as_background(results: Results) -> Results:
    """Where the scene has overruled the model, the odds of a road user are cut to under even."""
    if BACKGROUND not in results.labels:
        return replace(results, class_id=np.full(len(results), UNKNOWN_ID, np.uint8))
    probability = results.road_user_probability.clip(1e-6, 1 - 1e-6)
    background = replace(results, class_id=np.full(len(results), results.labels.index(BACKGROUND), np.uint8))
    return background.with_odds(np.where(probability > 0.5, 1 - probability, 1))


def _enclosing(results: Results, index: ClusterIndex, rows: np.ndarray) -> Results:
    """The classes of `results`, with no trusted orientation, in boxes round the points of the clusters `rows`."""
    box = Box.enclosing(index.clusters.take(rows), results.rotation)
    return replace(
        Results.blank(results.labels, len(rows)),
        class_id=results.class_id,
        score=results.score,
        probabilities=results.probabilities,
        rotation=box.rotation,
        center=box.center,
        size=box.size,
        center_sigma=0.05 + box.size.max(1) / 4,
    )
