"""Timing the recognizer and the scene on simulated scans."""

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
from sct_ros.scene.scene import Scene

ClusterList = list[np.ndarray]  # a scan as the `Recognizer` takes it: (n, 3) metres for each cluster

_SCAN_PERIOD = 0.1  # seconds


class Timing(NamedTuple):
    """Milliseconds for one scan."""

    p50: float
    p99: float
    stages: dict[str, float]  # medians of the steps that make it up


class _Stopwatch(Backend):
    """Another back end, with the time that it spends in each graph."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.name = backend.name
        self.milliseconds: defaultdict[str, float] = defaultdict(float)

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        start = time.perf_counter()
        outputs = self._backend.run_all(graph, batches)
        self.milliseconds[graph] += 1e3 * (time.perf_counter() - start)
        return outputs


def street_pool() -> ClusterList:
    """The simulated clusters that ship with the package."""
    return [points.astype(np.float32, order="C") for points in street_clusters().split()]


def scans_of(pool: Sequence[np.ndarray], clusters: int, count: int = 40) -> list[ClusterList]:
    """`count` scans, each of `clusters` clusters drawn from `pool`. The same arguments give the same scans."""
    rng = np.random.default_rng(clusters)
    return [[pool[index] for index in rng.integers(len(pool), size=clusters)] for _ in range(count)]


def milliseconds(function: Callable[[ClusterList], object], scan: ClusterList) -> float:
    start = time.perf_counter()
    function(scan)
    return 1e3 * (time.perf_counter() - start)


def time_recognizer(recognizer: Recognizer, scans: Sequence[ClusterList]) -> Timing:
    """Each scan runs twice, and the second round counts. CAT is timed in a third, with the packing of the input."""
    architecture = recognizer.manifest.architecture
    stopwatch = _Stopwatch(recognizer.backend)
    timed = Recognizer(recognizer.manifest, stopwatch)
    for scan in scans:
        timed(scan)

    totals = []
    stages: dict[str, list[float]] = {name: [] for name in ("CAT", *architecture.graphs)}
    for scan in scans:
        stopwatch.milliseconds.clear()
        totals.append(milliseconds(timed, scan))
        for graph in architecture.graphs:
            stages[graph].append(stopwatch.milliseconds[graph])
    stages["CAT"] = [milliseconds(lambda scan: architecture.canonicalize(Clusters.pack(scan)), scan) for scan in scans]
    stages["the rest"] = (totals - np.sum(list(stages.values()), axis=0)).clip(0).tolist()
    return _summary(totals, {name: float(np.median(times)) for name, times in stages.items()})


def time_scene(scene: Scene, scan: ClusterList, count: int = 30) -> Timing:
    """The same clusters arrive `count` times at 10 Hz, as from a sensor at rest. The first five do not count."""
    points = np.concatenate(scan)
    ids = np.repeat(np.arange(len(scan)), [len(cluster) for cluster in scan])
    totals = []
    for index in range(count):
        start = time.perf_counter()
        scene(points, stamp=index * _SCAN_PERIOD, ids=ids)
        totals.append(1e3 * (time.perf_counter() - start))
    return _summary(totals[5:], {})


def _summary(totals: Sequence[float], stages: dict[str, float]) -> Timing:
    return Timing(float(np.median(totals)), float(np.percentile(totals, 99)), stages)
