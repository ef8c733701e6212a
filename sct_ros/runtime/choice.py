"""Which back end serves."""

import atexit
import threading
from collections.abc import Sequence
from pathlib import Path

from sct_ros.bundle.archive import Bundle, Tensors
from sct_ros.errors import BackendError, SctError, needs, suggest
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.serving import BuildNeededError, Engines
from sct_ros.settings import BACKENDS, PRECISIONS


def open_backend(bundle: Bundle, name: str = "auto", precision: str = "auto", folder: Path | None = None) -> Backend:
    """The back end that runs `bundle`.

    Args:
        name: one of `BACKENDS`. `auto` takes TensorRT where it works, else ONNX Runtime; the others never fall back.
        precision: of TensorRT engines, one of `PRECISIONS`.
        folder: where TensorRT engines are kept, if not in the package's own.
    """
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
    if name == "tensorrt":
        return _find_engines(bundle, precision, folder).open(may_build=True)
    return _fastest(bundle, precision, folder)


def _find_engines(bundle: Bundle, precision: str, folder: Path | None) -> Engines:
    gpu = Gpu()  # first, since it fails at once on a machine that has none
    return Engines(bundle, TensorRt(), gpu, precision, folder)


def _fastest(bundle: Bundle, precision: str, folder: Path | None) -> Backend:
    try:
        engines = _find_engines(bundle, precision, folder)
        return engines.open(may_build=False)
    except BuildNeededError as reason:
        return Handover(OnnxBackend(bundle.graphs), engines, str(reason))
    except BackendError as error:
        backend = OnnxBackend(bundle.graphs)
        backend.note = f"TensorRT is not used: {error}"
        return backend


class Handover(Backend):
    """ONNX Runtime serves while TensorRT engines are built, and for good if that fails."""

    def __init__(self, meanwhile: Backend, engines: Engines, reason: str) -> None:
        self._serving = meanwhile
        self._engines = engines
        self.name = meanwhile.name
        self.note = f"building TensorRT engines, because {reason}"
        self.building = True
        self._thread = threading.Thread(target=self._prepare, name="sct engine build", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def _prepare(self) -> None:
        try:
            self._serving = self._engines.open(may_build=True)
            self.name = self._serving.name
            self.note = self._serving.note
        except (SctError, OSError) as error:
            self.note = f"TensorRT is not used: {error}"
        finally:
            self.building = False

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        return self._serving.run_all(graph, batches)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._engines.cancel.set()
        self._thread.join()
        self._serving.close()
