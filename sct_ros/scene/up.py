"""Which way is up, from a scan's clusters, and steadied over time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Floats2D, kernel
from sct_ros.geometry.rotations import unit
from sct_ros.geometry.vectors import (
    ZERO,
    Axes,
    Vector,
    column,
    dot,
    minus,
    plus,
    plus_outer,
    principal_axes,
    scaled,
    scaled_axes,
    store,
    vector,
)
from sct_ros.results import NO_TRUST, ResultRecords, Results, is_road_user

Z_UP = np.array([0.0, 0.0, 1.0])  # where nothing tells which way is up
AGREEMENT = np.cos(np.radians(20))  # two directions are the same answer if their dot product passes this

_MOST_VOTES = 500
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


def flat_axis(centroids: np.ndarray) -> np.ndarray | None:
    """The normal, of either sign, of the plane in which the (clusters, 3) centroids lie; None if they lie in none.

    Things stand on the ground, so a street is far wider than it is tall.
    """
    if len(centroids) < _FLAT_CLUSTERS:
        return None
    variances, axes = _robust_axes(centroids)
    is_flat = variances[1] > _FLAT_WIDTH**2 and variances[0] < _FLAT_RATIO**2 * variances[1]
    return np.array(axes[0]) if is_flat else None


@kernel
def _robust_axes(centroids: Floats2D) -> tuple[Vector, Axes]:
    """`principal_axes`. Each round gives less weight to what is far off the plane, such as the crowns of trees."""
    middle = vector(centroids[0])
    variances, axes = ZERO, (ZERO, ZERO, ZERO)
    for _ in range(3):
        total = 0.0
        mean = ZERO
        moments = (ZERO, ZERO, ZERO)
        for centroid in centroids:
            offset = minus(vector(centroid), middle)
            weight = 1 / (0.5 + dot(offset, axes[0]) ** 2)
            total += weight
            mean = plus(mean, scaled(offset, weight))
            moments = plus_outer(moments, offset, weight)
        mean = scaled(mean, 1 / total)
        middle = plus(middle, mean)
        variances, axes = principal_axes(plus_outer(scaled_axes(moments, 1 / total), mean, -1.0))
    return variances, axes


def elect(results: Results, axis: np.ndarray | None) -> UpEstimate | None:
    """Each road user votes for its own up. The mean of the largest group that agrees wins, if it clearly leads.

    `axis` is the scene's `flat_axis`. It keeps a few overturned vehicles from outvoting the street.
    """
    directions, weights = _votes(results.records, results.background_id, np.zeros(3) if axis is None else axis)
    if not len(weights):
        return None
    agreeing = directions @ directions.T > AGREEMENT  # (votes, votes)
    support = agreeing @ weights
    winners = agreeing[support.argmax()]
    rival_support = (agreeing @ (weights * ~winners))[~winners].max(initial=0)
    margin = support.max() - rival_support
    if margin < (_MIN_MARGIN if axis is None else _MIN_MARGIN_IF_FLAT):
        return None
    return UpEstimate(unit((weights * winners) @ directions), float(margin))


@kernel
def _votes(results: ResultRecords, background_id: int, axis: Floats) -> tuple[np.ndarray, np.ndarray]:
    """(votes, 3) unit vectors, and their weights of up to 1. `axis` is zero if the scene has none."""
    directions = np.empty((min(len(results), _MOST_VOTES), 3))
    weights = np.empty(len(directions))
    count = 0
    for result in results:
        if not is_road_user(result.class_id, background_id) or result.up_probability == 0 or count == _MOST_VOTES:
            continue
        own_up = column(result.rotation, 2)
        store(directions[count], own_up)
        weights[count] = result.score * result.up_probability
        if result.trust == NO_TRUST:
            weights[count] *= _UNTRUSTED_VOTE
        if dot(vector(axis), vector(axis)) > 0 and abs(dot(own_up, vector(axis))) <= AGREEMENT:
            weights[count] *= _OFF_AXIS_VOTE
        count += 1
    return directions[:count], weights[:count]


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
