"""`sct dataset export`: scans with the model's boxes, to be corrected in SUSTechPOINTS."""

import hashlib
import re
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sct_ros.datasets import sustech
from sct_ros.datasets.importers import group_name
from sct_ros.errors import FileError
from sct_ros.evaluation.frames import near_origin, recorded_frames
from sct_ros.evaluation.selection import Appraisal, choose
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import level_frame
from sct_ros.io.bags import Bag
from sct_ros.io.intake import Intake
from sct_ros.io.playback import recorded_scans
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import BagSettings
from sct_ros.storage import locked
from sct_ros.tracks import Frame


class _Judged(NamedTuple):
    """All that is kept of a scan until the choice is made. Its points are then read again."""

    number: int  # among the bag's scans
    key: str  # a digest of its points
    group: str
    up: np.ndarray  # (3,)
    boxes: LabelledBoxes
    appraisal: Appraisal


def export(bag: Bag, folder: Path, settings: BagSettings, count: int) -> list[str]:
    """Add up to `count` scans to a folder, and return their names. No scan or label file in it is ever replaced.

    A name is the scan's rank and its number in the bag, so the tool shows the most doubtful and varied ones first.
    """
    with closing(Pipeline(settings)) as pipeline, locked(folder):
        record = sustech.read_record(folder)
        scans = _judge(bag, pipeline, settings)
        exported = {entry.points for entry in record.values()}
        taken = [position for position, scan in enumerate(scans) if scan.key in exported]
        chosen = [scans[position] for position in choose([scan.appraisal for scan in scans], count, taken)]
        ranked = enumerate(chosen, _last_rank(folder) + 1)
        waiting = {scan.key: (f"{rank:05}_{scan.number:06}", scan) for rank, scan in ranked}
        names = [name for name, _ in waiting.values()]

        intake = Intake(settings, needs_metres=pipeline.scene.recognizer.needs_metres)
        for scan in recorded_scans(bag, settings.topic, intake):
            if not waiting:
                break
            if isinstance(scan, Scan) and scan.whole and (key := _key(scan)) in waiting:
                name, judged = waiting.pop(key)
                _write(folder, name, scan, judged, settings, record)
    return names


def _judge(bag: Bag, pipeline: Pipeline, settings: BagSettings) -> list[_Judged]:
    """Each scan that has clusters, and once only if its points are recorded again."""
    scans: dict[str, _Judged] = {}
    start = None
    for number, frame in enumerate(recorded_frames(bag, pipeline, settings)):
        start = frame.scan.arrival if start is None else start
        if len(frame.results):
            key = _key(frame.scan)
            group = group_name(bag, frame.scan.arrival - start)
            scans.setdefault(key, _Judged(number, key, group, frame.up, _boxes(frame), Appraisal.of(frame)))
    if not scans:
        raise FileError(f"{bag.path}: no scan has any cluster")
    return list(scans.values())


def _key(scan: Scan) -> str:
    return hashlib.sha256(scan.points.tobytes()).hexdigest()


def _boxes(frame: Frame) -> LabelledBoxes:
    """Of the objects that the scan shows. A hidden one has no points to label."""
    shown = [item for item in frame.objects if item.clusters]
    return LabelledBoxes.of(
        [(Box(item.center, item.rotation, item.size), item.label, str(item.track)) for item in shown]
    )


def _last_rank(folder: Path) -> int:
    """The highest number with which the name of a scan or label file starts."""
    files = [*folder.glob("lidar/*"), *folder.glob("label/*")]
    return max((int(found[0]) for path in files if (found := re.match(r"\d+(?=_)", path.name))), default=0)


def _write(
    folder: Path, name: str, scan: Scan, judged: _Judged, settings: BagSettings, record: dict[str, sustech.Exported]
) -> None:
    """Write a scan, turned so that z is up, and add it to the record."""
    origin = near_origin(scan)
    level = level_frame(judged.up)
    columns = dict(zip("xyz", ((scan.points - origin) @ level).T, strict=True))
    if "intensity" in scan.fields:
        columns["intensity"] = scan.fields["intensity"]
    if scan.ids is not None:  # the model is to learn from clusters as the user's segmenter cuts them
        grouping = Grouping.by_id(scan.points, scan.ids, settings.ignore_ids)
        columns["cluster_id"] = grouping.scattered(grouping.clusters.spread(np.arange(len(grouping.ids))), -1)
    boxes = judged.boxes.in_frame(level, origin)

    # The scan comes last: the tool and the importer see none whose boxes are missing, or are not known for the model's.
    labels = sustech.label_path(folder, name)
    sustech.write_labels(labels, boxes)
    record[name] = sustech.Exported(judged.key, sustech.digest(sustech.read_labels(labels)), judged.group)
    sustech.write_record(folder, record)
    sustech.write_scan(sustech.scan_path(folder, name), columns)
