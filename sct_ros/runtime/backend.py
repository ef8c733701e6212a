"""What a back end is: something that runs a bundle's graphs on tensors bound by name.

Every tensor is float32, and has a row for each cluster on its first axis. The input `points` is (rows, sample size, 3).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from sct_ros.bundle.archive import Tensors


class Backend(ABC):
    name: str
    note = ""  # why this back end serves, or what it is waiting for
    building = False  # whether a faster back end is being prepared

    def run(self, graph: str, inputs: Tensors) -> Tensors:
        """The outputs of `graph` for one batch."""
        return self.run_all(graph, [inputs])[0]

    @abstractmethod
    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        """The outputs for each batch, which are the caller's to keep. Batches may differ in rows and sample size."""

    def close(self) -> None:  # noqa: B027
        """Release the device."""


class SplittingBackend(Backend):
    """Cuts batches into pieces of a size that suits the device, and joins their outputs."""

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        pieces_by_batch = [_split(batch, self.most_rows(*batch["points"].shape[:2])) for batch in batches]
        outputs = iter(self.run_pieces(graph, [piece for pieces in pieces_by_batch for piece in pieces]))
        return [join([next(outputs) for _ in pieces]) for pieces in pieces_by_batch]

    @abstractmethod
    def most_rows(self, rows: int, sample_size: int) -> int:
        """The most rows in one piece of a batch of this shape."""

    @abstractmethod
    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        """The outputs for each piece."""


def most_cpu_rows(sample_size: int) -> int:
    """A piece that stays in the CPU's cache is faster than a larger one."""
    return max(1, 4096 // sample_size)


def gpu_rows(sample_size: int) -> tuple[int, int, int]:
    """The only numbers of rows that a GPU is given: 16, 64 and 256 for the LiDAR models.

    Each new shape costs a GPU library time, so pieces are padded to one of these. They are smaller for large samples,
    since neighbour search takes memory by the square of a sample's size.
    """
    most = min(256, 32768 // sample_size)
    return most // 16, most // 4, most


def padded_rows(rows: int, sample_size: int) -> int:
    """The smallest of `gpu_rows` that holds `rows`."""
    return next(step for step in gpu_rows(sample_size) if step >= rows)


def join(pieces: Sequence[Tensors]) -> Tensors:
    """One batch with the rows of all."""
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def rows_of(batch: Tensors, rows: slice) -> Tensors:
    return {name: tensor[rows] for name, tensor in batch.items()}


def _split(batch: Tensors, most_rows: int) -> list[Tensors]:
    """As few pieces as `most_rows` allows, of about equal size."""
    rows = len(batch["points"])
    piece_count = math.ceil(rows / most_rows)
    step = math.ceil(rows / piece_count)
    return [rows_of(batch, slice(start, start + step)) for start in range(0, rows, step)]
