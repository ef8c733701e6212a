"""PyTorch on the CPU, or on CUDA with CUDA graphs."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import SplittingBackend, gpu_rows, most_cpu_rows, padded_rows


class _Recording(NamedTuple):
    """A CUDA graph, with the tensors that it reads and writes whenever it is replayed."""

    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


class TorchBackend(SplittingBackend):
    """Runs the networks themselves.

    Args:
        model: a network for each graph's name.
        device: by default CUDA if there is a GPU, else the CPU.
    """

    def __init__(self, model: nn.ModuleDict, device: str | None = None) -> None:
        self._device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._on_gpu = self._device.type == "cuda"
        self._model = model.to(self._device).eval()
        self._recordings: dict[tuple[str, int, int], _Recording] = {}  # by graph, rows and sample size
        self._lock = threading.Lock()
        self.name = f"torch ({self._device.type})"

    def most_rows(self, rows: int, sample_size: int) -> int:
        return max(gpu_rows(sample_size)) if self._on_gpu else most_cpu_rows(sample_size)

    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        return [self._run_piece(graph, piece) for piece in pieces]

    def close(self) -> None:
        self._recordings.clear()

    def _run_piece(self, graph: str, inputs: Tensors) -> Tensors:
        tensors = {name: torch.tensor(array) for name, array in inputs.items()}
        try:
            with torch.no_grad():
                outputs = self._replay(graph, tensors) if self._on_gpu else self._model[graph](**tensors)
        except RuntimeError as error:
            raise BackendError(f"PyTorch failed: {error}") from error
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def _replay(self, graph: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """A recording has one shape, so the rows are padded."""
        rows, sample_size = tensors["points"].shape[:2]
        padded = padded_rows(rows, sample_size)
        key = (graph, padded, sample_size)
        with self._lock:
            if key not in self._recordings:
                self._recordings[key] = self._record(graph, padded, tensors)
            recording = self._recordings[key]
            for name, tensor in tensors.items():
                recording.inputs[name][:rows].copy_(tensor)
            recording.graph.replay()
            return {name: tensor[:rows].cpu() for name, tensor in recording.outputs.items()}

    def _record(self, graph: str, rows: int, like: Mapping[str, Tensor]) -> _Recording:
        inputs = {name: torch.zeros(rows, *tensor.shape[1:], device=self._device) for name, tensor in like.items()}
        warm_up = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):
            for _ in range(3):
                self._model[graph](**inputs)
        torch.cuda.current_stream().wait_stream(warm_up)
        recorded = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recorded, capture_error_mode="thread_local"):
            outputs = self._model[graph](**inputs)
        return _Recording(recorded, inputs, outputs)
