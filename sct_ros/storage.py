"""Writing files whole or not at all, locking output folders, and reading typed settings."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from sct_ros.errors import FileError, suggest

T = TypeVar("T")

LOCK_FILE = ".sct.lock"


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of every typed record that is read from a file."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of an output folder for the length of the block. The folder is made if it is missing.

    The operating system holds the lock, so it ends with the process, however that ends. The file `LOCK_FILE` that a
    killed run leaves behind locks nothing. (A file is locked, not the folder, because only that works across NFS.)

    Raises:
        FileError: at once, if another run holds the folder.

    Example:
        with locked(Path("results")):
            write_results()
    """
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / LOCK_FILE
    while True:
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(
                    f"{folder} is in use by another run. Wait for it to end, or give another folder."
                ) from None
            if not _is_at(file.fileno(), path):
                continue  # the run before us removed the file between our opening and locking it
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _is_at(descriptor: int, path: Path) -> bool:
    """Whether `path` still names this open file."""
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises into a `FileError` that names the file. `kind` is what it is, such as "bag"."""
    if not path.exists():
        raise FileError(f"{path}: no such {kind}")
    try:
        yield
    except FileError:
        raise
    except Exception as error:
        raise FileError(f"{path} is not a readable {kind}: {str(error) or type(error).__name__}") from error


def check_version(path: Path, found: int, known: int) -> None:
    """Refuse a file whose format version is newer than the one that this release knows."""
    if found > known:
        raise FileError(f"{path} has format version {found}, and this release reads up to {known}. Upgrade sct_ros.")


def cache_folder() -> Path:
    """Where files go that can be made again, such as TensorRT engines."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sct_ros"


def convert(data: Any, kind: type[T], source: object) -> T:
    """Check plain data against a `Settings` type. A misspelt key or value gets the nearest right one."""
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, location = str(error).partition(" - at ")
        misspelt = re.search(r"(?:unknown field `|enum value ')([^`']*)", problem)
        hint = suggest(misspelt[1], _choices(kind, location)) if misspelt else ""
        raise FileError(f"{source}: {error}. {hint}".strip()) from error


def _choices(kind: type, location: str) -> list[str]:
    """The keys or values that `kind` allows at a location such as `$.data[0].path`."""
    node: Any = msgspec.inspect.type_info(kind)
    for key in re.findall(r"\.(\w+)", location):
        node = next(field.type for field in node.fields if field.name == key)
        node = getattr(node, "type", node)  # past a description
        node = getattr(node, "item_type", node)  # into a list
        node = getattr(node, "types", [node])[0]  # past `| None`
    return [field.name for field in node.fields] if hasattr(node, "fields") else list(map(str, node.values))


class Described(NamedTuple):
    """One setting, from which a node parameter or a command's option is made."""

    name: str
    type: Any  # from `msgspec.inspect`
    default: Any
    description: str


def describe(kind: type[Settings]) -> list[Described]:
    """The fields of a `Settings` type whose annotations carry descriptions."""
    info: Any = msgspec.inspect.type_info(kind)
    return [
        Described(field.name, field.type.type, field.default, field.type.extra_json_schema["description"])
        for field in info.fields
    ]
