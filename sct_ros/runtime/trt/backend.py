"""Running engines with pycuda."""

import atexit
import math
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.trt.api import Gpu, TensorRt, UnreadableEngineError
from sct_ros.runtime.trt.store import Record


class _Buffer(NamedTuple):
    host: np.ndarray  # pinned
    device: Any


class _Engine(NamedTuple):
    context: Any
    engine: Any
    buffers: dict[str, _Buffer]
    outputs: list[str]


class TensorRtBackend(Backend):
    """One stream and one set of buffers, sized for the largest shapes; callers take turns."""

    name = "tensorrt"

    def __init__(self, library: TensorRt, gpu: Gpu, engines: Mapping[str, tuple[bytes, Record]]) -> None:
        self._library, self._gpu, self._lock = library, gpu, threading.Lock()
        self._engines: dict[str, _Engine] = {}
        self._most_rows = min(record.profile["points"][2][0] for _, record in engines.values())
        self._runtime = self._stream = None
        atexit.register(self.close)
        try:
            with gpu.current():
                self._runtime, self._stream = library.trt.Runtime(library.logger), gpu.cuda.Stream()
                for graph, (content, record) in engines.items():
                    self._load(graph, content, record)
        except BaseException:
            self.close()
            raise

    def _load(self, graph: str, content: bytes, record: Record) -> None:
        cuda, runtime = self._gpu.cuda, self._runtime
        assert runtime is not None
        engine = runtime.deserialize_cuda_engine(content)
        context = engine.create_execution_context() if engine is not None else None
        if context is None:
            raise UnreadableEngineError(f"TensorRT cannot load the {graph} engine: {self._library.complaint()}")
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self._engines[graph] = loaded = _Engine(
            context, engine, {}, [name for name in names if name not in record.profile]
        )
        for name, shapes in record.profile.items():
            self._check(context.set_input_shape(name, shapes[2]), f"take the largest shape of {name}")
        for name in names:
            host = cuda.pagelocked_empty(math.prod(context.get_tensor_shape(name)), np.float32)
            loaded.buffers[name] = _Buffer(host, cuda.mem_alloc(host.nbytes))
            self._check(context.set_tensor_address(name, int(loaded.buffers[name].device)), f"bind {name}")

    def most_rows(self, rows: int, points: int) -> int:
        return self._most_rows

    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        cuda = self._gpu.cuda
        with self._lock, self._gpu.current():
            if self._stream is None:
                raise BackendError("the TensorRT back end has been closed")
            context, _, buffers, outputs = self._engines[graph]
            for name, tensor in inputs.items():
                self._check(context.set_input_shape(name, tensor.shape), f"take the shape {tensor.shape} for {name}")
                staged = buffers[name].host[: tensor.size]
                staged[:] = tensor.ravel()
                cuda.memcpy_htod_async(buffers[name].device, staged, self._stream)
            self._check(context.execute_async_v3(self._stream.handle), f"run the {graph} engine")
            views = {}
            for name in outputs:
                shape = tuple(context.get_tensor_shape(name))
                views[name] = buffers[name].host[: math.prod(shape)].reshape(shape)
                cuda.memcpy_dtoh_async(views[name], buffers[name].device, self._stream)
            self._stream.synchronize()
            return {name: view.copy() for name, view in views.items()}

    def _check(self, succeeded: bool, action: str) -> None:
        if not succeeded:
            raise BackendError(f"TensorRT could not {action}: {self._library.complaint()}")

    def close(self) -> None:
        """Everything goes while the context is current, and the runtime outlives its engines."""
        atexit.unregister(self.close)
        with self._lock, self._gpu.current():
            while self._engines:
                for _, device in self._engines.popitem()[1].buffers.values():
                    device.free()
            self._runtime = self._stream = None
