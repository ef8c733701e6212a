"""Cutting road users out of the clusters that hold more than one thing."""

import numpy as np

from sct_ros.compiled import Integers, Mask, kernel
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.results import Results
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.detections import is_vehicle
from sct_ros.scene.merging import Judge
from sct_ros.scene.proposals import Proposals

# Many pieces of a hedge or a fence look a little like a person, so a piece needs better odds than a cluster.
# These are natural logarithms of the odds of its class.
_NEEDED = 1.2
_PER_CONTACT = 2.5  # more for a piece that no valley parts from the rest
_PER_METRE_SHORT = 3.0  # more for one whose top is under an adult's shoulders
_IF_SPARSE = 1.0  # more for one with few points
_IF_VEHICLE = 0.6  # more for one of a vehicle's size
_HOPELESS = 2.5  # a piece that would need more is not judged
_IF_NO_GROUND = 0.7  # more for all where the ground was not seen, since the model then has less to go on

_SHOULDERS = 1.4  # metres above the ground
_SPARSE = 20  # points
_SURE = 0.8  # the score of a whole cluster
_FREE = 0.25  # the contact under which a piece stands free


def worth_judging(proposals: Proposals) -> Proposals:
    return proposals.take((_needed_odds(proposals) < _HOPELESS).nonzero()[0])


def split(whole: Candidates, proposals: Proposals, verdicts: Results, ground_seen: bool, judge: Judge) -> Candidates:
    """With pieces in place of the clusters that hold a road user beside something else. What is overturned stays whole.

    Args:
        whole: all of a scan's clusters.
        proposals: pieces of them.
        verdicts: a row for each piece.
        ground_seen: whether the model was told the pieces' heights.
        judge: for what is left of the clusters that are cut.
    """
    needed = _needed_odds(proposals) + _IF_NO_GROUND * (not ground_seen)
    accepted = _accepted(proposals, verdicts, whole.results, needed) & ~whole.overturned[proposals.pieces.parent]
    (rows,) = accepted.nonzero()
    if not len(rows):
        return whole
    pieces = proposals.pieces
    best_first = rows[(-verdicts.score[rows]).argsort(kind="stable")]
    chosen, taken = _disjoint(pieces.index, pieces.clusters.summaries, best_first, whole.clusters.xyz.shape[1])

    is_cut = np.zeros(len(whole.clusters), bool)
    is_cut[pieces.parent[chosen]] = True
    (uncut,) = (~is_cut).nonzero()
    rest_index, rest_counts, rest_parents = _rest(whole.clusters.summaries, is_cut, taken)
    rest = Clusters(whole.clusters.xyz.take(rest_index, axis=1), rest_counts)
    cut_out = pieces.take(chosen)
    results = [
        whole.results.take_clusters(uncut, whole.clusters),
        verdicts.take_clusters(chosen, pieces.clusters),
        judge(rest),
    ]
    source = np.concatenate([uncut, cut_out.parent, rest_parents])
    return Candidates(
        Clusters.join([whole.clusters.take(uncut), cut_out.clusters, rest]),
        Results.join(results),
        whole.overturned[source],
        source,
        point_source=np.concatenate([whole.clusters.index(uncut), cut_out.index, rest_index]),
    )


def _accepted(proposals: Proposals, verdicts: Results, wholes: Results, needed: np.ndarray) -> np.ndarray:
    """(pieces,): which reach the `needed` log odds, and beat their whole cluster."""
    parent = proposals.pieces.parent
    of_vehicle = is_vehicle(wholes)[parent]
    of_person = wholes.is_road_user[parent] & ~of_vehicle
    vehicle = is_vehicle(verdicts)
    fitting = verdicts.is_road_user & np.where(proposals.person_sized, ~vehicle, vehicle & ~of_vehicle)
    accepted = fitting & (verdicts.score > 1 / (1 + np.exp(-needed)))

    # A cyclist's body looks like a pedestrian, so a whole person gives way only to two, or to a better and freer one.
    several = np.bincount(parent, accepted)[parent] >= 2
    whole_score = wholes.score[parent]
    better = (verdicts.score > whole_score) & (proposals.contact < _FREE)
    return accepted & (~of_person | several | better | (whole_score < _SURE))


def _needed_odds(proposals: Proposals) -> np.ndarray:
    """The logarithm of the odds at which each piece is believed."""
    return (
        _NEEDED
        + _PER_CONTACT * proposals.contact
        + np.where(proposals.person_sized, _PER_METRE_SHORT * np.maximum(_SHOULDERS - proposals.top, 0), _IF_VEHICLE)
        + _IF_SPARSE * (proposals.pieces.clusters.counts < _SPARSE)
    )


@kernel
def _disjoint(index: Integers, pieces: Summaries, rows: Integers, point_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the pieces `rows`, those that share no point with an earlier one; and which of the scan's points they take."""
    taken = np.zeros(point_count, np.bool_)
    kept = np.empty(len(rows), np.int64)
    count = 0
    for row in rows:
        members = index[pieces[row].start : pieces[row].start + pieces[row].count]
        is_free = True
        for point in members:
            is_free &= not taken[point]
        if is_free:
            for point in members:
                taken[point] = True
            kept[count] = row
            count += 1
    return kept[:count], taken


@kernel
def _rest(clusters: Summaries, is_cut: Mask, taken: Mask) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What is left of the clusters that are cut: its points, how many each has, and the cluster's row."""
    index = np.empty(len(taken) + 1, np.int64)
    counts = np.empty(len(clusters), np.int64)
    parents = np.empty(len(clusters), np.int64)
    points = count = 0
    for row, cluster in enumerate(clusters):
        if not is_cut[row]:
            continue
        before = points
        for point in range(cluster.start, cluster.start + cluster.count):
            index[points] = point
            points += not taken[point]
        if points > before:
            counts[count] = points - before
            parents[count] = row
            count += 1
    return index[:points], counts[:count], parents[:count]
