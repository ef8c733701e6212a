"""Reading ROS 2 bags, ROS 1 bags and MCAP files. A recording that was cut short gives what it has."""

import errno
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
import zstandard as zstd

from sct_ros.errors import FileError, suggest
from sct_ros.io.bag_formats import mcap_file, ros1_file, sqlite_file
from sct_ros.io.bag_formats.message import Counts, Message
from sct_ros.storage import reading

__all__ = ["Bag", "Message", "storage_files"]

_FORMATS = {".mcap": mcap_file, ".db3": sqlite_file, ".bag": ros1_file}
_METADATA = "metadata.yaml"


class Bag:
    """A recording. Its topics come from the files that hold the messages, since `metadata.yaml` is often stale.

    Args:
        path: a ROS 2 bag's folder or its `metadata.yaml`, or one `.mcap`, `.db3` or `.bag` file.

    Raises:
        FileError: it is no bag, or nothing in it can be read.

    Example:
        bag = Bag(Path("my_bag"))
        topic = bag.topic("sensor_msgs/msg/PointCloud2", "", "--topic")
        clouds = [decode_cloud(message.cdr()) for message in bag.messages([topic])]
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[str, str] = {}  # the type of each
        self.counts: dict[str, int] = {}  # how many messages each topic has
        self._indexed: set[Path] = set()  # the files whose index is whole
        self._damage: set[str] = set()  # the names of those that could not be read to their end
        with reading(path, "bag"):
            self.files = storage_files(path)
            if not self.files:
                raise ValueError(f"expected a ROS 2 bag's folder, or a file that ends in {', '.join(_FORMATS)}")
            self._missing = _missing_files(path, self.files)
            for file in self.files:
                for (topic, kind), count in self._count_messages(file).items():
                    self.topics[topic] = kind
                    self.counts[topic] = self.counts.get(topic, 0) + count
            if not self.topics:
                raise ValueError("it is damaged, or of another format" if self._damage else "it has no topics")

    def topic(self, kind: str, named: str, option: str) -> str:
        """The topic called `named`, or if that is empty the only one of type `kind`. `option` is how users name one."""
        candidates = sorted(name for name, found in self.topics.items() if found == kind)
        if not candidates:
            raise FileError(f"{self.path} has no {kind} topic. It has: {', '.join(self.topics)}")
        if named:
            for name in candidates:
                if name.lstrip("/") == named.lstrip("/"):
                    return name
            raise FileError(f"{self.path} has no {kind} topic {named!r}. {suggest(named, candidates)}")
        candidates = [name for name in candidates if self.counts[name]] or candidates
        if len(candidates) > 1:
            raise FileError(f"{self.path} has several {kind} topics. Choose one with {option}: {', '.join(candidates)}")
        return candidates[0]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """File after file, by the time of recording; a file without an index gives them in the order it has them."""
        for file in self.files:
            storage = _FORMATS[_format(file)]
            read = storage.read_by_time if file in self._indexed else storage.read_as_stored
            with self._noting_damage(file), _unpacked(file) as plain:
                yield from map(_decompressed, read(plain, topics))

    def warnings(self) -> list[str]:
        """What is lost. Damage inside a file may show only once `messages` has reached it."""
        missing = [f"{name} is missing; the other files were used" for name in self._missing]
        damaged = [f"{name} is cut short or damaged; what could be read was used" for name in sorted(self._damage)]
        return missing + damaged

    def _count_messages(self, file: Path) -> Counts:
        storage = _FORMATS[_format(file)]
        counts = Counts()
        with self._noting_damage(file), _unpacked(file) as plain:
            with suppress(Exception):  # each library fails in its own way on a file without an index
                counts = storage.count_messages(plain)
                self._indexed.add(file)
            if file not in self._indexed:
                for message in storage.read_as_stored(plain, None):
                    counts[message.topic, message.kind] += 1
        return counts

    @contextmanager
    def _noting_damage(self, file: Path) -> Iterator[None]:
        """End the block quietly where the file's data ends. A fault of this machine is no damage, and is raised."""
        try:
            yield
        except Exception as error:  # each library fails in its own way
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # EINVAL: a seek past its end
                raise FileError(f"{file} could not be read: {error}") from error
            self._damage.add(file.name)


def storage_files(path: Path) -> list[Path]:
    """The files that hold a bag's messages, in order. None is opened.

    They are those that `metadata.yaml` lists, with any later parts of the same recording. If there is no such list,
    or its files have been renamed, they are all those in the folder.
    """
    folder = _folder(path)
    if not folder:
        return [path] if _format(path) in _FORMATS and path.is_file() else []
    listed = _listed_names(folder)
    # A recorder or player that is killed leaves a file both packed and unpacked. The listed one is whole; if neither
    # is listed, the recorder was still packing it.
    by_plain_name: dict[str, Path] = {}
    for file in sorted(folder.iterdir(), key=lambda file: (file.name not in listed, file.name)):
        if _format(file) in _FORMATS and file.is_file() and not file.name.startswith("."):
            by_plain_name.setdefault(_plain_name(file.name), file)

    names = sorted(by_plain_name, key=_natural_order)
    listed = [_plain_name(name) for name in listed]
    if listed and set(listed) <= set(names):
        series = {_series(name) for name in listed}
        names = [name for name in names if _series(name) in series]
        if set(names) == set(listed):
            names = list(dict.fromkeys(listed))
    return [by_plain_name[name] for name in names]


def _folder(path: Path) -> Path | None:
    """The bag's folder, unless `path` is a lone file."""
    if path.name == _METADATA:
        return path.parent if path.exists() else None
    return path if path.is_dir() else None


def _listed_names(folder: Path) -> list[str]:
    """The files that the metadata lists. A recorder that is killed leaves none, or half of it."""
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        metadata = yaml.safe_load((folder / _METADATA).read_bytes())["rosbag2_bagfile_information"]
        return list(dict.fromkeys(Path(name).name for name in metadata["relative_file_paths"]))
    return []


def _missing_files(path: Path, files: list[Path]) -> list[str]:
    """The listed files that are gone. If there are as many others in their place, they were only renamed."""
    folder = _folder(path)
    listed = _listed_names(folder) if folder else []
    present = {_plain_name(file.name) for file in files}
    return [name for name in listed if _plain_name(name) not in present] if len(files) < len(listed) else []


def _plain_name(name: str) -> str:
    return name.removesuffix(".zstd")


def _series(name: str) -> str:
    """What the parts of one recording share: `drive_.mcap` for `drive_12.mcap`."""
    return re.sub(r"(?<=_)\d+(?=\.\w+$)", "", name)


def _natural_order(name: str) -> str:
    """A key that puts `drive_9` before `drive_10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _format(file: Path) -> str:
    """The ending that gives the format. ROS 1 adds `.active` until it closes a bag."""
    return Path(_plain_name(file.name.lower()).removesuffix(".active")).suffix


@contextmanager
def _unpacked(file: Path) -> Iterator[Path]:
    """The file itself, or a temporary copy if rosbag2 has compressed it as a whole."""
    if file.suffix.lower() != ".zstd":
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, file.stem)
        with zstd.open(file) as packed, plain.open("wb") as out:
            shutil.copyfileobj(packed, out)
        yield plain


def _decompressed(message: Message) -> Message:
    """rosbag2 can also compress each message alone."""
    if not message.data.startswith(zstd.FRAME_HEADER):
        return message
    return message._replace(data=zstd.ZstdDecompressor().decompressobj().decompress(message.data))
