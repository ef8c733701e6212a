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
    """Each cluster runs at the sample size that its own count picks, so its batch mates cannot change its result.

    Lengths come back in metres. A graph that gives `parts` also gets `sample`, the points that they belong to.
    """
    outputs: Tensors = {}
    groups = dict(buckets(canonical.local.counts[rows], architecture.sizes))
    inputs = [canonical.inputs(rows[members], size, architecture.centres) for size, members in groups.items()]
    for members, given, batch in zip(groups.values(), inputs, _checked(backend, MAIN, *inputs), strict=True):
        if "parts" in batch:
            repeated = np.arange(max(groups)) % given["points"].shape[1]
            batch.update(parts=batch["parts"][:, repeated], sample=given["points"][:, repeated])
        for name, values in batch.items():
            outputs.setdefault(name, np.empty((len(rows), *values.shape[1:])))[members] = values
    if architecture.oriented:
        outputs["box"] *= canonical.unit[rows, None]
        outputs["confidence"][:, 5] *= canonical.unit[rows]
    return outputs


def parts(
    backend: Backend,
    architecture: Architecture,
    canonical: Canonical,
    rows: np.ndarray,
    outputs: Tensors,
    class_id: np.ndarray,
) -> np.ndarray:
    """A part for every point of the clusters `rows`, given their outputs of `main` and their classes."""
    points = canonical.local.take(rows)
    if architecture.oriented and "code" in outputs:
        points.xyz -= points.spread(outputs["box"][:, :3].T.astype(np.float32))
        points = points.in_frames(outputs["rotation"])
    points.xyz /= points.spread(canonical.unit[rows])
    if "code" in outputs:
        return _from_field(backend, architecture, points, outputs["code"], class_id)
    return _likeliest(architecture, outputs["parts"], class_id)[_nearest(points, outputs["sample"])]


def _nearest(local: Clusters, sample: np.ndarray) -> np.ndarray:
    """For each point, the nearest in its own cluster's sample."""
    from scipy.spatial import KDTree

    apart = np.arange(len(local)) * (4 * float(np.abs(local.xyz).max()) + 1)  # a fourth axis keeps clusters apart
    tree = KDTree(np.c_[sample.reshape(-1, 3), apart.repeat(sample.shape[1])])
    return tree.query(np.c_[local.xyz.T, local.spread(apart)])[1]


def _from_field(
    backend: Backend, architecture: Architecture, boxed: Clusters, code: np.ndarray, class_id: np.ndarray
) -> np.ndarray:
    """Clusters in their boxes' frames go through in rows of equal length."""
    length = architecture.sizes[-1]
    row_counts = -(-boxed.counts // length)
    slots = boxed.spread((np.cumsum(row_counts) - row_counts) * length - boxed.starts) + np.arange(boxed.xyz.shape[1])
    points = np.zeros((row_counts.sum() * length, 3), np.float32)
    points[slots] = boxed.xyz.T
    inputs = {"points": points.reshape(-1, length, 3), "code": code.astype(np.float32).repeat(row_counts, axis=0)}
    logits = _checked(backend, PARTS, inputs)[0]["logits"]
    return _likeliest(architecture, logits, class_id.repeat(row_counts))[slots]


def _likeliest(architecture: Architecture, logits: np.ndarray, class_id: np.ndarray) -> np.ndarray:
    """Among the parts that each row's class has."""
    return np.where(np.array(architecture.part_table())[class_id, None], logits, -np.inf).argmax(2).ravel()


def _checked(backend: Backend, graph: str, *batches: Tensors) -> list[Tensors]:
    outputs = backend.run_all(graph, batches)
    if not all(np.isfinite(values).all() for batch in outputs for values in batch.values()):
        raise BackendError(f"{backend.name} gave values that are not finite in the {graph} graph")
    return outputs
