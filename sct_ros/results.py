"""What the recognizer says about clusters: as arrays for a whole scan, and as one object for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import BACKGROUND, UNKNOWN

UNKNOWN_ID = 255  # the class id of an unknown cluster

Selection = slice | np.ndarray  # a slice, indices or a mask


class Trust(IntEnum):
    """How far an orientation can be relied on."""

    NONE = 0
    AXIS = 1  # front and back are in doubt
    FULL = 2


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
    """The same for many clusters or objects, with a row for each, and with the errors to expect."""

    labels: tuple[str, ...]
    class_id: np.ndarray  # (rows,) uint8: an index into `labels`, or UNKNOWN_ID
    score: np.ndarray  # (rows,)
    probabilities: np.ndarray  # (rows, classes)
    rotation: np.ndarray  # (rows, 3, 3)
    center: np.ndarray  # (rows, 3)
    size: np.ndarray  # (rows, 3)
    trust: np.ndarray  # (rows,) uint8: a `Trust`
    flip_probability: np.ndarray  # (rows,): that front and back are swapped
    up_probability: np.ndarray  # (rows,): that the object's up is right to within a quarter turn
    heading_sigma: np.ndarray  # (rows,): standard deviation about the object's up, in radians
    tilt_sigma: np.ndarray  # (rows,): the same about its other two axes
    center_sigma: np.ndarray  # (rows,): the same of each coordinate of the centre, in metres
    parts: np.ndarray | None = None  # (points,) uint8, cluster after cluster; from a part model only

    @classmethod
    def blank(cls, labels: tuple[str, ...], count: int, points: int | None = None) -> Results:
        """`count` unknown clusters. With a number of `points`, each point has the part background."""
        return cls(
            labels,
            class_id=np.full(count, UNKNOWN_ID, np.uint8),
            score=np.zeros(count),
            probabilities=np.zeros((count, len(labels))),
            rotation=np.tile(np.eye(3), (count, 1, 1)),
            center=np.zeros((count, 3)),
            size=np.zeros((count, 3)),
            trust=np.zeros(count, np.uint8),
            flip_probability=np.full(count, 0.5),
            up_probability=np.zeros(count),
            heading_sigma=np.full(count, np.pi),
            tilt_sigma=np.full(count, np.pi),
            center_sigma=np.full(count, np.pi),
            parts=None if points is None else np.zeros(points, np.uint8),
        )

    @classmethod
    def join(cls, many: Sequence[Results]) -> Results:
        """The rows of one after those of another."""
        first = many[0]
        if len(many) == 1:
            return first
        columns = {name: np.concatenate([getattr(results, name) for results in many]) for name in _PER_ROW}
        parts = [results.parts for results in many if results.parts is not None]
        return cls(first.labels, parts=np.concatenate(parts) if len(parts) == len(many) else None, **columns)

    def __len__(self) -> int:
        return len(self.class_id)

    @property
    def label(self) -> np.ndarray:
        """(rows,) class names."""
        return np.array([*self.labels, UNKNOWN]).take(self.class_id, mode="clip")

    @property
    def is_road_user(self) -> np.ndarray:
        """(rows,): whether the class is neither background nor unknown."""
        by_class = np.array([*(label != BACKGROUND for label in self.labels), False])
        return by_class.take(self.class_id, mode="clip")

    @property
    def has_pose(self) -> np.ndarray:
        """(rows,): whether the model gave a pose and a whole box, rather than a box round the points."""
        return self.up_probability > 0

    @property
    def road_user_probability(self) -> np.ndarray:
        """(rows,): that it is of any class but background."""
        return self.probabilities @ (np.array(self.labels) != BACKGROUND)

    @property
    def boxes(self) -> Box:
        return Box(self.center, self.rotation, self.size)

    def take(self, rows: Selection, points: Selection | None = None) -> Results:
        """Some rows, with the parts of their `points` if those are given."""
        columns = {name: getattr(self, name)[rows] for name in _PER_ROW}
        parts = None if self.parts is None or points is None else self.parts[points]
        return Results(self.labels, parts=parts, **columns)

    def with_rows(self, rows: Selection, other: Results, points: Selection | None = None) -> Results:
        """A copy in which `other` replaces the given rows, and the parts of their `points` if those are given."""
        columns = {name: _with(getattr(self, name), rows, getattr(other, name)) for name in _PER_ROW}
        if points is not None and self.parts is not None and other.parts is not None:
            columns["parts"] = _with(self.parts, points, other.parts)
        return replace(self, **columns)  # type: ignore[arg-type]

    def with_odds(self, factor: np.ndarray) -> Results:
        """With each row's odds of being a road user multiplied by its `factor`. The classes stay as they are."""
        weighted = self.probabilities * np.where(np.array(self.labels) == BACKGROUND, 1, factor[:, None])
        probabilities = weighted / np.maximum(weighted.sum(1, keepdims=True), 1e-30)
        class_id = np.minimum(self.class_id, len(self.labels) - 1)
        return replace(self, probabilities=probabilities, score=probabilities[np.arange(len(self)), class_id])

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


def _with(array: np.ndarray, where: Selection, values: np.ndarray) -> np.ndarray:
    changed = array.copy()
    changed[where] = values
    return changed


_PER_ROW = [field.name for field in fields(Results) if field.name not in ("labels", "parts")]
