"""ROS 1's `.bag` files, of version 2.0."""

import io
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1 import Reader
from rosbags.rosbag1.reader import Header, RecordType, decompressors, read_bytes, read_uint32

from sct_ros.io.bag_formats.message import Counts, Message, ros2_type


def count_messages(file: Path) -> Counts:
    counts = Counts()
    with Reader(file) as reader:
        for connection in reader.connections:
            counts[connection.topic, connection.msgtype] += connection.msgcount
    return counts


def read_by_time(file: Path, topics: Collection[str]) -> Iterator[Message]:
    with Reader(file) as reader:
        wanted = [connection for connection in reader.connections if connection.topic in topics]
        for connection, time, data in reader.messages(wanted) if wanted else ():
            yield Message(connection.topic, connection.msgtype, time, data, ros1=True)


def read_as_stored(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    """With the record parser of `rosbags`, whose own reader needs the index at the file's end."""
    connections = {}
    with file.open("rb") as stream:
        if stream.readline(13) != b"#ROSBAG V2.0\n":
            raise ValueError("not a ROS 1 bag of version 2.0")
        for record_type, header, data in _records(stream, file.stat().st_size):
            if record_type == RecordType.CONNECTION:
                details = Header.read(io.BytesIO(len(data).to_bytes(4, "little") + data))
                kind = ros2_type(details.get_string("type"))
                connections[header.get_uint32("conn")] = (header.get_string("topic"), kind)
            elif record_type == RecordType.MSGDATA:
                topic, kind = connections[header.get_uint32("conn")]
                if topics is None or topic in topics:
                    yield Message(topic, kind, header.get_time("time"), data, ros1=True)


def _records(stream: BinaryIO, end: int) -> Iterator[tuple[int, Header, bytes]]:
    """The type, header and data of each record up to the offset `end`, with chunks unpacked."""
    while stream.tell() < end:
        header = Header.read(stream)
        record_type = header.get_uint8("op")
        size = read_uint32(stream)
        if record_type != RecordType.CHUNK:
            yield record_type, header, read_bytes(stream, size)
        elif (compression := header.get_string("compression")) != "none":  # else its records simply follow
            chunk = decompressors[compression](read_bytes(stream, size))
            yield from _records(io.BytesIO(chunk), len(chunk))
