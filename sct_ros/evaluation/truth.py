"""Where a bag's truth comes from: fields of its points, or a topic of boxes."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sct_ros.datasets.labels import MAJORITY, cluster_labels
from sct_ros.errors import FileError, suggest
from sct_ros.evaluation.scoring import Truth
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire
from sct_ros.io.bags import Message
from sct_ros.io.scan import Scan
from sct_ros.labels import BACKGROUND, NO_TRUTH

PART_FIELDS = ("part", "part_label")
MARGIN = 0.15  # metres by which a box is widened, since labelled boxes are tight
SYNC, WINDOW = 0.05e9, 2e9  # nanoseconds between matching stamps, and between the times they were recorded


class FieldTruth:
    """With no field named, `label` serves, unless it holds the cluster ids or stands beside TRAVEL's `id`."""

    def __init__(self, named: str, names: Sequence[str]) -> None:
        self._named, self._names = named.lower(), names
        self.strange = False  # whether values were met that name no class

    def __call__(self, scan: Scan, id_field: str | None) -> Truth:
        columns, truth = scan.cloud.columns, Truth.blank(len(scan.ids))
        field = self._named or ("label" if "label" in columns and id_field not in ("label", "id") else "")
        if not len(scan.ids) or not field:
            return truth
        if field not in columns:
            raise FileError(f"the clouds have no truth field {field!r}. {suggest(field, columns)}")
        labels, strange = cluster_labels(scan.clusters, scan.gathered(field), self._names)
        self.strange |= strange
        parts = next((scan.gathered(name).astype(np.int64) for name in PART_FIELDS if name in columns), None)
        return truth._replace(label=labels, parts=parts)


class TopicTruth:
    """A cluster takes the box that holds most of it, and is background if next to none of it is in any box."""

    def __init__(self, messages: Iterator[Message]) -> None:
        self._messages = messages
        self._near: deque[tuple[int, Any]] = deque()
        self.unmatched = 0

    def __call__(self, scan: Scan, time: int) -> Truth:
        truth, boxes = Truth.blank(len(scan.ids)), self._boxes(scan, time)
        if boxes is None or not len(scan.ids):
            self.unmatched += boxes is None
            return truth
        best, covered = np.zeros(len(scan.ids)), np.zeros(len(scan.ids))
        labels = np.full(len(scan.ids), NO_TRUTH, object)
        low, high = scan.clusters.bounds()
        for detection in sorted(boxes, key=lambda d: d.bbox.size.x * d.bbox.size.y * d.bbox.size.z):
            place, turn, box = detection.bbox.center.position, detection.bbox.center.orientation, detection.bbox.size
            center, size = np.array([place.x, place.y, place.z]), np.array([box.x, box.y, box.z])
            reach = np.linalg.norm(size) / 2 + 2 * MARGIN
            rows = np.flatnonzero(((low < center + reach) & (high > center - reach)).all(1))
            if not len(rows):
                continue
            quaternion = np.array([turn.x, turn.y, turn.z, turn.w])
            rotation, near = matrices(quaternion) if quaternion.any() else np.eye(3), scan.clusters.take(rows)
            share = near.mean(Box(center, rotation, size).contains(near.xyz.T, MARGIN).astype(float))
            covered[rows] = np.maximum(covered[rows], share)
            taken = (share >= MAJORITY) & (share > best[rows])
            rows, guess = rows[taken], max(detection.results, key=lambda r: r.hypothesis.score, default=None)
            best[rows], labels[rows] = share[taken], guess.hypothesis.class_id.strip().lower() if guess else NO_TRUTH
            truth.rotation[rows], truth.center[rows], truth.size[rows] = rotation, center, size
        labels[covered < 1 - MAJORITY] = BACKGROUND
        return truth._replace(label=labels.astype(str))

    def _boxes(self, scan: Scan, time: int) -> list[Any] | None:
        while (not self._near or self._near[-1][0] < time + WINDOW) and (message := next(self._messages, None)):
            if message.ros1:
                raise FileError(f"{message.topic}: ROS 1 detections number their classes, and cannot serve as truth")
            try:
                self._near.append((message.time, wire.decode(message.data, wire.DETECTIONS)))
            except Exception as error:  # damaged bytes can fail anywhere in the generated parser
                raise FileError(f"{message.topic} has a message that is not of vision_msgs 4") from error
            while self._near and self._near[0][0] < time - WINDOW:
                self._near.popleft()
        header = scan.cloud.header
        stamp = wire.nanoseconds(header)
        array = min(
            (array for _, array in self._near), key=lambda a: abs(wire.nanoseconds(a.header) - stamp), default=None
        )
        if array is None or abs(wire.nanoseconds(array.header) - stamp) > SYNC:
            return None
        if array.header.frame_id.lstrip("/") not in ("", header.frame_id.lstrip("/")):
            raise FileError(
                f"the truth's frame is {array.header.frame_id!r}, but must be the clouds': {header.frame_id!r}"
            )
        return list(array.detections)
