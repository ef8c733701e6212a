"""Object sets from users' own bags and folders, and splitting them."""

import logging
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.labels import cluster_labels
from sct_ros.datasets.objects import ObjectSet, Row
from sct_ros.errors import CloudError, FileError, suggest
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.rotations import direction, level_frame
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.files import READERS, read_points
from sct_ros.io.scan import ScanReader
from sct_ros.labels import NO_TRUTH, STANDARD
from sct_ros.settings import BagSettings

GROUP_SECONDS = 10  # a bag's objects are grouped by stretches of this length, since an object recurs from scan to scan

_log = logging.getLogger("sct_ros")


def from_bags(paths: list[Path], settings: BagSettings) -> ObjectSet:
    """The annotated clusters, turned so that z is up."""
    reader, up, rows = ScanReader(settings), direction(settings.up or (0, 0, 1)), list[Row]()
    field, names = settings.truth_field.lower() or "label", settings.truth_labels or STANDARD
    for path in paths:
        bag, first, refused = Bag(path), None, []
        topic = bag.topic(wire.CLOUD, settings.topic, "--topic")
        for message in tqdm(bag.messages([topic]), total=bag.counts.get(topic), unit="scan", disable=None):
            first = message.time if first is None else first
            try:
                scan = reader(decode_cloud(message.cdr()), up)
            except CloudError as error:
                refused.append(str(error))
                continue
            if not len(scan.ids):
                continue
            if field not in scan.cloud.columns:
                raise FileError(
                    f"{path}: the clouds have no truth field {field!r}. {suggest(field, scan.cloud.columns)}"
                )
            if field == reader.id_field(scan.cloud):
                raise FileError(
                    f"{path}: {field!r} cannot be both cluster id and class. Give --cluster-field, or --segment."
                )
            labels, strange = cluster_labels(scan.clusters, scan.gathered(field), names)
            if strange:
                raise FileError(
                    f"{path}: {field!r} has values above {len(names) - 1}. Name the classes with --truth-labels."
                )
            group = f"{path.name}:{(message.time - first) // (GROUP_SECONDS * 10**9)}"
            found = zip(scan.clusters.split(), labels.tolist(), strict=True)
            rows += [
                (points @ level_frame(up), label, None, group)
                for points, label in found
                if label != NO_TRUTH and len(points) >= MIN_POINTS
            ]
        for warning in bag.warnings() + [f"{path}: {len(refused)} clouds were refused: {why}" for why in refused[:1]]:
            _log.warning(warning)
    return ObjectSet.of(rows)


def from_folders(root: Path) -> ObjectSet:
    """`root/CLASS/FILE`, one cluster in each file. Files in a folder below the class's form one group."""
    if not root.is_dir():
        raise FileError(f"{root} is not a folder")
    rows: list[Row] = []
    files = sorted(path for path in root.glob("*/**/*") if path.is_file())
    for path in tqdm(files, unit="file", disable=None):
        label, *below = path.relative_to(root).parts
        if any(part.startswith((".", "__MACOSX")) for part in (label, *below)):
            continue
        if path.suffix.lower() not in READERS:
            _log.warning("%s is left out: it is not a point file", path)
            continue
        cloud = read_points(path)
        points = np.stack([cloud.column(axis) for axis in "xyz"], axis=1)
        points = points[np.isfinite(points).all(1) & points.any(1)]
        if len(points) < MIN_POINTS:
            _log.warning("%s is left out: it has under %d valid points", path, MIN_POINTS)
            continue
        rows.append((points, label.strip().lower(), None, below[0] if len(below) > 1 else f"{label}/{below[0]}"))
    return ObjectSet.of(rows)


def split(objects: ObjectSet, share: float, seed: int = 0) -> tuple[ObjectSet, ObjectSet]:
    """Training and validation sets that share no group."""
    groups = np.unique(objects.group)
    if len(groups) < 2:
        raise FileError(
            "the set has one group, whose objects may recur. Make the validation set from another recording."
        )
    held = np.random.default_rng(seed).permutation(groups)[: np.clip(round(share * len(groups)), 1, len(groups) - 1)]
    validation = np.isin(objects.group, held)
    return objects.take(np.flatnonzero(~validation)), objects.take(np.flatnonzero(validation))
