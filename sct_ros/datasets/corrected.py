"""Object sets from the corrected files of a labelling tool."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from sct_ros.datasets import sustech
from sct_ros.datasets.boxed import Cutter, examples_from_boxes
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Example, object_set
from sct_ros.errors import CloudError, FileError
from sct_ros.io.cloud import Cloud
from sct_ros.io.files import READERS, read_points
from sct_ros.scan import Scan

_GROUP_SCANS = 20  # of a scene that was not exported by us, so many in a row form a group

_log = logging.getLogger("sct_ros")


def from_label_files(
    folders: Sequence[Path], read: Callable[[Cloud], Scan], cut: Cutter, reach: float, unchanged: bool = False
) -> ObjectSet:
    """The clusters of the scans that have label files, with the class and box of each.

    Args:
        folders: scenes of SUSTechPOINTS.
        read: checks a file's cloud, and finds its cluster ids.
        cut: clusters a scan.
        reach: metres from the sensor, within which every object has a box.
        unchanged: also take scans whose boxes are still the model's. The tool saves scans that nobody has looked at.
    """
    return object_set([example for folder in folders for example in _examples(folder, read, cut, reach, unchanged)])


def _examples(
    folder: Path, read: Callable[[Cloud], Scan], cut: Cutter, reach: float, unchanged: bool
) -> Iterator[Example]:
    files = [path for path in sorted(folder.glob("lidar/[!.]*")) if path.suffix.lower() in READERS]
    labelled = [path for path in files if sustech.label_path(folder, path.stem).exists()]
    if not labelled:
        raise FileError(f"{folder} has no scan lidar/NAME.pcd with a file label/NAME.json")
    record = sustech.read_record(folder)
    skipped = 0
    for position, path in enumerate(tqdm(labelled, unit="scan", disable=None)):
        boxes = sustech.read_labels(sustech.label_path(folder, path.stem))
        exported = record.get(path.stem)
        if exported and not unchanged and sustech.digest(boxes) == exported.boxes:
            skipped += 1
            continue
        try:
            clusters = cut(read(read_points(path)))
        except CloudError as error:
            raise FileError(f"{path}: {error}") from error
        group = exported.group if exported else f"{folder.resolve().name}:{position // _GROUP_SCANS}"
        yield from examples_from_boxes(clusters, boxes, reach, group)
    if skipped:
        _log.warning(
            "%s: %d of %d scans are left out, since their boxes are still the model's. "
            "If you have checked them, give --unchanged.",
            *(folder, skipped, len(labelled)),
        )
