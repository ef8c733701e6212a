"""Figures of the tracked objects against true boxes. HOTA and IDF1 come from TrackEval."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from sct_ros.errors import install_line
from sct_ros.evaluation.matching import MIN_POINTS, VEHICLES, match, point_counts
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.labels import BACKGROUND
from sct_ros.tracks import Frame

SEQUENCE_SCANS = 2000  # a longer bag is scored in pieces, since TrackEval's memory grows with the square of the tracks

_HOTA_SUMS = ("HOTA_TP", "HOTA_FN", "HOTA_FP", "AssA", "AssRe", "AssPr", "LocA")  # from which pieces are combined
_IDENTITY_SUMS = ("IDTP", "IDFN", "IDFP")


class ObjectTally:
    """What is kept of any number of scans."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # scans, true objects, hits and phantoms
        self.sequences: list[dict[str, Any]] = []  # TrackEval's sums for each

    def merge(self, other: ObjectTally) -> None:
        self.counts += other.counts
        self.sequences += other.sequences

    def state(self) -> dict[str, Any]:
        """Plain data, from which `restore` makes the same tally."""
        return {"counts": dict(self.counts), "sequences": self.sequences}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> ObjectTally:
        tally = cls()
        tally.counts = Counter(state["counts"])
        tally.sequences = state["sequences"]
        return tally

    def figures(self) -> dict[str, float]:
        """Percentages, but for the count and the phantoms. A figure that the truth cannot give is left out."""
        true = self.counts["true"]
        hits = self.counts["hits"]
        phantoms = self.counts["phantoms"]
        if not self.counts["scans"]:
            return {}
        figures = {"phantoms_a_scan": phantoms / self.counts["scans"]}
        if hits + phantoms:
            figures["object_precision"] = 100 * hits / (hits + phantoms)
        if true:
            figures["object_recall"] = 100 * hits / true
            figures["object_f1"] = 200 * hits / (true + hits + phantoms)
        if true and self.sequences and find_spec("trackeval"):
            figures |= _combined(self.sequences)
        return {"true_objects": true} | {name: round(value, 2) for name, value in figures.items()}


class _Step(NamedTuple):
    """What counts of one scan."""

    true_tracks: np.ndarray  # (true objects,) str
    tracks: np.ndarray  # (objects,) int
    similarity: np.ndarray  # (true objects, objects)


class ObjectScorer:
    """Scores the frames of one bag into a tally. Call `finish` after the last.

    Args:
        tally: is added to.
        model_labels: a true object counts if the model has its class; it may take one vehicle for another.
        reach: metres from the origin of the cloud's frame, within which every object has a box.
    """

    def __init__(self, tally: ObjectTally, model_labels: Sequence[str], reach: float) -> None:
        self._tally = tally
        self._classes = [label for label in model_labels if label != BACKGROUND]
        if set(VEHICLES) & set(model_labels):
            self._classes += VEHICLES
        self._reach = reach
        self._steps: list[_Step] = []
        self._other_classes: set[str] = set()
        self._has_tracks = True  # whether the true objects of each scan have ids, and different ones

    def add(self, frame: Frame, boxes: LabelledBoxes) -> None:
        """Take a frame that has tracks."""
        assert frame.tracks is not None
        truth = boxes.objects()
        known = np.isin(truth.label, self._classes)
        self._other_classes.update(truth.label[~known].tolist())
        visible = point_counts(truth.box, frame.scan.points) >= MIN_POINTS
        counted = known & visible & self._within_reach(truth.box.center)

        rows = np.flatnonzero(frame.tracks.results.is_road_user)
        found = frame.tracks.results.take(rows)
        in_labelled_area = self._within_reach(found.center) & ~boxes.regions().contains(found.center).any(0)
        matching = match(truth, counted, found.label, found.center, in_labelled_area)
        self._tally.counts.update(
            scans=1, true=int(counted.sum()), hits=len(matching.hits), phantoms=len(matching.phantoms)
        )

        true_tracks = truth.track[counted]
        self._has_tracks &= len(set(true_tracks.tolist()) - {""}) == len(true_tracks)
        scored = np.concatenate([matching.hits[:, 1], matching.phantoms])
        self._steps.append(
            _Step(true_tracks, frame.tracks.track[rows[scored]], matching.similarity[counted][:, scored])
        )
        if len(self._steps) == SEQUENCE_SCANS:
            self._end_sequence()

    def finish(self) -> list[str]:
        """Returns warnings."""
        self._end_sequence()
        if not self._tally.counts["scans"]:
            return []
        warnings = []
        if self._other_classes:
            names = ", ".join(sorted(self._other_classes)[:10])
            warnings.append(f"true boxes of classes that the model lacks are left out of the object figures: {names}")
        if not self._tally.counts["true"]:
            warnings.append(f"no true box counts: none has {MIN_POINTS} points and lies within --truth-range")
        elif not self._has_tracks:
            self._tally.sequences.clear()
            warnings.append("there is no HOTA or IDF1, since the true boxes lack ids that tell them apart")
        elif not find_spec("trackeval"):
            warnings.append(f"for HOTA and IDF1, run: {install_line('metrics')}. Then give --overwrite.")
        return warnings

    def _within_reach(self, centers: np.ndarray) -> np.ndarray:
        return np.linalg.norm(centers, axis=1) <= self._reach

    def _end_sequence(self) -> None:
        if self._steps and self._has_tracks and find_spec("trackeval"):
            self._tally.sequences.append(_sums(self._steps))
        self._steps = []


def _metrics() -> tuple[Any, Any]:
    from trackeval.metrics import HOTA, Identity  # type: ignore[import-untyped,import-not-found]

    return HOTA(), Identity({"PRINT_CONFIG": False})


def _sums(steps: list[_Step]) -> dict[str, Any]:
    """TrackEval's results for one sequence, as plain data."""
    data: dict[str, Any] = {"similarity_scores": [step.similarity for step in steps]}
    for side, tracks in (("gt", [step.true_tracks for step in steps]), ("tracker", [step.tracks for step in steps])):
        names, numbers = np.unique(np.concatenate(tracks), return_inverse=True)
        data[f"{side}_ids"] = np.split(numbers, np.cumsum([len(own) for own in tracks])[:-1])
        data[f"num_{side}_ids"] = len(names)
        data[f"num_{side}_dets"] = len(numbers)
    hota, identity = _metrics()
    results = hota.eval_sequence(data) | identity.eval_sequence(data)
    return {name: np.asarray(results[name]).tolist() for name in (*_HOTA_SUMS, *_IDENTITY_SUMS)}


def _combined(sequences: list[dict[str, Any]]) -> dict[str, float]:
    results = dict(enumerate({name: np.array(sums) for name, sums in sequence.items()} for sequence in sequences))
    hota, identity = _metrics()
    return {
        "hota": 100 * float(hota.combine_sequences(results)["HOTA"].mean()),
        "idf1": 100 * float(identity.combine_sequences(results)["IDF1"]),
    }
