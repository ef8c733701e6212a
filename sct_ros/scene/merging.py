"""From the results of clusters to one detection for each road user."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, Mask, kernel
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import plus, scaled, store, vector
from sct_ros.results import ResultRecords, Results, copy_result, is_road_user, scale_odds
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.detections import PERSON_LENGTH, VIEW, Detections
from sct_ros.scene.overlap import Crops, covers, grown, holds, interior, touches

Judge = Callable[[Clusters], Results]

_WORTH_JUDGING = 0.1  # the share of an object's points that its lesser fragments must have for it to be judged again
_LIKELY = 0.5  # the probability of a road user under which its box takes in no likelier one
_REJECTED_ODDS = 0.2  # the factor on a road user's odds if it looks like background together with its fragments
_SEARCH_ODDS = 0.12  # the same for points that a box has cut out, which flatters them


class Merged(NamedTuple):
    detections: Detections  # each with the result of the cluster that leads it
    fragmented: np.ndarray  # the rows of those that are worth judging again
    wholes: Clusters  # all the points of each of these


def merge_fragments(candidates: Candidates) -> Merged:
    """Each road user's box takes in the clusters that it covers. The best seen choose first."""
    clusters = candidates.clusters
    results = candidates.results
    (users,) = results.is_road_user.nonzero()
    quality = (results.road_user_probability * np.sqrt(clusters.counts))[users]
    users = users[(-quality).argsort(kind="stable")]
    leaders, views, links = _group(
        clusters.xyz, clusters.summaries, results.records, results.road_user_probability, candidates.overturned, users
    )

    point_count = views["point_count"]
    is_fragmented = (clusters.counts[leaders] < (1 - _WORTH_JUDGING) * point_count) & ~views["overturned"]
    fragments = clusters.take(links[is_fragmented[links[:, 0]], 1])
    detections = Detections(results.take(leaders), views, links)
    return Merged(detections, is_fragmented.nonzero()[0], Clusters(fragments.xyz, point_count[is_fragmented]))


def second_look(merged: Merged, crops: Crops, judge: Judge) -> tuple[Detections, Detections]:
    """The detections, with those in fragments judged whole; and a sighting for each crop. It takes one batch."""
    verdicts = judge(Clusters.join([merged.wholes, crops.clusters]))
    results = merged.detections.results.copy()
    _rejudge(
        results.records,
        results.probabilities,
        results.background_id,
        merged.fragmented,
        verdicts.records,
        verdicts.probabilities,
    )
    views = np.zeros(len(crops.clusters), VIEW)
    views["point_count"] = crops.clusters.counts
    views["centroid"] = crops.clusters.summaries["centroid"]
    found = verdicts.take(slice(len(merged.wholes), None)).with_odds(_SEARCH_ODDS)
    return merged.detections._replace(results=results), Detections(found, views, crops.links)


@kernel
def _group(
    xyz: Floats2D, clusters: Summaries, results: ResultRecords, road_user: Floats, overturned: Mask, users: Integers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cluster that leads each object, the objects' `VIEW`s, and their links to all their clusters.

    `road_user` is each cluster's probability of being one.
    """
    is_person = np.zeros(len(clusters), np.bool_)
    for row in users:
        is_person[row] = results[row].size[0] < PERSON_LENGTH
    taken = np.zeros(len(clusters), np.bool_)
    leaders = np.empty(len(users), np.int64)
    views = np.zeros(len(users), VIEW)
    links = np.empty((len(clusters), 2), np.int64)
    count = link_count = 0
    for leader in users:
        if taken[leader]:
            continue
        region = grown(results[leader])
        inside = interior(results[leader])
        view = views[count]
        point_sum = (0.0, 0.0, 0.0)
        for row, cluster in enumerate(clusters):
            if row != leader:
                if not touches(region, cluster) or taken[row] or not covers(region, xyz, cluster):
                    continue
                # A person who stands beside a car, or beside another person, is no fragment of it. Its driver is.
                if is_person[row] and not holds(inside, vector(results[row].center)):
                    continue
                if road_user[leader] < _LIKELY < road_user[row]:  # a wall that might be a truck must hide nobody
                    continue
            taken[row] = True
            links[link_count, 0] = count
            links[link_count, 1] = row
            link_count += 1
            view.point_count += cluster.count
            point_sum = plus(point_sum, scaled(vector(cluster.centroid), float(cluster.count)))
        store(view.centroid, scaled(point_sum, 1 / view.point_count))
        view.overturned = overturned[leader]
        leaders[count] = leader
        count += 1
    return leaders[:count], views[:count], links[:link_count]


@kernel
def _rejudge(
    results: ResultRecords,
    probabilities: Floats2D,
    background_id: int,
    rows: Integers,
    together: ResultRecords,
    together_probabilities: Floats2D,
) -> None:
    """The verdict on all of an object's points stands. If that is background, the box stays, with lower odds."""
    for place, row in enumerate(rows):
        if is_road_user(together[place].class_id, background_id):
            copy_result(results, probabilities, row, together[place], together_probabilities[place])
        else:
            scale_odds(results[row], probabilities[row], background_id, _REJECTED_ODDS)
