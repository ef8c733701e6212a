"""Remembering verdicts, so that what stands still and does not change is not judged in every scan.

Most of a street is the same walls, poles and bushes as a moment ago. A cluster is known again by its place, its count
of points and its size. One that is new, has moved or has changed is judged at once.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Integers, Layout, Record, kernel, record_type, subroutine
from sct_ros.compiled.records import join_records, take_records
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import axes_of, composed, minus, plus, squared_gap, store, store_axes, turned, vector
from sct_ros.geometry.viewpoint import first_beyond
from sct_ros.results import ResultRecords, Results, copy_result
from sct_ros.scene.ego_motion import Step

_SIDE_FACTOR = 2.0  # by which a side of its bounds may change,
_SIDE_SLACK = 0.2  # and by so many metres more
_SHORTEST_STEP = 0.05  # seconds that a scan counts for at least, which bounds what is remembered

_ENTRY = record_type(
    centroid=(float, 3),  # metres, in the frame of the latest scan
    count=int,
    spread=float,  # metres
    sides=(float, 3),  # metres: of its bounds, which show a person who has fallen
    seconds_left=float,
)
_Entries = Annotated[np.ndarray, Layout(_ENTRY)]


class Likeness(NamedTuple):
    """By how much a cluster may differ from a remembered one."""

    shift: float  # metres between their centroids
    shift_share: float  # more, for each metre of spread
    count_factor: float
    spread_factor: float


class Recalled(NamedTuple):
    """What a memory knows of some clusters."""

    clusters: Clusters
    results: Results  # blank for the rows that are not known. A box is that of the cluster as it was
    novel: np.ndarray  # the rows that are not known

    def novel_clusters(self) -> Clusters:
        return self.clusters.take(self.novel)

    def completed(self, fresh: Results) -> Results:
        """With `fresh` results for the novel rows."""
        if not len(fresh):
            return self.results
        points = None if fresh.parts is None else self.clusters.index(self.novel)
        return self.results.with_rows(self.novel, fresh, points)


class Memory:
    """One model's verdicts on one sensor's clusters. `blank` are that model's results for no clusters."""

    def __init__(self, blank: Results, likeness: Likeness) -> None:
        self._blank = blank
        self._likeness = np.array(likeness)
        self.clear()

    def clear(self) -> None:
        self._entries = np.zeros(0, _ENTRY)  # by rising x
        self._results = self._blank
        self._learnt: list[tuple[np.ndarray, Results]] = []  # in this scan
        self._count = 0  # of all that was ever learnt

    def advance(self, step: Step | None) -> None:
        """To the next scan. Without poses, the sensor is taken to stand; if it does not, little is known again."""
        if step is None:
            self.clear()
            return
        entries = join_records([self._entries, *(entries for entries, _ in self._learnt)])
        results = Results.join([self._results, *(results for _, results in self._learnt)])
        motion = np.eye(4) if step.motion is None else step.motion
        alive = _move(entries, results.records, max(abs(step.seconds), _SHORTEST_STEP), motion)
        by_x = alive[entries["centroid"][alive, 0].argsort()]
        self._entries = take_records(entries, by_x)
        self._results = results.take(by_x)
        self._learnt = []

    def recall(self, clusters: Clusters) -> Recalled:
        parts = None if self._blank.parts is None else clusters.xyz.shape[1]
        results = Results.blank(self._blank.labels, len(clusters), parts)
        unknown = _recall(
            results.records,
            results.probabilities,
            clusters.summaries,
            self._entries,
            self._entries["centroid"],
            self._results.records,
            self._results.probabilities,
            self._likeness,
        )
        return Recalled(clusters, results, unknown)

    def learn(self, recalled: Recalled, fresh: Results, seconds: np.ndarray) -> None:
        """Keep each of the `fresh` results of the novel rows for up to its `seconds`. Parts are not kept."""
        if fresh.parts is not None:
            seconds = seconds * ~fresh.is_road_user
        self._learnt.append((_entries(recalled.clusters.summaries, recalled.novel, seconds, self._count), fresh))
        self._count += len(fresh)


@kernel
def _entries(clusters: Summaries, rows: Integers, lifetimes: Floats, learnt_before: int) -> np.ndarray:
    """Each lives for between a half and all of its lifetime, so that they do not all end in one scan."""
    entries = np.zeros(len(rows), _ENTRY)
    for place, row in enumerate(rows):
        entry = entries[place]
        store(entry.centroid, vector(clusters[row].centroid))
        entry.count = clusters[row].count
        entry.spread = clusters[row].spread
        store(entry.sides, minus(vector(clusters[row].high), vector(clusters[row].low)))
        entry.seconds_left = lifetimes[place] * (1 - (learnt_before + place) * 5 % 8 / 16)
    return entries


@kernel
def _move(entries: _Entries, results: ResultRecords, seconds: float, motion: Floats2D) -> np.ndarray:
    """Age them, and bring them into the next scan's frame. Gives the rows that are still alive."""
    turn = axes_of(motion)
    shift = (motion[0, 3], motion[1, 3], motion[2, 3])
    alive = np.empty(len(entries), np.int64)
    count = 0
    for row, entry in enumerate(entries):
        entry.seconds_left -= seconds
        if entry.seconds_left > 1e-3:
            result = results[row]
            store(entry.centroid, plus(turned(turn, vector(entry.centroid)), shift))
            store(result.center, plus(turned(turn, vector(result.center)), shift))
            store_axes(result.rotation, composed(turn, axes_of(result.rotation)))
            alive[count] = row
            count += 1
    return alive[:count]


@kernel
def _recall(
    results: ResultRecords,
    probabilities: Floats2D,
    clusters: Summaries,
    entries: _Entries,
    centroids: Floats2D,
    known: ResultRecords,
    known_probabilities: Floats2D,
    likeness: Floats,
) -> np.ndarray:
    """Give each cluster the result of the nearest entry that is like it. Gives the rows that have none."""
    shift, shift_share, count_factor, spread_factor = likeness[0], likeness[1], likeness[2], likeness[3]
    unknown = np.empty(len(clusters), np.int64)
    count = 0
    for row, cluster in enumerate(clusters):
        centroid = vector(cluster.centroid)
        reach = shift + shift_share * cluster.spread
        nearest = -1
        least_gap = math.inf
        for index in range(first_beyond(centroids, centroid[0] - reach), first_beyond(centroids, centroid[0] + reach)):
            entry = entries[index]
            gap = squared_gap(centroid, vector(entry.centroid))
            if (
                gap < min(least_gap, reach * reach)
                and max(entry.count, cluster.count) <= count_factor * min(entry.count, cluster.count)
                and max(entry.spread, cluster.spread) <= spread_factor * min(entry.spread, cluster.spread)
                and _has_like_sides(cluster, entry)
            ):
                nearest = index
                least_gap = gap
        if nearest >= 0:
            copy_result(results, probabilities, row, known[nearest], known_probabilities[nearest])
        else:
            unknown[count] = row
            count += 1
    return unknown[:count]


@subroutine
def _has_like_sides(cluster: Record, entry: Record) -> bool:
    alike = True
    for axis in range(3):
        side = cluster.high[axis] - cluster.low[axis]
        alike &= max(side, entry.sides[axis]) <= _SIDE_FACTOR * min(side, entry.sides[axis]) + _SIDE_SLACK
    return alike
