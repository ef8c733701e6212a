"""Engine files, and the record beside each that says what it was built from."""

import hashlib
import os
from pathlib import Path

import msgspec

from sct_ros.storage import Settings, atomic, cache_folder

Shape = tuple[int, ...]
Profile = dict[str, tuple[Shape, Shape, Shape]]  # for each input: the least, the usual and the largest shape


class Record(Settings, frozen=True):
    graph_sha256: str
    tensorrt: str  # the product and its version
    gpu: str  # one GPU's name; for TensorRT-RTX, compute capabilities with spaces between
    precision: str
    profiles: tuple[Profile, ...]  # one for each sample size
    engine_sha256: str = ""


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def installed_folder() -> Path:
    """`engines/` of the checkout, or of the package's share folder once installed."""
    package = Path(__file__).parents[2]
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
    write(path, engine)
    write(path.with_suffix(".json"), msgspec.json.format(msgspec.json.encode(record)))


def write(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read_cache(path: Path) -> bytes:
    """A timing or runtime cache, which is empty until it is first written."""
    return path.read_bytes() if path.exists() else b""


def why_unusable(path: Path, wanted: Record) -> str:
    """Why the engine at `path` may not serve, or nothing."""
    if not path.exists():
        return f"{path.name} does not exist"
    try:
        record = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError):
        return f"{path.name} has no record that this release can read"
    if record.graph_sha256 != wanted.graph_sha256:
        return f"{path.name} was built for other weights"
    if record.profiles != wanted.profiles:
        return f"{path.name} was built for other shapes"
    if wanted.gpu not in (record.gpu, *record.gpu.split()):
        return f"{path.name} was built for {record.gpu}, not {wanted.gpu}"
    if (record.tensorrt, record.precision) != (wanted.tensorrt, wanted.precision):
        return f"{path.name} was built by {record.tensorrt} in {record.precision}"
    if record.engine_sha256 != sha256(path.read_bytes()):
        return f"{path.name} is damaged"
    return ""
