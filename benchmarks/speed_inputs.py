"""The scans that are timed. Importing this also makes the tests' helpers for messages and the live node available."""

import os
import sys
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from drives import plain_segmenter, read_kitti, read_npz

from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.scan import Grouping
from sct_ros.simulation.drive import simulate_drive
from sct_ros.simulation.lidar import BEAMS_16, Spinning, spinning_sensor

sys.path.append(str(Path(__file__).parents[1] / "test"))
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "61"}

SCANS = 45
WARM_UP = 5  # of those, which do not count
BEAMS_128 = Spinning(128, -22.5, 22.5, 0.176)


@dataclass(frozen=True)
class Timed:
    """One scan, in each form that something takes it in."""

    raw: np.ndarray  # (n, 3) float32
    points: np.ndarray  # (m, 3) float32: those that are in a cluster
    ids: np.ndarray  # (m,)
    stamp: float  # seconds
    pose: np.ndarray  # (4, 4)

    def __post_init__(self):
        self.clusters  # noqa: B018  # now, rather than while something is timed

    @cached_property
    def clusters(self):
        return [points.astype("f4", order="C") for points in Grouping.by_id(self.points, self.ids).clusters.split()]

    def cloud(self, raw):
        columns = dict(zip("xyz", (self.raw if raw else self.points).T, strict=True))
        if not raw:
            columns["cluster_id"] = self.ids.astype(np.int32)
        return wire.decode(encode_cloud(wire.header(round(self.stamp * 1e9), "lidar"), columns), wire.CLOUD)

    def burst(self):
        """A message for each cluster, stamped as pcl_ros does."""
        stamps = range(round(self.stamp * 1e9), 2**63, 10**6)
        return [
            encode_cloud(wire.header(stamp, "lidar"), dict(zip("xyz", points.T, strict=True)))
            for points, stamp in zip(self.clusters, stamps, strict=False)
        ]

    def transform(self):
        import clouds

        return clouds.pose_transform("odom", "lidar", self.pose, round(self.stamp * 1e9))

    def denser(self, times):
        """Each point is measured so many times, with 1 cm of noise."""
        rng = np.random.default_rng(0)
        raw, points = (rng.normal(xyz.repeat(times, 0), 0.01).astype("f4") for xyz in (self.raw, self.points))
        return replace(self, raw=raw, points=points, ids=self.ids.repeat(times))

    def tiled(self, times):
        """So many copies of the clustered street, side by side in the fixed frame."""
        shifts = [np.array([copy // 3 - 1, copy % 3 - 1, 0]) * 150 @ self.pose[:3, :3] for copy in range(times)]
        points = np.concatenate([self.points + shift for shift in shifts]).astype("f4")
        ids = np.concatenate([self.ids + copy * len(self.clusters) for copy in range(times)])
        return replace(self, points=points, ids=ids)


def recordings(path):
    """Lists of scans at 10 Hz, by name. Each starts 100 s after the one before."""
    drive = read_npz(path) if path.suffix == ".npz" else read_kitti(path)
    sources = {"real drive": zip(drive.scans[:SCANS], drive.poses, strict=False)}
    for pattern in (BEAMS_16, BEAMS_128):
        scans = simulate_drive(11, SCANS, reach=60, sensor=partial(spinning_sensor, pattern=pattern))
        sources[f"simulated, {pattern[0]} beams"] = [(scan.points, scan.pose) for scan in scans]
    made = {}
    for name, source in sources.items():
        segment = plain_segmenter()
        start = 100 * (len(made) + 1)
        made[name] = [Timed(raw, *segment(raw), start + step / 10, pose) for step, (raw, pose) in enumerate(source)]
    return made
