"""The `.db3` files of rosbag2's sqlite3 storage."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sct_ros.io.bag_formats.message import Counts, Message


def count_messages(file: Path) -> Counts:
    with _opened(file) as database:
        by_id = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY +topic_id"))
        counts = Counts()
        for topic_id, topic_and_type in _topics(database, None).items():
            counts[topic_and_type] += by_id.get(topic_id, 0)
        return counts


def read_by_time(file: Path, topics: Collection[str]) -> Iterator[Message]:
    return _messages(file, topics, order="+timestamp, id")


def read_as_stored(file: Path, topics: Collection[str] | None) -> Iterator[Message]:
    return _messages(file, topics, order="id")


@contextmanager
def _opened(file: Path) -> Iterator[sqlite3.Connection]:
    """For reading only. A recorder that was killed leaves its last messages in a write-ahead log beside the file."""
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)) as database:
        database.execute("PRAGMA writable_schema=ON")  # lets a file that is shorter than its header says be read
        yield database


def _topics(database: sqlite3.Connection, wanted: Collection[str] | None) -> dict[int, tuple[str, str]]:
    """The name and type of each wanted topic, by its id."""
    rows = database.execute("SELECT id, name, type FROM topics")
    return {int(topic_id): (name, kind) for topic_id, name, kind in rows if wanted is None or name in wanted}


def _messages(file: Path, topics: Collection[str] | None, order: str) -> Iterator[Message]:
    """A `+` keeps SQLite off its indexes, which may be damaged. The data is fetched apart, so that it is not sorted."""
    with _opened(file) as database:
        wanted = _topics(database, topics)
        ids = ",".join(map(str, wanted))
        query = f"SELECT id, topic_id, timestamp FROM messages WHERE +topic_id IN ({ids}) ORDER BY {order}"
        for message_id, topic_id, time in database.execute(query):
            (data,) = database.execute("SELECT data FROM messages WHERE id = ?", (message_id,)).fetchone()
            yield Message(*wanted[topic_id], time, data)
