"""Reading ROS 2 bags, ROS 1 bags and MCAP files. A recording that was cut short gives what it has."""

import io
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import yaml
import zstandard as zstd
from mcap.reader import NonSeekingReader, make_reader
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import reader as format1

from sct_ros.errors import CloudError, FileError, suggest
from sct_ros.io import wire
from sct_ros.storage import reading

_SUFFIXES = (".mcap", ".db3", ".bag")


class Message(NamedTuple):
    topic: str
    kind: str
    time: int  # when it was recorded, in nanoseconds
    data: bytes
    ros1: bool = False

    def cdr(self) -> bytes:
        """The bytes that a ROS 2 subscriber would get."""
        try:
            return bytes(wire.ros2().ros1_to_cdr(self.data, self.kind)) if self.ros1 else self.data
        except Exception as error:  # damaged bytes can fail anywhere in the generated converter
            raise CloudError(f"a message on {self.topic} is not a readable {self.kind}") from error


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: dict[str, str] = {}  # by file: why it could not be read to its end
        self.topics: dict[str, str] = {}  # the type of each
        self.counts: dict[str, int] = {}  # of messages, where the recording says
        with reading(path, "bag"):
            self.files = self._storage_files()
            for file in self.files if not self.topics else ():
                self.topics |= _indexed_topics(file) or {
                    message.topic: message.kind for message in self._read(file, None)
                }
            if not self.topics:
                raise ValueError(next(iter(self.damage.values()), "it has no topics"))

    def _storage_files(self) -> list[Path]:
        folder = self.path.parent if self.path.name == "metadata.yaml" else self.path
        files = [file for file in (folder.iterdir() if folder.is_dir() else [folder]) if _format(file) in _SUFFIXES]
        if not files:
            raise ValueError(f"expected a ROS 2 bag's folder, or a file that ends in {', '.join(_SUFFIXES)}")
        with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # a recorder that is killed leaves no metadata
            about = yaml.safe_load((folder / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
            entries = about["topics_with_message_count"]
            self.counts = {entry["topic_metadata"]["name"]: entry["message_count"] for entry in entries}
            self.topics = {entry["topic_metadata"]["name"]: entry["topic_metadata"]["type"] for entry in entries}
            listed = [folder / Path(name).name for name in about["relative_file_paths"]]
            self.damage |= {file.name: "it is missing" for file in listed if not file.exists()}
            return [file for file in listed if file.exists()]
        return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))

    def topic(self, kind: str, named: str, option: str) -> str:
        """The named topic, or the only one of its type."""
        candidates = sorted(name for name, found in self.topics.items() if found == kind)
        if not candidates:
            raise FileError(f"{self.path} has no {kind} topic. It has: {', '.join(self.topics)}")
        if not named and len(candidates) > 1:
            raise FileError(f"{self.path} has several {kind} topics. Choose one with {option}: {', '.join(candidates)}")
        for name in candidates:
            if not named or name.lstrip("/") == named.lstrip("/"):
                return name
        raise FileError(f"{self.path} has no {kind} topic {named!r}. {suggest(named, candidates)}")

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        for file in self.files:
            yield from self._read(file, topics)

    def warnings(self) -> list[str]:
        return [
            f"{name} is cut short or damaged ({why}); what could be read was used" for name, why in self.damage.items()
        ]

    def _read(self, file: Path, topics: Collection[str] | None) -> Iterator[Message]:
        read = {".mcap": _mcap, ".db3": _sqlite, ".bag": _ros1}[_format(file)]
        try:
            with self._unpacked(file) as plain:
                for message in read(plain, topics):
                    if topics is None or message.topic in topics:
                        yield (
                            message._replace(data=zstd.ZstdDecompressor().decompressobj().decompress(message.data))
                            if message.data.startswith(zstd.FRAME_HEADER)
                            else message
                        )
        except Exception as error:  # each library fails in its own way where the data ends
            self.damage.setdefault(file.name, str(error) or type(error).__name__)

    @contextmanager
    def _unpacked(self, file: Path) -> Iterator[Path]:
        if file.suffix.lower() != ".zstd":
            yield file
            return
        with tempfile.TemporaryDirectory() as folder:
            plain = Path(folder, file.stem)
            with zstd.open(file) as packed, plain.open("wb") as out:
                shutil.copyfileobj(packed, out)
            yield plain


def _format(file: Path) -> str:
    return Path(file.name.lower().removesuffix(".zstd").removesuffix(".active")).suffix


def _kind(name: str) -> str:
    return name if "/msg/" in name else name.replace("/", "/msg/", 1)


def _indexed_topics(file: Path) -> dict[str, str]:
    """Nothing where the file has no readable index."""
    with suppress(Exception):
        if file.suffix != ".mcap":
            with AnyReader([file], default_typestore=wire.ros2()) as reader:
                return {connection.topic: connection.msgtype for connection in reader.connections}
        with file.open("rb") as stream:
            if summary := make_reader(stream).get_summary():
                return {
                    c.topic: _kind(summary.schemas[c.schema_id].name) for c in summary.channels.values() if c.schema_id
                }
    return {}


def _mcap(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    with file.open("rb") as stream:
        for schema, channel, message in NonSeekingReader(stream, validate_crcs=True).iter_messages(
            topics, log_time_order=False
        ):
            if schema:
                yield Message(
                    channel.topic,
                    _kind(schema.name),
                    message.log_time,
                    message.data,
                    channel.message_encoding == "ros1",
                )


def _sqlite(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema=ON")  # lets a file that is shorter than its header says be read
        known = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        wanted = ",".join(str(int(key)) for key, (name, _) in known.items() if topics is None or name in topics)
        for key, time, data in database.execute(
            f"SELECT topic_id, timestamp, data FROM messages WHERE +topic_id IN ({wanted})"
        ):
            yield Message(known[key][0], known[key][1], time, data)


def _ros1(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    """Chunk after chunk, with the record parser of `rosbags`, whose own reader needs the index at the file's end."""

    def records(stream: io.BufferedIOBase, end: int) -> Iterator[tuple[int, format1.Header, bytes]]:
        while stream.tell() < end:
            header = format1.Header.read(stream)  # type: ignore[arg-type]
            kind, size = header.get_uint8("op"), format1.read_uint32(stream)  # type: ignore[arg-type]
            if kind != format1.RecordType.CHUNK:
                yield kind, header, format1.read_bytes(stream, size)  # type: ignore[arg-type]
            elif (compression := header.get_string("compression")) != "none":  # else its records simply follow
                chunk = format1.decompressors[compression](format1.read_bytes(stream, size))  # type: ignore[arg-type]
                yield from records(io.BytesIO(chunk), len(chunk))

    connections = {}
    with file.open("rb") as stream:
        if stream.readline(13) != b"#ROSBAG V2.0\n":
            raise ValueError("not a ROS 1 bag of version 2.0")
        for kind, header, data in records(stream, file.stat().st_size):
            if kind == format1.RecordType.CONNECTION:
                about = format1.Header.read(io.BytesIO(len(data).to_bytes(4, "little") + data))
                connections[header.get_uint32("conn")] = header.get_string("topic"), _kind(about.get_string("type"))
            elif kind == format1.RecordType.MSGDATA:
                yield Message(*connections[header.get_uint32("conn")], header.get_time("time"), data, ros1=True)
