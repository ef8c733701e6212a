"""Putting a burst of one-cluster messages together again, into the scan that they were cut from."""

import numpy as np

from sct_ros.scan import MAX_CLUSTERS, MAX_POINTS, Scan

# Times are in nanoseconds.
PAUSE = 60_000_000  # a burst is over once no message has come for so long
_PCL_STEP = 1_000_000  # pcl_ros stamps each cluster so much later than the one before
_PCL_ROUNDING = 2_000  # PCL keeps stamps in microseconds
_LONGEST_STEP = 20_000_000  # between the stamps of a producer that reads the clock for each message


class Burst:
    """The one-cluster messages of one scan, so far. It has the stamp, pose and up of the first."""

    def __init__(self, first: Scan) -> None:
        self.first = first
        self.last_arrival = first.arrival
        self._last_stamp = first.stamp
        self._stamped_by_pcl = False
        self._clusters = [first.points]
        self._point_count = len(first.points)
        self._first_low = first.points.min(0)
        self._first_high = first.points.max(0)

    def is_continued_by(self, scan: Scan) -> bool:
        """Whether a one-cluster message of the same frame belongs to this burst, rather than to the next.

        A long burst of pcl_ros runs past the stamp of the next scan, which therefore starts with a step back.
        """
        if len(self._clusters) == MAX_CLUSTERS or self._point_count + len(scan.points) > MAX_POINTS:
            return False
        step = scan.stamp - self._last_stamp
        if not 0 <= step <= _LONGEST_STEP:
            return False
        if self._stamped_by_pcl and not (step and _is_pcl_step(step)):
            return False
        return not self._repeats_the_first(scan.points)

    def add(self, scan: Scan) -> None:
        if len(self._clusters) == 2:
            self._stamped_by_pcl = abs(scan.stamp - self.first.stamp - 2 * _PCL_STEP) <= _PCL_ROUNDING
        self.last_arrival = scan.arrival
        self._last_stamp = scan.stamp
        self._clusters.append(scan.points)
        self._point_count += len(scan.points)

    def assembled(self) -> Scan:
        """The whole scan. A cluster's id is its place in the burst."""
        counts = [len(points) for points in self._clusters]
        return Scan(
            np.concatenate([points.T for points in self._clusters], axis=1).T,
            ids=np.repeat(np.arange(len(counts), dtype=np.int32), counts),
            stamp=self.first.stamp,
            frame_id=self.first.frame_id,
            pose=self.first.pose,
            up=self.first.up,
            flattened=self.first.flattened,
            arrival=self.first.arrival,
            assembled=True,
        )

    def _repeats_the_first(self, points: np.ndarray) -> bool:
        """Whether the first cluster has come again, which parts two bursts where their stamps do not."""
        if not 0.7 < len(points) / len(self._clusters[0]) < 1.4:
            return False
        low = points.min(0)
        high = points.max(0)
        shared = np.minimum(high, self._first_high) - np.maximum(low, self._first_low)
        both = np.maximum(high, self._first_high) - np.minimum(low, self._first_low)
        return bool((shared >= 0.6 * both).all())


def _is_pcl_step(step: int) -> bool:
    """One step, or a few if messages were lost."""
    return step < 4 * _PCL_STEP and (step + _PCL_ROUNDING) % _PCL_STEP <= 2 * _PCL_ROUNDING
