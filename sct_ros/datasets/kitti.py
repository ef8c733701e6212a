"""Object sets from KITTI's own layout: `velodyne/`, `label_2/` and `calib/`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Example, Segment, ground_under, object_set, owning_box
from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.io.files import read_points
from sct_ros.labels import BACKGROUND
from sct_ros.storage import reading

CLASSES = ("car", "van", "truck", "pedestrian", "cyclist")  # KITTI's other classes are left out
IMAGE_SIZE = (1242, 375)  # pixels
LABELLED_RANGE = 45.0  # metres within which all that the camera sees can be taken as labelled


def from_kitti(root: Path, segment: Segment | None = None) -> ObjectSet:
    """Box crops of the road users; or, with `segment`, clusters as it cuts them, with background."""
    root = root / "training" if (root / "training").is_dir() else root
    names = sorted(path.stem for path in (root / "label_2").glob("*.txt"))
    if not names:
        raise FileError(
            f"{root} has no label_2/*.txt. KITTI's 3D object set is at https://www.cvlibs.net/datasets/kitti/"
        )
    examples: list[Example] = []
    for name in tqdm(names, unit="scan", disable=None):
        scan = KittiScan(root, name)
        examples += scan.crops() if segment is None else scan.clusters(segment)
    return object_set(examples)


class KittiScan:
    """One scan with its labels, in the LiDAR's frame."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        cloud = read_points(root / "velodyne" / f"{name}.bin")
        self.points = np.stack([cloud.column(axis) for axis in "xyz"], axis=1).astype(float)
        self._to_image, self._to_camera = _read_calibration(root / "calib" / f"{name}.txt")
        self.labels, self.boxes, self._unlabelled_regions = _read_labels(
            root / "label_2" / f"{name}.txt", np.linalg.inv(self._to_camera)
        )

    def crops(self) -> Iterator[Example]:
        for label, box in zip(self.labels, self.boxes, strict=True):
            points = self.points[Box.from_yaw(box).contains(self.points)]
            if label in CLASSES and len(points) >= MIN_POINTS:
                yield Example(points, label, box, self.name, ground=box[2] - box[5] / 2)

    def clusters(self, segment: Segment) -> Iterator[Example]:
        cut = segment(self.points)
        for members in cut.clusters:
            points = self.points[members]
            ground = ground_under(points, cut.height[members])
            owner, clear_of_boxes = owning_box(points, self.boxes)
            if owner is not None and self.labels[owner] in CLASSES:
                yield Example(points, self.labels[owner], self.boxes[owner], self.name, ground)
            elif clear_of_boxes and self._is_labelled(points.mean(0)):
                yield Example(points, BACKGROUND, None, self.name, ground)

    def _is_labelled(self, point: np.ndarray) -> bool:
        """Whether a road user at this point would have a box."""
        u, v, depth = self._to_image @ self._to_camera @ np.r_[point, 1]
        if depth < 1 or np.linalg.norm(point) > LABELLED_RANGE:
            return False
        pixel = np.array([u, v]) / depth
        in_image = ((pixel >= 0) & (pixel < IMAGE_SIZE)).all()
        regions = self._unlabelled_regions
        return bool(in_image and not ((pixel >= regions[:, :2]) & (pixel <= regions[:, 2:])).all(1).any())


def _read_calibration(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The (3, 4) projection from the rectified camera's frame to the image, and the (4, 4) from the LiDAR's to that."""
    with reading(path, "KITTI calibration"):
        lines = (line.partition(":") for line in path.read_text(encoding="utf-8-sig").splitlines())
        entries = {key.strip(): values.split() for key, _, values in lines}
        projection, rectify, mount = (
            np.array(entries[key], float).reshape(3, -1) for key in ("P2", "R0_rect", "Tr_velo_to_cam")
        )
        return projection, np.vstack([rectify @ mount, (0, 0, 0, 1)])


def _read_labels(path: Path, to_lidar: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Each object's class, the (objects, 7) boxes in the LiDAR's frame, and the image's (n, 4) DontCare regions."""
    labels = []
    boxes = []
    regions = []
    with reading(path, "KITTI label file"):
        for kind, *numbers in filter(None, map(str.split, path.read_text(encoding="utf-8-sig").splitlines())):
            if len(numbers) < 14:
                raise ValueError(f"the line of a {kind} has {len(numbers) + 1} columns, not 15")
            *region, height, width, length, x, y, z, turn = map(float, numbers[3:14])
            if kind.lower() == "dontcare":
                regions.append(region)
                continue
            center = to_lidar[:3] @ (x, y - height / 2, z, 1)  # the camera's y points down
            ahead = to_lidar[:3] @ (np.cos(turn), 0, -np.sin(turn), 0)
            labels.append(kind.lower())
            boxes.append([*center, length, width, height, np.arctan2(ahead[1], ahead[0])])
    return labels, np.reshape(boxes, (-1, 7)), np.reshape(regions, (-1, 4))
