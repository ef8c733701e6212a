"""Running each graph of a bundle on canonical clusters."""

import numpy as np

from sct_ros.bundle.archive import Tensors
from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN, Architecture
from sct_ros.errors import BackendError
from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.sampling import buckets
from sct_ros.runtime.backend import Backend


def screen(backend: Backend, architecture: Architecture, canonical: Canonical, rows: np.ndarray) -> np.ndarray:
    return _checked(backend, SCREEN, canonical.inputs(rows, architecture.sizes[0]))[0]["logit"][:, 0]


def main(backend: Backend, architecture: Architecture, canonical: Canonical, rows: np.ndarray) -> Tensors:
    """Each cluster runs at the sample size that its own count picks, so its batch mates cannot change its result."""
    outputs: Tensors = {}
    groups = dict(buckets(canonical.local.counts[rows], architecture.sizes))
    batches = _checked(backend, MAIN, *(canonical.inputs(rows[members], size) for size, members in groups.items()))
    for members, batch in zip(groups.values(), batches, strict=True):
        for name, values in batch.items():
            outputs.setdefault(name, np.empty((len(rows), *values.shape[1:])))[members] = values
    return outputs


def parts(
    backend: Backend, architecture: Architecture, boxed: Clusters, code: np.ndarray, class_id: np.ndarray
) -> np.ndarray:
    """A part for every point of clusters in their boxes' frames, which go through in rows of equal length."""
    length = architecture.sizes[-1]
    row_counts = -(-boxed.counts // length)
    slots = boxed.spread((np.cumsum(row_counts) - row_counts) * length - boxed.starts) + np.arange(boxed.xyz.shape[1])
    points = np.zeros((row_counts.sum() * length, 3), np.float32)
    points[slots] = boxed.xyz.T
    inputs = {"points": points.reshape(-1, length, 3), "code": code.astype(np.float32).repeat(row_counts, axis=0)}
    logits = _checked(backend, PARTS, inputs)[0]["logits"]
    allowed = np.array(architecture.part_table())[class_id.repeat(row_counts), None]
    return np.where(allowed, logits, -np.inf).argmax(2).ravel()[slots]


def _checked(backend: Backend, graph: str, *batches: Tensors) -> list[Tensors]:
    outputs = backend.run_all(graph, batches)
    if not all(np.isfinite(values).all() for batch in outputs for values in batch.values()):
        raise BackendError(f"{backend.name} gave values that are not finite in the {graph} graph")
    return outputs
