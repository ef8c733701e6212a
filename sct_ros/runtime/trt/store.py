"""Engine files, and the record beside each that says what it was built from."""

import hashlib
import os
from pathlib import Path

import msgspec

import sct_ros
from sct_ros.storage import Settings, atomic, cache_folder

Shape = tuple[int, ...]


class Record(Settings, frozen=True):
    graph_sha256: str
    tensorrt: str
    gpu: str
    precision: str
    profile: dict[str, tuple[Shape, Shape, Shape]]  # for each input: the least, the usual and the largest shape
    engine_sha256: str = ""


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def installed_folder() -> Path:
    """`engines/` of the checkout, or of the package's share folder once installed."""
    package = Path(sct_ros.__file__).parent
    places = [package.parent / "engines"] if (package.parent / "package.xml").exists() else []
    places += [parent / "share" / "sct_ros" / "engines" for parent in package.parents]
    return next((place for place in places if place.is_dir()), cache_folder() / "engines")


def writable(folder: Path) -> Path:
    """The folder, or the user's cache if it is read-only."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    return folder if existing.is_dir() and os.access(existing, os.W_OK) else cache_folder() / "engines"


def save(path: Path, engine: bytes, record: Record) -> None:
    """The record holds the engine's hash, so a pair that was cut off between the two writes is not taken."""
    record = msgspec.structs.replace(record, engine_sha256=sha256(engine))
    for target, content in (
        (path, engine),
        (path.with_suffix(".json"), msgspec.json.format(msgspec.json.encode(record))),
    ):
        with atomic(target) as scratch:
            scratch.write_bytes(content)


def objection(path: Path, wanted: Record) -> str:
    """Why the engine at `path` may not serve, or nothing."""
    if not path.exists():
        return f"{path.name} does not exist"
    try:
        record = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError):
        return f"{path.name} has no readable record"
    for field, what in (("graph_sha256", "other weights"), ("profile", "other shapes")):
        if getattr(record, field) != getattr(wanted, field):
            return f"{path.name} was built for {what}"
    for field in ("tensorrt", "gpu", "precision"):
        if getattr(record, field) != getattr(wanted, field):
            return f"{path.name} was built for {getattr(record, field)}, not {getattr(wanted, field)}"
    return "" if record.engine_sha256 == sha256(path.read_bytes()) else f"{path.name} is damaged"
