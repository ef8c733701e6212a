"""From object sets to batches, through the same CAT and resampling as inference."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from sct_ros.bundle.archive import Tensors
from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import FileError, suggest
from sct_ros.geometry.cat import FULL_COUNT, MIN_POINTS
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.sampling import buckets
from sct_ros.labels import BACKGROUND
from sct_ros.training.augment import NO_PART, augment
from sct_ros.training.recipe import Recipe

ROUND_TO = 16


def load_usable(path: Path, architecture: Architecture) -> ObjectSet:
    """The objects of a set that a model could judge."""
    objects = ObjectSet.load(path)
    for label in sorted(set(objects.label.tolist()) - set(architecture.labels)):
        raise FileError(
            f"{path} has the label {label!r}, which the recipe lacks. {suggest(label, architecture.labels)}"
        )
    finite = objects.clusters.finite()
    objects = objects if finite is None else objects.keep(finite)
    usable = objects.clusters.counts >= MIN_POINTS
    if not usable.any():
        raise FileError(f"{path} has no object with {MIN_POINTS} finite points")
    return objects if usable.all() else objects.take(np.flatnonzero(usable))


class Batches:
    """Batch `step` depends on the seed and the step alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, recipe: Recipe, data: Path) -> None:
        self._recipe = recipe
        architecture, rng = recipe.architecture, np.random.default_rng(recipe.schedule.seed)
        sets = [_thinned(rng, load_usable(data / source.path, architecture)) for source in recipe.train]
        self._clusters = Clusters.join([objects.clusters for objects in sets])
        self._parts = np.concatenate([_parts(objects, architecture) for objects in sets])
        self._box = np.concatenate([objects.box for objects in sets])
        self._label = np.array([architecture.labels.index(name) for objects in sets for name in objects.label])
        self._strength = np.repeat([source.augment for source in recipe.train], [len(objects) for objects in sets])
        chances = []
        for source, objects in zip(recipe.train, sets, strict=True):
            _, kind, counts = np.unique(objects.label, return_inverse=True, return_counts=True)
            weights = counts[kind] ** -float(source.balance)
            chances.append(source.share * weights / weights.sum())
        self._cumulative = np.cumsum(np.concatenate(chances))
        self._heading = np.array([recipe.schedule.heading_weights.get(name, 1.0) for name in architecture.labels])
        self._background = np.array(architecture.labels) == BACKGROUND

    @cached_property
    def largest(self) -> dict[str, np.ndarray]:
        """For each class, the most that an object measures corner to corner, and across its two shorter sides."""
        low, high = self._clusters.bounds()
        sides = np.sort(np.where(np.isnan(self._box[:, 3:6]), high - low, self._box[:, 3:6]), axis=1)
        diagonals = np.sqrt(np.cumsum(sides**2, axis=1))[:, :0:-1]
        labels, boxed = self._recipe.architecture.labels, np.isfinite(self._box[:, 3])
        measured = boxed | ~np.isin(self._label, self._label[boxed])  # by its points, only a class with no boxes
        return {labels[kind]: diagonals[measured & (self._label == kind)].max(0) for kind in np.unique(self._label)}

    def __call__(self, step: int, rank: int = 0, ranks: int = 1) -> Iterator[Tensors]:
        """One process's share of a batch, as a group of tensors for each sample size."""
        recipe, architecture = self._recipe, self._recipe.architecture
        rng = np.random.default_rng([recipe.schedule.seed, step])
        rows = np.searchsorted(self._cumulative, rng.random(recipe.schedule.batch) * self._cumulative[-1])
        label, box, parts = self._label[rows], self._box[rows], self._parts[self._clusters.index(rows)]
        examples = augment(
            rng,
            self._clusters.take(rows),
            parts,
            box,
            self._background[label],
            self._strength[rows],
            recipe.augmentation,
            recipe.turning,
        )
        clusters = Clusters(examples.clusters.xyz.astype(np.float64), examples.clusters.counts)
        canonical = architecture.canonicalize(clusters)
        unit = canonical.unit[:, None]
        boxed = np.isfinite(box).all(1) & (box[:, 3:6] > 0).all(1)
        truth = {
            "rotation": canonical.frame.transpose(0, 2, 1) @ examples.rotation,
            "center": np.nan_to_num((examples.center - canonical.origin)[:, None] @ canonical.frame)[:, 0] / unit,
            "size": np.log(np.where(boxed[:, None], examples.size / unit, 1)),
            "boxed": boxed,
            "foreground": ~self._background[label],
            "heading_weight": boxed * self._heading[label],
        }
        for size, every in buckets(clusters.counts, architecture.sizes):
            # Few distinct shapes, because the matrix library compiles a kernel for each.
            rounded = max(ROUND_TO, round(len(every) / ROUND_TO) * ROUND_TO, 2 * ranks)
            members = np.resize(every, rounded)[rank::ranks]
            index = canonical.sample_index(members, size, architecture.centres)
            group = canonical.inputs_at(members, index) | {
                name: values[members].astype(np.float32) for name, values in truth.items()
            }
            if architecture.screen:
                group["glimpse"] = canonical.inputs(members, architecture.sizes[0])["points"]
            yield group | {"label": label[members], "parts": examples.parts[index].astype(np.int64)}


def _thinned(rng: np.random.Generator, objects: ObjectSet) -> ObjectSet:
    """Points far beyond what a network is told of only slow the augmentation."""
    clusters = objects.clusters
    if clusters.counts.max() <= 2 * FULL_COUNT:
        return objects
    return objects.keep(rng.random(clusters.xyz.shape[1]) < clusters.spread(2 * FULL_COUNT / clusters.counts))


def _parts(objects: ObjectSet, architecture: Architecture) -> np.ndarray:
    parts = objects.parts_as(architecture.part_names)
    return np.full(objects.clusters.xyz.shape[1], NO_PART, np.int16) if parts is None else parts
