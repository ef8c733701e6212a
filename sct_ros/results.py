"""What the recognizer says about clusters: as arrays for a whole scan, and as one object for each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.compiled import Column, Floats, Floats2D, Layout, Record, kernel, record_type, subroutine
from sct_ros.compiled.records import Selection, join_records, put_records, take_records
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.vectors import longest, vector
from sct_ros.labels import BACKGROUND, UNKNOWN

UNKNOWN_ID = 255  # the class id of an unknown cluster


class Trust(IntEnum):
    """How far an orientation can be relied on."""

    NONE = 0
    AXIS = 1  # front and back are in doubt
    FULL = 2


NO_TRUST, AXIS_TRUST, FULL_TRUST = map(int, Trust)  # for kernels

# What is said of one cluster or object. Lengths are in metres and angles in radians, in the cloud's frame.
RESULT = record_type(
    class_id=np.uint8,  # an index into the labels, or UNKNOWN_ID
    trust=np.uint8,  # a `Trust`
    score=float,
    rotation=(float, (3, 3)),
    center=(float, 3),
    size=(float, 3),
    flip_probability=float,  # that front and back are swapped
    up_probability=float,  # that the object's up is right to within a quarter turn
    heading_sigma=float,  # standard deviation about the object's up
    tilt_sigma=float,  # the same about its other two axes
    center_sigma=float,  # the same of each coordinate of the centre
)
ResultRecords = Annotated[np.ndarray, Layout(RESULT)]

_BLANK = np.zeros(1, RESULT)
_BLANK["class_id"] = UNKNOWN_ID
_BLANK["rotation"] = np.eye(3)
_BLANK["flip_probability"] = 0.5
_BLANK[["heading_sigma", "tilt_sigma", "center_sigma"]] = np.pi


@dataclass(slots=True, eq=False)
class Result:
    """What one cluster is, and how it lies. Lengths are in metres, in the cloud's frame."""

    label: str
    score: float  # calibrated probability of the label
    rotation: np.ndarray  # (3, 3); the columns are the object's forward, left and up
    center: np.ndarray  # (3,)
    size: np.ndarray  # (3,): length, width, height
    trust: Trust
    parts: np.ndarray | None  # (points,): an index into `Recognizer.part_names` for each input point
    probabilities: np.ndarray  # (classes,), in the order of `Recognizer.labels`; all zero if it could not be judged


@dataclass(frozen=True, eq=False)
class Results:
    """The same for many clusters or objects. Each field of `RESULT` is an array with a row for each."""

    labels: tuple[str, ...]
    records: np.ndarray  # (rows,) of RESULT
    probabilities: np.ndarray  # (rows, classes)
    parts: np.ndarray | None = None  # (points,) uint8, cluster after cluster; from a part model only

    class_id = Column()
    score = Column()
    rotation = Column()
    center = Column()
    size = Column()
    trust = Column()
    flip_probability = Column()
    up_probability = Column()
    heading_sigma = Column()
    tilt_sigma = Column()
    center_sigma = Column()

    @classmethod
    def blank(cls, labels: tuple[str, ...], count: int, points: int | None = None) -> Results:
        """`count` unknown clusters. With a number of `points`, each point has the part background."""
        parts = None if points is None else np.zeros(points, np.uint8)
        return cls(labels, _BLANK.repeat(count), np.zeros((count, len(labels))), parts)

    @classmethod
    def join(cls, many: Sequence[Results]) -> Results:
        """The rows of one after those of another."""
        first = many[0]
        if len(many) == 1:
            return first
        records = join_records([results.records for results in many])
        probabilities = np.concatenate([results.probabilities for results in many])
        parts = [results.parts for results in many if results.parts is not None]
        return cls(first.labels, records, probabilities, np.concatenate(parts) if len(parts) == len(many) else None)

    def __len__(self) -> int:
        return len(self.records)

    @property
    def background_id(self) -> int:
        """The class id of background, or -1 if the model has no such class."""
        return self.labels.index(BACKGROUND) if BACKGROUND in self.labels else -1

    @property
    def label(self) -> np.ndarray:
        """(rows,) class names."""
        return np.array([*self.labels, UNKNOWN]).take(self.class_id, mode="clip")

    @property
    def is_road_user(self) -> np.ndarray:
        """(rows,): whether the class is neither background nor unknown."""
        return is_road_user(self.class_id, self.background_id)

    @property
    def has_pose(self) -> np.ndarray:
        """(rows,): whether the model gave a pose and a whole box, rather than a box round the points."""
        return self.up_probability > 0

    @property
    def road_user_probability(self) -> np.ndarray:
        """(rows,): that it is of any class but background."""
        return self.probabilities @ _road_user_classes(self.labels)

    @property
    def boxes(self) -> Box:
        return Box(self.center, self.rotation, self.size)

    def copy(self) -> Results:
        """For a kernel to change in place."""
        return Results(self.labels, join_records([self.records]), self.probabilities.copy(), self.parts)

    def take(self, rows: Selection, points: Selection | None = None) -> Results:
        """Some rows, with the parts of their `points` if those are given."""
        parts = None if self.parts is None or points is None else self.parts[points]
        return Results(self.labels, take_records(self.records, rows), self.probabilities[rows], parts)

    def take_clusters(self, rows: np.ndarray, clusters: Clusters) -> Results:
        """The rows with these indices, with their parts. `clusters` are those that all the rows describe."""
        return self.take(rows, None if self.parts is None else clusters.index(rows))

    def with_columns(self, **columns: ArrayLike) -> Results:
        """A copy in which the named fields of `RESULT` have other values."""
        changed = self.copy()
        for name, values in columns.items():
            changed.records[name] = values
        return changed

    def with_rows(self, rows: Selection, other: Results, points: Selection | None = None) -> Results:
        """A copy in which `other` replaces the given rows, and the parts of their `points` if those are given."""
        changed = self.copy()
        put_records(changed.records, rows, other.records)
        changed.probabilities[rows] = other.probabilities
        if points is None or self.parts is None or other.parts is None:
            return changed
        parts = self.parts.copy()
        parts[points] = other.parts
        return replace(changed, parts=parts)

    def with_odds(self, factor: np.ndarray | float) -> Results:
        """With each row's odds of being a road user multiplied by its `factor`. The classes stay as they are."""
        changed = self.copy()
        _scale_all_odds(changed.records, changed.probabilities, self.background_id, np.full(len(self), factor))
        return changed

    def split(self, many: Sequence[Clusters]) -> list[Results]:
        """The results of `Clusters.join(many)`, cut back into those of each."""
        pieces = []
        row = point = 0
        for clusters in many:
            rows = slice(row, row + len(clusters))
            points = slice(point, point + clusters.xyz.shape[1])
            pieces.append(self.take(rows, points))
            row = rows.stop
            point = points.stop
        return pieces

    def each(self, clusters: Clusters) -> list[Result]:
        """One `Result` for each of the clusters that the rows describe."""
        labels = self.label.tolist()
        scores = self.score.tolist()
        trusts = map(list(Trust).__getitem__, self.trust.tolist())
        parts = [None] * len(self) if self.parts is None else clusters.unpack(self.parts)
        return list(
            map(Result, labels, scores, self.rotation, self.center, self.size, trusts, parts, self.probabilities)
        )


@subroutine
def is_road_user(class_id: Any, background_id: int) -> Any:
    """For one class id, or an array of them."""
    return (class_id != background_id) & (class_id != UNKNOWN_ID)


@subroutine
def road_user_probability(probabilities: np.ndarray, background_id: int) -> float:
    """From one row's (classes,) probabilities."""
    total = 0.0
    for class_id in range(len(probabilities)):
        if class_id != background_id:
            total += probabilities[class_id]
    return total


@subroutine
def scale_odds(result: Record, probabilities: np.ndarray, background_id: int, factor: float) -> None:
    """`Results.with_odds` for one row, in place."""
    total = 0.0
    for class_id in range(len(probabilities)):
        if class_id != background_id:
            probabilities[class_id] *= factor
        total += probabilities[class_id]
    for class_id in range(len(probabilities)):
        probabilities[class_id] /= max(total, 1e-30)
    result.score = probabilities[min(int(result.class_id), len(probabilities) - 1)]


@subroutine
def copy_result(
    results: np.ndarray, probabilities: np.ndarray, row: int, source: Record, source_probabilities: np.ndarray
) -> None:
    """Overwrite one row."""
    results[row] = source
    for class_id in range(len(source_probabilities)):
        probabilities[row, class_id] = source_probabilities[class_id]


@subroutine
def forget_pose(result: Record) -> None:
    """Nothing is claimed any more of the orientation of a result's box, which holds just the points that were seen."""
    result.trust = NO_TRUST
    result.flip_probability = 0.5
    result.up_probability = 0.0
    result.heading_sigma = math.pi
    result.tilt_sigma = math.pi
    result.center_sigma = 0.05 + longest(vector(result.size)) / 4  # what was seen may be a part of something


@kernel
def _scale_all_odds(results: ResultRecords, probabilities: Floats2D, background_id: int, factors: Floats) -> None:
    for row in range(len(results)):
        scale_odds(results[row], probabilities[row], background_id, factors[row])


@cache
def _road_user_classes(labels: tuple[str, ...]) -> np.ndarray:
    """(classes,): 1 for each but background."""
    return np.array([label != BACKGROUND for label in labels], float)
