"""Object sets from KITTI's own layout: `velodyne/`, `label_2/` and `calib/`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.labels import MAJORITY
from sct_ros.datasets.objects import ObjectSet, Row
from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.segmentation import Segmenter
from sct_ros.io.files import read_points
from sct_ros.io.scan import gather
from sct_ros.labels import BACKGROUND
from sct_ros.storage import reading

CLASSES = {"car": "car", "van": "van", "truck": "truck", "pedestrian": "pedestrian", "cyclist": "cyclist"}
IMAGE = (1242, 375)
LABELLED_RANGE = 45.0  # metres within which all that the camera sees can be taken as labelled


class Frame:
    """One scan with its labels, in the LiDAR's frame."""

    def __init__(self, root: Path, name: str) -> None:
        cloud = read_points(root / "velodyne" / f"{name}.bin")
        self.points = np.stack([cloud.column(axis) for axis in "xyz"], axis=1).astype(float)
        with reading(path := root / "calib" / f"{name}.txt", "KITTI calibration"):
            pairs = (line.partition(":") for line in path.read_text(encoding="utf-8-sig").splitlines())
            calibration = {key.strip(): values.split() for key, _, values in pairs}
            self._project, rectify, mount = (
                np.array(calibration[key], float).reshape(3, -1) for key in ("P2", "R0_rect", "Tr_velo_to_cam")
            )
        self._to_camera = rectify @ mount
        back = np.linalg.inv(np.vstack([self._to_camera, (0, 0, 0, 1)]))[:3]
        self.boxes: list[tuple[str | None, np.ndarray]] = []
        self._ignored = []  # DontCare regions of the image
        with reading(path := root / "label_2" / f"{name}.txt", "KITTI label file"):
            for kind, *numbers in filter(None, map(str.split, path.read_text(encoding="utf-8-sig").splitlines())):
                *region, height, width, length, x, y, z, turn = map(float, numbers[3:14])
                if len(region) != 4:
                    raise ValueError(f"the line of a {kind} has {len(numbers) + 1} columns, not 15")
                if kind.lower() == "dontcare":
                    self._ignored.append(np.array(region))
                else:
                    ahead = back @ (np.cos(turn), 0, -np.sin(turn), 0)
                    box = np.r_[back @ (x, y - height / 2, z, 1), length, width, height, np.arctan2(ahead[1], ahead[0])]
                    self.boxes.append((CLASSES.get(kind.lower()), box))

    def is_labelled(self, point: np.ndarray) -> bool:
        u, v, depth = self._project @ np.r_[self._to_camera @ np.r_[point, 1], 1]
        if depth < 1 or np.linalg.norm(point) > LABELLED_RANGE:
            return False
        pixel = np.array([u, v]) / depth
        hidden = any(((pixel >= region[:2]) & (pixel <= region[2:])).all() for region in self._ignored)
        return bool(((pixel >= 0) & (pixel < IMAGE)).all()) and not hidden


def _crops(frame: Frame, group: str) -> Iterator[Row]:
    for label, box in frame.boxes:
        points = frame.points[Box.from_yaw(box).contains(frame.points)]
        if label and len(points) >= MIN_POINTS:
            yield points, label, box, group


def _clusters(frame: Frame, group: str) -> Iterator[Row]:
    members, _, counts = gather(Segmenter()(frame.points), np.empty(0))
    for points in np.split(frame.points[members], np.cumsum(counts))[:-1]:
        shares = [Box.from_yaw(box).contains(points, 0.15).mean() for _, box in frame.boxes]
        if max(shares, default=0) >= MAJORITY:
            label, box = frame.boxes[int(np.argmax(shares))]
            if label:
                yield points, label, box, group
        elif not any(shares) and frame.is_labelled(points.mean(0)):
            yield points, BACKGROUND, None, group


def from_kitti(root: Path, segment: bool) -> ObjectSet:
    """Box crops of the road users; or, with `segment`, clusters as a segmenter cuts them, with background."""
    root = root / "training" if (root / "training").is_dir() else root
    names = sorted(path.stem for path in (root / "label_2").glob("*.txt"))
    if not names:
        raise FileError(
            f"{root} has no label_2/*.txt. KITTI's 3D object set is at https://www.cvlibs.net/datasets/kitti/"
        )
    cut = _clusters if segment else _crops
    return ObjectSet.of(
        [row for name in tqdm(names, unit="scan", disable=None) for row in cut(Frame(root, name), name)]
    )
