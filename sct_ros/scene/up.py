"""Which way is up, from a scan's clusters, and steadied over time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import unit
from sct_ros.results import Results, Trust

AGREEMENT = np.cos(np.radians(20))  # two directions are the same answer if their dot product passes this

_UNTRUSTED_VOTE = 0.3  # the weight of an orientation that is not trusted, beside one that is
_MIN_MARGIN = 1.5  # votes by which a direction must lead its best rival
_MIN_MARGIN_IF_FLAT = 0.4  # the same where the scene's shape leaves only the sign open
_OFF_AXIS_VOTE = 0.1  # the weight of a vote against a flat scene's axis
_MOST_CONFIDENCE = 8.0  # votes; a scan with more than this against the estimate replaces it at once
_PLAIN_CONFIDENCE = 3.0  # votes from which the estimate can contradict a given up
_CONTRADICTING_DEGREES = 25  # steeper than any road

# A scene is flat if it has this many clusters, and is this wide in metres and this thin beside its width.
_FLAT_CLUSTERS = 12
_FLAT_WIDTH = 2.0
_FLAT_RATIO = 0.25


class UpEstimate(NamedTuple):
    direction: np.ndarray  # (3,), of unit length, in the cloud's frame
    confidence: float  # in votes: one is worth a road user whose orientation is trusted


class Votes(NamedTuple):
    directions: np.ndarray  # (votes, 3), of unit length
    weights: np.ndarray  # (votes,), up to 1 for each road user

    @classmethod
    def of(cls, results: Results) -> Votes:
        """Each road user votes for its own up."""
        weights = results.is_road_user * results.score * results.up_probability
        weights = weights * np.where(results.trust == Trust.NONE, _UNTRUSTED_VOTE, 1)
        return cls(results.rotation[weights > 0, :, 2], weights[weights > 0])


def flat_axis(centroids: np.ndarray) -> np.ndarray | None:
    """The normal, of either sign, of the plane in which the (clusters, 3) centroids lie; None if they lie in none.

    Things stand on the ground, so a street is far wider than it is tall.
    """
    if len(centroids) < _FLAT_CLUSTERS:
        return None
    weights = np.full(len(centroids), 1 / len(centroids))
    for _ in range(3):  # each round gives less weight to what is far off the plane, such as the crowns of trees
        centred = centroids - weights @ centroids
        variances, axes = np.linalg.eigh((centred.T * weights) @ centred)
        weights = 1 / (0.5 + (centred @ axes[:, 0]) ** 2)
        weights /= weights.sum()
    is_flat = variances[1] > _FLAT_WIDTH**2 and variances[0] < _FLAT_RATIO**2 * variances[1]
    return axes[:, 0] if is_flat else None


def elect(votes: Votes, axis: np.ndarray | None) -> UpEstimate | None:
    """The mean of the largest group of votes that agree, or None if it does not clearly lead.

    `axis` is the scene's `flat_axis`. It keeps a few overturned vehicles from outvoting the street.
    """
    if not len(votes.weights):
        return None
    directions, weights = votes
    if axis is not None:
        weights = weights * np.where(np.abs(directions @ axis) > AGREEMENT, 1, _OFF_AXIS_VOTE)
    agreeing = directions @ directions.T > AGREEMENT  # (votes, votes)
    support = agreeing @ weights
    winners = agreeing[support.argmax()]
    rival_support = (agreeing @ (weights * ~winners))[~winners].max(initial=0)
    margin = support.max() - rival_support
    if margin < (_MIN_MARGIN if axis is None else _MIN_MARGIN_IF_FLAT):
        return None
    return UpEstimate(unit((weights * winners) @ directions), float(margin))


class UpFilter:
    """One sensor's up. Estimates that agree with it are averaged in; those that do not must first outweigh it."""

    def __init__(self) -> None:
        self.estimate: UpEstimate | None = None

    @property
    def direction(self) -> np.ndarray | None:
        return self.estimate.direction if self.estimate else None

    def contradiction(self, given: np.ndarray | None) -> tuple[str, ...]:
        """A warning, if the scans plainly show another up than the one that the user gave."""
        if given is None or self.estimate is None or self.estimate.confidence < _PLAIN_CONFIDENCE:
            return ()
        degrees = np.degrees(np.arccos(np.clip(given @ self.estimate.direction, -1, 1)))
        if degrees < _CONTRADICTING_DEGREES:
            return ()
        shown = ", ".join(f"{value:.2f}" for value in self.estimate.direction.round(2) + 0.0)
        return (
            f"the scans contradict the given up by {degrees:.0f}°: they show ({shown}). Mend it, or leave it unset.",
        )

    def turn(self, rotation: np.ndarray) -> None:
        """Follow the sensor: `rotation` takes a direction from the last scan's frame to this one's."""
        if self.estimate:
            self.estimate = self.estimate._replace(direction=rotation @ self.estimate.direction)

    def update(self, seen: UpEstimate | None) -> None:
        if seen is None:
            return
        known = self.estimate or UpEstimate(seen.direction, 0.0)
        if known.direction @ seen.direction > AGREEMENT:
            direction = unit(known.confidence * known.direction + seen.confidence * seen.direction)
            confidence = known.confidence + seen.confidence
        else:
            direction = known.direction if known.confidence > seen.confidence else seen.direction
            confidence = abs(known.confidence - seen.confidence)
        self.estimate = UpEstimate(direction, min(confidence, _MOST_CONFIDENCE))
