"""`sct bench` and `sct gpu-check`."""

import faulthandler
import itertools
import resource
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.cli.doctor import describe_machine
from sct_ros.errors import BackendError, SctError, needs
from sct_ros.evaluation.timing import ClusterList, scans_of, street_pool, time_recognizer, time_scene
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import axis_angles
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.serving import FP16_FAILED
from sct_ros.scene.scene import Scene

REPORT = Path("gpu-check.txt")

_CANDIDATES = (("onnxruntime", "auto"), ("torch", "auto"), ("tensorrt", "fp32"), ("tensorrt", "fp16"))
_AGREEMENT = 0.98  # share of clusters that must keep the CPU's label, and its frame within `_FRAME_DEGREES`
_FRAME_DEGREES = 2
_SCENE_CLUSTERS = 190


def bench(arguments: Namespace) -> None:
    recognizer = Recognizer.load(arguments.model, arguments.backend)
    print(f"{recognizer.manifest.name} on {recognizer.backend.name}; simulated 64-beam clusters")
    for line in _latency_table(recognizer, street_pool(), (1, 20, 190, 2000)):
        print(line)
    print(_peak_memory())


def gpu_check(_: Namespace) -> int:
    """Fails if a back end that this machine has is wrong, or if none ran on a GPU."""
    pool = street_pool()
    checks = {model: partial(_check_model, model) for model in shipped_names()} | {"Scene": _check_scene}
    failed = False
    ran_on_gpu = False
    with _report() as say:
        say(describe_machine())
        for (subject, check), (backend, precision) in itertools.product(checks.items(), _CANDIDATES):
            say(f"\n{subject}, {backend}" + (f" {precision}" if backend == "tensorrt" else ""))
            if reason := _why_absent(backend):
                say(f"  not run: {reason}")
                continue
            try:
                for line in check(backend, precision, pool):  # type: ignore[operator]
                    say(f"  {line}")
                ran_on_gpu |= _uses_gpu(backend)
            except SctError as error:
                say(f"  FAILED: {error}")
                failed = True
        verdict = "Every back end that ran agrees." if ran_on_gpu else "No back end ran on a GPU."
        say(f"\n{_peak_memory()}\n" + ("A back end failed." if failed else verdict))
    print(f"wrote {REPORT}")
    return int(failed or not ran_on_gpu)


@contextmanager
def _report() -> Iterator[Callable[[str], None]]:
    """A function that prints a line, and writes it to `REPORT` at once. A crash leaves its stack there too."""
    with REPORT.open("w") as file:

        def say(line: str) -> None:
            print(line)
            print(line, file=file, flush=True)

        if faulthandler.is_enabled():  # whoever enabled it has chosen where the stack goes
            yield say
            return
        faulthandler.enable(file)
        try:
            yield say
        finally:
            faulthandler.disable()


def _why_absent(backend: str) -> str:
    """What this machine lacks for a back end, or nothing."""
    try:
        if backend == "tensorrt":
            Gpu()
            TensorRt()
        elif backend == "torch":
            with needs("train"):
                import sct_ros.networks.export  # noqa: F401
    except SctError as error:
        return str(error)
    return ""


def _uses_gpu(backend: str) -> bool:
    if backend == "torch":
        import torch

        return torch.cuda.is_available()
    return backend == "tensorrt"


def _check_model(model: str, backend: str, precision: str, pool: ClusterList) -> Iterator[str]:
    with closing(Recognizer.load(model, backend, precision=precision)) as recognizer:
        yield f"{recognizer.backend.name} {recognizer.backend.note}"
        if FP16_FAILED in recognizer.backend.note:
            raise BackendError("FP32 engines serve in place of these")
        yield "reference: " + "; ".join(map(str, self_check(recognizer.backend, Bundle.load(model))))
        yield from _compare_with_cpu(recognizer, Recognizer.load(model, "onnxruntime"), pool)
        yield _compare_threads(recognizer, pool)
        yield from _latency_table(recognizer, pool, (1, 32, 190, 1000))


def _check_scene(backend: str, precision: str, pool: ClusterList) -> Iterator[str]:
    scan = pool[:_SCENE_CLUSTERS]
    with closing(Scene.load(backend=backend, precision=precision)) as scene:
        timing = time_scene(scene, scan)
    yield f"{len(scan)} clusters, with default settings: p50 {timing.p50:.2f} ms, p99 {timing.p99:.2f} ms"


def _compare_with_cpu(recognizer: Recognizer, cpu: Recognizer, pool: ClusterList) -> Iterator[str]:
    clusters = Clusters.pack(pool)
    found = recognizer.recognize(clusters)
    wanted = cpu.recognize(clusters)
    same_label = np.mean(found.class_id == wanted.class_id)
    same_frame = np.mean(axis_angles(found.rotation, wanted.rotation).max(axis=1) < _FRAME_DEGREES)
    yield f"against the CPU on {len(pool)} clusters: {same_label:.1%} of labels and {same_frame:.1%} of frames agree"
    if min(same_label, same_frame) < _AGREEMENT:
        raise BackendError("it disagrees with the CPU")


def _compare_threads(recognizer: Recognizer, pool: ClusterList) -> str:
    halves = [Clusters.pack(pool[0::2]), Clusters.pack(pool[1::2])]
    alone = [recognizer.recognize(half) for half in halves]
    with ThreadPoolExecutor(2) as threads:
        for found, wanted in zip(threads.map(recognizer.recognize, halves * 5), alone * 5, strict=True):
            if not np.allclose(found.score, wanted.score, atol=1e-3):
                raise BackendError("two threads at once get other results than one")
    return "two threads at once: the same results"


def _latency_table(recognizer: Recognizer, pool: ClusterList, cluster_counts: Sequence[int]) -> Iterator[str]:
    for clusters in cluster_counts:
        timing = time_recognizer(recognizer, scans_of(pool, clusters, 40 if clusters < 500 else 10))
        if clusters == cluster_counts[0]:
            yield " ".join(f"{name:>10}" for name in ("clusters", "p50 ms", "p99 ms", *timing.stages))
        figures = (timing.p50, timing.p99, *timing.stages.values())
        yield " ".join([f"{clusters:>10}", *(f"{figure:>10.2f}" for figure in figures)])


def _peak_memory() -> str:
    return f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
