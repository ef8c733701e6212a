"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend

MOST_THREADS = 4
_LEAST_POINTS = 700  # a smaller piece is not worth a thread's waking


class OnnxBackend(Backend):
    """Each thread runs whole pieces of a batch. The operators are too small to be shared out one by one."""

    name = "onnxruntime"

    def __init__(self, graphs: Mapping[str, bytes], threads: int | None = None) -> None:
        self._threads = threads or min(
            MOST_THREADS, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2
        )
        self._helpers = ThreadPoolExecutor(max(1, self._threads - 1), "sct inference")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ImportError as error:
            raise BackendError("ONNX Runtime is not installed. Run: pip install onnxruntime") from error
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it is planned anew for each batch size
        options.log_severity_level = 3
        try:
            self._sessions = {
                name: onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
                for name, graph in graphs.items()
            }
        except Exception as error:  # its errors share no other base
            raise BackendError(f"ONNX Runtime cannot load the model: {error}") from error
        self._outputs = {name: [out.name for out in session.get_outputs()] for name, session in self._sessions.items()}

    def most_rows(self, rows: int, points: int) -> int:
        shares = max(1, min(self._threads, rows * points // _LEAST_POINTS))
        return min(-(-rows // shares), super().most_rows(rows, points))

    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        waiting, outputs = iter(sorted(enumerate(pieces), key=lambda entry: -entry[1]["points"].size)), {}

        def work() -> None:
            for index, piece in waiting:
                outputs[index] = self.run_batch(graph, piece)

        helpers = [self._helpers.submit(work) for _ in range(min(self._threads, len(pieces)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return [outputs[index] for index in range(len(pieces))]

    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        names = self._outputs[graph]
        try:
            return dict(zip(names, self._sessions[graph].run(names, inputs), strict=True))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
