"""Writing a KITTI drive as a ROS 2 bag, with TF and true boxes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer
from tqdm import tqdm

from sct_ros.datasets.kitti_drive import LABELLED_SECTOR, KittiDrive
from sct_ros.datasets.kitti_format import LABELLED_RANGE
from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import about_z, quaternions
from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.io.files import read_points
from sct_ros.io.true_boxes import DONT_CARE, LabelledBoxes, boxes_message
from sct_ros.labels import STANDARD

CLOUD_TOPIC = "/points"
TRUTH_TOPIC = "/truth"
LIDAR_FRAME = "velodyne"

_FAR = 400.0  # metres; the side of a box that stands for half of all space
_PADDING = 1.0  # metres round a region, so that it holds the centre of an object whose points it holds
_DEPTH_STEP = 5.0  # metres of range that one box of a DontCare region covers
_UNSET = QosTime(0, 0)
# So that `ros2 bag play` gives /tf_static to subscribers that come late.
_LATCHED = Qos(
    QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=_UNSET,
    lifespan=_UNSET,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=_UNSET,
    avoid_ros_namespace_conventions=False,
)


def write_bag(drive: KittiDrive, path: Path) -> None:
    """Write a new MCAP bag, whole or not at all. TF has `odom` -> `base_link`, which is the IMU, -> `velodyne`."""
    if path.exists():
        raise FileError(f"{path} exists. Give another name for the bag.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as scratch:
        with Writer(Path(scratch, path.name), version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            connections = {}
            for stamp, topic, kind, data in _messages(drive):
                if topic not in connections:
                    qos = [_LATCHED] if topic == "/tf_static" else []
                    connections[topic] = bag.add_connection(
                        topic, kind, typestore=wire.ros2(), offered_qos_profiles=qos
                    )
                bag.write(connections[topic], stamp, data)
        Path(scratch, path.name).rename(path)


def transform_message(stamp: int, parent: str, child: str, pose: np.ndarray) -> Any:
    """A TFMessage. The (4, 4) `pose` takes points from the child's frame to the parent's."""
    transform = wire.kind("geometry_msgs/Transform")(
        wire.kind("geometry_msgs/Vector3")(*pose[:3, 3]),
        wire.kind("geometry_msgs/Quaternion")(*quaternions(pose[None, :3, :3])[0]),
    )
    stamped = wire.kind("geometry_msgs/TransformStamped")(wire.header(stamp, parent), child, transform)
    return wire.kind("tf2_msgs/TFMessage")([stamped])


def _messages(drive: KittiDrive) -> Iterator[tuple[int, str, str, bytes]]:
    """The stamp, topic, type and bytes of each."""
    start = int(drive.stamps[min(drive.scans)])
    mounting = transform_message(start, "base_link", LIDAR_FRAME, drive.lidar_to_imu)
    yield start, "/tf_static", wire.TRANSFORMS, wire.encode(mounting)
    for frame, path in tqdm(drive.scans.items(), unit="scan", disable=None):
        stamp = int(drive.stamps[frame])
        header = wire.header(stamp, LIDAR_FRAME)
        odometry = transform_message(stamp, "odom", "base_link", drive.imu_poses[frame])
        yield stamp, "/tf", wire.TRANSFORMS, wire.encode(odometry)

        cloud = read_points(path, ("x", "y", "z", "intensity"))
        columns = {name: cloud.column(name) for name in cloud.columns}
        yield stamp, CLOUD_TOPIC, wire.CLOUD, encode_cloud(header, columns)
        if drive.boxes is not None:
            points = np.column_stack([columns[axis] for axis in "xyz"])
            truth = _truth(drive.boxes[frame], _dont_care_regions(drive, frame, points))
            yield stamp, TRUTH_TOPIC, wire.DETECTIONS, wire.encode(boxes_message(header, truth))


def _truth(labelled: LabelledBoxes, dont_care: list[Box]) -> LabelledBoxes:
    """The road users, and regions for all that was not labelled or is of another class, such as a tram."""
    road_users = [row for row in labelled.rows() if row[1] in STANDARD]
    others = [box for box, label, _ in labelled.rows() if label not in STANDARD]
    padded = [box._replace(size=box.size + 2 * _PADDING) for box in others + dont_care]
    return LabelledBoxes.of(road_users + [(box, DONT_CARE, "") for box in padded + _unlabelled_space()])


def _unlabelled_space() -> list[Box]:
    """All that lies left of the labelled sector, right of it, or too far ahead."""
    edge = np.radians(LABELLED_SECTOR + 90)
    boxes = []
    for direction, distance in ((edge, 0.0), (-edge, 0.0), (0.0, LABELLED_RANGE)):
        rotation = about_z(np.array(direction))
        boxes.append(Box(rotation[:, 0] * (distance + _FAR / 2), rotation, np.full(3, _FAR)))
    return boxes


def _dont_care_regions(drive: KittiDrive, frame: int, points: np.ndarray) -> list[Box]:
    """KITTI marks them in the image. Each becomes boxes round those of the (n, 3) points that the camera sees in it."""
    if drive.camera is None or frame not in drive.image_regions:
        return []
    points = points[np.linalg.norm(points, axis=1) <= LABELLED_RANGE]
    pixels = drive.camera.pixels(points)
    boxes = []
    for region in drive.image_regions[frame]:
        seen = points[((pixels >= region[:2]) & (pixels <= region[2:])).all(1)]
        steps = np.linalg.norm(seen, axis=1) // _DEPTH_STEP
        for step in np.unique(steps):
            part = seen[steps == step]
            boxes.append(Box((part.min(0) + part.max(0)) / 2, np.eye(3), np.ptp(part, axis=0)))
    return boxes
