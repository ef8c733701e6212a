"""What is kept of a replay: tallies, a few scans and the worst mistakes. Its size does not depend on the input's."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from sct_ros.evaluation.metrics import Observed, Tally
from sct_ros.evaluation.views import View, view_of
from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import BACKGROUND, NO_TRUTH, UNKNOWN
from sct_ros.results import Results

BANDS = {"range": (0, 15, 30, 50), "points": (0, 20, 50, 200)}
SCANS_SHOWN, MISTAKES_SHOWN = 3, 12
_LATENCY_STEP = np.log(1.02)


def band_names(by: str) -> list[str]:
    edges = BANDS[by]
    return [f"{low} to {high}" for low, high in zip(edges, edges[1:], strict=False)] + [f"{edges[-1]} and over"]


class Summary:
    def __init__(self) -> None:
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)  # "all", and "range/0 to 15" and so on
        self.counts: Counter[str] = Counter()
        self.latency: Counter[int] = Counter()  # by bins 2% wide
        self.warnings: list[str] = []
        self.scans: list[View] = []
        self.mistakes: list[tuple[float, View]] = []
        self._waiting: list[Observed] = []

    def warn(self, text: str) -> None:
        if text and text not in self.warnings and len(self.warnings) < 20:
            self.warnings.append(text)

    def timed(self, seconds: float) -> None:
        self.latency[round(np.log(max(seconds * 1e3, 1e-3)) / _LATENCY_STEP)] += 1

    def add(self, title: str, clusters: Clusters, results: Results, seen: Observed) -> None:
        self._waiting.append(seen)
        if len(self._waiting) >= 50:
            self.settle()
        label = np.where(seen.label == UNKNOWN, BACKGROUND, seen.label)
        # Worst is a confident mistake on a cluster that shows plenty.
        gravity = (seen.truth != NO_TRUTH) * (label != seen.truth) * seen.score * np.log(np.clip(seen.points, 1, 300))
        least = self.mistakes[-1][0] if len(self.mistakes) == MISTAKES_SHOWN else 0
        for row in np.argsort(-gravity)[: min(MISTAKES_SHOWN if len(gravity) > 1000 else 2, np.sum(gravity > least))]:
            caption = f"{seen.truth[row]} taken for {seen.label[row]} ({seen.score[row]:.2f})"
            caption += f"\n{title}, {seen.points[row]} points"
            self.mistakes.append((float(gravity[row]), view_of(caption, clusters, results, np.array([row]), 600)))
        self._trim()

    def _trim(self) -> None:
        self.mistakes = sorted(self.mistakes, key=lambda entry: -entry[0])[:MISTAKES_SHOWN]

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
        self.counts += other.counts
        self.latency += other.latency
        self.scans = (self.scans[: SCANS_SHOWN - 1] + other.scans)[:SCANS_SHOWN]
        self.mistakes += other.mistakes
        self._trim()

    def state(self) -> dict[str, Any]:
        self.settle()
        tallies = {name: tally.state() for name, tally in self.tallies.items()}
        state = {"tallies": tallies, "counts": dict(self.counts), "latency": list(self.latency.items())}
        return state | {"warnings": self.warnings, "scans": self.scans, "mistakes": self.mistakes}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Summary:
        summary = cls()
        summary.tallies |= {name: Tally.restore(tally) for name, tally in state["tallies"].items()}
        summary.counts, summary.latency = Counter(state["counts"]), Counter(dict(state["latency"]))
        summary.warnings, summary.scans = state["warnings"], [View(*view) for view in state["scans"]]
        summary.mistakes = [(gravity, View(*view)) for gravity, view in state["mistakes"]]
        return summary

    def headline(self) -> dict[str, Any]:
        return {name: self.counts[name] for name in ("scans", "refused")} | self.tallies["all"].figures()

    def metrics(self) -> dict[str, Any]:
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
            bands = {name: self.tallies[f"{by}/{name}"] for name in band_names(by)}
            metrics[f"by_{by}"] = {
                name: t.figures() | {"found": dict(t.found), "classes": t.classes()} for name, t in bands.items()
            }
        if self.latency:
            bins, counts = np.array(sorted(self.latency.items())).T
            ranks = {
                f"p{share}": np.searchsorted(counts.cumsum(), counts.sum() * share / 100) for share in (50, 90, 99)
            }
            metrics["latency_ms"] = {
                name: round(float(np.exp(bins[rank] * _LATENCY_STEP)), 2) for name, rank in ranks.items()
            }
        return metrics
