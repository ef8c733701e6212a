"""Made-up folders in KITTI's raw and tracking layouts, from a simulated drive."""

from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from sct_ros.simulation.drive import simulate_drive


def rigid(angles, shift):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("ZYX", angles).as_matrix()
    pose[:3, 3] = shift
    return pose


IMU_TO_LIDAR = rigid([0.02, -0.01, 0.015], [-0.8, 0.3, -0.8])
LIDAR_TO_CAMERA = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1.0]])
RECTIFY = rigid([0, 0.03, 0], [0, 0, 0])
PROJECTION = np.array([[720, 0, 610, 45], [0, 720, 173, 0], [0, 0, 1, 0.0]])
NORTH_EAST = rigid([0.7, 0, 0], [0, 0, 0])  # the street's direction


@cache
def drive():
    scans = simulate_drive(seed=4, scans=6, reach=25, start=1_317_042_272.0)
    return [scan._replace(points=scan.points[::2]) for scan in scans]


def seen_by_the_camera(scan):
    return [user for user in scan.road_users if abs(np.arctan2(*user.box.center[1::-1])) < np.radians(41)]


def words(numbers):
    return " ".join(f"{number:.13g}" for number in np.ravel(numbers))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_scan(path, scan):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.column_stack([scan.points, np.full(len(scan.points), 0.3)]).astype("f4").tofile(path)


def oxts_line(scan):
    """On a sphere, near Karlsruhe."""
    pose = NORTH_EAST @ scan.pose @ IMU_TO_LIDAR
    east, north, up = pose[:3, 3]
    place = [49 + np.degrees(north / 6378137), 8.4 + np.degrees(east / 6378137 / np.cos(np.radians(49))), 112 + up]
    yaw, pitch, roll = Rotation.from_matrix(pose[:3, :3]).as_euler("ZYX")
    return words([*place, roll, pitch, yaw, *[0] * 24]) + "\n"


def raw_layout(root):
    folder = root / "2011_09_26" / "2011_09_26_drive_0005_sync"
    mounting = f"R: {words(IMU_TO_LIDAR[:3, :3])}\nT: {words(IMU_TO_LIDAR[:3, 3])}\n"
    write(folder.parent / "calib_imu_to_velo.txt", f"calib_time: 25-May-2012 16:47:16\n{mounting}")
    stamps = [f"2011-09-26 13:04:32.{frame}00000000\n" for frame in range(len(drive()))]
    write(folder / "velodyne_points" / "timestamps.txt", "".join(stamps))
    sightings = {}
    for frame, scan in enumerate(drive()):
        write_scan(folder / "velodyne_points" / "data" / f"{frame:010}.bin", scan)
        write(folder / "oxts" / "data" / f"{frame:010}.txt", oxts_line(scan))
        for user in seen_by_the_camera(scan):
            sightings.setdefault(user.track, []).append((frame, user))
    tracklets = "".join(map(tracklet, sightings.values()))
    start = '<?xml version="1.0" encoding="UTF-8" standalone="yes" ?>\n<!DOCTYPE boost_serialization>\n'
    body = f"<tracklets><count>{len(sightings)}</count><item_version>1</item_version>{tracklets}</tracklets>"
    write(folder / "tracklet_labels.xml", f"{start}<boost_serialization>{body}</boost_serialization>")
    return folder


def tracklet(sightings):
    first, user = sightings[0]
    length, width, height = user.box.size
    poses = ""
    for _, seen in sightings:
        x, y, z = seen.box.center
        yaw = np.arctan2(*seen.box.rotation[1::-1, 0])
        poses += f"<item><tx>{x}</tx><ty>{y}</ty><tz>{z - height / 2}</tz><rx>0</rx><ry>0</ry><rz>{yaw}</rz></item>"
    return (
        f"<item><objectType>{user.label.title()}</objectType><h>{height}</h><w>{width}</w><l>{length}</l>"
        f"<first_frame>{first}</first_frame><poses><count>{len(sightings)}</count>{poses}</poses></item>"
    )


def tracking_layout(root):
    root = root / "training"
    calibration = [
        f"P2: {words(PROJECTION)}",
        f"R_rect {words(RECTIFY[:3, :3])}",
        f"Tr_velo_cam {words(LIDAR_TO_CAMERA[:3])}",
        f"Tr_imu_velo {words(IMU_TO_LIDAR[:3])}",
    ]
    write(root / "calib" / "0000.txt", "  \n".join(calibration))
    write(root / "oxts" / "0000.txt", "".join(map(oxts_line, drive())))
    lines = []
    for frame, scan in enumerate(drive()):
        write_scan(root / "velodyne" / "0000" / f"{frame:06}.bin", scan)
        lines += [f"{frame} {user.track} {label_line(user)}\n" for user in seen_by_the_camera(scan)]
    write(root / "label_02" / "0000.txt", "".join(lines))
    return root / "velodyne" / "0000"


def label_line(user):
    to_camera = RECTIFY @ LIDAR_TO_CAMERA
    length, width, height = user.box.size
    floor = to_camera[:3] @ [*user.box.center, 1] + [0, height / 2, 0]
    ahead = to_camera[:3, :3] @ user.box.rotation[:, 0]
    return (
        f"{user.label.title()} 0 0 0 0 0 9 9 {words([height, width, length, *floor, np.arctan2(-ahead[2], ahead[0])])}"
    )
