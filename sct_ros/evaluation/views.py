"""Scans and tracks, thinned to what a picture needs. They are plain data, which a summary can store."""

from __future__ import annotations

import msgspec
import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import level_frame
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.results import Results
from sct_ros.tracks import Frame

NO_ROAD_USER = -1  # in place of a class id

_SCAN_POINTS = 25_000
_CLUSTER_POINTS = 600
_HISTORY_SCANS = 300
_HISTORY_TRACKS = 1000


class BoxView(msgspec.Struct, frozen=True):
    center: list[float]
    rotation: list[list[float]]
    size: list[float]
    label: str = ""
    class_id: int = NO_ROAD_USER
    trust: int = 0
    track: int | None = None

    @classmethod
    def of(cls, box: Box) -> BoxView:
        return cls(box.center.tolist(), box.rotation.tolist(), box.size.tolist())

    @property
    def box(self) -> Box:
        return Box(np.array(self.center), np.array(self.rotation), np.array(self.size))


class View(msgspec.Struct, frozen=True):
    """A scan or a cluster, in metres, turned so that z is up."""

    title: str
    points: list[list[float]]  # x, y, z
    class_ids: list[int]  # for each point
    objects: list[BoxView] = []
    truth: list[BoxView] = []


def view_of_frame(title: str, frame: Frame, truth: LabelledBoxes | None = None) -> View:
    """A scan's clusters, with its tracked objects; without a scene, with the boxes of its road users' clusters."""
    level = level_frame(frame.up)
    results = frame.results if frame.tracks is None else frame.tracks.results
    boxes = Box(results.center @ level, level.T @ results.rotation, results.size)
    objects = [
        msgspec.structs.replace(
            BoxView.of(boxes.take(row)),
            label=str(results.label[row]),
            class_id=int(results.class_id[row]),
            trust=int(results.trust[row]),
            track=None if frame.tracks is None else int(frame.tracks.track[row]),
        )
        for row in np.flatnonzero(results.is_road_user).tolist()
    ]
    true_boxes = [] if truth is None else [BoxView.of(box) for box, _, _ in truth.objects().in_frame(level).rows()]
    points, class_ids = _thinned(frame.grouping.clusters, frame.results, level, _SCAN_POINTS)
    return View(title, points, class_ids, objects, true_boxes)


def view_of_cluster(title: str, clusters: Clusters, results: Results, row: int, up: np.ndarray) -> View:
    rows = np.array([row])
    return View(title, *_thinned(clusters.take(rows), results.take(rows), level_frame(up), _CLUSTER_POINTS))


def _thinned(clusters: Clusters, results: Results, level: np.ndarray, most: int) -> tuple[list[list[float]], list[int]]:
    """At most `most` of the points, along the columns of `level`, and the class id of each."""
    class_ids = clusters.spread(np.where(results.is_road_user, results.class_id.astype(int), NO_ROAD_USER))
    kept = np.flatnonzero(np.isfinite(clusters.xyz).all(0))[:: 1 + len(class_ids) // most]
    return (clusters.xyz.T[kept] @ level).round(2).tolist(), class_ids[kept].tolist()


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    """One track in one scan."""

    scan: int  # from the start of its history
    x: float  # metres, seen from above
    y: float
    label: str
    class_id: int
    hidden: bool


class History(msgspec.Struct):
    """The tracks of one sensor in its first scans: over the ground if there are poses, else about it."""

    title: str
    frame_id: str
    over_ground: bool
    level: list[list[float]]  # (3, 3); the columns are the picture's x, y and up, in the fixed frame or the cloud's
    sensor: list[list[float]] = []  # x and y for each scan
    tracks: dict[int, list[Sighting]] = {}

    @classmethod
    def starting_at(cls, title: str, frame: Frame) -> History:
        scan = frame.scan
        level = level_frame(frame.up if scan.pose is None else scan.pose[:3, :3] @ frame.up)
        return cls(title, scan.frame_id, scan.pose is not None, level.tolist())

    def longest(self, count: int) -> History:
        """With only the tracks that have the most sightings."""
        kept = sorted(self.tracks, key=lambda track: -len(self.tracks[track]))[:count]
        return msgspec.structs.replace(self, tracks={track: self.tracks[track] for track in sorted(kept)})

    def add(self, frame: Frame) -> None:
        """A frame of another sensor, or one whose pose is missing, is passed over."""
        scan = frame.scan
        if scan.frame_id != self.frame_id or len(self.sensor) == _HISTORY_SCANS:
            return
        if self.over_ground and scan.pose is None:
            return
        pose = scan.pose if self.over_ground and scan.pose is not None else np.eye(4)
        plane = np.array(self.level)[:, :2]
        labels = frame.results.labels
        for item in frame.objects:
            if item.track in self.tracks or len(self.tracks) < _HISTORY_TRACKS:
                x, y = ((pose[:3, :3] @ item.center + pose[:3, 3]) @ plane).round(2).tolist()
                class_id = labels.index(item.label) if item.label in labels else NO_ROAD_USER
                sighting = Sighting(len(self.sensor), x, y, item.label, class_id, hidden=not item.clusters)
                self.tracks.setdefault(item.track, []).append(sighting)
        self.sensor.append((pose[:3, 3] @ plane).round(2).tolist())
