"""Running each graph of a bundle on canonical clusters, and naming what comes back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.bundle.archive import Tensors
from sct_ros.bundle.manifest import MAIN, SCREEN, Architecture
from sct_ros.compiled import Column, Layout, record_type
from sct_ros.errors import BackendError
from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.sampling import buckets
from sct_ros.runtime.backend import Backend

# From a model that finds orientations. All is in CAT's frame, and the errors are not yet calibrated.
POSE = record_type(
    rotation=(float, (3, 3)),  # the columns are the object's forward, left and up
    center=(float, 3),  # metres
    size=(float, 3),  # metres
    heading_probability=float,  # that `rotation` has the right forward axis
    reverse_probability=float,  # that the object faces the opposite way
    up_probability=float,  # that `rotation` has the right up axis
    heading_error=float,  # expected, in radians, ignoring front and back
    tilt_error=float,  # expected, in radians
    center_error=float,  # expected, in metres
)
PoseRecords = Annotated[np.ndarray, Layout(POSE)]


@dataclass(frozen=True, eq=False)
class PoseOutputs:
    """Each field of `POSE` below is an array with a row for each cluster."""

    records: np.ndarray

    rotation = Column()
    center = Column()
    heading_probability = Column()
    reverse_probability = Column()
    heading_error = Column()


class MainOutputs(NamedTuple):
    """What the main graph gives. A part model has either `code`, or `sample` with `sample_logits`."""

    logits: np.ndarray  # (rows, classes)
    pose: PoseOutputs | None
    code: np.ndarray | None  # (rows, channels): what the parts graph needs to know of each cluster
    sample: np.ndarray | None  # (rows, points, 3): the points that the network saw, in its units
    sample_logits: np.ndarray | None  # (rows, points, parts)


def run_screen(backend: Backend, architecture: Architecture, canonical: Canonical, rows: np.ndarray) -> np.ndarray:
    """(rows,): the logit that each of the clusters `rows` is anything but background."""
    (outputs,) = run_graph(backend, SCREEN, [canonical.inputs(rows, architecture.sizes[0])])
    return outputs["logit"][:, 0]


def run_main(backend: Backend, architecture: Architecture, canonical: Canonical, rows: np.ndarray) -> MainOutputs:
    """Frame Alignment and the backbone, on the clusters `rows`.

    Each cluster runs at the sample size that its own count picks, so its batch mates cannot change its result.
    """
    members_by_size = dict(buckets(canonical.clusters.counts[rows], architecture.sizes))
    inputs = [canonical.inputs(rows[members], size, architecture.centres) for size, members in members_by_size.items()]
    batches = run_graph(backend, MAIN, inputs)

    tensors: Tensors = {}
    for members, given, batch in zip(members_by_size.values(), inputs, batches, strict=True):
        if "parts" in batch:  # smaller samples repeat their points, so that all have one length
            repeated = np.arange(max(members_by_size)) % given["points"].shape[1]
            batch["parts"] = batch["parts"][:, repeated]
            batch["sample"] = given["points"][:, repeated]
        for name, values in batch.items():
            if name not in tensors:
                tensors[name] = np.empty((len(rows), *values.shape[1:]))
            tensors[name][members] = values

    return MainOutputs(
        logits=tensors["logits"],
        pose=_pose_outputs(tensors, canonical.unit[rows]) if architecture.oriented else None,
        code=tensors.get("code"),
        sample=tensors.get("sample"),
        sample_logits=tensors.get("parts"),
    )


def _pose_outputs(tensors: Tensors, unit: np.ndarray) -> PoseOutputs:
    """Name the graph's packed tensors. `unit` is (rows,): metres in one unit of the network's lengths."""
    box = tensors["box"] * unit[:, None]
    packed = np.concatenate([tensors["rotation"].reshape(-1, 9), box, tensors["confidence"]], axis=1)
    records = packed.view(POSE)[:, 0]
    records["center_error"] *= unit
    return PoseOutputs(records)


def run_graph(backend: Backend, graph: str, batches: list[Tensors]) -> list[Tensors]:
    """The outputs for each batch. Raises `BackendError` if any is not finite."""
    outputs = backend.run_all(graph, batches)
    if not all(np.isfinite(values).all() for batch in outputs for values in batch.values()):
        raise BackendError(f"{backend.name} gave values that are not finite in the {graph} graph")
    return outputs
