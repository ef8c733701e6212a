"""`sct dataset` and `sct simulate`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sct_ros.cli import labelling
from sct_ros.cli.options import read_settings
from sct_ros.datasets import importers, splitting
from sct_ros.datasets.drives import from_drives
from sct_ros.datasets.kitti import from_kitti
from sct_ros.datasets.kitti_bag import TRUTH_TOPIC, write_bag
from sct_ros.datasets.kitti_drive import read_kitti_drive
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Cut
from sct_ros.datasets.shapes import SPLITS, load_benchmark
from sct_ros.datasets.simulated import simulated_set
from sct_ros.errors import FileError
from sct_ros.geometry.clusters import Clusters
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.scene.grouping import Grouper
from sct_ros.scene.proposals import propose
from sct_ros.scene.segmentation import Segmenter
from sct_ros.settings import BagSettings
from sct_ros.simulation.objects import members_by_id


def dataset(arguments: Namespace) -> None:
    sources = {
        "kitti": kitti,
        "drives": drives,
        "kitti-drive": kitti_drive,
        "bag": bag,
        "export": labelling.export_scans,
        "labels": labels,
        "folders": folders,
        "shapes": shapes,
        "split": split,
        "info": info,
    }
    sources[arguments.source](arguments)


def kitti(arguments: Namespace) -> None:
    _make(arguments, lambda: from_kitti(arguments.root, _clusters if arguments.segment else None))


def kitti_drive(arguments: Namespace) -> None:
    drive = read_kitti_drive(arguments.root)
    write_bag(drive, arguments.out)
    truth = "The drive has no labels." if drive.boxes is None else f"Give --truth-topic {TRUTH_TOPIC} for its boxes."
    print(f"{arguments.out}: {len(drive.scans):,} scans. {truth}")


def drives(arguments: Namespace) -> None:
    checker = Recognizer.load(arguments.check_with) if arguments.check_with else None
    _make(arguments, lambda: from_drives(arguments.drives, _clusters_and_pieces, arguments.copies, checker))


def bag(arguments: Namespace) -> None:
    settings = read_settings(arguments, BagSettings)
    grouper = Grouper(settings)
    if settings.truth_topic:
        cut = partial(labelling.level_cut, grouper)
        _make(arguments, lambda: importers.from_boxed_bags(arguments.bags, settings, cut))
    else:
        _make(arguments, lambda: importers.from_bags(arguments.bags, settings, grouper.alone))


def labels(arguments: Namespace) -> None:
    _make(arguments, lambda: labelling.corrected_set(arguments))


def folders(arguments: Namespace) -> None:
    _make(arguments, lambda: importers.from_folders(arguments.root, arguments.columns))


def simulate(arguments: Namespace) -> None:
    _make(arguments, lambda: simulated_set(arguments.seed, arguments.scans, _clusters_and_pieces))


def shapes(arguments: Namespace) -> None:
    paths = {split: _free(arguments.out / f"{arguments.name}_{split}.npz", arguments.overwrite) for split in SPLITS}
    for split, objects in load_benchmark(arguments.name, arguments.root).items():
        objects.save(paths[split])
        _describe(paths[split], objects)


def split(arguments: Namespace) -> None:
    paths = [
        _free(arguments.set.with_stem(f"{arguments.set.stem}_{half}"), arguments.overwrite) for half in ("train", "val")
    ]
    for path, objects in zip(paths, splitting.split(ObjectSet.load(arguments.set), arguments.share), strict=True):
        objects.save(path)
        _describe(path, objects)


def info(arguments: Namespace) -> None:
    _describe(arguments.set, ObjectSet.load(arguments.set))


def _clusters(points: np.ndarray) -> Cut:
    """A raw scan with z up, as the node cuts it."""
    segmentation = Segmenter()(points)
    return Cut(members_by_id(segmentation.ids), segmentation.height)


def _clusters_and_pieces(points: np.ndarray) -> Cut:
    """With the pieces of clusters that the node also judges, to find people who stand beside something."""
    cut = _clusters(points)
    if not cut.clusters:
        return cut
    members = np.concatenate(cut.clusters)
    packed = Clusters.pack([points[rows] for rows in cut.clusters])
    pieces = propose(packed, np.array([0.0, 0.0, 1.0]), cut.height[members]).pieces
    return cut._replace(clusters=[*cut.clusters, *pieces.clusters.unpack(members[pieces.index])])


def _free(path: Path, overwrite: bool) -> Path:
    if path.suffix != ".npz":
        raise FileError(f"{path}: an object set's name ends in .npz")
    if path.exists() and not overwrite:
        raise FileError(f"{path} exists. Give another name, or --overwrite.")
    return path


def _make(arguments: Namespace, make: Callable[[], ObjectSet]) -> None:
    path = _free(arguments.out, arguments.overwrite)
    objects = make()
    objects.save(path)
    _describe(path, objects)


def _describe(path: Path, objects: ObjectSet) -> None:
    print(f"{path}: {len(objects):,} objects in {len(np.unique(objects.group)):,} groups")
    for label in np.unique(objects.label):
        rows = objects.label == label
        boxed = np.isfinite(objects.box[rows, 6]).sum()
        points = np.median(objects.clusters.counts[rows])
        print(f"  {label:<14}{rows.sum():>8,}  ({boxed:,} with a box; {points:.0f} points at the median)")
