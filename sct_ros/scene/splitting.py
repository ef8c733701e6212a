"""Cutting road users out of the clusters that hold more than one thing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scene.detections import PERSON_LENGTH
from sct_ros.scene.proposals import Pieces, Proposals, pieces_of, propose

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


class Split(NamedTuple):
    """What takes the place of the clusters that were split: all their points, each in just one piece."""

    pieces: Pieces
    results: Results  # a row for each piece


def split(
    clusters: Clusters,
    results: Results,
    up: np.ndarray,
    recognize: Callable[[Pieces], Results],
    height: np.ndarray | None = None,
) -> Split | None:
    """Cut out the road users that share a cluster with something else. None if there are none.

    Args:
        clusters: all of a scan's, with finite points.
        results: what the recognizer says of each as a whole.
        up: (3,), of unit length.
        recognize: judges pieces; called at most twice.
        height: (points,) metres above the ground, if the ground was seen.

    Example:
        >>> cut = split(clusters, results, up, lambda pieces: recognizer.recognize(pieces.clusters, up))
        >>> replaced = np.unique(cut.pieces.parent)
    """
    proposals = propose(clusters, up, height)
    proposals = proposals.take(np.flatnonzero(_needed_odds(proposals) < _HOPELESS))
    if not len(proposals.top):
        return None
    verdicts = recognize(proposals.pieces)
    needed = _needed_odds(proposals) + _IF_NO_GROUND * (height is None)
    rows = _choose(proposals, verdicts, results, needed)
    if not len(rows):
        return None
    chosen = proposals.pieces.take(rows)
    chosen_results = verdicts.take(rows, proposals.pieces.clusters.index(rows))
    rest = _rest(clusters, chosen)
    if not len(rest.parent):
        return Split(chosen, chosen_results)
    index = np.concatenate([chosen.index, rest.index])
    counts = np.concatenate([chosen.clusters.counts, rest.clusters.counts])
    return Split(pieces_of(clusters, index, counts), Results.join([chosen_results, recognize(rest)]))


def _choose(proposals: Proposals, verdicts: Results, wholes: Results, needed: np.ndarray) -> np.ndarray:
    """The rows of the proposals that reach the `needed` log odds, and beat their whole cluster."""
    parent = proposals.pieces.parent
    of_vehicle = _is_vehicle(wholes)[parent]
    of_person = wholes.is_road_user[parent] & ~of_vehicle
    vehicle = _is_vehicle(verdicts)
    fitting = verdicts.is_road_user & np.where(proposals.person_sized, ~vehicle, vehicle & ~of_vehicle)
    accepted = fitting & (verdicts.score > 1 / (1 + np.exp(-needed)))

    # A cyclist's body looks like a pedestrian, so a whole person gives way only to two, or to a better and freer one.
    several = np.bincount(parent, accepted)[parent] >= 2
    better = (verdicts.score > wholes.score[parent]) & (proposals.contact < _FREE)
    accepted &= ~of_person | several | better | (wholes.score[parent] < _SURE)
    return _disjoint(proposals.pieces, np.flatnonzero(accepted), verdicts.score)


def _needed_odds(proposals: Proposals) -> np.ndarray:
    """The logarithm of the odds at which each piece is believed."""
    return (
        _NEEDED
        + _PER_CONTACT * proposals.contact
        + _PER_METRE_SHORT * np.maximum(_SHOULDERS - proposals.top, 0) * proposals.person_sized
        + _IF_SPARSE * (proposals.pieces.clusters.counts < _SPARSE)
        + _IF_VEHICLE * ~proposals.person_sized
    )


def _is_vehicle(results: Results) -> np.ndarray:
    return results.is_road_user & (results.size[:, 0] > PERSON_LENGTH)


def _disjoint(pieces: Pieces, rows: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Of the pieces `rows`, those that share no point with a better one."""
    members = pieces.clusters.unpack(pieces.index)
    taken = np.zeros(pieces.index.max() + 1, bool)
    kept = []
    for row in rows[np.argsort(-score[rows], kind="stable")]:
        if not taken[members[row]].any():
            taken[members[row]] = True
            kept.append(row)
    return np.array(kept, np.intp)


def _rest(clusters: Clusters, chosen: Pieces) -> Pieces:
    """What is left of each cluster that the chosen pieces were cut from."""
    left = clusters.spread(np.isin(np.arange(len(clusters)), chosen.parent))
    left[chosen.index] = False
    counts = clusters.count(left)
    return pieces_of(clusters, np.flatnonzero(left), counts[counts > 0])
