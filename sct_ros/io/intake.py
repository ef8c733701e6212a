"""From messages as they arrive to scans that are ready to be judged.

The node gives the times of a steady clock, and replay those of the recording, so both get the same scans.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace

from sct_ros.errors import CloudError
from sct_ros.geometry.compactness import is_one_piece
from sct_ros.io.bursts import PAUSE, Burst
from sct_ros.io.cloud import Cloud
from sct_ros.io.locator import Locator
from sct_ros.io.scan import read_scan
from sct_ros.scan import MAX_POINTS, Scan
from sct_ros.settings import PipelineSettings

_MOST_WAITING_POINTS = 2 * MAX_POINTS  # with more, no scan waits for TF
_SLOWEST_SCAN = 500_000_000  # nanoseconds from one burst to the next
_MOST_BURSTS = 16  # frames whose bursts are open at one time


class Intake:
    """Reads clouds, holds each until its transforms have come, and assembles bursts. Times are in nanoseconds."""

    def __init__(self, settings: PipelineSettings, *, needs_metres: bool = True) -> None:
        self._settings = settings
        self._needs_metres = needs_metres
        self._locator = Locator(settings)
        self._waiting: deque[Scan] = deque()
        self._waiting_points = 0
        self._bursts: dict[str, Burst] = {}  # by frame id
        self._last_cluster: Scan | None = None  # the last one-cluster message

    @property
    def uses_transforms(self) -> bool:
        return self._locator.uses_transforms

    @property
    def is_pending(self) -> bool:
        """Whether `ready` will give more as time passes, even if nothing else arrives."""
        return bool(self._waiting or self._bursts)

    def add_transforms(self, raw: bytes, static: bool) -> None:
        """Take a serialised TFMessage. Raises `CloudError` if it is damaged."""
        self._locator.poses.add(raw, static)

    def add_cloud(self, cloud: Cloud, now: int) -> bool:
        """Returns whether the cloud is a whole scan. Raises `CloudError` if it must be refused."""
        scan = read_scan(cloud, self._settings, now, needs_metres=self._needs_metres)
        if self._is_a_cluster_with_ground(scan):
            scan = replace(scan, whole=False)
        if not scan.whole:
            self._last_cluster = scan
        self._waiting.append(scan)
        self._waiting_points += len(scan.points)
        return scan.whole

    def ready(self, now: int) -> Iterator[Scan | CloudError]:
        """In order of arrival: each scan that need wait no longer, or why it is refused, and each finished burst."""
        while self._waiting:
            scan = self._waiting[0]
            burst = self._bursts.get(scan.frame_id)
            continued = burst if burst and not scan.whole and burst.is_continued_by(scan) else None
            if not continued:
                yield from self._end_burst(scan.frame_id)
                has_room = self._waiting_points <= _MOST_WAITING_POINTS
                if has_room and self._locator.should_wait(scan, now - scan.arrival):
                    return
            self._waiting.popleft()
            self._waiting_points -= len(scan.points)
            yield self._continue(continued, scan) if continued else self._start(scan)
            if len(self._bursts) > _MOST_BURSTS:
                yield from self._end_burst(next(iter(self._bursts)))
        for frame_id in [frame_id for frame_id, burst in self._bursts.items() if now - burst.last_arrival > PAUSE]:
            yield from self._end_burst(frame_id)

    def _is_a_cluster_with_ground(self, scan: Scan) -> bool:
        """A cluster that a segmenter left much ground in looks like a raw scan, but comes among other clusters."""
        last = self._last_cluster
        if not last or not scan.whole or scan.ids is not None or self._settings.segment:
            return False
        among_clusters = last.frame_id == scan.frame_id and abs(scan.arrival - last.arrival) < _SLOWEST_SCAN
        return among_clusters and is_one_piece(scan.points.T)

    def _start(self, scan: Scan) -> Scan | CloudError:
        """A whole scan, or the first message of a burst."""
        try:
            scan = self._locator.locate(scan)
        except CloudError as error:
            return error
        if not scan.whole:
            self._bursts[scan.frame_id] = Burst(scan)
        return scan

    def _continue(self, burst: Burst, scan: Scan) -> Scan:
        """All of a burst was measured at the first stamp, so it shares one up, and can be computed as one batch."""
        burst.add(scan)
        return scan if burst.first.up is None else replace(scan, up=burst.first.up)

    def _end_burst(self, frame_id: str) -> Iterator[Scan]:
        burst = self._bursts.pop(frame_id, None)
        if burst and self._settings.scene:
            yield burst.assembled()
