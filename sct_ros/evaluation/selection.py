"""Which scans of a recording are most worth labelling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import level_frame
from sct_ros.results import Trust
from sct_ros.tracks import Frame

_ENOUGH_POINTS = 20  # for a person to tell what a cluster is
_HEADING_DOUBT = 0.2  # what an object whose heading is not fully trusted adds
_CELL = 2.0  # metres
_CELLS = 1 << 12  # cells are numbered modulo this, so that a scan's map has one size in any frame
_TIME_APART = 3.0  # seconds; scans that are nearer in time show the same objects from the same side


class Appraisal(NamedTuple):
    """What the choice needs to know of one scan."""

    time: float  # seconds
    doubt: float  # about how many of its clusters and headings the model has wrong
    occupied: np.ndarray  # (_CELLS,) bool: where its clusters lie, seen from above

    @classmethod
    def of(cls, frame: Frame) -> Appraisal:
        clusters = frame.grouping.clusters
        confidence = frame.results.probabilities.max(1)  # 0 for a cluster that could not be judged
        doubt = np.sum(1 - confidence[(clusters.counts >= _ENOUGH_POINTS) & (confidence > 0)])
        doubt += _HEADING_DOUBT * sum(item.trust != Trust.FULL for item in frame.objects)

        column, row = (level_frame(frame.up)[:, :2].T @ clusters.xyz // _CELL).astype(np.int64)
        occupied = np.zeros(_CELLS, bool)
        occupied[(column * int(np.sqrt(_CELLS)) + row) % _CELLS] = True
        return cls(frame.scan.arrival / 1e9, float(doubt), occupied)


def choose(scans: Sequence[Appraisal], count: int, taken: Sequence[int] = ()) -> list[int]:
    """Up to `count` positions in `scans`, best first, without those that were `taken` before.

    Each is the scan with the largest product of its doubt and its difference from the most similar one so far.
    """
    times = np.array([scan.time for scan in scans])
    occupied = np.array([scan.occupied for scan in scans])
    worth = 1 + np.array([scan.doubt for scan in scans])  # a scan without doubts may still show something new

    def difference_from(position: int) -> np.ndarray:
        shared = occupied[:, occupied[position]].sum(1)
        either = occupied.sum(1) + occupied[position].sum() - shared
        changed = 1 - shared / (either + 1)  # never 0, so that time parts equal scans
        return changed * np.minimum(np.abs(times - times[position]) / _TIME_APART, 1)

    novelty = np.ones(len(scans))
    free = np.ones(len(scans), bool)
    chosen = list(taken)
    for step in range(min(len(taken) + count, len(scans))):
        if step == len(chosen):
            chosen.append(int(np.where(free, worth * novelty, -1).argmax()))
        free[chosen[step]] = False
        novelty = np.minimum(novelty, difference_from(chosen[step]))
    return chosen[len(taken) :]
