"""`sct eval`: many inputs, on local processes or a Dask cluster, into one report."""

import hashlib
import json
import multiprocessing
import os
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from sct_ros import __version__
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.errors import FileError, SctError, needs
from sct_ros.evaluation.replay import SUMMARY, replay
from sct_ros.evaluation.report import render
from sct_ros.evaluation.summary import Summary
from sct_ros.settings import EvalSettings
from sct_ros.storage import atomic, reading

RUN, METRICS, REPORT = "run.json", "metrics.json", "report.html"


def evaluate(
    sources: Sequence[Path],
    out: Path,
    settings: EvalSettings,
    *,
    jobs: int = 0,
    scheduler: str = "",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what is written to `metrics.json`. Inputs that an earlier run has done are skipped."""
    out, bundle = out.resolve(), Bundle.load(settings.chosen_model)
    if settings.chosen_model not in shipped_names():  # workers have other working folders
        settings = msgspec.structs.replace(settings, model=str(Path(settings.model).expanduser().resolve()))
    inputs = _claim(
        out, list(dict.fromkeys(path.resolve() for path in sources)), _fingerprint(bundle, settings), overwrite
    )
    todo = {name: source for name, source in inputs.items() if not (out / name / SUMMARY).exists()}
    failed = {}
    if len(todo) == 1 and not scheduler:
        failed = {name: replay(source, out / name, settings, progress=True) for name, source in todo.items()}
    elif todo:
        with _executor(min(jobs or os.cpu_count() or 1, len(todo)), scheduler) as executor:
            futures = {executor.submit(replay, source, out / name, settings): name for name, source in todo.items()}
            for future in tqdm(as_completed(futures), total=len(futures), unit="bag", disable=None):
                error = future.exception()
                failed[futures[future]] = f"its worker failed: {error!r}" if error else future.result()
    failed = {name: failed[name] for name in inputs if failed.get(name)}
    if len(failed) == len(inputs):
        raise SctError("\n".join(why if len(failed) == 1 else f"{name}: {why}" for name, why in failed.items()))

    total, each = Summary(), {}
    for name in (name for name in inputs if name not in failed):
        with reading(out / name / SUMMARY, "summary"):
            summary = Summary.restore(json.loads((out / name / SUMMARY).read_bytes()))
        each[name] = summary.headline()
        total.merge(summary)
        total.warnings += [f"{name}: {warning}" for warning in summary.warnings]
    metrics = (
        {"model": bundle.manifest.name}
        | total.metrics()
        | {"inputs": each, "failed": failed, "warnings": total.warnings}
    )
    if todo or not (out / METRICS).exists() or not (out / REPORT).exists():
        _write(out / REPORT, render(metrics, total))
        _write(out / METRICS, json.dumps(metrics, indent=2))
    return metrics


def _write(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def _fingerprint(bundle: Bundle, settings: EvalSettings) -> dict[str, Any]:
    model = hashlib.sha256(bundle.weights + msgspec.json.encode(bundle.manifest)).hexdigest()
    return {"version": __version__, "model": model, "settings": json.loads(msgspec.json.encode(settings))}


def _stamp(source: Path) -> list[Any]:
    """What changes when the input does."""
    files = [
        file
        for file in (source.iterdir() if source.is_dir() else [source])
        if file.is_file() and not file.name.endswith("-shm")
    ]
    return [
        str(source),
        sum(file.stat().st_size for file in files),
        max((file.stat().st_mtime_ns for file in files), default=0),
    ]


def _claim(out: Path, sources: list[Path], fingerprint: dict[str, Any], overwrite: bool) -> dict[str, Path]:
    """Give each input a folder in `out`, and make sure that nothing there is lost unasked."""
    earlier: dict[str, Any] = {"inputs": {}}
    if (out / RUN).exists():
        with reading(out / RUN, "record of a run"):
            earlier = json.loads((out / RUN).read_bytes())
            earlier["inputs"] = {
                name: stamp
                for name, stamp in earlier["inputs"].items()
                if (out / name / SUMMARY).exists() and Path(name).name == name
            }
    names, inputs = {stamp[0]: name for name, stamp in earlier["inputs"].items()}, dict[str, Path]()
    for source in sources:
        stem = (source.name if source.is_dir() else source.stem).lstrip(".")
        choices = (stem if number == 1 else f"{stem}-{number}" for number in range(1, 10**6))
        taken = {*inputs, *names.values(), RUN, METRICS, REPORT}
        inputs[
            names.get(str(source)) or next(name for name in choices if name not in taken and not (out / name).exists())
        ] = source
    stamps = {name: _stamp(source) for name, source in inputs.items()}

    same = earlier.get("made_with") == fingerprint
    stale = [name for name, stamp in earlier["inputs"].items() if not same or stamps.get(name) != stamp]
    foreign = "made_with" not in earlier and any((out / name).exists() for name in (METRICS, REPORT))
    if (stale or foreign) and not overwrite:
        raise FileError(
            f"{out} holds results of other inputs or settings. Give another --out, or --overwrite to replace them."
        )
    for name in earlier["inputs"] if overwrite else ():
        if any(source.is_relative_to(out / name) for source in sources):
            raise FileError(f"--overwrite would delete an input, which lies in {out / name}. Give another --out.")
    if overwrite:
        for name in (METRICS, REPORT):
            (out / name).unlink(missing_ok=True)
        for name in earlier["inputs"]:
            (out / name / SUMMARY).unlink()
            shutil.rmtree(out / name)
    _write(out / RUN, json.dumps({"made_with": fingerprint, "inputs": stamps}, indent=2))
    return inputs


@contextmanager
def _executor(jobs: int, scheduler: str) -> Iterator[Executor]:
    if not scheduler:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
            yield pool
        return
    with needs("dask"):
        from distributed import Client
    try:
        client = Client(scheduler, timeout=15)
    except (OSError, ValueError) as error:
        raise SctError(f"no Dask scheduler answers at {scheduler}: {error}") from error
    with client:
        yield client.get_executor(pure=False)
