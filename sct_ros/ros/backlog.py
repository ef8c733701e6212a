"""What waits to be computed, and what is dropped when more arrives than can be."""

from collections import deque
from typing import NamedTuple

from sct_ros.scan import Scan

MOST_MESSAGES = 2000
MOST_POINTS = 8_000_000
BATCH_POINTS = 50_000


class _Waiting(NamedTuple):
    scan: Scan
    since: int  # nanoseconds on the steady clock


class Backlog:
    """A queue of scans. `dropped` counts the inputs that it has given up; a burst's assembled scan is no input."""

    def __init__(self) -> None:
        self._queue: deque[_Waiting] = deque()
        self._points = 0
        self._inputs = 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, scan: Scan, now: int) -> None:
        self._queue.append(_Waiting(scan, now))
        self._points += len(scan.points)
        self._inputs += not scan.assembled
        while self._inputs > MOST_MESSAGES or self._points > MOST_POINTS:
            self._drop(self._queue.popleft().scan)

    def take(self) -> list[Scan]:
        """The next batch."""
        batch = [self._queue.popleft().scan]
        points = len(batch[0].points)
        while self._queue and points + len(self._queue[0].scan.points) <= BATCH_POINTS:
            batch.append(self._queue.popleft().scan)
            points += len(batch[-1].points)
        self._points -= points
        self._inputs -= sum(not scan.assembled for scan in batch)
        return batch

    def drop_overtaken(self, overdue: int) -> None:
        """Once a whole scan has waited since before `overdue`, keep only each frame's newest."""
        if not any(item.scan.whole and item.since < overdue for item in self._queue):
            return
        newest = {scan.frame_id: scan for scan, _ in self._queue if scan.whole}
        kept = deque[_Waiting]()
        for item in self._queue:
            if item.scan.whole and newest[item.scan.frame_id] is not item.scan:
                self._drop(item.scan)
            else:
                kept.append(item)
        self._queue = kept

    def _drop(self, scan: Scan) -> None:
        self._points -= len(scan.points)
        if not scan.assembled:
            self._inputs -= 1
            self.dropped += 1
