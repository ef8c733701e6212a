"""From clusters to names, poses and boxes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.bundle.archive import Bundle, Tensors
from sct_ros.bundle.manifest import Manifest
from sct_ros.errors import CloudError
from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import direction
from sct_ros.geometry.sampling import MAX_CLUSTERS, MAX_POINTS
from sct_ros.labels import BACKGROUND
from sct_ros.results import Result, Results, Trust
from sct_ros.runtime import stages
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.choice import open_backend

__all__ = ["Recognizer", "Result", "Trust"]

_CHUNK_POINTS = 1 << 17  # more at once is slower, since the arrays leave the cache
_AXIS_CHANCE, _AXIS_DEVIATION = 0.8, np.radians(15)  # what an orientation needs to be trusted at all


class Recognizer:
    """Any thread may call it. A cluster's result does not depend on the others in the call."""

    def __init__(self, manifest: Manifest, backend: Backend) -> None:
        self.manifest = manifest
        self.backend = backend
        self._architecture, self._calibration = manifest.architecture, manifest.calibration
        self.labels = self._architecture.labels
        self.part_names = self._architecture.part_names
        self.upright = self._architecture.upright
        self._background = self.labels.index(BACKGROUND) if BACKGROUND in self.labels else None
        self._prior = np.array([self._calibration.prior.get(label, 0.0) for label in self.labels])
        self._max_extent = np.array([self._calibration.max_extent.get(label, (np.inf,) * 2) for label in self.labels])
        self._largest = np.max([*self._calibration.max_extent.values()] or [(np.inf,) * 2], axis=0)

    @classmethod
    def load(
        cls,
        model: str | Path = "lidar",
        backend: str = "auto",
        *,
        precision: str = "auto",
        engines: str | Path | None = None,
    ) -> Recognizer:
        """`model` is a shipped name or a bundle's path; `precision` and the `engines` folder concern TensorRT."""
        bundle = Bundle.load(model)
        return cls(bundle.manifest, open_backend(bundle, backend, precision, Path(engines) if engines else None))

    def __call__(self, clusters: Sequence[ArrayLike], up: ArrayLike = (0, 0, 1)) -> list[Result]:
        """One result for each (n, 3) array of points in metres. Upright models read `up`."""
        packed = Clusters.pack(clusters)
        return self.recognize(packed, up).each(packed)

    def recognize(self, clusters: Clusters, up: ArrayLike = (0, 0, 1)) -> Results:
        """The same on packed clusters, with arrays for results."""
        up = direction(up)
        if clusters.counts.max(initial=0) > MAX_POINTS:
            raise CloudError(f"a cluster has {clusters.counts.max():,} points; the limit is {MAX_POINTS:,}")
        finite = clusters.finite()
        usable = clusters if finite is None else clusters.keep(finite)
        filled = np.flatnonzero(usable.counts)
        results = self._in_chunks(Clusters(usable.xyz, usable.counts[filled]), up)
        if finite is None and len(filled) == len(clusters):
            return results
        whole = self._blank(clusters)
        whole.put(filled, slice(None) if finite is None else finite, results)
        return whole

    def close(self) -> None:
        self.backend.close()

    def _blank(self, clusters: Clusters) -> Results:
        return Results.blank(self.labels, len(clusters), clusters.xyz.shape[1] if self.part_names else None)

    def _in_chunks(self, clusters: Clusters, up: np.ndarray) -> Results:
        results, first = self._blank(clusters), 0
        starts, ends = clusters.starts, clusters.starts + clusters.counts
        while first < len(clusters):
            last = int(np.clip(np.searchsorted(ends, starts[first] + _CHUNK_POINTS), first + 1, first + MAX_CLUSTERS))
            rows, points = slice(first, last), slice(starts[first], ends[last - 1])
            self._judge(Clusters(clusters.xyz[:, points], clusters.counts[rows]), up, results.take(rows, points))
            first = last
        return results

    def _judge(self, clusters: Clusters, up: np.ndarray, results: Results) -> None:
        """CAT, the screen, then the aligner and the backbone for what the screen lets through."""
        canonical = self._architecture.canonicalize(clusters, up)
        results.rotation[:] = canonical.frame
        low, high = canonical.low.astype(float), canonical.high.astype(float)
        extent = np.sort(high - low, axis=1)[:, :0:-1]  # the longest side, and the second
        results.deviation[:, 2] = 0.05 + extent[:, 0] / 4  # what was seen may be a part of something
        rows = self._screen(canonical, extent, results)
        if len(rows):
            outputs = stages.main(self.backend, self._architecture, canonical, rows)
            named = self._classify(outputs, extent[rows], rows, results)
            if self._architecture.oriented:
                self._rate(outputs, named, rows, results)
                results.rotation[rows] = canonical.frame[rows] @ outputs["rotation"]
                low[rows], high[rows] = canonical.local.take(rows).in_frames(outputs["rotation"]).bounds()
                # A named object gets its whole box, grown where need be to hold every point that was seen.
                center, half = (outputs["box"][:, None, :3] @ outputs["rotation"])[:, 0], outputs["box"][:, 3:] / 2
                low[rows[named]] = np.minimum(low[rows], center - half)[named]
                high[rows[named]] = np.maximum(high[rows], center + half)[named]
            if results.parts is not None and named.any():
                rows, outputs = rows[named], {name: values[named] for name, values in outputs.items()}
                results.parts[clusters.index(rows)] = stages.parts(
                    self.backend, self._architecture, canonical, rows, outputs, results.class_id[rows]
                )
        results.center[:] = canonical.origin + (results.rotation @ (low + high)[:, :, None])[:, :, 0] / 2
        results.size[:] = high - low

    def _screen(self, canonical: Canonical, extent: np.ndarray, results: Results) -> np.ndarray:
        """Settle what is plainly background, and return the rows of the rest."""
        if self._background is None:
            return np.flatnonzero(canonical.judgeable)
        results.class_id[canonical.judgeable], results.score[canonical.judgeable] = self._background, 1
        rows = np.flatnonzero(canonical.judgeable & (extent <= self._largest).all(1))
        if not self._architecture.screen or not len(rows):
            return rows
        logit, fit = stages.screen(self.backend, self._architecture, canonical, rows), self._calibration
        results.score[rows] = 0.5 - 0.5 * np.tanh((fit.screen_scale * logit + fit.screen_shift) / 2)
        return rows[logit >= fit.screen_threshold]

    def _classify(self, outputs: Tensors, extent: np.ndarray, rows: np.ndarray, results: Results) -> np.ndarray:
        """Fill in classes and scores, and return which of `rows` are not background."""
        logits = outputs["logits"] / self._calibration.temperature + self._prior
        logits[(extent[:, None] > self._max_extent).any(2)] = -np.inf
        results.class_id[rows] = best = logits.argmax(1)
        results.score[rows] = 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)
        return np.asarray(best != self._background)

    def _rate(self, outputs: Tensors, named: np.ndarray, rows: np.ndarray, results: Results) -> None:
        confidence, rows = outputs["confidence"][named], rows[named]
        ahead, behind, upright = confidence[:, :3].T
        results.deviation[rows] = deviation = np.minimum(confidence[:, 3:] * self._calibration.spread_scale, np.pi)
        results.reverse[rows] = behind / (ahead + behind)
        axis = (np.minimum(ahead + behind, upright) >= _AXIS_CHANCE) & (deviation[:, :2].max(1) <= _AXIS_DEVIATION)
        results.trust[rows] = axis * np.where(ahead >= self._calibration.full_trust, Trust.FULL, Trust.AXIS)
