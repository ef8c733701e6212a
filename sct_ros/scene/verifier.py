"""A second opinion on each road user of a raw scan, from what surrounds it.

The model sees an object's own points alone. The verifier, a small perceptron, also sees what became of the beams
around them, and which road users are near. It corrects the model's odds. `training/verifier.py` trains it, on
simulation alone, so it serves every model under any licence.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from sct_ros.bundle.archive import SHIPPED
from sct_ros.compiled import Floats, Floats2D, Record, kernel, subroutine
from sct_ros.geometry.vectors import column, dot, minus, norm, squared_gap, vector
from sct_ros.labels import BACKGROUND, STANDARD
from sct_ros.results import ResultRecords
from sct_ros.scene.detections import PERSON_LENGTH, Detections, Views, is_vehicle
from sct_ros.scene.range_image import RangeImage
from sct_ros.scene.sight_lines import FATES, ZONES, count_beams

SHIPPED_VERIFIER = SHIPPED / "verifier.npz"

_OWN = 9  # features of the sighting itself; the first is the model's log odds
_NEIGHBOURHOODS = (3.0, 7.0, 14.0)  # metres within which other road users are counted
_NEIGHBOUR_KINDS = 3  # vehicles, those of them that are parallel, and people
FEATURES = _OWN + len(_NEIGHBOURHOODS) * _NEIGHBOUR_KINDS + ZONES * FATES

_MOST_LOG_ODDS = 11.5
_SURE_LOG_ODDS = 3.0  # of a road user that counts as a neighbour
_PARALLEL = math.cos(math.radians(18))

# Real streets have more kinds of things than simulated ones. With few points all look alike, but with many, a thing
# that the model has never seen can get any verdict.
_NOVELTY_COST = 0.6  # log odds for each factor of e by which a sighting has more than a few points
_FEW_POINTS = 40
_MANY_POINTS = 300  # from which the cost stays the same
_LONG = 8.0  # metres. A longer vehicle is spared that cost, since it has many points at any range
_PERSON_SHARE = 0.5  # of the correction that a person gets: the model is less sure of real people than of simulated
_PERSON_COST = 0.5  # log odds, since real streets have fewer people

Verify = Callable[[Detections, RangeImage], Detections]


@dataclass(frozen=True, eq=False)
class Verifier:
    """Its layers have ReLU between them, and the last gives what is added to the model's log odds."""

    weights: list[np.ndarray]  # (inputs, outputs) each
    biases: list[np.ndarray]  # (outputs,) each

    def __call__(self, detections: Detections, image: RangeImage) -> Detections:
        """With new odds for the sightings that it knows about: upright ones of the standard classes."""
        views = detections.views.copy()
        views["verified"] = is_verifiable(detections)
        novelty = _NOVELTY_COST * np.log(views["point_count"].clip(_FEW_POINTS, _MANY_POINTS) / _FEW_POINTS)
        novelty *= detections.results.size[:, 0] < _LONG
        log_odds = np.clip(self.correction(features(detections, image)) - novelty, -20, 20)
        log_odds = np.where(is_vehicle(detections.results), log_odds, _PERSON_SHARE * log_odds - _PERSON_COST)
        results = detections.results.with_odds(np.exp(log_odds * views["verified"]))
        return Detections(results, views, detections.links)

    def correction(self, described: np.ndarray) -> np.ndarray:
        """(rows,) log odds, from (rows, FEATURES)."""
        hidden = described
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = np.maximum(hidden @ weight + bias, 0)
        return (hidden @ self.weights[-1] + self.biases[-1])[:, 0]

    def arrays(self) -> dict[str, np.ndarray]:
        """As its file holds them."""
        named = {f"weight_{layer}": weight for layer, weight in enumerate(self.weights)}
        return named | {f"bias_{layer}": bias for layer, bias in enumerate(self.biases)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Verifier:
        layers = range(len(arrays) // 2)
        return cls([arrays[f"weight_{layer}"] for layer in layers], [arrays[f"bias_{layer}"] for layer in layers])


@cache
def shipped_verifier() -> Verifier:
    with np.load(SHIPPED_VERIFIER) as file:
        return Verifier.from_arrays(dict(file))


def is_verifiable(detections: Detections) -> np.ndarray:
    """(rows,) bool."""
    results = detections.results
    is_known = _known_classes(results.labels).take(results.class_id, mode="clip")
    return is_known & results.has_pose & ~detections.views["overturned"]


def features(detections: Detections, image: RangeImage) -> np.ndarray:
    """(rows, FEATURES) float32, of which the first is the model's log odds."""
    results = detections.results
    own = _describe(results.records, results.road_user_probability, detections.views, image.sensor, image.axes)
    beams = count_beams(image, results)
    shares = beams / (beams.sum(2, keepdims=True) + 0.5)
    return np.concatenate([own, shares.reshape(-1, ZONES * FATES)], axis=1)


@cache
def _known_classes(labels: tuple[str, ...]) -> np.ndarray:
    """(classes + 1,): whether each is a standard road user, of a model that has background. The last is for unknown."""
    known = [BACKGROUND in labels and label in STANDARD and label != BACKGROUND for label in labels]
    return np.array([*known, False])


@kernel
def _describe(results: ResultRecords, road_user: Floats, views: Views, sensor: Floats, frame: Floats2D) -> np.ndarray:
    """The features of each sighting itself, and of its neighbours. `road_user` is each one's probability."""
    described = np.zeros((len(results), FEATURES - ZONES * FATES), np.float32)
    for row, result in enumerate(results):
        log_odds = math.log(max(road_user[row], 1e-12) / max(1 - road_user[row], 1e-12))
        sight = minus(vector(result.center), vector(sensor))
        distance = math.sqrt(max(dot(sight, sight) - dot(sight, column(frame, 2)) ** 2, 0.0))
        described[row, 0] = min(max(log_odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
        described[row, 1] = math.log(min(max(views[row].point_count, 1), 500)) - 4
        described[row, 2] = math.log(min(distance, 100.0) + 1) - 3
        for axis in range(3):
            described[row, 3 + axis] = math.log(result.size[axis] + 0.05)
        described[row, 6] = math.log(result.center_sigma + 0.01) + 1.5
        described[row, 7] = math.log(result.heading_sigma + 0.01) + 2
        described[row, 8] = abs(dot(sight, column(result.rotation, 0))) / (norm(sight) + 1e-6)  # 1 if seen end on

    for row, result in enumerate(results):
        for other in range(len(results)):
            if other != row and described[other, 0] > _SURE_LOG_ODDS:
                _count_neighbour(described[row, _OWN:], result, results[other])
        for place in range(_OWN, described.shape[1]):
            described[row, place] = math.log1p(min(described[row, place], 12.0))
    return described


@subroutine
def _count_neighbour(counts: np.ndarray, result: Record, other: Record) -> None:
    gap = squared_gap(vector(result.center), vector(other.center))
    for ring, reach in enumerate(_NEIGHBOURHOODS):
        if gap < reach * reach:
            is_vehicle = other.size[0] > PERSON_LENGTH
            is_parallel = abs(dot(column(result.rotation, 0), column(other.rotation, 0))) > _PARALLEL
            counts[_NEIGHBOUR_KINDS * ring] += is_vehicle
            counts[_NEIGHBOUR_KINDS * ring + 1] += is_vehicle and is_parallel
            counts[_NEIGHBOUR_KINDS * ring + 2] += not is_vehicle
