"""The text files of KITTI's object, tracking and raw layouts (Geiger et al., 2012 and 2013)."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from sct_ros.storage import reading

LABELLED_RANGE = 45.0  # metres within which all that the camera sees can be taken as labelled

_EARTH_RADIUS = 6_378_137.0  # metres


class Camera(NamedTuple):
    """The left colour camera, in whose image the objects were labelled."""

    projection: np.ndarray  # (3, 4), from the rectified camera's frame to the image
    from_lidar: np.ndarray  # (4, 4), from the LiDAR's frame to the rectified camera's

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """(n, 2) of (n, 3) points in the LiDAR's frame; NaN for those less than 1 m in front of the camera."""
        to_image = self.projection @ self.from_lidar
        projected = points @ to_image[:, :3].T + to_image[:, 3]
        depth = projected[:, 2:]
        return projected[:, :2] / np.where(depth >= 1, depth, np.nan)


class Label(NamedTuple):
    """One line of a label file."""

    name: str  # the class, in lower case
    region: np.ndarray  # (4,): left, top, right and bottom in the image
    box: np.ndarray  # (7,): centre, length, width, height and yaw in the LiDAR's frame; meaningless for DontCare


def rows_of(path: Path) -> list[list[str]]:
    """The words of each line that has any."""
    return [words for line in path.read_text(encoding="utf-8-sig").splitlines() if (words := line.split())]


def read_calibration(path: Path) -> dict[str, np.ndarray]:
    """The numbers after each key. The tracking layout has no colon after some keys."""
    entries = {}
    with reading(path, "KITTI calibration"):
        for key, *words in rows_of(path):
            with suppress(ValueError):  # the date of the calibration
                entries[key.rstrip(":")] = np.array(words, float)
    return entries


def read_camera(path: Path) -> Camera:
    """From a calibration file of the object or the tracking layout, which spell their keys differently."""
    entries = read_calibration(path)
    with reading(path, "KITTI calibration"):
        rectify = entries["R_rect" if "R_rect" in entries else "R0_rect"].reshape(3, 3)
        mount = entries["Tr_velo_cam" if "Tr_velo_cam" in entries else "Tr_velo_to_cam"].reshape(3, 4)
        return Camera(entries["P2"].reshape(3, 4), homogeneous(rectify @ mount))


def homogeneous(transform: np.ndarray) -> np.ndarray:
    """(4, 4) from 12 numbers, row by row."""
    return np.vstack([transform.reshape(3, 4), (0, 0, 0, 1)])


def parse_label(words: Sequence[str], camera: Camera) -> Label:
    """From the 15 columns of the object layout. The tracking layout has the frame and the track before them."""
    name, *numbers = words
    if len(numbers) < 14:
        raise ValueError(f"the line of a {name} has {len(words)} columns from its class on, not 15")
    *region, height, width, length, x, y, z, turn = map(float, numbers[3:14])
    to_lidar = np.linalg.inv(camera.from_lidar)[:3]
    center = to_lidar @ (x, y - height / 2, z, 1)  # the camera's y points down
    ahead = to_lidar @ (np.cos(turn), 0, -np.sin(turn), 0)
    box = np.array([*center, length, width, height, np.arctan2(ahead[1], ahead[0])])
    return Label(name.lower(), np.array(region), box)


def oxts_poses(packets: np.ndarray) -> np.ndarray:
    """(n, 4, 4) poses of the IMU, in a frame whose axes are east, north and up and whose origin is the first pose.

    Args:
        packets: (n, 6): latitude and longitude in degrees, altitude in metres, and roll, pitch and yaw in radians.
    """
    latitude, longitude = np.radians(packets[:, :2].T)
    radius = _EARTH_RADIUS * np.cos(latitude[0])  # Mercator's projection, true to scale at the first latitude
    east = radius * longitude
    north = radius * np.log(np.tan(np.pi / 4 + latitude / 2))
    position = np.column_stack([east, north, packets[:, 2]])
    poses = np.tile(np.eye(4), (len(packets), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xyz", packets[:, 3:6]).as_matrix()
    poses[:, :3, 3] = position - position[0]
    return poses
