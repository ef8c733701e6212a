"""From object sets to batches, through the same CAT and resampling as inference."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet, has_box
from sct_ros.geometry.cat import FULL_COUNT, Canonical
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.sampling import buckets
from sct_ros.geometry.viewpoint import viewpoint_features
from sct_ros.labels import BACKGROUND
from sct_ros.training.augment import NO_PART, Examples, augment, uncertain_viewpoints
from sct_ros.training.recipe import Recipe, Source

ROUND_TO = 16  # groups come in few distinct lengths, because the matrix library compiles a kernel for each


class Group(NamedTuple):
    """The clusters of a batch that share one sample size. All is in CAT's frame and the networks' units."""

    points: Tensor  # (clusters, sample size, 3)
    features: Tensor  # (clusters, FEATURES)
    screen_points: Tensor  # (clusters, the smallest sample size, 3); no points if the model has no screen
    label: Tensor  # (clusters,): an index into the labels
    parts: Tensor  # (clusters, sample size): an index into the part names, or NO_PART
    rotation: Tensor  # (clusters, 3, 3)
    center: Tensor  # (clusters, 3)
    log_size: Tensor  # (clusters, 3)
    boxed: Tensor  # (clusters,): 1 where heading, centre and size are known, else 0
    foreground: Tensor  # (clusters,): 0 for background, else 1
    heading_weight: Tensor  # (clusters,)

    def to(self, device: str) -> "Group":
        return Group(*(tensor.to(device) for tensor in self))


class Batches:
    """Batch `step` depends on the seed and the step alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, recipe: Recipe, sets: Mapping[str, ObjectSet]) -> None:
        """`sets` has each of the recipe's training sets, by its path."""
        self._recipe = recipe
        architecture = recipe.architecture
        rng = np.random.default_rng(recipe.schedule.seed)
        thinned = [_thinned(rng, sets[source.path]) for source in recipe.train]

        # One row for each object of all sets; `_parts` has one for each point.
        self._clusters = Clusters.join([objects.clusters for objects in thinned])
        self._parts = np.concatenate([_part_ids(objects, architecture) for objects in thinned])
        self._box = np.concatenate([objects.box for objects in thinned])
        self._ground = np.concatenate([_ground_levels(objects) for objects in thinned])
        self._label = np.array([architecture.labels.index(name) for objects in thinned for name in objects.label])
        self._strength = np.repeat([source.augment for source in recipe.train], [len(objects) for objects in thinned])
        self._cumulative_chance = np.cumsum(np.concatenate(list(map(_chances, recipe.train, thinned))))

        # One row for each class.
        weights = recipe.schedule.heading_weights
        self._heading_weight = np.array([weights.get(label, 1.0) for label in architecture.labels])
        self._is_background = np.array(architecture.labels) == BACKGROUND

    def __call__(self, step: int, rank: int = 0, ranks: int = 1) -> Iterator[Group]:
        """The share of a batch that process `rank` of `ranks` takes, as a group for each sample size."""
        recipe = self._recipe
        architecture = recipe.architecture
        rng = np.random.default_rng([recipe.schedule.seed, step])
        draws = rng.random(recipe.schedule.batch) * self._cumulative_chance[-1]
        rows = np.searchsorted(self._cumulative_chance, draws)
        examples = augment(
            rng,
            self._clusters.take(rows),
            parts=self._parts[self._clusters.index(rows)],
            box=self._box[rows],
            background=self._is_background[self._label[rows]],
            strength=self._strength[rows],
            settings=recipe.augmentation,
            turning=recipe.turning,
            ground=self._ground[rows],
        )
        clusters = Clusters(examples.clusters.xyz.astype(np.float64), examples.clusters.counts)
        canonical = architecture.canonicalize(clusters)
        if architecture.viewpoint:
            canonical = canonical.with_features(viewpoint_features(canonical, *uncertain_viewpoints(rng, examples)))
        targets = self._targets(rows, examples, canonical)

        for size, bucket in buckets(clusters.counts, architecture.sizes):
            length = max(ROUND_TO, round(len(bucket) / ROUND_TO) * ROUND_TO, 2 * ranks)
            members = np.resize(bucket, length)[rank::ranks]
            index = canonical.sample_index(members, size, architecture.centres)
            arrays = canonical.inputs_at(members, index)
            arrays["screen_points"] = arrays["points"][:, :0]
            if architecture.screen:
                arrays["screen_points"] = canonical.inputs(members, architecture.sizes[0])["points"]
            arrays["label"] = self._label[rows[members]]
            arrays["parts"] = examples.parts[index].astype(np.int64)
            arrays |= {name: values[members].astype(np.float32) for name, values in targets.items()}
            yield Group(**{name: torch.from_numpy(array) for name, array in arrays.items()})

    def _targets(self, rows: np.ndarray, examples: Examples, canonical: Canonical) -> dict[str, np.ndarray]:
        """The true pose and box of each example in its CAT frame, and their weights, by their names in `Group`."""
        label = self._label[rows]
        boxed = has_box(self._box[rows])
        unit = canonical.unit[:, None]
        center = ((examples.center - canonical.origin)[:, None] @ canonical.frame)[:, 0]
        return {
            "rotation": canonical.frame.transpose(0, 2, 1) @ examples.rotation,
            "center": np.nan_to_num(center) / unit,
            "log_size": np.log(np.where(boxed[:, None], examples.size / unit, 1)),
            "boxed": boxed,
            "foreground": ~self._is_background[label],
            "heading_weight": boxed * self._heading_weight[label],
        }


def _chances(source: Source, objects: ObjectSet) -> np.ndarray:
    """(objects,): each one's chance to be drawn. They add up to the source's share."""
    _, class_index, class_counts = np.unique(objects.label, return_inverse=True, return_counts=True)
    weights = class_counts[class_index] ** -float(source.balance)
    return source.share * weights / weights.sum()


def _thinned(rng: np.random.Generator, objects: ObjectSet) -> ObjectSet:
    """Points far beyond the count that a network is told of only slow the augmentation."""
    clusters = objects.clusters
    if clusters.counts.max() <= 2 * FULL_COUNT:
        return objects
    return objects.keep(rng.random(clusters.xyz.shape[1]) < clusters.spread(2 * FULL_COUNT / clusters.counts))


def _ground_levels(objects: ObjectSet) -> np.ndarray:
    """(objects,): the z of the ground under each, or NaN.

    Boxes tell it only in a set where every object has one: elsewhere, that it is known would give away the class.
    """
    if "ground" in objects.extra:
        return objects.extra["ground"].astype(float)
    if has_box(objects.box).all():
        return objects.box[:, 2] - objects.box[:, 5] / 2
    return np.full(len(objects), np.nan)


def _part_ids(objects: ObjectSet, architecture: Architecture) -> np.ndarray:
    parts = objects.parts_as(architecture.part_names)
    return np.full(objects.clusters.xyz.shape[1], NO_PART, np.int16) if parts is None else parts
