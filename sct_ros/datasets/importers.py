"""Object sets from users' own bags and folders."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.boxed import Cutter, examples_from_boxes
from sct_ros.datasets.labels import cluster_labels
from sct_ros.datasets.objects import ObjectSet, Row
from sct_ros.datasets.segmented import Example, object_set
from sct_ros.errors import CloudError, FileError, suggest
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.compactness import is_whole_scan
from sct_ros.geometry.rotations import level_frame
from sct_ros.io.bags import Bag
from sct_ros.io.files import READERS, read_points
from sct_ros.io.intake import Intake
from sct_ros.io.playback import input_topic, recorded_scans
from sct_ros.io.scan import read_scan
from sct_ros.io.true_boxes import BoxTopic
from sct_ros.labels import NO_TRUTH, STANDARD
from sct_ros.scan import Grouping, Scan
from sct_ros.settings import BagSettings, PipelineSettings

GROUP_SECONDS = 10  # a bag's objects are grouped by stretches of this length, since an object recurs from scan to scan

# Gives a scan's clusters and its (3,) up direction.
Grouper = Callable[[Scan], tuple[Grouping, np.ndarray]]

T = TypeVar("T")

_log = logging.getLogger("sct_ros")


def from_bags(paths: Sequence[Path], settings: BagSettings, grouper: Grouper) -> ObjectSet:
    """The clusters whose points have a class, turned so that z is up."""
    rows: list[Row] = []
    for path in paths:
        for scan, (grouping, up), group in _clustered_scans(Bag(path), settings, grouper):
            level = level_frame(up)
            for points, label in zip(grouping.clusters.split(), _labels(path, scan, grouping, settings), strict=True):
                if label != NO_TRUTH and len(points) >= MIN_POINTS:
                    rows.append((points @ level, label, None, group))
    return ObjectSet.of(rows)


def from_boxed_bags(paths: Sequence[Path], settings: BagSettings, cutter: Cutter) -> ObjectSet:
    """The clusters of the scans that have boxes on `settings.truth_topic`, with the class and box of each."""
    examples: list[Example] = []
    for path in paths:
        bag = Bag(path)
        truth = BoxTopic(bag, settings.truth_topic)
        without_boxes = 0
        for scan, cut, group in _clustered_scans(bag, settings, cutter):
            boxes = truth.at(scan)
            without_boxes += boxes is None
            if boxes is not None:
                examples += examples_from_boxes(cut, boxes, settings.truth_range, group)
        if without_boxes:
            _log.warning(
                "%s: %d scans have no truth within 50 ms of their stamp, and are left out", path, without_boxes
            )
    return object_set(examples)


def group_name(bag: Bag, elapsed: int) -> str:
    """For the objects that were recorded `elapsed` nanoseconds after the bag's first scan."""
    return f"{bag.path.name}:{elapsed // (GROUP_SECONDS * 10**9)}"


def _clustered_scans(bag: Bag, settings: BagSettings, cluster: Callable[[Scan], T]) -> Iterator[tuple[Scan, T, str]]:
    """Each scan that is not refused, with what `cluster` makes of it and its group."""
    topic, _ = input_topic(bag, settings.topic)
    start = None
    refusals = []
    for scan in tqdm(recorded_scans(bag, topic, Intake(settings)), unit="scan", disable=None):
        try:
            if isinstance(scan, CloudError):
                raise scan
            if scan.assembled:
                continue
            clustered = cluster(scan)
        except CloudError as error:
            refusals.append(str(error))
            continue
        start = scan.arrival if start is None else start
        yield scan, clustered, group_name(bag, scan.arrival - start)
    for warning in bag.warnings():
        _log.warning(warning)
    if refusals:
        _log.warning("%s: %d clouds were refused: %s", bag.path, len(refusals), refusals[0])


def _labels(path: Path, scan: Scan, grouping: Grouping, settings: BagSettings) -> list[str]:
    """The true class of each cluster."""
    if not len(grouping.ids):
        return []
    field = settings.truth_field.lower() or "label"
    names = settings.truth_labels or STANDARD
    if field not in scan.fields:
        raise FileError(f"{path}: the clouds have no truth field {field!r}. {suggest(field, scan.fields)}")
    if field == scan.id_field and (scan.whole or not settings.truth_field):
        advice = "Give --cluster-field, or --segment." if scan.whole else "If it is the class, give --truth-field."
        raise FileError(f"{path}: {field!r} cannot be both cluster id and class. {advice}")
    labels, strange = cluster_labels(grouping.clusters, scan.fields[field][grouping.members], names)
    if strange:
        raise FileError(f"{path}: {field!r} has values above {len(names) - 1}. Name the classes with --truth-labels.")
    return list(labels.tolist())


def from_folders(root: Path, columns: Sequence[str] = ()) -> ObjectSet:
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
        points = _read_object(path, columns)
        if len(points) < MIN_POINTS:
            _log.warning("%s is left out: it has under %d valid points", path, MIN_POINTS)
            continue
        group = below[0] if len(below) > 1 else f"{label}/{below[0]}"
        rows.append((points, label.strip().lower(), None, group))
    return ObjectSet.of(rows)


def _read_object(path: Path, columns: Sequence[str]) -> np.ndarray:
    """The (n, 3) valid points of a file that holds one object, in metres."""
    try:
        scan = read_scan(read_points(path, columns), PipelineSettings())
    except CloudError as error:
        raise FileError(f"{path}: {error}") from error
    if is_whole_scan(scan.points.T):
        raise FileError(f"{path} holds a whole scan. Each file must hold the points of one object.")
    return scan.points
