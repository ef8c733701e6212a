"""One drive of KITTI's raw or tracking layout: scans, poses and labelled boxes."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sct_ros.datasets.kitti_format import (
    Camera,
    homogeneous,
    oxts_poses,
    parse_label,
    read_calibration,
    read_camera,
    rows_of,
)
from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.io.true_boxes import DONT_CARE, LabelledBoxes
from sct_ros.storage import reading

LABELLED_SECTOR = 40.0  # degrees to each side of the LiDAR's +x; the camera sees a little more

_TRACKING_PERIOD = 103_300_000  # nanoseconds, as in raw drive 5; the tracking layout has no stamps
_TRACKING_START = 10**9  # nanoseconds; to TF, a stamp of 0 means "the newest"

_Rows = defaultdict[int, list[tuple[Box, str, str]]]  # by frame: the box, label and track of each object


@dataclass(frozen=True)
class KittiDrive:
    """Frames are numbered as their files are. A few drives lack some scans."""

    scans: dict[int, Path]  # by rising frame
    stamps: np.ndarray  # (frames,) int64, nanoseconds
    imu_poses: np.ndarray  # (frames, 4, 4), from the IMU's frame to a fixed frame with z up
    lidar_to_imu: np.ndarray  # (4, 4)
    boxes: dict[int, LabelledBoxes] | None  # for each scan, in the LiDAR's frame; None if the drive has no labels
    camera: Camera | None = None  # of the tracking layout, which alone has `image_regions`
    image_regions: dict[int, list[np.ndarray]] = field(default_factory=dict)  # DontCare's left, top, right, bottom


def read_kitti_drive(folder: Path) -> KittiDrive:
    """Read all but the points.

    Args:
        folder: a raw drive, such as `2011_09_26/2011_09_26_drive_0005_sync`, with the day's calibration beside it;
            or the scans of a tracking sequence, such as `training/velodyne/0000`.
    """
    folder = folder.absolute()
    if (folder / "velodyne_points").is_dir():
        return _read_raw(folder)
    if folder.parent.name == "velodyne" and folder.is_dir():
        return _read_tracking(folder)
    raise FileError(
        f"{folder} is no KITTI drive. Give a raw drive, such as 2011_09_26/2011_09_26_drive_0005_sync, "
        "or the scans of a tracking sequence, such as training/velodyne/0000."
    )


def _read_raw(folder: Path) -> KittiDrive:
    scans = _numbered_scans(folder / "velodyne_points" / "data")
    stamps = _read_stamps(folder / "velodyne_points" / "timestamps.txt", max(scans) + 1)
    packet_files = [folder / "oxts" / "data" / f"{frame:010}.txt" for frame in range(max(scans) + 1)]
    packets = np.vstack([_read_packets(path, 1) for path in packet_files])

    calibration = folder.parent / "calib_imu_to_velo.txt"
    entries = read_calibration(calibration)
    with reading(calibration, "KITTI calibration"):
        imu_to_lidar = homogeneous(np.column_stack([entries["R"].reshape(3, 3), entries["T"]]))

    tracklets = folder / "tracklet_labels.xml"
    boxes = _for_each_scan(_read_tracklets(tracklets), scans) if tracklets.exists() else None
    return KittiDrive(scans, stamps, oxts_poses(packets), np.linalg.inv(imu_to_lidar), boxes)


def _read_tracking(folder: Path) -> KittiDrive:
    root = folder.parents[1]
    name = f"{folder.name}.txt"
    scans = _numbered_scans(folder)
    stamps = _TRACKING_START + _TRACKING_PERIOD * np.arange(max(scans) + 1, dtype=np.int64)
    poses = oxts_poses(_read_packets(root / "oxts" / name, len(stamps)))

    calibration = root / "calib" / name
    camera = read_camera(calibration)
    with reading(calibration, "KITTI calibration"):
        lidar_to_imu = np.linalg.inv(homogeneous(read_calibration(calibration)["Tr_imu_velo"]))

    labels = root / "label_02" / name
    if not labels.exists():
        return KittiDrive(scans, stamps, poses, lidar_to_imu, boxes=None)
    rows: _Rows = defaultdict(list)
    regions = defaultdict(list)
    with reading(labels, "KITTI label file"):
        for frame, track, *words in rows_of(labels):
            label = parse_label(words, camera)
            if label.name == DONT_CARE:
                regions[int(frame)].append(label.region)
            else:
                rows[int(frame)].append((Box.from_yaw(label.box), label.name, track))
    return KittiDrive(scans, stamps, poses, lidar_to_imu, _for_each_scan(rows, scans), camera, dict(regions))


def _numbered_scans(folder: Path) -> dict[int, Path]:
    scans = {int(path.stem): path for path in folder.glob("*.bin") if path.stem.isdecimal()}
    if not scans:
        raise FileError(f"{folder} has no numbered .bin scans. Of a raw drive, download the synced and rectified data.")
    return dict(sorted(scans.items()))


def _read_stamps(path: Path, count: int) -> np.ndarray:
    """Nanoseconds. A scan that is missing has an empty line, and gets NaT's value."""
    with reading(path, "KITTI timestamp file"):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        if len(lines) < count:
            raise ValueError(f"it has {len(lines)} lines for {count} frames")
        return np.array([line.strip() for line in lines], "datetime64[ns]").astype(np.int64)


def _read_packets(path: Path, count: int) -> np.ndarray:
    """(count, 6): the position and the attitude, with which each line of an OXTS file starts."""
    with reading(path, "KITTI OXTS file"):
        packets = np.array([words[:6] for words in rows_of(path)[:count]], float)
        if packets.shape != (count, 6) or not np.isfinite(packets).all():
            raise ValueError(f"it needs {count} lines that start with six numbers")
        return packets


def _read_tracklets(path: Path) -> _Rows:
    """A tracklet has one size, and a pose for each frame from its first: of its floor, in the LiDAR's frame."""
    rows: _Rows = defaultdict(list)
    with reading(path, "KITTI tracklet file"):
        for track, tracklet in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            label = tracklet.findtext("objectType", "").strip().lower()
            length, width, height, first = _numbers(tracklet, "l", "w", "h", "first_frame")
            for frame, pose in enumerate(tracklet.iterfind("poses/item"), int(first)):
                x, y, floor, yaw = _numbers(pose, "tx", "ty", "tz", "rz")
                box = Box.from_yaw(np.array([x, y, floor + height / 2, length, width, height, yaw]))
                rows[frame].append((box, label, str(track)))
    return rows


def _numbers(element: ElementTree.Element, *names: str) -> list[float]:
    return [float(element.findtext(name, f"no {name}")) for name in names]


def _for_each_scan(rows: _Rows, scans: dict[int, Path]) -> dict[int, LabelledBoxes]:
    return {frame: LabelledBoxes.of(rows[frame]) for frame in scans}
