"""Simulated drives as a perfect segmenter would cut them, and the pairing of their road users with a scene's."""

from functools import cache

import numpy as np

from sct_ros.simulation.drive import GROUND, simulate_drive


@cache
def segmented_drive():
    """Two seconds at 10 Hz. The ground is gone, and each scan's `instances` are its cluster ids."""
    scans = []
    for scan in simulate_drive(seed=4, scans=20, reach=25):
        kept = (scan.instances != GROUND) & (np.arange(len(scan.points)) % 2 == 0)
        scans.append(scan._replace(points=scan.points[kept], instances=scan.instances[kept]))
    return scans


def play(scene, scans, turn=None, poses=True, stamps=None):
    """The frames, for a sensor whose cloud is turned by the 3x3 `turn`."""
    mount = np.eye(4)
    mount[:3, :3] = np.eye(3) if turn is None else turn
    stamps = [scan.stamp for scan in scans] if stamps is None else stamps
    return [
        scene(scan.points @ mount[:3, :3].T, stamp, scan.instances, scan.pose @ mount.T if poses else None)
        for scan, stamp in zip(scans, stamps, strict=True)
    ]


def clear_users(scan):
    return [user for user in scan.road_users if user.point_count >= 300]


def object_of(frame, user):
    """The one object that has a road user's cluster."""
    (found,) = [item for item in frame.objects if user.track in item.clusters]
    return found
