"""Object sets from drives: whole scans with their labels, in one `.npz` file. docs/training.md gives the format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sct_ros.datasets.labels import MAJORITY
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Cut, Example, Segment, ground_under, object_set, owning_box
from sct_ros.labels import BACKGROUND, STANDARD
from sct_ros.results import Result
from sct_ros.simulation.objects import cut_as_users_do
from sct_ros.storage import reading

LABELLED_RANGE = 45.0  # metres within which a road user is taken to have a box
_VEHICLES = ("car", "van", "truck")
_SURE = 0.6  # the score from which a checker overrules a missing box
_CHECKED_POINTS = 25  # on fewer, no model is sure enough
_GROUND_CLASS = 254  # in `point_class`, whose other values index the standard labels

Checker = Callable[[list[np.ndarray]], list[Result]]  # a `Recognizer` is one


@dataclass(frozen=True)
class LabelledScan:
    """A scan with boxes, or with a class for each point. It is in the sensor's frame, with z up."""

    points: np.ndarray  # (n, 3), metres
    boxes: np.ndarray  # (boxes, 7): centre, length, width, height and yaw
    labels: np.ndarray  # (boxes,)
    view: float  # degrees to each side of +x, within which every road user has a box
    point_class: np.ndarray | None  # (n,)

    def truth(self, members: np.ndarray) -> tuple[str | None, np.ndarray | None]:
        """The label and the box of the cluster of the points `members`. Each is None where it is not known."""
        if self.point_class is not None:
            classes = self.point_class[members]
            votes = np.bincount(np.where(classes == _GROUND_CLASS, STANDARD.index(BACKGROUND), classes))
            agreed = votes.max() >= MAJORITY * len(members) and votes.argmax() < len(STANDARD)
            return STANDARD[votes.argmax()] if agreed else None, None
        points = self.points[members]
        owner, clear_of_boxes = owning_box(points, self.boxes)
        if owner is not None and self.labels[owner] in STANDARD:
            return str(self.labels[owner]), self.boxes[owner]
        x, y, _ = points.mean(0)
        in_view = np.hypot(x, y) <= LABELLED_RANGE and abs(np.degrees(np.arctan2(y, x))) <= self.view
        return BACKGROUND if clear_of_boxes and in_view else None, None


def from_drives(paths: Sequence[Path], segment: Segment, copies: int = 1, checker: Checker | None = None) -> ObjectSet:
    """The labelled clusters that `segment` cuts from the drives' scans.

    Args:
        copies: how often each scan is cut. After the first, a copy may be thinned, as a sensor with fewer beams
            would see it, and may be cut by Euclidean clustering instead.
        checker: a model. Background that it is sure is a vehicle is left out of scans with boxes, which often
            lack some.
    """
    rng = np.random.default_rng(0)
    examples: list[Example] = []
    for path in paths:
        for scan in tqdm(read_drive(path), desc=path.stem, unit="scan", disable=None):
            found = list(_examples(scan, np.arange(len(scan.points)), segment(scan.points), path.stem))
            for _ in range(copies - 1):
                found += _examples(scan, *_varied_cut(rng, scan.points, segment), path.stem)
            examples += _without_unboxed_vehicles(found, checker) if checker and scan.point_class is None else found
    return object_set(examples)


def read_drive(path: Path) -> list[LabelledScan]:
    """The scans of a drive that have labels."""
    with reading(path, "drive"), np.load(path, allow_pickle=False) as file:
        drive = dict(file)
        # Centimetres, each as its difference from the point before. The sums wrap round as the differences did.
        points = np.cumsum(drive["steps"], axis=1, dtype=np.int16).T.astype(np.float32) / 100
        offsets = drive["offsets"]
        boxes, labels, box_scan = drive["box"], drive["label"].astype(str), drive["box_scan"]
        point_class = drive.get("point_class")
        if offsets[0] != 0 or points.shape != (offsets[-1], 3) or (np.diff(offsets) < 0).any():
            raise ValueError("offsets do not divide the (3, n) steps")
        if boxes.shape != (len(labels), 7) or box_scan.shape != labels.shape:
            raise ValueError("box, label and box_scan need one row for each box")
        if drive["labelled"].shape != (len(offsets) - 1,):
            raise ValueError("labelled needs one entry for each scan")
        if point_class is not None and (point_class.shape != (len(points),) or point_class.dtype != np.uint8):
            raise ValueError("point_class needs one uint8 for each point")
        scans = []
        for index in np.flatnonzero(drive["labelled"].astype(bool) | (point_class is not None)):
            rows = slice(offsets[index], offsets[index + 1])
            own = box_scan == index
            classes = None if point_class is None else point_class[rows]
            names = np.char.lower(labels[own])
            scans.append(LabelledScan(points[rows], boxes[own], names, float(drive["view"]), classes))
        return scans


def _varied_cut(rng: Generator, points: np.ndarray, segment: Segment) -> tuple[np.ndarray, Cut]:
    """The rows of some of a scan's points, and a cut of those."""
    is_euclidean = rng.random() < 0.45
    kept = np.arange(len(points)) if is_euclidean and rng.random() < 0.6 else _sparser(rng, points)
    cut = segment(points[kept])
    if is_euclidean:
        cut = cut._replace(clusters=cut_as_users_do(rng, points[kept], cut.height))
    return kept, cut


def _without_unboxed_vehicles(examples: list[Example], checker: Checker) -> list[Example]:
    results = checker([example.points for example in examples])
    return [
        example
        for example, result in zip(examples, results, strict=True)
        if example.label != BACKGROUND
        or len(example.points) < _CHECKED_POINTS
        or not (result.label in _VEHICLES and result.score > _SURE)
    ]


def _examples(scan: LabelledScan, kept: np.ndarray, cut: Cut, group: str) -> Iterator[Example]:
    """The labelled clusters of a `cut` of the scan's points `kept`."""
    for members in cut.clusters:
        label, box = scan.truth(kept[members])
        if label is not None:
            points = scan.points[kept[members]]
            yield Example(points, label, box, group, ground_under(points, cut.height[members]))


def _sparser(rng: Generator, points: np.ndarray) -> np.ndarray:
    """The rows of the points that a coarser sensor would have: fewer beams if there are many, and fewer returns."""
    x, y, z = points.T
    elevation = np.degrees(np.arctan2(z, np.hypot(x, y)))
    kept = rng.random(len(points)) < rng.uniform(0.8, 1)
    counts = np.histogram(elevation, bins=16, range=(-8, 0))[0]  # half a degree each
    if counts.min() > 0.2 * counts.mean():  # the beams leave no gaps
        beam_gap = rng.uniform(0.7, 2.1)
        kept &= (elevation + rng.uniform(0, beam_gap)) % beam_gap < 0.38
    if rng.random() < 0.4:
        kept &= (np.degrees(np.arctan2(y, x)) + rng.random()) % 0.36 < 0.18
    return np.flatnonzero(kept)
