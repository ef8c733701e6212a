"""A bundle's engines: found or built, checked, then opened."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from sct_ros.bundle.archive import Bundle
from sct_ros.errors import BackendError
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.trt import builder, store
from sct_ros.runtime.trt.api import Gpu, TensorRt, UnreadableEngineError
from sct_ros.runtime.trt.backend import TensorRtBackend
from sct_ros.storage import cache_folder

_log = logging.getLogger("sct_ros")


class Engines:
    """Without a `gpu`, engines can be built (by TensorRT-RTX) but not opened."""

    def __init__(self, bundle: Bundle, library: TensorRt, gpu: Gpu | None, precision: str, folder: Path | None) -> None:
        self._bundle, self._library, self._gpu = bundle, library, gpu
        self._folder = folder or store.installed_folder()
        self.cancel = threading.Event()
        self._choose(builder.default_precision(library) if precision == "auto" else precision)
        if precision == "auto" and self.missing():  # engines that were built ahead of time at the other precision
            first = self._precision
            self._choose("fp32" if first == "fp16" else "fp16")
            if self.missing():
                self._choose(first)

    def _choose(self, precision: str) -> None:
        self._precision, gpu = precision, self._gpu.name if self._gpu else "unknown"
        self._records = {
            graph: builder.record_for(self._bundle, graph, self._library, gpu, precision)
            for graph in self._bundle.graphs
        }

    def _find(self, graph: str) -> tuple[Path, str]:
        """An engine that may serve; or else where to build one, and why."""
        name, record = builder.engine_name(self._bundle, graph, self._precision), self._records[graph]
        for folder in (self._folder, cache_folder() / "engines"):
            if not store.objection(folder / name, record):
                return folder / name, ""
        path = store.writable(self._folder) / name
        return path, store.objection(path if path.exists() else self._folder / name, record)

    def missing(self) -> str:
        """Why some engine must be built, or nothing."""
        return next((why for graph in self._records if (why := self._find(graph)[1])), "")

    def build(self, everything: bool = False, report: Callable[[str], object] | None = None) -> list[Path]:
        """Build the engines that may not serve, and return the paths of all."""

        def progress(phase: str) -> bool:
            if report:
                report(f"{path.name}: {phase}")
            return not self.cancel.is_set()

        paths = []
        for graph, record in self._records.items():
            path, why = self._find(graph)
            if why or everything:
                path = store.writable(self._folder) / path.name
                if not progress("starting"):
                    raise BackendError("the engine build was cancelled")
                if not report:
                    _log.warning("building %s, which can take minutes: %s", path, why or "TensorRT cannot read it")
                with self._gpu.current() if self._gpu else nullcontext():
                    builder.build_engine(self._library, self._bundle.graphs[graph], record, path, progress)
            paths.append(path)
        return paths

    def open(self, rebuild: bool) -> TensorRtBackend:
        """With `rebuild`, engines that TensorRT cannot read are built again, once."""
        try:
            return self._checked(self.build())
        except UnreadableEngineError:
            if not rebuild:
                raise
        return self._checked(self.build(everything=True))

    def _checked(self, paths: list[Path]) -> TensorRtBackend:
        assert self._gpu
        contents = {
            graph: (path.read_bytes(), record)
            for (graph, record), path in zip(self._records.items(), paths, strict=True)
        }
        backend = TensorRtBackend(self._library, self._gpu, contents)
        try:
            self_check(backend, self._bundle)
        except BackendError as error:
            backend.close()
            fix = (
                "Try precision fp32."
                if self._precision == "fp16"
                else "Try another TensorRT version, or the torch back end."
            )
            raise BackendError(f"{error}. {fix}") from error
        backend.note = f"{self._library.version}, {self._precision}, {self._gpu.name}"
        return backend
