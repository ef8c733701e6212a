"""Scoring weights on the validation sets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import Tally
from sct_ros.evaluation.scoring import Truth, observe, posed
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import random_turns
from sct_ros.labels import BACKGROUND
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.training.recipe import Recipe

Figures = dict[str, dict[str, float]]  # by the set's path, then by name

_REPORTED = (
    "accuracy",
    "macro_f1",
    "heading_within_10",
    "part_miou",
    "axis_error_mean",
    "up_error_median",
    "false_alarms",
    "road_users_missed",
)


class ValidationSet(NamedTuple):
    clusters: Clusters
    truth: Truth


def validation_sets(recipe: Recipe, sets: Mapping[str, ObjectSet]) -> dict[str, ValidationSet]:
    """By path. The objects are turned as in training, and alike at every validation."""
    rng = np.random.default_rng(0)
    turned = {}
    for path in recipe.validate:
        turns = random_turns(rng, len(sets[path]), recipe.turning)
        turned[path] = ValidationSet(*posed(sets[path], recipe.architecture, turns))
    return turned


def score(recognizer: Recognizer, sets: Mapping[str, ValidationSet]) -> Figures:
    """Those of the main figures that each set's truth allows."""
    figures = {}
    for path, (clusters, truth) in sets.items():
        tally = Tally()
        tally.add(observe(clusters, recognizer.recognize(clusters), truth, recognizer.manifest.architecture))
        found = tally.figures()
        figures[path] = {name: found[name] for name in _REPORTED if name in found}
    return figures


def merit(figures: Figures, sets: Mapping[str, ValidationSet], labels: tuple[str, ...]) -> float:
    """The one number by which weights are chosen: a sum of percentages for classes, headings and parts."""
    class_figure = "macro_f1" if BACKGROUND in labels else "accuracy"  # background would swamp an accuracy
    names = (class_figure, "heading_within_10", "part_miou")
    sums = [sum(figures[path].get(name, 0) for name in names) for path in sets]
    return float(np.average(sums, weights=[len(objects.clusters) for objects in sets.values()]))
