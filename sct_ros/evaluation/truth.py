"""Where a bag's truth comes from: fields of its points, or a topic of boxes."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sct_ros.datasets.labels import MAJORITY, NOT_ANNOTATED, cluster_labels
from sct_ros.errors import CloudError, FileError, suggest
from sct_ros.evaluation.scoring import Truth
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire
from sct_ros.io.bags import Bag, Message
from sct_ros.io.playback import input_topic
from sct_ros.io.scan import read_scan
from sct_ros.labels import BACKGROUND, NO_TRUTH
from sct_ros.scan import Grouping, Scan
from sct_ros.settings import EvalSettings

USUAL_FIELD = "label"
PART_FIELDS = ("part", "part_label")
MARGIN = 0.15  # metres by which a box is widened, since labelled boxes are tight
SYNC = 0.05e9  # nanoseconds between the stamps of a scan and its boxes
WINDOW = 2e9  # nanoseconds between the times at which they were recorded


class FieldTruth:
    """A cluster takes the class of most of its points. Without a `field`, there is no truth."""

    def __init__(self, field: str, names: Sequence[str], notes: Sequence[str] = ()) -> None:
        self._field = field
        self._names = names
        self._notes = list(notes)
        self._strange = False  # whether values were met that name no class

    def __call__(self, scan: Scan, grouping: Grouping) -> Truth:
        truth = Truth.blank(len(grouping.ids))
        if not len(grouping.ids) or not self._field:
            return truth
        if self._field not in scan.fields:
            raise FileError(f"the clouds have no truth field {self._field!r}. {suggest(self._field, scan.fields)}")
        labels, strange = cluster_labels(grouping.clusters, scan.fields[self._field][grouping.members], self._names)
        self._strange |= strange
        part_field = next((name for name in PART_FIELDS if name in scan.fields), None)
        parts = scan.fields[part_field][grouping.members].astype(np.int64) if part_field else None
        return truth._replace(label=labels, parts=parts)

    def warnings(self) -> list[str]:
        strange = "the truth field has values that name no class, so its numbering may differ: see --truth-labels"
        return [*self._notes, strange] if self._strange else self._notes


class TopicTruth:
    """A cluster takes the box that holds most of it, and is background if next to none of it is in any box."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._near: deque[tuple[int, Any]] = deque()  # when it was recorded, and a Detection3DArray
        self._unmatched = 0

    def __call__(self, scan: Scan, grouping: Grouping) -> Truth:
        detections = self._detections(scan)
        self._unmatched += detections is None
        if detections is None or not len(grouping.ids):
            return Truth.blank(len(grouping.ids))
        return _truth_from_boxes(grouping.clusters, detections)

    def warnings(self) -> list[str]:
        if not self._unmatched:
            return []
        return [f"{self._unmatched} scans have no truth within 50 ms of their stamp, and are not scored"]

    def _detections(self, scan: Scan) -> list[Any] | None:
        self._read_around(scan.arrival)

        def gap(array: Any) -> int:
            return abs(wire.nanoseconds(array.header) - scan.stamp)

        nearest = min((array for _, array in self._near), key=gap, default=None)
        if nearest is None or gap(nearest) > SYNC:
            return None
        frame_id = nearest.header.frame_id
        if frame_id.lstrip("/") not in ("", scan.frame_id.lstrip("/")):
            raise FileError(f"the truth's frame is {frame_id!r}, but must be the clouds': {scan.frame_id!r}")
        return list(nearest.detections)

    def _read_around(self, time: int) -> None:
        while (not self._near or self._near[-1][0] < time + WINDOW) and (message := next(self._messages, None)):
            if message.ros1:
                raise FileError(f"{message.topic}: ROS 1 detections number their classes, and cannot serve as truth")
            try:
                self._near.append((message.time, wire.decode(message.data, wire.DETECTIONS)))
            except Exception as error:  # damaged bytes can fail anywhere in the generated parser
                raise FileError(f"{message.topic} has a message that is not of vision_msgs 4") from error
            while self._near and self._near[0][0] < time - WINDOW:
                self._near.popleft()


def truth_source(bag: Bag, settings: EvalSettings, model_labels: Sequence[str]) -> FieldTruth | TopicTruth:
    """The topic or the field that the settings name; else `label`, if it holds classes."""
    if settings.truth_topic:
        return TopicTruth(bag.messages([bag.topic(wire.DETECTIONS, settings.truth_topic, "--truth-topic")]))
    names = settings.truth_labels or model_labels
    notes = []
    if wire.DETECTIONS in bag.topics.values():
        notes.append("the bag has detections, which are not taken for the truth unless --truth-topic names them")
    if settings.truth_field:
        return FieldTruth(settings.truth_field.lower(), names, notes)
    doubt = _doubt_about_label(bag, settings, names)
    if doubt:
        notes.append(f"the field {USUAL_FIELD!r} is not taken for the truth unless --truth-field names it: {doubt}")
    return FieldTruth(USUAL_FIELD if doubt is None else "", names, notes)


def _doubt_about_label(bag: Bag, settings: EvalSettings, names: Sequence[str]) -> str | None:
    """None if the field `label` holds classes; else why not, which is empty if the user need not be told.

    The first scan in which it has several values decides.
    """
    topic, source = input_topic(bag, settings.topic)
    doubt = ""
    for message in bag.messages([topic]):
        try:
            scan = read_scan(source.decode(message.cdr()), settings, needs_metres=False)
        except CloudError:
            continue
        if not len(scan.points):
            continue
        if USUAL_FIELD not in scan.fields or scan.id_field in (USUAL_FIELD, "id"):  # beside TRAVEL's id, it is no class
            return ""
        values = scan.fields[USUAL_FIELD]
        if (values == values[0]).all():
            doubt = "no scan has more than one value in it"
            continue
        if settings.truth_labels:
            return None
        annotated = values[(values >= 0) & (values != NOT_ANNOTATED)]
        if not np.isin(annotated, np.arange(len(names))).all():
            return "it has values that name no class, so its numbering is another. See --truth-labels."
        road_users = [index for index, name in enumerate(names) if name != BACKGROUND]
        if scan.ids is None and BACKGROUND in names and np.isin(values, road_users).mean() > 0.5:
            return "it would make road users of most of a raw scan, so its numbering is another. See --truth-labels."
        return None
    return doubt


def _truth_from_boxes(clusters: Clusters, detections: list[Any]) -> Truth:
    truth = Truth.blank(len(clusters))
    labels = np.full(len(clusters), NO_TRUTH, object)
    best_share = np.zeros(len(clusters))  # of a cluster's points, in the one box that holds most
    low, high = clusters.bounds()
    boxes = [(_box(detection), _label(detection)) for detection in detections]
    for box, label in sorted(boxes, key=lambda pair: pair[0].size.prod()):  # of equal shares, the smallest box wins
        reach = np.linalg.norm(box.size) / 2 + 2 * MARGIN
        rows = np.flatnonzero(((low < box.center + reach) & (high > box.center - reach)).all(1))
        if not len(rows):
            continue
        near = clusters.take(rows)
        share = near.mean(box.contains(near.xyz.T, MARGIN).astype(float))
        taken = rows[(share >= MAJORITY) & (share > best_share[rows])]
        best_share[rows] = np.maximum(best_share[rows], share)
        labels[taken] = label
        truth.rotation[taken] = box.rotation
        truth.center[taken] = box.center
        truth.size[taken] = box.size
    labels[best_share < 1 - MAJORITY] = BACKGROUND
    return truth._replace(label=labels.astype(str))


def _box(detection: Any) -> Box:
    position = detection.bbox.center.position
    turn = detection.bbox.center.orientation
    size = detection.bbox.size
    quaternion = np.array([turn.x, turn.y, turn.z, turn.w])
    rotation = matrices(quaternion) if quaternion.any() else np.eye(3)
    return Box(np.array([position.x, position.y, position.z]), rotation, np.array([size.x, size.y, size.z]))


def _label(detection: Any) -> str:
    best = max(detection.results, key=lambda result: result.hypothesis.score, default=None)
    return best.hypothesis.class_id.strip().lower() if best else NO_TRUTH
