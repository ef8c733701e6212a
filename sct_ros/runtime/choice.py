"""Which back end serves."""

import atexit
import threading
from collections.abc import Sequence
from pathlib import Path

from sct_ros.bundle.archive import Bundle, Tensors
from sct_ros.errors import BackendError, SctError, needs, suggest
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.trt import api
from sct_ros.runtime.trt.serving import Engines
from sct_ros.settings import BACKENDS, PRECISIONS


def open_backend(bundle: Bundle, name: str = "auto", precision: str = "auto", folder: Path | None = None) -> Backend:
    for what, given, choices in (("back end", name, BACKENDS), ("precision", precision, PRECISIONS)):
        if given not in choices:
            raise BackendError(f"there is no {what} {given!r}. {suggest(given, choices)}")
    if name == "onnxruntime":
        return OnnxBackend(bundle.graphs)
    if name == "torch":
        with needs("train"):
            from sct_ros.networks.export import from_bundle
            from sct_ros.runtime.torch_backend import TorchBackend
        return TorchBackend(from_bundle(bundle))
    try:
        gpu = api.Gpu()
        engines = Engines(bundle, api.TensorRt(), gpu, precision, folder)
        if name == "tensorrt" or not engines.missing():
            return engines.open(rebuild=name == "tensorrt")
    except BackendError as error:
        if name == "tensorrt":
            raise
        if not isinstance(error, api.UnreadableEngineError):
            backend = OnnxBackend(bundle.graphs)
            backend.note = f"TensorRT is not used: {error}"
            return backend
    return Handover(OnnxBackend(bundle.graphs), engines)


class Handover(Backend):
    """ONNX Runtime serves while TensorRT engines are built, and for good if that fails."""

    def __init__(self, meanwhile: Backend, engines: Engines) -> None:
        self._serving, self._engines = meanwhile, engines
        self.name, self.building = meanwhile.name, True
        self.note = f"building TensorRT engines, because {engines.missing() or 'TensorRT cannot read them'}"
        self._thread = threading.Thread(target=self._prepare, name="sct engine build", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def _prepare(self) -> None:
        try:
            self._serving = self._engines.open(rebuild=True)
            self.name, self.note = self._serving.name, self._serving.note
        except (SctError, OSError) as error:
            self.note = f"TensorRT is not used: {error}"
        finally:
            self.building = False

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        return self._serving.run_all(graph, batches)

    def run_batch(self, graph: str, inputs: Tensors) -> Tensors:
        return self._serving.run(graph, inputs)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._engines.cancel.set()
        self._thread.join()
        self._serving.close()
