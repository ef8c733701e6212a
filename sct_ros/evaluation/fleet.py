"""`sct eval`: many inputs, on local processes or a Dask cluster, into one report."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from sct_ros import __version__
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.errors import FileError, SctError
from sct_ros.evaluation.output_folder import METRICS, REPORT, Origin, OutputFolder, opened
from sct_ros.evaluation.replay import SUMMARY, write_results
from sct_ros.evaluation.report import render
from sct_ros.evaluation.summary import Summary
from sct_ros.evaluation.workers import run_on_dask, run_on_processes
from sct_ros.io.bags import storage_files
from sct_ros.settings import EvalSettings
from sct_ros.storage import reading

__all__ = ["METRICS", "REPORT", "evaluate"]

_STAMPED_BYTES = 1 << 16  # from each end of an input's files; reading whole bags would make a rerun slow


def evaluate(
    sources: Sequence[Path],
    out: Path,
    settings: EvalSettings,
    *,
    jobs: int = 0,
    scheduler: str = "",
    overwrite: bool = False,
) -> dict[str, Any]:
    """Replay each input into a folder of its own, and write one report of them all.

    Args:
        sources: bags and object sets. Those that an earlier run has done with the same settings are skipped.
        out: the folder for the results, which this run locks.
        settings: the model, the input and the truth.
        jobs: how many processes to use; 0 is one for each core.
        scheduler: the address of a Dask scheduler, to use in place of local processes.
        overwrite: do every input again, and replace results of other inputs, settings or weights. An earlier result
            goes only once its replacement is whole.

    Returns:
        What is written to `metrics.json`. Its entry `failed` gives the cause for each input that has no result.

    Raises:
        SctError: every input failed, or `out` is in use or holds other results.

    Example:
        metrics = evaluate([Path("my_bag")], Path("results"), EvalSettings(segment=True))
    """
    if settings.model and settings.model not in shipped_names():  # workers have other working folders
        Bundle.load(settings.model)  # so that an error names the model as the user wrote it
        settings = msgspec.structs.replace(settings, model=str(Path(settings.model).expanduser().resolve()))
    made_with = _made_with(settings)
    model_name = Bundle.load(settings.chosen_model).manifest.name

    with opened(out.resolve()) as folder:
        inputs = folder.name_inputs(list(dict.fromkeys(map(_resolved, sources))))
        origins = {name: Origin(str(source), _stamp(source), made_with) for name, source in inputs.items()}
        done = {name for name, origin in origins.items() if _is_done(folder, name, origin)}
        if overwrite:
            _check_overwrite(folder, list(inputs.values()))
        elif any(record.whole and name not in done for name, record in folder.records.items()):
            raise FileError(
                f"{folder.path} holds results of other inputs, settings or weights. "
                "Give another --out, or --overwrite to replace them."
            )

        todo = {name: origin for name, origin in origins.items() if overwrite or name not in done}
        failed = _replay_all(todo, folder, settings, jobs, scheduler)
        if len(failed) == len(inputs):
            raise SctError("\n".join(why if len(failed) == 1 else f"{name}: {why}" for name, why in failed.items()))
        if not failed:  # an input that failed may be a slip for one whose result is there
            for name in folder.records.keys() - inputs.keys():
                folder.remove(name)

        total, each = _merge_summaries(folder, [name for name in inputs if name not in failed])
        metrics = {"model": model_name, **total.metrics(), "inputs": each, "failed": failed, "warnings": total.warnings}
        if not folder.has_report(origins, failed):
            folder.write_report(origins, failed, render(metrics, total), json.dumps(metrics, indent=2))
        return metrics


def _resolved(source: Path) -> Path:
    """One path for each input, however the user wrote it."""
    return (source.parent if source.name == "metadata.yaml" and source.exists() else source).resolve()


def _made_with(settings: EvalSettings) -> dict[str, Any]:
    """All that a result depends on, besides its input."""
    models = {}
    for name in settings.models:
        bundle = Bundle.load(name)
        models[name] = hashlib.sha256(bundle.weights + msgspec.json.encode(bundle.manifest)).hexdigest()
    return {"version": __version__, "models": models, "settings": json.loads(json.dumps(msgspec.to_builtins(settings)))}


def _input_files(source: Path) -> list[Path]:
    """The files that hold an input's data, with SQLite's log of the last messages."""
    files = storage_files(source) or [source]
    logs = [Path(f"{file}-wal") for file in files]
    return [file for file in files + logs if file.is_file()]


def _stamp(source: Path) -> str:
    """A digest that changes when the input does. It is empty for an input that cannot be read."""
    digest = hashlib.sha256()
    try:
        for file in _input_files(source):
            status = file.stat()
            digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode())
            with file.open("rb") as stream:
                digest.update(stream.read(_STAMPED_BYTES))
                stream.seek(max(status.st_size - _STAMPED_BYTES, 0))
                digest.update(stream.read(_STAMPED_BYTES))
    except OSError:
        return ""
    return digest.hexdigest()


def _is_done(folder: OutputFolder, name: str, origin: Origin) -> bool:
    record = folder.records.get(name)
    return bool(record and record.whole and record.origin == origin and (folder.path / name / SUMMARY).exists())


def _check_overwrite(folder: OutputFolder, sources: list[Path]) -> None:
    results = {folder.path / name / file for name, record in folder.records.items() for file in record.files}
    for source in sources if results else ():
        if not source.exists():
            raise FileError(f"{source}: no such bag or object set. Nothing was overwritten.")
        if results.intersection(_input_files(source)):
            raise FileError(f"--overwrite would delete the input {source}, which is a result. Give another --out.")


def _replay_all(
    todo: dict[str, Origin], folder: OutputFolder, settings: EvalSettings, processes: int, scheduler: str
) -> dict[str, str]:
    """Publish each result as it comes. Returns what went wrong, by name, in the order of `todo`."""
    in_this_process = not todo or (len(todo) == 1 and not scheduler)
    jobs = {
        name: partial(_replay_one, origin, folder.scratch / name, settings, progress=in_this_process)
        for name, origin in todo.items()
    }
    if in_this_process:
        outcomes = ((name, job()) for name, job in jobs.items())
    elif scheduler:
        outcomes = run_on_dask(jobs, scheduler)
    else:
        outcomes = run_on_processes(jobs, max(processes, 0) or os.cpu_count() or 1)

    failures = {}
    with closing(outcomes):
        for name, failure in tqdm(outcomes, total=len(jobs), unit="bag", disable=in_this_process or None):
            if failure:
                failures[name] = failure
                continue
            try:
                folder.publish(name, todo[name])
            except FileError as error:
                failures[name] = str(error)
    return {name: failures[name] for name in todo if name in failures}


def _replay_one(origin: Origin, scratch: Path, settings: EvalSettings, progress: bool) -> str:
    """The job of a worker. Returns what went wrong, or nothing."""
    try:
        _check_made_with(settings, origin)
        shutil.rmtree(scratch, ignore_errors=True)  # Dask runs a job again if its worker is lost
        scratch.mkdir()
        write_results(Path(origin.source), scratch, settings, progress)
        _check_made_with(settings, origin)
    except (SctError, OSError) as error:
        return str(error)
    return ""


def _check_made_with(settings: EvalSettings, origin: Origin) -> None:
    if _made_with(settings) != origin.made_with:
        raise FileError("the model changed during the run, or a worker has another model or release of sct_ros")


def _merge_summaries(folder: OutputFolder, names: list[str]) -> tuple[Summary, dict[str, Any]]:
    """The summary of these results together, and the headline figures of each."""
    total = Summary()
    each = {}
    for name in names:
        path = folder.path / name / SUMMARY
        with reading(path, "summary"):
            summary = Summary.restore(json.loads(path.read_bytes()))
        each[name] = summary.headline()
        total.merge(summary)
        total.warnings += [f"{name}: {warning}" for warning in summary.warnings]
    for name in sorted(folder.records.keys() - set(names)):
        total.warnings.append(f"{name}/ holds the result of an earlier run. It was kept, and is not in this report")
    return total, each
