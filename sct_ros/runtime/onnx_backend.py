"""ONNX Runtime on the CPU."""

import math
import os
import platform
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

from sct_ros.bundle.archive import Tensors
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import SplittingBackend, most_cpu_rows

MOST_THREADS = 4
_LEAST_POINTS = 700  # a smaller piece is not worth a thread's waking
# On Arm, these releases abort as they load if some cores are offline, as in a Jetson's power-saving modes.
_ABORTING_RELEASES = tuple(f"1.{minor}." for minor in range(19, 27))


class OnnxBackend(SplittingBackend):
    """Each thread runs whole pieces of a batch. The operators are too small to be shared out one by one.

    Args:
        graphs: serialised ONNX models, by name.
        threads: how many to use, with the caller's; by default one for each core, up to `MOST_THREADS`.
    """

    name = "onnxruntime"

    def __init__(self, graphs: Mapping[str, bytes], threads: int | None = None) -> None:
        self._threads = threads or min(MOST_THREADS, _usable_cores())
        self._pool = ThreadPoolExecutor(max(1, self._threads - 1), "sct inference")
        onnxruntime = import_onnxruntime()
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
        self._output_names = {
            name: [output.name for output in session.get_outputs()] for name, session in self._sessions.items()
        }

    def most_rows(self, rows: int, sample_size: int) -> int:
        busy_threads = max(1, min(self._threads, rows * sample_size // _LEAST_POINTS))
        return min(math.ceil(rows / busy_threads), most_cpu_rows(sample_size))

    def run_pieces(self, graph: str, pieces: list[Tensors]) -> list[Tensors]:
        largest_first = iter(sorted(range(len(pieces)), key=lambda index: -pieces[index]["points"].size))
        outputs: dict[int, Tensors] = {}

        def work() -> None:
            for index in largest_first:  # the threads share this iterator
                outputs[index] = self._run_piece(graph, pieces[index])

        tasks = [self._pool.submit(work) for _ in range(min(self._threads, len(pieces)) - 1)]
        work()
        for task in tasks:
            if not task.cancel():  # one that has not started has nothing left to do
                task.result()
        return [outputs[index] for index in range(len(pieces))]

    def _run_piece(self, graph: str, inputs: Tensors) -> Tensors:
        names = self._output_names[graph]
        try:
            return dict(zip(names, self._sessions[graph].run(names, inputs), strict=True))
        except Exception as error:
            raise BackendError(f"ONNX Runtime failed: {error}") from error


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
