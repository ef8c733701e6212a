"""A bundle's engines: found or built, checked, timed, then opened."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import numpy as np

from sct_ros.bundle.archive import Bundle
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.samples import street_clusters
from sct_ros.runtime.selfcheck import check_every_shape, self_check
from sct_ros.runtime.trt import builder, store
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.backend import StoredEngine, TensorRtBackend, UnreadableEngineError
from sct_ros.storage import cache_folder

_log = logging.getLogger("sct_ros")
_building = threading.Lock()  # builds at the same time would spoil each other's kernel timings, and share their cache

FP16_FAILED = "FP16 failed"  # in the note of a back end that runs in FP32 for that reason

_TIMED_CLUSTERS = 190  # of the warm-up scan: a usual street's
_TIMED_POINTS = 20_000  # in all their samples, so that a model with large samples gets fewer clusters


class BuildNeededError(BackendError):
    """No engine may serve until one is built. The text is the reason."""


class Engines:
    """The engines of one bundle.

    Args:
        gpu: without one, engines can be built (by TensorRT-RTX) but not opened.
        precision: `fp32`, `fp16` or `auto`. FP16 gives way to FP32 if it does not build or fails its check.
        folder: where they are kept; by default the package's own.
    """

    def __init__(self, bundle: Bundle, library: TensorRt, gpu: Gpu | None, precision: str, folder: Path | None) -> None:
        self._bundle = bundle
        self._library = library
        self._gpu = gpu
        self._folder = folder or store.installed_folder()
        self._fp16_failure = ""
        self.cancel = threading.Event()  # set it to end a build that runs in another thread
        self.precision = self._automatic_precision() if precision == "auto" else precision

    def missing(self) -> str:
        """Why some engine must be built, or nothing."""
        return self._missing_at(self.precision)

    def paths(self) -> list[Path]:
        """Where the engines are, or will be."""
        return [self._find(graph, self.precision)[0] for graph in self._bundle.graphs]

    def build(self, everything: bool = False, report: Callable[[str], object] | None = None) -> list[Path]:
        """Build the engines that may not serve, or all, and return the paths of all. `report` is told each phase."""
        paths = []
        for graph in self._bundle.graphs:
            path, reason = self._find(graph, self.precision)
            if reason or everything:
                path = store.writable(self._folder) / path.name
                if not report:
                    _log.warning("building %s, which can take minutes: %s", path, reason or "TensorRT cannot read it")
                self._build_one(graph, path, report)
            paths.append(path)
        return paths

    def open(self, may_build: bool) -> TensorRtBackend:
        """A back end whose engines have passed their check. Without `may_build`, `BuildNeededError` may come."""
        if self.precision == "fp16":
            try:
                return self._open(may_build)
            except BackendError as error:
                if isinstance(error, BuildNeededError) or self.cancel.is_set():
                    raise
                _log.warning("%s runs in FP32, since FP16 failed: %s", self._bundle.manifest.name, error)
                self._fp16_failure = str(error)
                self.precision = "fp32"
        return self._open(may_build)

    def _automatic_precision(self) -> str:
        """The library's default, unless engines were built ahead of time at the other precision alone."""
        default = builder.default_precision(self._library)
        other = "fp32" if default == "fp16" else "fp16"
        return other if self._missing_at(default) and not self._missing_at(other) else default

    def _record(self, graph: str, precision: str) -> store.Record:
        return builder.record_for(self._bundle, graph, self._library, self._gpu, precision)

    def _find(self, graph: str, precision: str) -> tuple[Path, str]:
        """An engine that may serve; or else where to build one, and why."""
        name = builder.engine_name(self._bundle, graph, precision)
        record = self._record(graph, precision)
        for folder in (self._folder, cache_folder() / "engines"):
            if not store.why_unusable(folder / name, record):
                return folder / name, ""
        path = store.writable(self._folder) / name
        return path, store.why_unusable(path if path.exists() else self._folder / name, record)

    def _missing_at(self, precision: str) -> str:
        reasons = (self._find(graph, precision)[1] for graph in self._bundle.graphs)
        return next(filter(None, reasons), "")

    def _build_one(self, graph: str, path: Path, report: Callable[[str], object] | None) -> None:
        def progress(phase: str) -> bool:
            if report:
                report(f"{path.name}: {phase}")
            return not self.cancel.is_set()

        with self._turn_to_build(), self._gpu.current() if self._gpu else nullcontext():
            progress("starting")
            record = self._record(graph, self.precision)
            builder.build_engine(self._library, self._bundle.graphs[graph], record, path, progress)

    @contextmanager
    def _turn_to_build(self) -> Iterator[None]:
        while not self.cancel.is_set():
            if _building.acquire(timeout=0.1):
                try:
                    yield
                finally:
                    _building.release()
                return
        raise BackendError("the engine build was cancelled")

    def _open(self, may_build: bool) -> TensorRtBackend:
        """Engines that TensorRT cannot read are built again, once."""
        if not may_build and (reason := self.missing()):
            raise BuildNeededError(reason)
        try:
            return self._checked(self.build())
        except UnreadableEngineError as error:
            if not may_build:
                raise BuildNeededError(str(error)) from error
        return self._checked(self.build(everything=True))

    def _checked(self, paths: list[Path]) -> TensorRtBackend:
        assert self._gpu
        stored = {}
        for graph, path in zip(self._bundle.graphs, paths, strict=True):
            profiles = self._record(graph, self.precision).profiles
            stored[graph] = StoredEngine(path.read_bytes(), profiles, store.read_cache(self._kernels_path(graph)))
        cpu = OnnxBackend(self._bundle.graphs)
        backend = TensorRtBackend(self._library, self._gpu, stored)
        try:
            self_check(backend, self._bundle)
            check_every_shape(backend, cpu, self._bundle)
            timings = _time_against_cpu(backend, cpu, self._bundle)
            for graph, kernels in backend.compiled_kernels().items():
                with suppress(OSError):  # without the file, the next start is only slower
                    store.write(self._kernels_path(graph), kernels)
        except BaseException:
            backend.close()
            raise
        backend.note = f"{self._library.version}, {self.precision}, {self._gpu.name}; {timings}"
        if self._fp16_failure:
            backend.note += f"; {FP16_FAILED}: {self._fp16_failure}"
        return backend

    def _kernels_path(self, graph: str) -> Path:
        """Of TensorRT-RTX's runtime cache."""
        name = builder.engine_name(self._bundle, graph, self.precision)
        return (store.writable(self._folder) / name).with_suffix(".kernels")


def _time_against_cpu(engines: Backend, cpu: Backend, bundle: Bundle) -> str:
    """A sentence with the best of three times that each takes to recognize the warm-up scan."""
    from sct_ros.runtime.recognizer import Recognizer  # which imports this module

    count = min(_TIMED_CLUSTERS, _TIMED_POINTS // max(bundle.manifest.architecture.sizes))
    scan = street_clusters().take(np.arange(count))

    def milliseconds(backend: Backend) -> float:
        recognizer = Recognizer(bundle.manifest, backend)
        start = time.perf_counter()
        recognizer.recognize(scan)
        return 1e3 * (time.perf_counter() - start)

    on_gpu = min(milliseconds(engines) for _ in range(3))
    on_cpu = min(milliseconds(cpu) for _ in range(3))
    sentence = f"{len(scan)} clusters take {on_gpu:.1f} ms, and {on_cpu:.1f} ms on the CPU"
    return sentence if on_gpu <= on_cpu else f"{sentence}, so the back end onnxruntime is faster here"
