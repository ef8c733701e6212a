import shutil
import sqlite3
from contextlib import closing

import clouds
import mcap.writer
import pytest
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin
from rosbags.typesys import Stores, get_typestore

from sct_ros.errors import FileError
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud

COUNT = 24


@pytest.fixture
def entries(clusters):
    return [
        ("/clusters", clouds.scan([points * 1.01**index for points in clusters], stamp=index)) for index in range(COUNT)
    ]


def stamps(path):
    bag = Bag(path)
    topic = bag.topic(wire.CLOUD, "", "--topic")
    return [wire.nanoseconds(decode_cloud(message.cdr()).header) for message in bag.messages([topic])], bag.warnings()


def as_ros1(message):
    return bytes(wire.ros2().cdr_to_ros1(wire.encode(message), wire.CLOUD))


def write(kind, folder, entries):
    """Returns the path that a user would give, and the file with the messages."""
    if kind.startswith("ros1"):
        writer = rosbag1.Writer(path := folder / "a.bag")
        if kind == "ros1 lz4":
            writer.set_compression(writer.CompressionFormat.LZ4)
        with writer:
            connection = writer.add_connection("/clusters", wire.CLOUD, typestore=get_typestore(Stores.ROS1_NOETIC))
            for index, (_, message) in enumerate(entries):
                writer.write(connection, index, as_ros1(message))
        return path, path
    if kind == "mcap of ros1":
        with (path := folder / "a.mcap").open("wb") as file:
            writer = mcap.writer.Writer(file)
            writer.start("ros1")
            channel = writer.register_channel(
                "/clusters", "ros1", writer.register_schema("sensor_msgs/PointCloud2", "ros1msg", b"")
            )
            for index, (_, message) in enumerate(entries):
                writer.add_message(channel, index, as_ros1(message), index)
            writer.finish()
        return path, path
    storage, _, mode = kind.upper().partition(" ")
    compression = mode and (CompressionMode[mode], CompressionFormat.ZSTD)
    path = clouds.write_bag(folder / "bag", entries, StoragePlugin[storage], compression)
    return path, next(file for file in path.iterdir() if file.suffix != ".yaml")


@pytest.mark.parametrize(
    "kind",
    [
        "mcap",
        "mcap storage",
        "mcap file",
        "sqlite3",
        "sqlite3 message",
        "sqlite3 file",
        "ros1",
        "ros1 lz4",
        "mcap of ros1",
    ],
)
def test_a_recording_is_read_whole_and_when_cut_short(kind, tmp_path, entries):
    path, file = write(kind, tmp_path, entries)
    assert stamps(path) == (list(range(COUNT)), [])
    assert stamps(file) == (list(range(COUNT)), [])
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 7 // 10])
    found, warnings = stamps(path)
    assert 0 < len(found) < COUNT
    assert found == list(range(len(found)))
    assert "cut short" in warnings[0]


def test_split_files_without_metadata_or_definitions_are_read_in_order(tmp_path, entries):
    (folder := tmp_path / "split").mkdir()
    for number in range(12):
        part = clouds.write_bag(
            tmp_path / f"part_{number}", entries[2 * number : 2 * number + 2], StoragePlugin.SQLITE3
        )
        with closing(sqlite3.connect(shutil.copy(next(part.glob("*.db3")), folder))) as database:
            database.executescript("DROP TABLE message_definitions; DROP TABLE schema")
    assert stamps(folder) == (list(range(COUNT)), [])


def test_several_cloud_topics_are_listed(tmp_path, entries):
    bag = Bag(clouds.write_bag(tmp_path / "bag", [("/front", entries[0][1]), ("/rear", entries[0][1])]))
    with pytest.raises(FileError, match="--topic: /front, /rear"):
        bag.topic(wire.CLOUD, "", "--topic")
    with pytest.raises(FileError, match="Did you mean '/rear'"):
        bag.topic(wire.CLOUD, "/raer", "--topic")
    assert bag.topic(wire.CLOUD, "rear", "--topic") == "/rear"


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.txt"])
def test_what_is_no_bag_is_refused_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(b"nonsense" * 100)
    with pytest.raises(FileError, match=f"{name} is not a readable bag"):
        Bag(tmp_path / name)
