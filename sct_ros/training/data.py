"""The object sets that a recipe names."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet, has_box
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


def summarise_classes(sets: Sequence[ObjectSet]) -> dict[str, ClassSummary]:
    """By label, for the classes that have objects. One with boxes is measured by those, not by its points."""
    label = np.concatenate([objects.label for objects in sets])
    box = np.concatenate([objects.box for objects in sets])
    extent = np.concatenate([np.ptp(objects.clusters.bounds(), axis=0) for objects in sets])
    boxed = has_box(box)
    sides = np.sort(np.where(boxed[:, None], box[:, 3:6], extent), axis=1)
    diagonals = np.stack([np.linalg.norm(sides, axis=1), np.linalg.norm(sides[:, :2], axis=1)], axis=1)
    summaries = {}
    for name in np.unique(label).tolist():
        members = label == name
        has_boxes = bool(boxed[members].any())
        summaries[name] = ClassSummary(has_boxes, diagonals[members & boxed if has_boxes else members].max(0))
    return summaries


def fingerprint(objects: ObjectSet) -> str:
    """A hash of all that training reads of a set, however its file is stored. Checkpoints hold it."""
    digest = hashlib.sha256(repr((objects.label.tolist(), objects.part_names)).encode())
    digest.update(np.ascontiguousarray(objects.clusters.xyz, np.float64).data)
    digest.update(np.ascontiguousarray(objects.clusters.counts, np.int64).data)
    digest.update(np.ascontiguousarray(np.nan_to_num(objects.box), np.float64).data)
    if objects.parts is not None:
        digest.update(np.ascontiguousarray(objects.parts, np.int16).data)
    if "ground" in objects.extra:
        digest.update(np.ascontiguousarray(np.nan_to_num(objects.extra["ground"]), np.float64).data)
    return digest.hexdigest()
