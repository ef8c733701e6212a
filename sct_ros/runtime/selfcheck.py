"""Comparing a back end with the reference outputs in a bundle."""

from typing import NamedTuple

import numpy as np

from sct_ros.bundle.archive import Bundle
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend

TOLERANCE = 0.05  # absolute, plus the same share of the reference value
OUTLIERS = 0.15  # share of the samples that may differ: rounding can tip a close choice between two bins


class Agreement(NamedTuple):
    graph: str
    samples: int
    differing: int
    median_error: float

    def __str__(self) -> str:
        return f"{self.graph}: {self.differing} of {self.samples} samples differ, median error {self.median_error:.2g}"


def self_check(backend: Backend, bundle: Bundle) -> list[Agreement]:
    """Raises `BackendError`, with the figures, if the back end disagrees."""
    found = []
    for graph in bundle.graphs:
        outputs, errors = backend.run(graph, bundle.samples(graph, "in")), []
        for name, wanted in bundle.samples(graph, "out").items():
            if name not in outputs or outputs[name].shape != wanted.shape:
                raise BackendError(
                    f"{backend.name} is refused: the {graph} graph lacks an output {name} of shape {wanted.shape}"
                )
            errors.append((np.abs(outputs[name] - wanted) / (1 + np.abs(wanted))).reshape(len(wanted), -1).max(1))
        worst = np.nan_to_num(np.max(errors, axis=0), nan=np.inf)
        found.append(Agreement(graph, len(worst), int((worst > TOLERANCE).sum()), float(np.median(worst))))
    if any(row.differing > OUTLIERS * row.samples for row in found):
        raise BackendError(
            f"{backend.name} is refused: it disagrees with the bundle's reference ({'; '.join(map(str, found))})"
        )
    return found
