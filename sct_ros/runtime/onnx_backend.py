"""ONNX Runtime on the CPU."""

import itertools
import math
import os
import platform
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any

from sct_ros.bundle.archive import Tensors
from sct_ros.bundle.manifest import MAIN
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import Backend, join, most_cpu_rows, rows_of

MOST_THREADS = 4
_LEAST_POINTS = 700  # a smaller piece is not worth a thread's waking
_RUN_POINTS = 250  # starting a run takes as long as so many points
_DENSE_POINTS = 1024  # in the sample of a dense shape
# On Arm, these releases abort as they load if some cores are offline, as in a Jetson's power-saving modes.
_ABORTING_RELEASES = tuple(f"1.{minor}." for minor in range(19, 27))

_Piece = tuple[int, slice]  # a batch, and some of its rows


class OnnxBackend(Backend):
    """Each thread runs whole pieces of a batch. Only a lone dense shape has operators large enough to be shared out.

    Args:
        graphs: serialised ONNX models, by name.
        threads: how many to use, with the caller's; by default one for each core, up to `MOST_THREADS`.
    """

    name = "onnxruntime"

    def __init__(self, graphs: Mapping[str, bytes], threads: int | None = None) -> None:
        self._threads = threads or min(MOST_THREADS, _usable_cores())
        self._pool = ThreadPoolExecutor(max(1, self._threads - 1), "sct inference")
        self._graphs = graphs
        self._sessions = {name: _session(graph, threads=1) for name, graph in graphs.items()}
        self._threaded_sessions: dict[str, Any] = {}  # made when a lone dense shape first needs one
        self._output_names = {
            name: [output.name for output in session.get_outputs()] for name, session in self._sessions.items()
        }

    def run_all(self, graph: str, batches: Sequence[Tensors]) -> list[Tensors]:
        shapes = [batch["points"].shape[:2] for batch in batches]
        session = self._session_for(graph, shapes)

        def run(share: list[_Piece]) -> list[Tensors]:
            return [self._run_piece(session, graph, rows_of(batches[batch], rows)) for batch, rows in share]

        first, *others = shares = _share_out(shapes, self._threads)
        tasks = [self._pool.submit(run, share) for share in others]
        outputs = run(first)
        for task, share in zip(tasks, others, strict=True):
            outputs += run(share) if task.cancel() else task.result()  # a thread may not have started yet
        by_batch: list[list[Tensors]] = [[] for _ in batches]
        for (batch, _), output in zip(itertools.chain(*shares), outputs, strict=True):
            by_batch[batch].append(output)
        return [join(pieces) for pieces in by_batch]

    def _session_for(self, graph: str, shapes: list[tuple[int, ...]]) -> Any:
        """For batches with these rows and sample sizes: a session of one thread, or of all for a lone dense shape."""
        is_lone = sum(rows for rows, _ in shapes) == 1
        is_dense = graph == MAIN and all(size >= _DENSE_POINTS for _, size in shapes)
        if not (is_lone and is_dense and self._threads > 1):
            return self._sessions[graph]
        if graph not in self._threaded_sessions:
            self._threaded_sessions[graph] = _session(self._graphs[graph], self._threads)
        return self._threaded_sessions[graph]

    def _run_piece(self, session: Any, graph: str, inputs: Tensors) -> Tensors:
        names = self._output_names[graph]
        try:
            return dict(zip(names, session.run(names, inputs), strict=True))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error


def _session(graph: bytes, threads: int) -> Any:
    """With one thread, it is for many runs side by side. With more, it is for one run at a time, of one shape."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads sleep between runs
    options.enable_mem_pattern = threads > 1  # it is planned anew for each batch size
    options.enable_cpu_mem_arena = threads > 1  # runs side by side would wait for its lock at every operator
    options.log_severity_level = 3
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise BackendError(f"ONNX Runtime cannot load the model: {error}") from error


def _share_out(shapes: list[tuple[int, ...]], threads: int) -> list[list[_Piece]]:
    """For each thread, pieces of the batches with these rows and sample sizes. All get about as many points."""
    points = sum(rows * size for rows, size in shapes)
    threads = max(1, min(threads, points // _LEAST_POINTS))
    room = (points + _RUN_POINTS * (len(shapes) + threads - 1)) / threads
    shares: list[list[_Piece]] = [[]]
    left = room
    for batch, (rows, size) in enumerate(shapes):
        start = 0
        while start < rows:
            if left < 2 * _RUN_POINTS and len(shares) < threads:
                shares.append([])
                left = room
            fitting = math.ceil((left - _RUN_POINTS) / size) if len(shares) < threads else rows
            count = min(rows - start, fitting)
            count = math.ceil(count / math.ceil(count / most_cpu_rows(size)))
            is_new_run = not shares[-1] or start == 0
            shares[-1].append((batch, slice(start, start + count)))
            left -= count * size + _RUN_POINTS * is_new_run
            start += count
    return shares


def import_onnxruntime() -> ModuleType:
    """The library, with its telemetry off. Raises `BackendError` where importing it would end the process."""
    if platform.machine() == "aarch64" and os.sysconf("SC_NPROCESSORS_ONLN") < os.sysconf("SC_NPROCESSORS_CONF"):
        _refuse_aborting_release()
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise BackendError(
            f"ONNX Runtime cannot be imported ({error}). Run: pip install -r requirements.txt in the sct_ros checkout"
        ) from error
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _refuse_aborting_release() -> None:
    """requirements.txt excludes them, but another package may have installed one."""
    from importlib.metadata import distributions

    installed = next(iter(distributions(name="onnxruntime")), None)  # the first on the path is the one imported
    if installed and installed.version.startswith(_ABORTING_RELEASES):
        raise BackendError(
            f"ONNX Runtime {installed.version} aborts on Arm while some cores are offline, as in this power mode. "
            "Install 1.18.1, or 1.27 or later: pip install -r requirements.txt in the sct_ros checkout"
        )


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 2
