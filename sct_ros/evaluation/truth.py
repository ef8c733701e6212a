"""Where a bag's truth comes from: fields of its points, or a topic of boxes."""

from collections.abc import Sequence

import numpy as np

from sct_ros.datasets.boxed import cluster_truth
from sct_ros.datasets.labels import NOT_ANNOTATED, cluster_labels
from sct_ros.errors import CloudError, FileError, suggest
from sct_ros.evaluation.scoring import Truth
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.playback import input_topic
from sct_ros.io.scan import read_scan
from sct_ros.io.true_boxes import BoxTopic
from sct_ros.labels import BACKGROUND
from sct_ros.scan import Grouping, Scan
from sct_ros.settings import EvalSettings

USUAL_FIELD = "label"
PART_FIELDS = ("part", "part_label")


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

    def __init__(self, topic: BoxTopic) -> None:
        self.topic = topic
        self._unmatched = 0

    def __call__(self, scan: Scan, grouping: Grouping) -> Truth:
        boxes = self.topic.at(scan)
        self._unmatched += boxes is None
        if boxes is None:
            return Truth.blank(len(grouping.ids))
        label, box = cluster_truth(grouping.clusters, boxes)
        return Truth(label, box.rotation, box.center, box.size)

    def warnings(self) -> list[str]:
        if not self._unmatched:
            return []
        return [f"{self._unmatched} scans have no truth within 50 ms of their stamp, and are not scored"]


def truth_source(bag: Bag, settings: EvalSettings, model_labels: Sequence[str]) -> FieldTruth | TopicTruth:
    """The topic or the field that the settings name; else `label`, if it holds classes."""
    if settings.truth_topic:
        return TopicTruth(BoxTopic(bag, settings.truth_topic))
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
