"""Accuracy figures, tallied in constant memory so that any number of objects can be scored."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sct_ros.labels import BACKGROUND, NO_TRUTH, PEOPLE, UNKNOWN

MACRO_SUPPORT = 20  # a rarer class stays out of macro-F1, unless all are that rare
NOT_VEHICLES = (BACKGROUND, *PEOPLE)  # pose and box figures count every other class
_STEPS = 10  # histogram bins for each degree
_SCORE_BINS = 15


class Observed(NamedTuple):
    """One row for each cluster. Errors are in degrees and metres, and NaN where there is no truth."""

    truth: np.ndarray
    label: np.ndarray
    score: np.ndarray
    fully_trusted: np.ndarray
    heading_error: np.ndarray
    up_error: np.ndarray
    center_error: np.ndarray
    size_error: np.ndarray
    part_iou: np.ndarray
    points: np.ndarray
    range: np.ndarray

    def take(self, rows: np.ndarray) -> Observed:
        return Observed(*(column[rows] for column in self))


class Tally:
    def __init__(self) -> None:
        self.found: Counter[str] = Counter()
        self.confusion: Counter[tuple[str, str]] = Counter()  # truth, then label
        self.heading = np.zeros(180 * _STEPS + 1)  # a histogram of the errors, from 0° to 180°
        self.up = np.zeros_like(self.heading)
        self._gaps = np.zeros(_SCORE_BINS)  # sums of score less correctness
        self._sums: dict[str, np.ndarray] = {}  # sum and count

    def add(self, seen: Observed) -> None:
        self.found.update(seen.label.tolist())
        seen = seen.take(seen.truth != NO_TRUTH)
        label = np.where(seen.label == UNKNOWN, BACKGROUND, seen.label)
        self.confusion.update(zip(seen.truth.tolist(), label.tolist(), strict=True))
        bins = np.minimum(seen.score * _SCORE_BINS, _SCORE_BINS - 1).astype(int)
        self._gaps += np.bincount(bins, (seen.score - (label == seen.truth)) * (seen.label != UNKNOWN), _SCORE_BINS)
        self._average("part_miou", 100 * seen.part_iou)

        posed = seen.take(np.isfinite(seen.heading_error) & ~np.isin(seen.truth, NOT_VEHICLES))
        for histogram, error in ((self.heading, posed.heading_error), (self.up, posed.up_error)):
            np.add.at(histogram, np.rint(error * _STEPS).astype(int), 1)
        self._average("heading_within_10", 100 * (posed.heading_error < 10))
        self._average("axis_error_mean", np.minimum(posed.heading_error, 180 - posed.heading_error))
        self._average("flipped", 100 * (posed.heading_error > 90))
        self._average("fully_trusted", 100 * posed.fully_trusted)
        self._average("flipped_when_trusted", 100 * (posed.heading_error[posed.fully_trusted] > 90))
        self._average("center_error_mean", posed.center_error)
        self._average("size_error_mean", posed.size_error)

    def merge(self, other: Tally) -> None:
        self.found += other.found
        self.confusion += other.confusion
        self.heading += other.heading
        self.up += other.up
        self._gaps += other._gaps
        for name, pair in other._sums.items():
            self._sums[name] = self._sums.get(name, 0) + pair

    def _average(self, name: str, values: np.ndarray) -> None:
        self._sums[name] = self._sums.get(name, 0) + np.array([np.nansum(values), np.isfinite(values).sum()], float)

    def state(self) -> dict[str, Any]:
        """Plain data, from which `restore` makes the same tally."""
        arrays = {"heading": self.heading, "up": self.up, "gaps": self._gaps}
        sums = {name: pair.tolist() for name, pair in self._sums.items()}
        state = {"found": dict(self.found), "confusion": list(self.confusion.items()), "sums": sums}
        return state | {name: array.tolist() for name, array in arrays.items()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Tally:
        tally = cls()
        tally.found = Counter(state["found"])
        tally.confusion = Counter({(truth, label): count for (truth, label), count in state["confusion"]})
        tally.heading = np.array(state["heading"])
        tally.up = np.array(state["up"])
        tally._gaps = np.array(state["gaps"])
        tally._sums = {name: np.array(pair) for name, pair in state["sums"].items()}
        return tally

    def classes(self) -> dict[str, dict[str, float]]:
        table = {}
        for name in sorted({name for pair in self.confusion for name in pair}):
            hits = self.confusion[name, name]
            true = sum(count for (truth, _), count in self.confusion.items() if truth == name)
            said = sum(count for (_, label), count in self.confusion.items() if label == name)
            rates = {"precision": hits / max(said, 1), "recall": hits / max(true, 1), "f1": 2 * hits / (true + said)}
            table[name] = {key: round(100 * value, 2) for key, value in rates.items()} | {"support": true}
        return table

    def figures(self) -> dict[str, float]:
        """Percentages, degrees and metres; a figure that the truth cannot give is left out."""
        scored = self.confusion.total()
        classes = self.classes()
        figures: dict[str, float] = {"clusters": self.found.total(), "scored": scored}
        if not scored:
            return figures
        common = [row["f1"] for row in classes.values() if row["support"] >= MACRO_SUPPORT]
        figures["accuracy"] = 100 * sum(self.confusion[name, name] for name in classes) / scored
        figures["class_accuracy"] = np.mean([row["recall"] for row in classes.values() if row["support"]]).item()
        figures["macro_f1"] = np.mean(common or [row["f1"] for row in classes.values() if row["support"]]).item()
        background = classes.get(BACKGROUND, {}).get("support", 0)
        if background:
            figures["false_alarms"] = 100 - classes[BACKGROUND]["recall"]
        if scored > background:
            missed = sum(self.confusion[name, BACKGROUND] for name in classes if name != BACKGROUND)
            figures["road_users_missed"] = 100 * missed / (scored - background)
        figures["calibration_error"] = 100 * np.abs(self._gaps).sum() / scored
        figures |= {name: total / count for name, (total, count) in self._sums.items() if count}
        if self.up.any():
            figures["up_error_median"] = int(np.searchsorted(self.up.cumsum(), self.up.sum() / 2)) / _STEPS
        return {name: value if isinstance(value, int) else round(float(value), 2) for name, value in figures.items()}
