"""What a back end is: something that runs a bundle's graphs on tensors bound by name."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from sct_ros.bundle.archive import Tensors


def most_gpu_rows(points: int) -> int:
    """Of one launch; a larger scan is split. Neighbour search takes memory by the square of a sample's size."""
    return min(256, 32768 // points)


class Backend(ABC):
    name: str
    note = ""  # why this back end serves, or what it is waiting for
    building = False  # whether a faster back end is being prepared

    def run(self, graph: str, inputs: Tensors) -> Tensors:
        return self.run_all(graph, [inputs])[0]

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        """Batches with any number of rows. The outputs are the caller's to keep."""
        cuts = [_cut(inputs, self.most_rows(*inputs["points"].shape[:2])) for inputs in batches]
        outputs = iter(self.run_pieces(graph, [piece for pieces in cuts for piece in pieces]))
        return [_joined([next(outputs) for _ in pieces]) for pieces in cuts]

    def most_rows(self, rows: int, points: int) -> int:
        """On a CPU, a piece that stays in the cache is faster than a larger one."""
        return max(1, 4096 // points)

    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        return [self.run_batch(graph, piece) for piece in pieces]

    @abstractmethod
    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        """No more than `most_rows`."""

    def close(self) -> None:  # noqa: B027
        """Release the device."""


def _cut(inputs: Tensors, most: int) -> list[Tensors]:
    rows = len(inputs["points"])
    even = -(-rows // -(-rows // most))
    return [{name: tensor[at : at + even] for name, tensor in inputs.items()} for at in range(0, rows, even)]


def _joined(pieces: list[Tensors]) -> Tensors:
    return (
        pieces[0]
        if len(pieces) == 1
        else {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    )
