"""The `--out` folder of `sct eval`: which files in it are results, what made them, and how they are replaced.

    run.json            what the report covers; it also marks the report as ours
    report.html
    metrics.json
    NAME/origin.json    the input, settings and weights that made this result, and the files that belong to it
    NAME/...            whatever `write_results` wrote

Only files that a record lists are ever replaced or deleted. The steps are ordered so that a kill at any point leaves
no report that disagrees with the results, and no half of a result that counts as whole.
"""

import json
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sct_ros.errors import FileError
from sct_ros.storage import atomic, locked

T = TypeVar("T")

RUN = "run.json"
METRICS = "metrics.json"
REPORT = "report.html"
ORIGIN = "origin.json"

_SCRATCH = ".sct-partial-"
_FILES_OF_0_2_0 = ["objects.csv", "results/metadata.yaml", "results/results.mcap", "summary.json"]


class Origin(msgspec.Struct, frozen=True):
    """What a result depends on. Two results with equal origins are the same."""

    source: str  # the input's absolute path
    stamp: str  # changes when the input does
    made_with: dict[str, Any]  # the release, the weights and the settings


class Record(msgspec.Struct, frozen=True):
    """The content of `NAME/origin.json`."""

    name: str  # of its folder. A copy that the user keeps under another name is the user's own
    origin: Origin
    files: list[str]  # relative to that folder
    whole: bool = True  # false while the files are being replaced or deleted


class _Run(msgspec.Struct, frozen=True):
    """The content of `run.json`."""

    made_with: dict[str, Any]
    inputs: dict[str, list[Any]]  # by name: the path of each input, then its stamp
    failed: dict[str, str] | None = None  # release 0.2.0 has none, and no records either


@contextmanager
def opened(path: Path) -> Iterator["OutputFolder"]:
    """Hold the folder for one run, with a scratch folder in it that no other run, not even a killed one, knows."""
    with locked(path):
        folder = OutputFolder(path)
        for leftover in path.glob(f"{_SCRATCH}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        folder.scratch.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder.scratch, ignore_errors=True)


class OutputFolder:
    """Get one from `opened`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scratch = path / f"{_SCRATCH}{uuid.uuid4().hex}"
        self.records: dict[str, Record] = {}  # of the results that are there, by name
        self._run = _load(path / RUN, _Run)
        if self._run is None:
            for name in (RUN, METRICS, REPORT):
                if (path / name).exists():
                    raise FileError(f"{path / name} is not from sct eval. Move it away, or give another --out.")
        elif self._run.failed is None:
            self.records = _records_of_0_2_0(path, self._run)
        for file in sorted(path.glob(f"*/{ORIGIN}")):
            record = _load(file, Record)
            if record and record.name == file.parent.name and all(map(_stays_inside, record.files)):
                self.records[record.name] = record

    def name_inputs(self, sources: Sequence[Path]) -> dict[str, Path]:
        """Each input by the name of its result: the name it had before, or else one that no other file has."""
        earlier = {record.origin.source: name for name, record in self.records.items()}
        taken = {RUN, METRICS, REPORT, *(earlier[str(source)] for source in sources if str(source) in earlier)}
        inputs = {}
        for source in sources:
            name = earlier.get(str(source)) or self._free_name(source, taken)
            taken.add(name)
            inputs[name] = source
        return inputs

    def _free_name(self, source: Path, taken: Collection[str]) -> str:
        """The name of a result that is about to be replaced counts as free."""
        stem = (source.name if source.is_dir() else source.stem).lstrip(".") or "input"
        name = stem
        number = 1
        while name in taken or (name not in self.records and (self.path / name).exists()):
            number += 1
            name = f"{stem}-{number}"
        return name

    def publish(self, name: str, origin: Origin) -> None:
        """Move a finished result from the scratch folder to its place, where it replaces any earlier one."""
        new = self.scratch / name
        target = self.path / name
        files = sorted(file.relative_to(new).as_posix() for file in new.rglob("*") if file.is_file())
        earlier = self.records[name].files if name in self.records else []
        for file in files:
            if file not in earlier and (target / file).exists():
                raise FileError(f"{target / file} is not from sct eval. Move it away, or give another --out.")

        self._remove_report()
        record = Record(name, origin, files)
        if target.exists():
            self._save(Record(name, origin, sorted({*earlier, *files}), whole=False))
            _delete(target, earlier)
            for file in files:
                (target / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(new / file, target / file)
            self._save(record)
        else:
            _write(new / ORIGIN, _encode(record))
            new.rename(target)
            self.records[name] = record

    def remove(self, name: str) -> None:
        """Delete a result. Its folder stays if the user has files in it."""
        self._remove_report()
        self._save(msgspec.structs.replace(self.records[name], whole=False))
        _delete(self.path / name, self.records.pop(name).files)
        _delete(self.path, [f"{name}/{ORIGIN}"])

    def has_report(self, origins: dict[str, Origin], failed: dict[str, str]) -> bool:
        """Whether the report is there, and is that of these inputs."""
        return (
            self._run == _run_of(origins, failed) and (self.path / REPORT).exists() and (self.path / METRICS).exists()
        )

    def write_report(self, origins: dict[str, Origin], failed: dict[str, str], page: str, metrics: str) -> None:
        self._remove_report()
        for record in list(self.records.values()):
            if not (self.path / record.name / ORIGIN).exists():  # so far known only from the `run.json` of 0.2.0
                self._save(record)
        self._run = _run_of(origins, failed)
        _write(self.path / RUN, _encode(self._run))
        _write(self.path / REPORT, page.encode("utf-8", "replace"))
        _write(self.path / METRICS, metrics.encode())

    def _remove_report(self) -> None:
        (self.path / METRICS).unlink(missing_ok=True)
        (self.path / REPORT).unlink(missing_ok=True)

    def _save(self, record: Record) -> None:
        _write(self.path / record.name / ORIGIN, _encode(record))
        self.records[record.name] = record


def _run_of(origins: dict[str, Origin], failed: dict[str, str]) -> _Run:
    made_with = next(iter(origins.values())).made_with
    return _Run(made_with, {name: [origin.source, origin.stamp] for name, origin in origins.items()}, failed)


def _records_of_0_2_0(path: Path, run: _Run) -> dict[str, Record]:
    return {
        name: Record(name, Origin(str(stamp[0]), "", run.made_with), _FILES_OF_0_2_0)
        for name, stamp in run.inputs.items()
        if stamp and _stays_inside(name) and (path / name / "summary.json").exists()
    }


def _stays_inside(relative: str) -> bool:
    path = Path(relative)
    return bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def _delete(folder: Path, files: Sequence[str]) -> None:
    """Delete these files of `folder`, and the subfolders that they leave empty."""
    for file in files:
        (folder / file).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(file).parents[:-1]:
                (folder / parent).rmdir()


def _load(path: Path, kind: type[T]) -> T | None:
    """None if the file is missing, or is someone else's."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (FileNotFoundError, ValueError, msgspec.ValidationError):
        return None


def _encode(record: msgspec.Struct) -> bytes:
    return json.dumps(msgspec.to_builtins(record), indent=2).encode()


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)
