"""Timing the recognizer on simulated scans."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sct_ros.bundle.archive import Tensors
from sct_ros.geometry.clusters import Clusters
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.samples import street_clusters


class Timing(NamedTuple):
    """Milliseconds."""

    p50: float
    p99: float
    stages: dict[str, float]  # medians: CAT, each graph, and the rest


class _Stopwatch(Backend):
    def __init__(self, backend: Backend) -> None:
        self._backend, self.name, self.seconds = backend, backend.name, defaultdict[str, float](float)

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        start = time.perf_counter()
        outputs = self._backend.run_all(graph, batches)
        self.seconds[graph] += time.perf_counter() - start
        return outputs

    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        return self._backend.run_batch(graph, inputs)


def street_pool() -> list[np.ndarray]:
    return [points.astype(np.float32, order="C") for points in street_clusters().split()]


def scans_of(pool: Sequence[np.ndarray], clusters: int, count: int = 40) -> list[list[np.ndarray]]:
    rng = np.random.default_rng(clusters)
    return [[pool[index] for index in rng.integers(len(pool), size=clusters)] for _ in range(count)]


def milliseconds(function: Callable[[list[np.ndarray]], object], scan: list[np.ndarray]) -> float:
    start = time.perf_counter()
    function(scan)
    return 1e3 * (time.perf_counter() - start)


def time_recognizer(recognizer: Recognizer, scans: Sequence[list[np.ndarray]]) -> Timing:
    """Each scan runs twice, and the second round counts. CAT is timed in a third, with the packing of the input."""
    watch, architecture = _Stopwatch(recognizer.backend), recognizer.manifest.architecture
    timed, rows = Recognizer(recognizer.manifest, watch), []
    for scan in [*scans, *scans]:
        watch.seconds.clear()
        rows.append([milliseconds(timed, scan), *(1e3 * watch.seconds[graph] for graph in architecture.graphs)])
    total, *graphs = np.array(rows[len(scans) :]).T
    cat = [milliseconds(lambda scan: architecture.canonicalize(Clusters.pack(scan)), scan) for scan in scans]
    medians = np.median([cat, *graphs, (total - cat - sum(graphs)).clip(0)], axis=1).tolist()
    stages = dict(zip(["CAT", *architecture.graphs, "the rest"], medians, strict=True))
    return Timing(float(np.median(total)), float(np.percentile(total, 99)), stages)
