"""What the recognizer says about clusters: as arrays for a whole scan, and as one object for each."""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import UNKNOWN

UNKNOWN_ID = 255


class Trust(IntEnum):
    """How far an orientation can be relied on."""

    NONE = 0
    AXIS = 1  # front and back are in doubt
    FULL = 2


@dataclass(slots=True, eq=False)
class Result:
    label: str
    score: float  # calibrated probability of the label
    rotation: np.ndarray  # columns: the object's forward, left and up in the cloud's frame
    center: np.ndarray
    size: np.ndarray  # length, width, height
    trust: Trust
    parts: np.ndarray | None  # an index into `Recognizer.part_names` for each input point


@dataclass(eq=False)
class Results:
    """One row for each cluster; `parts` has one for each point."""

    labels: tuple[str, ...]
    class_id: np.ndarray
    score: np.ndarray
    rotation: np.ndarray
    center: np.ndarray
    size: np.ndarray
    trust: np.ndarray
    reverse: np.ndarray  # probability that front and back are swapped
    deviation: np.ndarray  # standard deviations: heading and tilt in radians, centre in metres
    parts: np.ndarray | None

    @classmethod
    def blank(cls, labels: tuple[str, ...], count: int, points: int | None) -> Results:
        """Every cluster unknown."""
        return cls(
            labels,
            class_id=np.full(count, UNKNOWN_ID, np.uint8),
            score=np.zeros(count),
            rotation=np.tile(np.eye(3), (count, 1, 1)),
            center=np.zeros((count, 3)),
            size=np.zeros((count, 3)),
            trust=np.zeros(count, np.uint8),
            reverse=np.full(count, 0.5),
            deviation=np.full((count, 3), np.pi),
            parts=None if points is None else np.zeros(points, np.uint8),
        )

    def __len__(self) -> int:
        return len(self.class_id)

    @property
    def label(self) -> np.ndarray:
        return np.array([*self.labels, UNKNOWN]).take(self.class_id, mode="clip")

    def take(self, rows: slice, points: slice) -> Results:
        columns = {name: getattr(self, name)[rows] for name in _PER_CLUSTER}
        return Results(self.labels, parts=None if self.parts is None else self.parts[points], **columns)

    def put(self, rows: slice | np.ndarray, points: slice | np.ndarray, other: Results) -> None:
        for name in _PER_CLUSTER:
            getattr(self, name)[rows] = getattr(other, name)
        if self.parts is not None:
            self.parts[points] = other.parts

    def each(self, clusters: Clusters) -> list[Result]:
        parts = [None] * len(self) if self.parts is None else clusters.unpack(self.parts)
        trust = map(list(Trust).__getitem__, self.trust.tolist())
        return list(
            map(Result, self.label.tolist(), self.score.tolist(), self.rotation, self.center, self.size, trust, parts)
        )


_PER_CLUSTER = [field.name for field in fields(Results)][1:-1]
