"""Comparing a back end with the reference outputs in a bundle, and with the CPU in every shape that a GPU serves."""

import math
from typing import NamedTuple

import numpy as np

from sct_ros.bundle.archive import Bundle, Tensors
from sct_ros.bundle.manifest import MAIN
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend, gpu_rows, join

TOLERANCE = 0.05  # absolute, plus the same share of the reference value
# Rounding can tip a close choice between two bins or neighbours, so this share of the samples may differ.
OUTLIERS = 0.15
_FEWEST_OUTLIERS = 3  # a bundle with large samples stores only 8, which are too few for a share
_VARIED_SAMPLES = 32
_JITTER = 0.05  # of a sample's spread


class Agreement(NamedTuple):
    graph: str  # its name, and the shape in which it ran if that is not the bundle's own
    samples: int
    differing: int
    median_error: float

    def __str__(self) -> str:
        return f"{self.graph}: {self.differing} of {self.samples} samples differ, median error {self.median_error:.2g}"


def self_check(backend: Backend, bundle: Bundle) -> list[Agreement]:
    """Run the bundle's own samples. Raises `BackendError`, with the figures, if the back end disagrees."""
    agreements = []
    for graph in bundle.graphs:
        outputs = backend.run(graph, bundle.samples(graph, "in"))
        agreements.append(_compare(backend, graph, outputs, bundle.samples(graph, "out")))
    return _accepted(agreements, f"{backend.name} is refused: it disagrees with the bundle's reference")


def check_every_shape(backend: Backend, cpu: Backend, bundle: Bundle) -> list[Agreement]:
    """Run each graph at each sample size and each of `gpu_rows`, since each shape may have kernels of its own.

    Raises `BackendError`, with the figures, if `backend` disagrees with `cpu`.
    """
    agreements = []
    for graph in bundle.graphs:
        for sample_size in sample_sizes(bundle, graph):
            inputs = varied_samples(bundle, graph, sample_size)
            wanted = cpu.run(graph, inputs)
            for rows in gpu_rows(sample_size):
                batch_count = math.ceil(_VARIED_SAMPLES / rows)
                index = np.resize(np.arange(_VARIED_SAMPLES), (batch_count, rows))
                outputs = join(backend.run_all(graph, [_take(inputs, batch) for batch in index]))
                name = f"{graph} {rows}x{sample_size}"
                agreements.append(_compare(backend, name, outputs, _take(wanted, index.ravel())))
    return _accepted(agreements, f"{backend.name} is refused: it disagrees with the CPU")


def sample_sizes(bundle: Bundle, graph: str) -> tuple[int, ...]:
    """The numbers of points in a row with which a graph is called."""
    if graph == MAIN:
        return bundle.manifest.architecture.sizes
    return (bundle.samples(graph, "in")["points"].shape[1],)


def varied_samples(bundle: Bundle, graph: str, sample_size: int) -> Tensors:
    """The bundle's samples, thinned to `sample_size` points, and jittered.

    Repeated points and flat patches leave a local frame to rounding, on which two correct back ends differ. Jitter
    removes both, and makes as many samples as are wanted.
    """
    stored = bundle.samples(graph, "in")
    inputs = _take(stored, np.resize(np.arange(len(stored["points"])), _VARIED_SAMPLES))
    kept = np.linspace(0, inputs["points"].shape[1] - 1, sample_size).astype(int)
    points = inputs["points"][:, kept]  # (samples, sample_size, 3)
    noise = np.random.default_rng(0).normal(size=points.shape) * points.std(axis=(1, 2), keepdims=True)
    return inputs | {"points": np.ascontiguousarray(points + _JITTER * noise, np.float32)}


def _take(tensors: Tensors, rows: np.ndarray) -> Tensors:
    return {name: tensor[rows] for name, tensor in tensors.items()}


def _compare(backend: Backend, graph: str, outputs: Tensors, reference: Tensors) -> Agreement:
    errors = []  # for each output: (samples,)
    for name, wanted in reference.items():
        if name not in outputs or outputs[name].shape != wanted.shape:
            raise BackendError(
                f"{backend.name} is refused: the {graph} graph lacks an output {name} of shape {wanted.shape}"
            )
        error = np.abs(outputs[name] - wanted) / (1 + np.abs(wanted))
        errors.append(error.reshape(len(wanted), -1).max(axis=1))
    worst = np.nan_to_num(np.max(errors, axis=0), nan=np.inf)
    return Agreement(graph, len(worst), int((worst > TOLERANCE).sum()), float(np.median(worst)))


def _accepted(agreements: list[Agreement], refusal: str) -> list[Agreement]:
    failed = [row for row in agreements if row.differing > max(OUTLIERS * row.samples, _FEWEST_OUTLIERS)]
    if failed:
        raise BackendError(f"{refusal} ({'; '.join(map(str, failed))})")
    return agreements
