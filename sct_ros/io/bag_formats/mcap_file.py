"""MCAP files, with the ROS 2 or the ROS 1 profile."""

from collections.abc import Collection, Iterator
from pathlib import Path

from mcap.reader import McapReader, NonSeekingReader, SeekingReader

from sct_ros.io.bag_formats.message import Counts, Message, ros2_type


def count_messages(file: Path) -> Counts:
    with file.open("rb") as stream:
        summary = SeekingReader(stream).get_summary()
    if not (summary and summary.statistics and summary.channels and summary.chunk_indexes):
        raise ValueError("it has no index")
    if not any(chunk.message_index_offsets for chunk in summary.chunk_indexes):
        raise ValueError("its index does not say which topics each chunk holds")
    counts = Counts()
    for channel in summary.channels.values():
        if channel.schema_id:
            kind = ros2_type(summary.schemas[channel.schema_id].name)
            counts[channel.topic, kind] += summary.statistics.channel_message_counts.get(channel.id, 0)
    return counts


def read_by_time(file: Path, topics: Collection[str]) -> Iterator[Message]:
    with file.open("rb") as stream:
        yield from _messages(SeekingReader(stream, validate_crcs=True), topics, by_time=True)


def read_as_stored(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    with file.open("rb") as stream:
        yield from _messages(NonSeekingReader(stream, validate_crcs=True), topics, by_time=False)


def _messages(reader: McapReader, topics: Collection[str] | None, by_time: bool) -> Iterator[Message]:
    for schema, channel, message in reader.iter_messages(topics, log_time_order=by_time):
        if schema:
            is_ros1 = channel.message_encoding == "ros1"
            yield Message(channel.topic, ros2_type(schema.name), message.log_time, message.data, is_ros1)
