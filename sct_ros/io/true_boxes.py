"""Labelled boxes, to and from a bag's Detection3DArray topic."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sct_ros.errors import FileError
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import matrices, quaternions
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.labels import NO_TRUTH
from sct_ros.scan import Scan

DONT_CARE = "dontcare"  # the class of a box that marks a region in which road users may lack boxes

_SYNC = 50_000_000  # nanoseconds between the stamps of a scan and its boxes
_WINDOW = 2_000_000_000  # nanoseconds between the times at which they were recorded


@dataclass(frozen=True, eq=False)
class LabelledBoxes:
    """The boxes of one scan, in its frame."""

    box: Box  # a batch of (boxes,)
    label: np.ndarray  # (boxes,) str, in lower case
    track: np.ndarray  # (boxes,) str: the same for one object in every scan, or empty

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def of(cls, rows: Sequence[tuple[Box, str, str]]) -> LabelledBoxes:
        """From the box, label and track of each."""
        box = Box(
            np.reshape([box.center for box, _, _ in rows], (-1, 3)),
            np.reshape([box.rotation for box, _, _ in rows], (-1, 3, 3)),
            np.reshape([box.size for box, _, _ in rows], (-1, 3)),
        )
        return cls(box, np.array([label for _, label, _ in rows], str), np.array([track for *_, track in rows], str))

    def rows(self) -> list[tuple[Box, str, str]]:
        return [(self.box.take(row), str(self.label[row]), str(self.track[row])) for row in range(len(self))]

    def take(self, rows: np.ndarray) -> LabelledBoxes:
        return LabelledBoxes(self.box.take(rows), self.label[rows], self.track[rows])

    def in_frame(self, axes: np.ndarray, origin: np.ndarray | float = 0.0) -> LabelledBoxes:
        """In coordinates along the columns of the (3, 3) `axes`, from the (3,) `origin`."""
        box = Box((self.box.center - origin) @ axes, axes.T @ self.box.rotation, self.box.size)
        return LabelledBoxes(box, self.label, self.track)

    def objects(self) -> LabelledBoxes:
        """Without the regions."""
        return self.take(~self._is_region())

    def regions(self) -> Box:
        """Where road users may lack boxes. A box without a class says no more than that."""
        return self.box.take(self._is_region())

    def _is_region(self) -> np.ndarray:
        return (self.label == DONT_CARE) | (self.label == NO_TRUTH)


class BoxTopic:
    """Gives each scan of a bag its boxes. Ask in the order of recording.

    Example:
        truth = BoxTopic(bag, "/truth")
        boxes = truth.at(scan)
    """

    def __init__(self, bag: Bag, topic: str) -> None:
        self._messages = bag.messages([bag.topic(wire.DETECTIONS, topic, "--truth-topic")])
        self._near: deque[tuple[int, Any]] = deque()  # when it was recorded, and a Detection3DArray

    def at(self, scan: Scan) -> LabelledBoxes | None:
        """None if no message is stamped within 50 ms of the scan."""
        self._read_around(scan.arrival)

        def gap(array: Any) -> int:
            return abs(wire.nanoseconds(array.header) - scan.stamp)

        nearest = min((array for _, array in self._near), key=gap, default=None)
        if nearest is None or gap(nearest) > _SYNC:
            return None
        frame_id = nearest.header.frame_id
        if frame_id.lstrip("/") not in ("", scan.frame_id.lstrip("/")):
            raise FileError(f"the truth's frame is {frame_id!r}, but must be the clouds': {scan.frame_id!r}")
        return LabelledBoxes.of([(_box(entry), _label(entry), entry.id) for entry in nearest.detections])

    def _read_around(self, time: int) -> None:
        while (not self._near or self._near[-1][0] < time + _WINDOW) and (message := next(self._messages, None)):
            if message.ros1:
                raise FileError(f"{message.topic}: ROS 1 detections number their classes, and cannot serve as truth")
            try:
                self._near.append((message.time, wire.decode(message.data, wire.DETECTIONS)))
            except Exception as error:  # damaged bytes can fail anywhere in the generated parser
                raise FileError(f"{message.topic} has a message that is not of vision_msgs 4") from error
            while self._near and self._near[0][0] < time - _WINDOW:
                self._near.popleft()


def boxes_message(header: Any, boxes: LabelledBoxes) -> Any:
    """A Detection3DArray, with each box's track as its `id`."""
    detections = []
    for (box, label, track), quaternion in zip(boxes.rows(), quaternions(boxes.box.rotation), strict=True):
        position = wire.kind("geometry_msgs/Point")(*box.center)
        pose = wire.kind("geometry_msgs/Pose")(position, wire.kind("geometry_msgs/Quaternion")(*quaternion))
        result = wire.kind("vision_msgs/ObjectHypothesisWithPose")(
            wire.kind("vision_msgs/ObjectHypothesis")(label, score=1.0),
            wire.kind("geometry_msgs/PoseWithCovariance")(pose, np.zeros(36)),
        )
        bbox = wire.kind("vision_msgs/BoundingBox3D")(pose, wire.kind("geometry_msgs/Vector3")(*box.size))
        detections.append(wire.kind("vision_msgs/Detection3D")(header, [result], bbox, track))
    return wire.kind("vision_msgs/Detection3DArray")(header, detections)


def _box(detection: Any) -> Box:
    position = detection.bbox.center.position
    turn = detection.bbox.center.orientation
    size = detection.bbox.size
    numbers = np.array([position.x, position.y, position.z, turn.x, turn.y, turn.z, turn.w, size.x, size.y, size.z])
    if not np.isfinite(numbers).all():
        raise FileError("the truth has a box whose position, orientation or size is not finite")
    quaternion = numbers[3:7]
    return Box(numbers[:3], matrices(quaternion) if quaternion.any() else np.eye(3), numbers[7:])


def _label(detection: Any) -> str:
    best = max(detection.results, key=lambda result: result.hypothesis.score, default=None)
    return best.hypothesis.class_id.strip().lower() if best else NO_TRUTH
