"""From the results of clusters to one detection for each road user."""

from collections.abc import Callable

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scene.detections import Detections
from sct_ros.scene.overlap import ClusterIndex

Judge = Callable[[Clusters], Results]

COVERED = 0.6  # the share of a cluster's points that a box must hold for the cluster to be a piece of that object
MARGIN = 0.35  # metres by which a box is grown to take in its fragments
_INTERIOR = -0.15  # metres by which it is shrunk to take in a road user of another kind, such as its driver
_OWN_KIND = 1.8  # two boxes whose longest sides differ by more than this factor hold different kinds of road user
_WORTH_JUDGING = 0.1  # the share of an object's points that its lesser fragments must have for it to be judged again


def merge_fragments(index: ClusterIndex, results: Results, overturned: np.ndarray, judge: Judge) -> Detections:
    """Each road user's box takes in the clusters that it covers, and their points are judged again as one."""
    seeds, groups = _group(index, results)
    counts = index.clusters.counts
    point_count = np.array([counts[group].sum() for group in groups], np.intp)
    centroid = np.array([counts[group] @ index.centroids[group] for group in groups]).reshape(-1, 3)

    seed_results = results.take(seeds)
    fragmented = np.flatnonzero((counts[seeds] < (1 - _WORTH_JUDGING) * point_count) & ~overturned[seeds])
    if len(fragmented):
        pieces = index.clusters.take(np.concatenate([groups[row] for row in fragmented]))
        together = judge(Clusters(pieces.xyz, point_count[fragmented]))
        seed_results = _with_better(seed_results, fragmented, together)
    return Detections(seed_results, point_count, centroid / point_count[:, None], overturned[seeds], groups)


def search(index: ClusterIndex, judge: Judge, boxes: Box) -> Detections:
    """Judge the points in each box, whichever clusters they were put in. An empty box gives an unknown result."""
    crops, cluster_rows = index.crops(boxes)
    results = judge(crops)
    filled = np.flatnonzero(crops.counts)
    centroid = boxes.center.copy()
    centroid[filled] = crops.take(filled).mean(crops.xyz).T
    return Detections(results, crops.counts, centroid, np.zeros(len(crops), bool), cluster_rows)


def _group(index: ClusterIndex, results: Results) -> tuple[np.ndarray, list[np.ndarray]]:
    """The cluster that leads each object, and all its clusters. The best seen choose first."""
    users = np.flatnonzero(results.is_road_user)
    quality = results.road_user_probability[users] * np.sqrt(index.clusters.counts[users])
    users = users[np.argsort(-quality, kind="stable")]
    boxes = results.boxes.take(users)
    covered = index.shares(boxes, MARGIN) >= COVERED  # (users, clusters)

    # A person who stands beside a car, or beside another person, is no fragment of it.
    length = results.size.max(1)
    separate = results.is_road_user & (results.score > 0.5) & (length < 2.2)
    covered &= ~separate | (index.shares(boxes, _INTERIOR) >= COVERED)
    # A small object leaves what is no road user alone, lest a pole beside it spoil its shape.
    covered &= (length[users, None] >= 2.2) | (index.shares(boxes, 0.1) >= COVERED)

    free = np.ones(len(index.clusters), bool)
    seeds = []
    groups = []
    for seed, own in zip(users.tolist(), covered, strict=True):
        if free[seed]:
            own[seed] = True
            group = np.flatnonzero(own & free)
            free[group] = False
            seeds.append(seed)
            groups.append(group)
    return np.array(seeds, np.intp), groups


def _with_better(alone: Results, rows: np.ndarray, together: Results) -> Results:
    """The verdict on all of an object's points stands. If that is background, the box stays, with less belief."""
    named = together.is_road_user
    odds = np.ones(len(alone))
    odds[rows[~named]] = 0.2
    return alone.with_odds(odds).with_rows(rows[named], together.take(named))
