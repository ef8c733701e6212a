"""Running engines with pycuda. A call costs one copy each way, a launch for each piece, and one wait."""

import atexit
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import SplittingBackend, gpu_rows, padded_rows
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.buffers import PackedBuffer, Slot, footprint
from sct_ros.runtime.trt.store import Profile, Shape

PIECES_PER_WAIT = 8  # what the buffers hold: 2,048 clusters for the LiDAR models


class UnreadableEngineError(BackendError):
    """TensorRT cannot load an engine, although its record fits."""


class StoredEngine(NamedTuple):
    content: bytes
    profiles: tuple[Profile, ...]
    kernels: bytes  # TensorRT-RTX's runtime cache, or empty


@dataclass
class _Runner:
    """An execution context for one graph and sample size, so that a scan's two sizes do not reshape each other."""

    context: Any
    input_shapes: dict[str, Shape]  # of one row
    output_shapes: dict[str, Shape] = field(default_factory=dict)  # of one row
    rows: int = 0  # for which the context's input shapes are set


class _Launch(NamedTuple):
    runner: _Runner
    rows: int  # without the padding
    inputs: dict[str, Slot]
    outputs: dict[str, Slot]


class TensorRtBackend(SplittingBackend):
    """One stream and one pair of buffers, made once; callers take turns."""

    name = "tensorrt"

    def __init__(self, library: TensorRt, gpu: Gpu, engines: Mapping[str, StoredEngine]) -> None:
        self._library = library
        self._gpu = gpu
        self._lock = threading.Lock()
        self._runners: dict[tuple[str, int], _Runner] = {}  # by graph and sample size
        self._runtime_caches: dict[str, Any] = {}  # by graph
        self._owners: list[Any] = []  # TensorRT's objects that the contexts need; each needs those before it
        self._buffers: list[PackedBuffer] = []  # of inputs, then of outputs
        self._stream: Any = None
        atexit.register(self.close)
        try:
            with gpu.current():
                self._stream = gpu.cuda.Stream()
                self._owners.append(library.trt.Runtime(library.logger))
                for graph, stored in engines.items():
                    self._load(graph, stored)
                self._allocate()
        except BaseException:
            self.close()
            raise

    def most_rows(self, rows: int, sample_size: int) -> int:
        return max(gpu_rows(sample_size))

    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        outputs = []
        with self._lock, self._gpu.current():
            if self._stream is None:
                raise BackendError("the TensorRT back end has been closed")
            for start in range(0, len(pieces), PIECES_PER_WAIT):
                outputs += self._run_together(graph, pieces[start : start + PIECES_PER_WAIT])
        return outputs

    def compiled_kernels(self) -> dict[str, bytes]:
        """TensorRT-RTX's runtime cache of each graph, with the kernels of every shape that has run."""
        with self._lock, self._gpu.current():
            return {graph: bytes(cache.serialize()) for graph, cache in self._runtime_caches.items()}

    def close(self) -> None:
        """Everything goes while the CUDA context is current, and in the reverse order of its making."""
        atexit.unregister(self.close)
        with self._lock, self._gpu.current():
            while self._buffers:
                self._buffers.pop().free()
            self._runners.clear()
            self._runtime_caches.clear()
            while self._owners:
                self._owners.pop()
            self._stream = None

    def _run_together(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        input_buffer, output_buffer = self._buffers
        input_buffer.clear()
        output_buffer.clear()
        launches = [self._stage(graph, piece) for piece in pieces]
        input_buffer.upload(self._stream)
        for launch in launches:
            self._enqueue(graph, launch)
        output_buffer.download(self._stream)
        self._stream.synchronize()
        return [{name: slot.host[: launch.rows].copy() for name, slot in launch.outputs.items()} for launch in launches]

    def _stage(self, graph: str, piece: Tensors) -> _Launch:
        """Reserve a piece's places in the buffers, and write its inputs there."""
        input_buffer, output_buffer = self._buffers
        rows, sample_size = piece["points"].shape[:2]
        runner = self._runners[graph, sample_size]
        padded = padded_rows(rows, sample_size)
        inputs = {name: input_buffer.reserve((padded, *row)) for name, row in runner.input_shapes.items()}
        outputs = {name: output_buffer.reserve((padded, *row)) for name, row in runner.output_shapes.items()}
        for name, slot in inputs.items():
            slot.host[:rows] = piece[name]
            slot.host[rows:] = piece[name][-1]  # a real row, since stale values might give an index out of range
        return _Launch(runner, rows, inputs, outputs)

    def _enqueue(self, graph: str, launch: _Launch) -> None:
        context = launch.runner.context
        self._set_rows(launch.runner, len(launch.inputs["points"].host))
        for name, slot in (launch.inputs | launch.outputs).items():
            self._check(context.set_tensor_address(name, slot.address), f"bind {name}")
        self._check(context.execute_async_v3(self._stream.handle), f"run the {graph} engine")

    def _set_rows(self, runner: _Runner, rows: int) -> None:
        if runner.rows != rows:
            runner.rows = 0  # unknown, if one input takes its shape and the next fails
            for name, row in runner.input_shapes.items():
                self._check(runner.context.set_input_shape(name, (rows, *row)), f"take {rows} rows of {name}")
            runner.rows = rows

    def _load(self, graph: str, stored: StoredEngine) -> None:
        runtime = self._owners[0]
        engine = self._loaded(graph, runtime.deserialize_cuda_engine(stored.content))
        self._owners.append(engine)
        context_arguments = []
        if self._library.rtx:
            config, cache = self._library.runtime_config(engine, stored.kernels)
            self._owners += [cache, config]
            self._runtime_caches[graph] = cache
            context_arguments.append(config)
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        for index, profile in enumerate(stored.profiles):
            context = self._loaded(graph, engine.create_execution_context(*context_arguments))
            self._check(context.set_optimization_profile_async(index, self._stream.handle), f"choose profile {index}")
            runner = _Runner(context, {name: largest[1:] for name, (_, _, largest) in profile.items()})
            sample_size = runner.input_shapes["points"][0]
            self._set_rows(runner, max(gpu_rows(sample_size)))
            runner.output_shapes = {
                name: tuple(context.get_tensor_shape(name))[1:] for name in names if name not in profile
            }
            self._runners[graph, sample_size] = runner

    def _allocate(self) -> None:
        """Room for `PIECES_PER_WAIT` of the largest piece. Each runner is at its most rows after `_load`."""
        runners = self._runners.values()
        largest_input = max(_piece_footprint(runner.rows, runner.input_shapes) for runner in runners)
        largest_output = max(_piece_footprint(runner.rows, runner.output_shapes) for runner in runners)
        for largest in (largest_input, largest_output):
            self._buffers.append(PackedBuffer(self._gpu.cuda, PIECES_PER_WAIT * largest))

    def _loaded(self, graph: str, engine_or_context: Any) -> Any:
        if engine_or_context is None:
            raise UnreadableEngineError(f"TensorRT cannot load the {graph} engine: {self._library.take_errors()}")
        return engine_or_context

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise BackendError(f"TensorRT could not {action}: {self._library.take_errors()}")


def _piece_footprint(rows: int, row_shapes: Mapping[str, Shape]) -> int:
    return sum(footprint((rows, *row)) for row in row_shapes.values())
