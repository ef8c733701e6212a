"""From a part model's outputs to a part for every point."""

import numpy as np

from sct_ros.bundle.manifest import PARTS, Architecture
from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.stages import MainOutputs, run_graph


def label_parts(
    backend: Backend,
    architecture: Architecture,
    canonical: Canonical,
    rows: np.ndarray,
    outputs: MainOutputs,
    results: Results,
) -> np.ndarray:
    """(points,): the part of each point of the clusters `rows`, which `outputs` and `results` describe."""
    counts = canonical.clusters.counts[rows]
    parts = np.zeros(counts.sum(), np.uint8)  # all of a background cluster is the part background
    named = results.is_road_user
    if not named.any():
        return parts

    points = canonical.local(rows[named])
    if outputs.pose and outputs.code is not None:  # the parts graph works in the frame of the object's box
        points.xyz -= points.spread(outputs.pose.center[named].T.astype(np.float32))
        points = points.in_frames(outputs.pose.rotation[named])
    points.xyz /= points.spread(canonical.unit[rows[named]])

    class_id = results.class_id[named]
    if outputs.code is not None:
        found = _from_parts_graph(backend, architecture, points, outputs.code[named], class_id)
    else:
        assert outputs.sample is not None
        assert outputs.sample_logits is not None
        sample_parts = _likeliest(architecture, outputs.sample_logits[named], class_id)
        found = sample_parts[_nearest_in_sample(points, outputs.sample[named])]
    parts[np.repeat(named, counts)] = found
    return parts


def _nearest_in_sample(points: Clusters, sample: np.ndarray) -> np.ndarray:
    """(points,): where each point's nearest lies in the flattened (clusters, size, 3) samples, within its cluster."""
    from scipy.spatial import KDTree

    # A fourth coordinate keeps the clusters apart, so that one tree serves all.
    spacing = 4 * float(np.abs(points.xyz).max()) + 1
    offsets = np.arange(len(points)) * spacing
    tree = KDTree(np.c_[sample.reshape(-1, 3), offsets.repeat(sample.shape[1])])
    _, nearest = tree.query(np.c_[points.xyz.T, points.spread(offsets)])
    return nearest


def _from_parts_graph(
    backend: Backend, architecture: Architecture, points: Clusters, code: np.ndarray, class_id: np.ndarray
) -> np.ndarray:
    """(points,). The graph takes rows of equal length, so each cluster is cut into as many rows as it needs."""
    row_length = architecture.sizes[-1]
    row_counts = -(-points.counts // row_length)
    first_rows = np.cumsum(row_counts) - row_counts
    slots = points.spread(first_rows * row_length - points.starts) + np.arange(points.xyz.shape[1])

    padded = np.zeros((row_counts.sum() * row_length, 3), np.float32)
    padded[slots] = points.xyz.T
    inputs = {"points": padded.reshape(-1, row_length, 3), "code": code.astype(np.float32).repeat(row_counts, axis=0)}
    (outputs,) = run_graph(backend, PARTS, [inputs])
    return _likeliest(architecture, outputs["logits"], class_id.repeat(row_counts))[slots]


def _likeliest(architecture: Architecture, logits: np.ndarray, class_id: np.ndarray) -> np.ndarray:
    """The flattened best part for (rows, points, parts) logits, among the parts that each row's class has."""
    allowed = np.array(architecture.part_table())[class_id, None]
    return np.where(allowed, logits, -np.inf).argmax(2).ravel()
