"""From clusters to names, poses and boxes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import Manifest
from sct_ros.errors import CloudError
from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.coordinates import check_clusters, valid_points
from sct_ros.geometry.repeats import first_occurrences
from sct_ros.geometry.rotations import direction
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.results import Result, Results
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.choice import open_backend
from sct_ros.runtime.interpret import Interpreter
from sct_ros.runtime.parts import label_parts
from sct_ros.runtime.stages import run_main, run_screen

MAX_POINTS = 1 << 22  # of one cluster

_CHUNK_POINTS = 1 << 17  # more at once is slower, since the arrays leave the cache


class Recognizer:
    """Judges each cluster alone, in any pose.

    Any thread may call it. A cluster's result does not depend on the others in the call.

    Example:
        recognizer = Recognizer.load("lidar")
        for result in recognizer([car_points, pole_points]):
            print(result.label, result.score, result.center)
    """

    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.manifest = manifest
        self.backend = backend
        self.labels = manifest.architecture.labels
        self.part_names = manifest.architecture.part_names
        self.upright = manifest.architecture.upright
        self.needs_metres = not manifest.architecture.unit_sphere  # a model of shapes takes any scale and origin
        self._architecture = manifest.architecture
        self._interpreter = Interpreter(manifest)

    @classmethod
    def load(
        cls,
        model: str | Path = "lidar",
        backend: str = "auto",
        *,
        precision: str = "auto",
        engines: str | Path | None = None,
    ) -> Recognizer:
        """Open a model.

        Args:
            model: a shipped name, or the path of a bundle.
            backend: `auto`, `tensorrt`, `onnxruntime` or `torch`.
            precision: of TensorRT engines: `auto`, `fp32` or `fp16`.
            engines: the folder for TensorRT engines, if not the package's own.
        """
        bundle = Bundle.load(model)
        return cls(bundle.manifest, open_backend(bundle, backend, precision, Path(engines) if engines else None))

    def __call__(self, clusters: Sequence[ArrayLike], up: ArrayLike = (0, 0, 1)) -> list[Result]:
        """One result for each cluster, in order.

        Args:
            clusters: (n, 3) arrays of points, in metres. Points that are not finite, are (0, 0, 0) or repeat
                another are passed over.
            up: the up direction in the points' frame. Only upright models read it.

        Raises:
            CloudError: for another shape or unit, and for map coordinates in float32.
        """
        packed = Clusters.pack(clusters)
        if self.needs_metres:
            check_clusters(packed)
        return self.recognize(packed, up).each(packed)

    def recognize(self, clusters: Clusters, up: ArrayLike = (0, 0, 1), viewpoint: Viewpoint | None = None) -> Results:
        """The same on packed clusters, with arrays for results.

        A model with `viewpoint` in its architecture judges better if it is given that of the clusters' scan.
        """
        up = direction(up)
        if clusters.counts.max(initial=0) > MAX_POINTS:
            raise CloudError(f"a cluster has {clusters.counts.max():,} points; the limit is {MAX_POINTS:,}")
        valid = valid_points(clusters.xyz) if self.needs_metres else clusters.finite()
        usable = clusters if valid is None else clusters.keep(valid)
        (filled,) = usable.counts.nonzero()
        results = self.recognize_valid(Clusters(usable.xyz, usable.counts[filled]), up, viewpoint)
        if valid is None and len(filled) == len(clusters):
            return results
        return self._unknown(clusters).with_rows(filled, results, slice(None) if valid is None else valid)

    def recognize_valid(self, clusters: Clusters, up: np.ndarray, viewpoint: Viewpoint | None = None) -> Results:
        """The same without the checks: no cluster is empty, all points are valid, and `up` is of unit length."""
        if not len(clusters):
            return self._unknown(clusters)
        return Results.join([self._recognize_chunk(chunk, up, viewpoint) for chunk in _chunks(clusters)])

    def close(self) -> None:
        """Release the GPU, if one is in use."""
        self.backend.close()

    def _unknown(self, clusters: Clusters) -> Results:
        return Results.blank(self.labels, len(clusters), clusters.xyz.shape[1] if self.part_names else None)

    def _recognize_chunk(self, clusters: Clusters, up: np.ndarray, viewpoint: Viewpoint | None) -> Results:
        """CAT for every cluster; and again without repeated returns, if its order of the points shows any."""
        canonicalize = self._architecture.canonicalize
        canonical = canonicalize(clusters, up, viewpoint, self._interpreter.largest_extent)
        first = first_occurrences(canonical) if self.needs_metres else None
        if first is None:
            return self._recognize_canonical(canonical)
        distinct = first == np.arange(len(first))
        canonical = canonicalize(clusters.keep(distinct), up, viewpoint, self._interpreter.largest_extent)
        results = self._recognize_canonical(canonical)
        return results.take(slice(None), points=np.cumsum(distinct)[first] - 1) if self.part_names else results

    def _recognize_canonical(self, canonical: Canonical) -> Results:
        """The screen for the clusters of a possible size, and the main graph for what is left."""
        results, rows = self._screen(canonical)
        if not len(rows):
            return results
        outputs = run_main(self.backend, self._architecture, canonical, rows)
        self._interpreter.apply(results, canonical, rows, outputs)
        if results.parts is not None:
            parts = label_parts(self.backend, self._architecture, canonical, rows, outputs, results.take(rows))
            results.parts[canonical.clusters.index(rows)] = parts
        return results

    def _screen(self, canonical: Canonical) -> tuple[Results, np.ndarray]:
        """Results that take every cluster for background, and the rows that may be something else."""
        (rows,) = (canonical.judgeable & ~canonical.too_large).nonzero()
        if not self._architecture.screen or not len(rows):
            return self._interpreter.as_background(canonical, screened=rows[:0], logit=np.empty(0)), rows
        logit = run_screen(self.backend, self._architecture, canonical, rows)
        return self._interpreter.as_background(canonical, rows, logit), rows[self._interpreter.passes_screen(logit)]


def _chunks(clusters: Clusters) -> Iterator[Clusters]:
    """Runs of clusters with up to `_CHUNK_POINTS` points in all; a larger cluster comes alone."""
    if clusters.xyz.shape[1] <= _CHUNK_POINTS:
        yield clusters
        return
    ends = clusters.starts + clusters.counts
    first = 0
    while first < len(clusters):
        last = max(int(ends.searchsorted(clusters.starts[first] + _CHUNK_POINTS)), first + 1)
        yield clusters.take(np.arange(first, last))
        first = last
