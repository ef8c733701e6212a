"""ONNX Runtime on the CPU."""

import os
from collections.abc import Mapping

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend


class OnnxBackend(Backend):
    name = "onnxruntime"

    def __init__(self, graphs: Mapping[str, bytes], threads: int = 1) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ImportError as error:
            raise BackendError("ONNX Runtime is not installed. Run: pip install onnxruntime") from error
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # it is planned anew for each batch size
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._sessions = {
                name: onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
                for name, graph in graphs.items()
            }
        except Exception as error:  # its errors share no other base
            raise BackendError(f"ONNX Runtime cannot load the model: {error}") from error
        self._outputs = {name: [out.name for out in session.get_outputs()] for name, session in self._sessions.items()}

    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        names = self._outputs[graph]
        try:
            return dict(zip(names, self._sessions[graph].run(names, inputs), strict=True))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error
