"""What is kept of a replay: tallies, a few scans and tracks, and the worst mistakes."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from typing import Any

import msgspec
import numpy as np

from sct_ros.evaluation.metrics import Observed, Tally
from sct_ros.evaluation.object_metrics import ObjectTally
from sct_ros.evaluation.views import History, View, view_of_cluster
from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import BACKGROUND, NO_TRUTH, UNKNOWN
from sct_ros.results import Results

BANDS = {"range": (0, 15, 30, 50), "points": (0, 20, 50, 200)}
SCANS_SHOWN = 3
HISTORIES_SHOWN = 3
MISTAKES_SHOWN = 12

_MOST_WARNINGS = 20
_BATCH = 50  # scans that are tallied together
_LATENCY_STEP = np.log(1.02)


def band_names(by: str) -> list[str]:
    edges = BANDS[by]
    return [f"{low} to {high}" for low, high in itertools.pairwise(edges)] + [f"{edges[-1]} and over"]


class Summary:
    """Of one input, or of several after `merge`."""

    def __init__(self) -> None:
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)  # of clusters: "all", "range/0 to 15" and so on
        self.objects = ObjectTally()
        self.counts: Counter[str] = Counter()
        self.latency: Counter[int] = Counter()  # by bins 2% wide
        self.warnings: list[str] = []
        self.scans: list[View] = []
        self.histories: list[History] = []
        self.mistakes: list[tuple[float, View]] = []  # how bad each is, worst first
        self._waiting: list[Observed] = []

    def warn(self, text: str) -> None:
        if text and text not in self.warnings and len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(text)

    def timed(self, seconds: float) -> None:
        self.latency[round(np.log(max(seconds * 1e3, 1e-3)) / _LATENCY_STEP)] += 1

    def add(self, title: str, clusters: Clusters, results: Results, seen: Observed, up: np.ndarray) -> None:
        """Take the clusters of a scan or an object set. `up` is (3,), for the pictures."""
        self._waiting.append(seen)
        if len(self._waiting) >= _BATCH:
            self.settle()

        # Worst is a confident mistake on a cluster that shows plenty.
        label = np.where(seen.label == UNKNOWN, BACKGROUND, seen.label)
        wrong = (seen.truth != NO_TRUTH) & (label != seen.truth)
        severity = wrong * seen.score * np.log(np.clip(seen.points, 1, 300))
        mildest_kept = self.mistakes[-1][0] if len(self.mistakes) == MISTAKES_SHOWN else 0
        most = MISTAKES_SHOWN if len(severity) > 1000 else 2  # one scan does not fill the gallery
        for row in np.argsort(-severity)[: min(most, np.sum(severity > mildest_kept))]:
            caption = f"{seen.truth[row]} taken for {seen.label[row]} ({seen.score[row]:.2f})"
            caption += f"\n{title}, {seen.points[row]} points"
            self.mistakes.append((float(severity[row]), view_of_cluster(caption, clusters, results, row, up)))
        self._keep_worst()

    def settle(self) -> None:
        """Tally what has been added; many small messages are cheaper together."""
        if not self._waiting:
            return
        seen = Observed(*map(np.concatenate, zip(*self._waiting, strict=True)))
        self._waiting = []
        self.tallies["all"].add(seen)
        for by, edges in BANDS.items():
            band = np.digitize(getattr(seen, by), edges[1:])
            for index, name in enumerate(band_names(by)):
                self.tallies[f"{by}/{name}"].add(seen.take(band == index))

    def merge(self, other: Summary) -> None:
        for name, tally in other.tallies.items():
            self.tallies[name].merge(tally)
        self.objects.merge(other.objects)
        self.counts += other.counts
        self.latency += other.latency
        self.scans = (self.scans[: SCANS_SHOWN - 1] + other.scans)[:SCANS_SHOWN]
        self.histories = (self.histories + other.histories)[:HISTORIES_SHOWN]
        self.mistakes += other.mistakes
        self._keep_worst()

    def state(self) -> dict[str, Any]:
        """Plain data, from which `restore` makes the same summary."""
        self.settle()
        return {
            "tallies": {name: tally.state() for name, tally in self.tallies.items()},
            "objects": self.objects.state(),
            "counts": dict(self.counts),
            "latency": list(self.latency.items()),
            "warnings": self.warnings,
            "scans": msgspec.to_builtins(self.scans),
            "histories": msgspec.to_builtins(self.histories),
            "mistakes": msgspec.to_builtins(self.mistakes),
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Summary:
        summary = cls()
        summary.tallies |= {name: Tally.restore(tally) for name, tally in state["tallies"].items()}
        summary.objects = ObjectTally.restore(state["objects"])
        summary.counts = Counter(state["counts"])
        summary.latency = Counter(dict(state["latency"]))
        summary.warnings = state["warnings"]
        summary.scans = msgspec.convert(state["scans"], list[View])
        summary.histories = msgspec.convert(state["histories"], list[History], str_keys=True)
        summary.mistakes = msgspec.convert(state["mistakes"], list[tuple[float, View]])
        return summary

    def headline(self) -> dict[str, Any]:
        counts = {name: self.counts[name] for name in ("scans", "refused")}
        return counts | self.tallies["all"].figures() | self.objects.figures()

    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds."""
        whole = self.tallies["all"]
        confusion: dict[str, dict[str, int]] = defaultdict(dict)
        for (truth, label), count in sorted(whole.confusion.items()):
            confusion[truth][label] = count
        metrics = self.headline() | {
            "found": dict(whole.found.most_common()),
            "classes": whole.classes(),
            "confusion": dict(confusion),
        }
        for by in BANDS:
            metrics[f"by_{by}"] = {name: _band(self.tallies[f"{by}/{name}"]) for name in band_names(by)}
        if self.latency:
            metrics["latency_ms"] = {f"p{share}": self._latency_at(share) for share in (50, 90, 99)}
        return metrics

    def _keep_worst(self) -> None:
        self.mistakes = sorted(self.mistakes, key=lambda entry: -entry[0])[:MISTAKES_SHOWN]

    def _latency_at(self, percentile: float) -> float:
        """Milliseconds."""
        bins, counts = np.array(sorted(self.latency.items())).T
        rank = np.searchsorted(counts.cumsum(), counts.sum() * percentile / 100)
        return round(float(np.exp(bins[rank] * _LATENCY_STEP)), 2)


def _band(tally: Tally) -> dict[str, Any]:
    return tally.figures() | {"found": dict(tally.found), "classes": tally.classes()}
