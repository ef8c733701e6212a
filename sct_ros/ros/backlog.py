"""What waits to be computed, and what is dropped when more arrives than can be."""

from collections import deque
from typing import NamedTuple

from sct_ros.io.cloud import Cloud

MOST_MESSAGES, MOST_POINTS = 2000, 8_000_000
BATCH_POINTS = 50_000


class Waiting(NamedTuple):
    cloud: Cloud
    whole: bool
    since: float


class Backlog:
    def __init__(self) -> None:
        self._queue: deque[Waiting] = deque()
        self._points = 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, item: Waiting) -> None:
        self._queue.append(item)
        self._points += item.cloud.count
        while len(self._queue) > MOST_MESSAGES or self._points > MOST_POINTS:
            self._points -= self._queue.popleft().cloud.count
            self.dropped += 1

    def take(self, overdue: float) -> list[Waiting]:
        """The next batch. Once a whole scan has waited since before `overdue`, only each frame's newest is kept."""
        if any(item.whole and item.since < overdue for item in self._queue):
            newest = {item.cloud.header.frame_id: item for item in self._queue if item.whole}
            kept = deque(item for item in self._queue if not item.whole or newest[item.cloud.header.frame_id] is item)
            self.dropped += len(self._queue) - len(kept)
            self._queue = kept
        batch = [self._queue.popleft()]
        points = batch[0].cloud.count
        while self._queue and (points := points + self._queue[0].cloud.count) <= BATCH_POINTS:
            batch.append(self._queue.popleft())
        self._points = sum(item.cloud.count for item in self._queue)
        return batch
