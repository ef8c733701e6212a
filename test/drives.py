"""Simulated drives as a perfect segmenter would cut them, and the pairing of their road users with a scene's."""

from functools import cache

import clouds
import numpy as np

from sct_ros.cli.main import main
from sct_ros.datasets.kitti_bag import transform_message
from sct_ros.geometry.boxes import Box
from sct_ros.io import wire
from sct_ros.io.true_boxes import LabelledBoxes, boxes_message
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


def labelled(users):
    return LabelledBoxes.of([(user.box, user.label, str(user.track)) for user in users])


def cloud(scan):
    """A raw scan's message."""
    return clouds.lone(scan.points, stamp=round(scan.stamp * 1e9))


def write_drive(path, scans, *, ids=False, truth=False):
    """A bag with odometry, recorded at the scans' stamps. `truth` adds the boxes as /truth."""
    entries = []
    for scan in scans:
        stamp = round(scan.stamp * 1e9)
        entries.append(("/tf", transform_message(stamp, "odom", "lidar", scan.pose), stamp))
        entries.append(
            ("/points", clouds.message(scan.points, scan.instances, stamp=stamp) if ids else cloud(scan), stamp)
        )
        if truth:
            entries.append(("/truth", boxes_message(wire.header(stamp, "lidar"), labelled(scan.road_users)), stamp))
    return clouds.write_bag(path, [entry[:2] for entry in entries], times=[stamp for *_, stamp in entries])


def turned(scan, turn):
    """As a sensor would see it whose cloud is turned by the 3x3 `turn`."""
    mount = np.eye(4)
    mount[:3, :3] = turn
    users = [
        user._replace(box=Box(turn @ user.box.center, turn @ user.box.rotation, user.box.size))
        for user in scan.road_users
    ]
    return scan._replace(points=(scan.points @ turn.T).astype("f4"), pose=scan.pose @ mount.T, road_users=users)


def sct(*words):
    return main(list(map(str, words)))
