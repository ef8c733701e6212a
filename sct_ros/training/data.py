"""The object sets that a recipe names."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import FileError, suggest
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.training.recipe import Recipe


class ClassSummary(NamedTuple):
    """What the training data holds of one class."""

    has_boxes: bool
    largest: np.ndarray  # (2,), metres: the most that an object measures corner to corner, and across its shorter sides


def load_sets(recipe: Recipe, folder: Path) -> dict[str, ObjectSet]:
    """The training and validation sets, by their paths in the recipe."""
    paths = dict.fromkeys([*recipe.validate, *(source.path for source in recipe.train)])
    return {path: _load_usable(folder / path, recipe.architecture) for path in paths}


def _load_usable(path: Path, architecture: Architecture) -> ObjectSet:
    """The objects of a set that a model could judge."""
    objects = ObjectSet.load(path)
    if unknown := sorted(set(objects.label.tolist()) - set(architecture.labels)):
        hint = suggest(unknown[0], architecture.labels)
        raise FileError(f"{path} has the label {unknown[0]!r}, which the recipe lacks. {hint}")
    finite = objects.clusters.finite()
    if finite is not None:
        objects = objects.keep(finite)
    usable = objects.clusters.counts >= MIN_POINTS
    if not usable.any():
        raise FileError(f"{path} has no object with {MIN_POINTS} finite points")
    return objects if usable.all() else objects.take(np.flatnonzero(usable))


def fingerprint(objects: ObjectSet) -> str:
    """A hash of all that training reads of a set, however its file is stored. Checkpoints hold it."""
    digest = hashlib.sha256(repr((objects.label.tolist(), objects.part_names)).encode())
    digest.update(np.ascontiguousarray(objects.clusters.xyz, np.float64).data)
    digest.update(np.ascontiguousarray(objects.clusters.counts, np.int64).data)
    digest.update(np.ascontiguousarray(np.nan_to_num(objects.box), np.float64).data)
    if objects.parts is not None:
        digest.update(np.ascontiguousarray(objects.parts, np.int16).data)
    return digest.hexdigest()


def has_box(box: np.ndarray) -> np.ndarray:
    """(objects,): which of the (objects, 7) boxes are known."""
    return np.isfinite(box).all(1) & (box[:, 3:6] > 0).all(1)
