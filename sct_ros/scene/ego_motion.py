"""What happened between two scans of one sensor: how much time passed, and how the sensor moved."""

from typing import NamedTuple

import numpy as np

from sct_ros.scan import Scan

USUAL_PERIOD = 0.1  # seconds between scans, where nothing tells
_SHORTEST_PERIOD = 0.01  # scans that arrive closer together than this have been queued
_MOST_BACK = 0.5  # seconds by which a scan may come out of order; a longer jump back starts afresh
_LONGEST_GAP = 3.0  # seconds without a scan, after which no track is worth keeping
_FASTEST = 100.0  # metres a second; poses that imply more have jumped, as they do when a robot relocalises


class Step(NamedTuple):
    """From the last scan to this one."""

    seconds: float  # negative for a scan that comes out of order
    motion: np.ndarray | None  # (4, 4): from the last scan's frame to this one's, if both have a pose

    def sensor_velocity(self) -> np.ndarray:
        """(3,), over the ground, in this scan's frame."""
        assert self.motion is not None
        return -self.motion[:3, 3] / self.seconds


class EgoMotion:
    """One sensor's last stamp and pose."""

    def __init__(self) -> None:
        self._stamp: int | None = None
        self._arrival = 0
        self._pose: np.ndarray | None = None
        self._period = USUAL_PERIOD  # between arrivals
        self._arrivals = 0  # that have gone into it

    def step(self, scan: Scan) -> Step | None:
        """From the last scan to `scan`. None for a first scan, and after a jump in time."""
        seconds = self._seconds_until(scan)
        if seconds is None:
            return None
        if self._pose is None or scan.pose is None:
            return Step(seconds, None)
        motion = np.linalg.solve(scan.pose, self._pose)
        jumped = np.linalg.norm(motion[:3, 3]) > 1 + _FASTEST * abs(seconds)
        return Step(seconds, None if jumped else motion)

    def advance(self, scan: Scan) -> None:
        """Make `scan` the last one."""
        if self._stamp is not None:
            self._period = self._period_after(scan)
            self._arrivals += 1
        self._stamp = scan.stamp
        self._arrival = scan.arrival
        self._pose = scan.pose

    def _seconds_until(self, scan: Scan) -> float | None:
        if self._stamp is None:
            return None
        if scan.stamp != self._stamp:
            seconds = (scan.stamp - self._stamp) * 1e-9
            return seconds if -_MOST_BACK <= seconds <= _LONGEST_GAP else None
        # The producer sets no stamps. Arrivals jitter, so the usual time between them serves.
        waited = (scan.arrival - self._arrival) * 1e-9
        return self._period_after(scan) if 0 <= waited <= _LONGEST_GAP else None

    def _period_after(self, scan: Scan) -> float:
        """The mean time between arrivals, mostly of the last ten, once `scan` has come."""
        waited = (scan.arrival - self._arrival) * 1e-9
        if not _SHORTEST_PERIOD <= waited <= _LONGEST_GAP:
            return self._period
        return self._period + (waited - self._period) / min(self._arrivals + 1, 10)
