"""From the results of clusters to one detection for each road user."""

from collections.abc import Callable

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scene.detections import PERSON_LENGTH, Detections
from sct_ros.scene.overlap import ClusterIndex, holds_centres

Judge = Callable[[Clusters], Results]

_WORTH_JUDGING = 0.1  # the share of an object's points that its lesser fragments must have for it to be judged again
_REJECTED_ODDS = 0.2  # the factor on a road user's odds if it looks like background together with its fragments
_SEARCH_ODDS = 0.12  # the same for points that a box has cut out, which flatters them


def merge_fragments(index: ClusterIndex, results: Results, overturned: np.ndarray, judge: Judge) -> Detections:
    """Each road user's box takes in the clusters that it covers, and their points are judged again as one."""
    leaders, groups = _group(index, results)
    counts = index.clusters.counts
    point_count = np.array([counts[group].sum() for group in groups], np.intp)
    point_sum = np.array([counts[group] @ index.centroids[group] for group in groups]).reshape(-1, 3)

    merged = results.take(leaders)
    fragmented = np.flatnonzero((counts[leaders] < (1 - _WORTH_JUDGING) * point_count) & ~overturned[leaders])
    if len(fragmented):
        fragments = index.clusters.take(np.concatenate([groups[row] for row in fragmented]))
        merged = _rejudged(merged, fragmented, judge(Clusters(fragments.xyz, point_count[fragmented])))
    return Detections(merged, point_count, point_sum / point_count[:, None], overturned[leaders], groups)


def search(index: ClusterIndex, judge: Judge, boxes: Box) -> Detections:
    """Judge the points in each box, whichever clusters they were put in. An empty box gives an unknown result."""
    crops, cluster_rows = index.crops(boxes)
    results = judge(crops).with_odds(np.full(len(crops), _SEARCH_ODDS))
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
    covered = index.covered(boxes)  # (users, clusters)

    # A person who stands beside a car, or beside another person, is no fragment of it. Its driver is.
    people = users[boxes.size[:, 0] < PERSON_LENGTH]
    covered[:, people] &= holds_centres(boxes, results.center[people])

    free = np.ones(len(index.clusters), bool)
    leaders = []
    groups = []
    for leader, own in zip(users.tolist(), covered, strict=True):
        if free[leader]:
            own[leader] = True
            group = np.flatnonzero(own & free)
            free[group] = False
            leaders.append(leader)
            groups.append(group)
    return np.array(leaders, np.intp), groups


def _rejudged(alone: Results, rows: np.ndarray, together: Results) -> Results:
    """The verdict on all of an object's points stands. If that is background, the box stays, with lower odds."""
    named = together.is_road_user
    odds = np.ones(len(alone))
    odds[rows[~named]] = _REJECTED_ODDS
    return alone.with_odds(odds).with_rows(rows[named], together.take(named))
