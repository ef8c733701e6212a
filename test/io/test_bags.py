import errno
import shutil
import sqlite3
from contextlib import closing

import clouds
import mcap.writer
import pytest
import yaml
import zstandard
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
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


@pytest.fixture(params=[StoragePlugin.MCAP, StoragePlugin.SQLITE3], ids=lambda storage: storage.name)
def split_bag(request, tmp_path, entries):
    """The three files of a recording, whose metadata is that of the first alone."""
    parts = [clouds.write_bag(tmp_path / f"drive_{n}", entries[8 * n : 8 * n + 8], request.param) for n in range(3)]
    files = [next(file for file in part.iterdir() if file.suffix != ".yaml") for part in parts]
    return [file.rename(parts[0] / file.name) for file in files]


def edit_metadata(folder, **changes):
    metadata = yaml.safe_load((folder / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"] |= changes
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))


OLD_TOPIC = {"message_count": 1, "topic_metadata": {"name": "/old", "type": wire.CLOUD}}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"relative_file_paths": ["renamed_0.mcap", "renamed_1.mcap", "renamed_2.mcap"]},
        {"relative_file_paths": [], "topics_with_message_count": []},
        {"relative_file_paths": None, "topics_with_message_count": [OLD_TOPIC]},
    ],
    ids=["later parts", "renamed", "written at the start", "other topics"],
)
def test_a_whole_bag_is_read_though_its_metadata_is_stale(split_bag, changes):
    folder = split_bag[0].parent
    edit_metadata(folder, **changes)
    assert stamps(folder) == (list(range(COUNT)), [])
    assert Bag(folder / "metadata.yaml").counts == {"/clusters": COUNT}


def test_copies_beside_a_recording_are_not_read_twice(split_bag):
    first, _, last = split_bag
    shutil.copy(first, first.with_stem("drive_0 (copy)"))
    first.with_name(f"._{first.name}").write_bytes(b"macOS keeps attributes here")
    last.with_name(f"{last.name}.zstd").write_bytes(zstandard.compress(last.read_bytes())[:999])
    assert stamps(first.parent) == (list(range(COUNT)), [])


def test_a_missing_part_is_named(split_bag):
    first, second, _ = split_bag
    edit_metadata(first.parent, relative_file_paths=[file.name for file in split_bag])
    second.unlink()
    assert stamps(first.parent) == (
        [*range(8), *range(16, 24)],
        [f"{second.name} is missing; the other files were used"],
    )


@pytest.mark.parametrize("kind", ["MCAP", "SQLITE3", "ros1"])
def test_topics_stored_one_after_another_come_by_time(tmp_path, entries, kind):
    message = entries[0][1]
    if kind == "ros1":
        writer = rosbag1.Writer(path := tmp_path / "a.bag")
        typestore = get_typestore(Stores.ROS1_NOETIC)
        data = as_ros1(message)
    else:
        writer = Writer(path := tmp_path / "bag", version=8, storage_plugin=StoragePlugin[kind])
        typestore = wire.ros2()
        data = wire.encode(message)
    with writer:
        for topic, times in {"/a": (1, 3, 5), "/b": (0, 2, 4), "/c": (2,)}.items():
            connection = writer.add_connection(topic, wire.CLOUD, typestore=typestore)
            for time in times:
                writer.write(connection, time, data)
    assert [message.time for message in Bag(path).messages(["/a", "/b"])] == list(range(6))
    assert not list(Bag(path).messages(["/absent"]))


def test_no_room_to_unpack_a_file_is_an_error_and_not_damage(tmp_path, entries, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    bag = Bag(write("mcap file", tmp_path, entries)[0])
    monkeypatch.setattr(shutil, "copyfileobj", full_disk)
    with pytest.raises(FileError, match="No space left"):
        list(bag.messages(["/clusters"]))
