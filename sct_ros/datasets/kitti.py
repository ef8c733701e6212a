"""Object sets from KITTI's own layout: `velodyne/`, `label_2/` and `calib/`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.kitti_format import LABELLED_RANGE, parse_label, read_camera, rows_of
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Example, Segment, ground_under, object_set, owning_box
from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.io.files import read_points
from sct_ros.io.true_boxes import DONT_CARE
from sct_ros.labels import BACKGROUND
from sct_ros.storage import reading

CLASSES = ("car", "van", "truck", "pedestrian", "cyclist")  # KITTI's other classes are left out
IMAGE_SIZE = (1242, 375)  # pixels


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
        self._camera = read_camera(root / "calib" / f"{name}.txt")
        path = root / "label_2" / f"{name}.txt"
        with reading(path, "KITTI label file"):
            lines = [parse_label(words, self._camera) for words in rows_of(path)]
        self.labels = [line.name for line in lines if line.name != DONT_CARE]
        self.boxes = np.reshape([line.box for line in lines if line.name != DONT_CARE], (-1, 7))
        self._unlabelled_regions = np.reshape([line.region for line in lines if line.name == DONT_CARE], (-1, 4))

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
        if np.linalg.norm(point) > LABELLED_RANGE:
            return False
        (pixel,) = self._camera.pixels(point[None])
        in_image = ((pixel >= 0) & (pixel < IMAGE_SIZE)).all()
        regions = self._unlabelled_regions
        return bool(in_image and not ((pixel >= regions[:, :2]) & (pixel <= regions[:, 2:])).all(1).any())
