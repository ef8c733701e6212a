"""What comes out: the tracked road users of one scan, beside the result of each cluster."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sct_ros.results import Results, Trust
from sct_ros.scan import Grouping, Scan


@dataclass(slots=True, eq=False)
class TrackedObject:
    """One road user, from all the evidence so far. Lengths are in metres, in the cloud's frame."""

    track: int  # stays with the object, and is never reused
    label: str
    score: float
    probabilities: np.ndarray  # (classes,), in the order of `Scene.labels`
    rotation: np.ndarray  # (3, 3); the columns are the object's forward, left and up
    center: np.ndarray  # (3,)
    size: np.ndarray  # (3,): length, width, height
    trust: Trust
    velocity: np.ndarray  # (3,), metres a second; see `Frame.relative_velocities`
    clusters: tuple[int | float, ...]  # the ids of this scan's clusters that belong to it; empty while it is hidden


@dataclass(frozen=True, eq=False)
class Tracks:
    """The same as arrays, with a row for each road user, by rising track."""

    track: np.ndarray  # (objects,) int64
    results: Results  # classes, boxes and the errors to expect
    velocity: np.ndarray  # (objects, 3), metres a second
    velocity_sigma: np.ndarray  # (objects,): standard deviation of each level component, in metres a second
    links: np.ndarray  # (links, 2): an object's row, and the row of one of its clusters in the scan's `Grouping`

    def __len__(self) -> int:
        return len(self.track)

    @cached_property
    def cluster_rows(self) -> list[list[int]]:
        """For each object, the rows of its clusters, rising."""
        rows: list[set[int]] = [set() for _ in range(len(self))]
        for own, row in self.links.tolist():
            rows[own].add(row)
        return [sorted(own) for own in rows]


@dataclass(frozen=True, eq=False)
class Frame:
    """All that is known after one scan."""

    scan: Scan
    grouping: Grouping
    results: Results  # a row for each cluster of `grouping`
    up: np.ndarray  # (3,): the unit up direction that was used, in the cloud's frame
    tracks: Tracks | None = None  # None where clusters are judged alone: without `scene`, or for a single cluster
    relative_velocities: bool = True  # relative to the sensor, for want of poses; else they are over the ground
    warnings: tuple[str, ...] = ()

    @cached_property
    def objects(self) -> list[TrackedObject]:
        """One entry for each road user."""
        if self.tracks is None:
            return []
        results = self.tracks.results
        ids = self.grouping.ids.tolist()
        columns = (
            self.tracks.track.tolist(),
            results.label.tolist(),
            results.score.tolist(),
            results.probabilities,
            results.rotation,
            results.center,
            results.size,
            map(Trust, results.trust.tolist()),
            self.tracks.velocity,
            [tuple(ids[row] for row in rows) for rows in self.tracks.cluster_rows],
        )
        return [TrackedObject(*values) for values in zip(*columns, strict=True)]
