"""`sct bench` and `sct gpu-check`."""

import itertools
import resource
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.errors import BackendError, SctError, needs
from sct_ros.evaluation.timing import scans_of, street_pool, time_recognizer
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import axis_angles
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.trt.api import Gpu, TensorRt

_CANDIDATES = (("onnxruntime", "auto"), ("torch", "auto"), ("tensorrt", "fp32"), ("tensorrt", "fp16"))
_AGREEMENT = 0.98  # share of clusters that must keep the CPU's label, and its frame within 2 degrees


def bench(arguments: Namespace) -> None:
    recognizer = Recognizer.load(arguments.model, arguments.backend)
    print(f"{recognizer.manifest.name} on {recognizer.backend.name}; simulated 64-beam clusters")
    _latencies(recognizer, street_pool(), (1, 20, 190, 2000))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def gpu_check(_: Namespace) -> int:
    """Fails if a back end that this machine has is wrong, or if none ran on a GPU."""
    pool, wrong, on_gpu = street_pool(), False, False
    for model, (backend, precision) in itertools.product(shipped_names(), _CANDIDATES):
        print(f"\n{model}, {backend}" + (f" {precision}" if backend == "tensorrt" else ""))
        if why := _absent(backend):
            print(f"  not run: {why}")
            continue
        try:
            with closing(Recognizer.load(model, backend, precision=precision)) as recognizer:
                print(f"  {recognizer.backend.name} {recognizer.backend.note}")
                _compare(recognizer, model, pool)
                _latencies(recognizer, pool, (1, 32, 190, 1000))
                on_gpu |= recognizer.backend.name in ("tensorrt", "torch (cuda)")
        except SctError as error:
            print(f"  FAILED: {error}")
            wrong = True
    verdict = "Every back end that ran agrees." if on_gpu else "No back end ran on a GPU."
    print("\n" + ("A back end failed." if wrong else verdict))
    return int(wrong or not on_gpu)


def _absent(backend: str) -> str:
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


def _compare(recognizer: Recognizer, model: str, pool: list[np.ndarray]) -> None:
    print("  reference: " + "; ".join(map(str, self_check(recognizer.backend, Bundle.load(model)))))
    halves = [Clusters.pack(pool[0::2]), Clusters.pack(pool[1::2])]
    ours, cpu = (
        [each.recognize(half) for half in halves] for each in (recognizer, Recognizer.load(model, "onnxruntime"))
    )
    labels = np.mean(np.concatenate([a.class_id == b.class_id for a, b in zip(ours, cpu, strict=True)]))
    frames = np.mean(
        np.concatenate([axis_angles(a.rotation, b.rotation).max(1) < 2 for a, b in zip(ours, cpu, strict=True)])
    )
    print(f"  against the CPU on {len(pool)} clusters: {labels:.1%} of labels and {frames:.1%} of frames agree")
    if min(labels, frames) < _AGREEMENT:
        raise BackendError("it disagrees with the CPU")
    with ThreadPoolExecutor(2) as threads:
        for turn, results in enumerate(threads.map(recognizer.recognize, halves * 5)):
            if not np.allclose(results.score, ours[turn % 2].score, atol=1e-3):
                raise BackendError("two threads at once get other results than one")
    print("  two threads at once: the same results")


def _latencies(recognizer: Recognizer, pool: list[np.ndarray], sizes: Sequence[int]) -> None:
    for size in sizes:
        p50, p99, stages = time_recognizer(recognizer, scans_of(pool, size, 40 if size < 500 else 10))
        if size == sizes[0]:
            print(*(f"{name:>10}" for name in ("clusters", "p50 ms", "p99 ms", *stages)))
        print(f"{size:>10}", *(f"{value:>10.2f}" for value in (p50, p99, *stages.values())))
