"""`Scene`: the one path from a scan to objects."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.ego_motion import EgoMotion
from sct_ros.scene.ground import find_up
from sct_ros.scene.grouping import Z_UP, Grouper, is_raw
from sct_ros.scene.merging import merge_fragments, search
from sct_ros.scene.models import Models
from sct_ros.scene.overlap import ClusterIndex
from sct_ros.scene.relabel import relabelled
from sct_ros.scene.threshold import all_unknown, thresholded, thresholded_tracks
from sct_ros.scene.tracking import Tracker
from sct_ros.scene.up import AGREEMENT, UpEstimate, UpFilter
from sct_ros.settings import PipelineSettings
from sct_ros.storage import convert
from sct_ros.tracks import Frame

MAX_SENSORS = 16  # frame ids with tracks of their own; the one that was heard least recently gives way
_GROUND_VOTES = 2.0  # what the ground plane of a raw scan counts for


@dataclass
class _Sensor:
    """All that is remembered of one frame id."""

    tracker: Tracker
    ego_motion: EgoMotion = field(default_factory=EgoMotion)
    up: UpFilter = field(default_factory=UpFilter)


class Scene:
    """Turns scan after scan into tracked road users, at any mounting. One thread at a time may call it.

    Example:
        scene = Scene.load()
        for points, ids, stamp in recording:
            for item in scene(points, stamp=stamp, ids=ids).objects:
                print(item.track, item.label, item.center, item.velocity)
    """

    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self._models = Models(settings)
        self._group = Grouper(settings)
        self._sensors: dict[str, _Sensor] = {}
        self._track_ids = itertools.count(1)
        self.recognizers = self._models.all
        self.recognizer = self._models.chosen
        self.labels = self.recognizer.labels
        self.min_score = settings.min_score

    @classmethod
    def load(cls, **settings: Any) -> Scene:
        """The keywords are the node's parameters, such as `model`, `backend`, `segment`, `up` and `min_score`."""
        plain = {name: _plain(value) for name, value in settings.items() if value is not None}
        return cls(convert(plain, PipelineSettings, "Scene.load"))

    def __call__(
        self,
        points: ArrayLike,
        stamp: float = 0.0,
        ids: ArrayLike | None = None,
        pose: ArrayLike | None = None,
        frame_id: str = "",
    ) -> Frame:
        """Take the next scan.

        Args:
            points: (n, 3), in metres.
            stamp: when the scan was taken, in seconds.
            ids: (n,), each point's cluster; negative for none. Without ids the scan is raw, and is segmented.
            pose: 4x4, from the cloud's frame to any fixed frame. Without it, velocities are relative to the sensor.
            frame_id: the sensor's name. Each has its own tracks.
        """
        return self.process(Scan.from_arrays(points, ids, stamp, pose, frame_id))

    def process(self, scan: Scan) -> Frame:
        """The same for a `Scan`, as the node and replay decode it."""
        if not (self._settings.scene and scan.whole) or scan.flattened:
            return self.judge_alone([scan])[0]
        sensor = self._sensor(scan.frame_id)
        step = sensor.ego_motion.step(scan)
        if step and step.motion is not None:
            sensor.up.turn(step.motion[:3, :3])

        grouping, index, any_pose = self._survey(scan, sensor.up)
        up = self._up(scan, sensor.up)
        results, overturned = self._models.judge(index.clusters, up, any_pose)
        judge_level = partial(self._models.judge_level, up=up)
        detections = merge_fragments(index, results, overturned, judge_level)
        tracks = sensor.tracker.update(detections, step, scan.pose is not None, up, partial(search, index, judge_level))
        sensor.ego_motion.advance(scan)

        results = relabelled(results, index, tracks, self.recognizer.manifest.architecture)
        return Frame(
            scan,
            grouping,
            results=self._threshold(scan, grouping, results),
            up=Z_UP.copy() if up is None else up.copy(),
            tracks=thresholded_tracks(tracks, self.min_score),
            relative_velocities=not sensor.tracker.over_ground,
            warnings=sensor.up.contradiction(self._group.given_up(scan)),
        )

    def judge_alone(self, scans: Sequence[Scan]) -> list[Frame]:
        """Each cluster's own result, without tracks. Scans with the same up are computed as one batch."""
        grouped = [self._group.alone(scan) for scan in scans]
        batches: defaultdict[bytes, list[int]] = defaultdict(list)
        for position, (_, up) in enumerate(grouped):
            batches[up.tobytes()].append(position)

        frames = {}
        for positions in batches.values():
            _, up = grouped[positions[0]]
            many = [grouped[position][0].clusters for position in positions]
            together = self.recognizer.recognize(Clusters.join(many), up)
            for position, results in zip(positions, together.split(many), strict=True):
                scan = scans[position]
                grouping, _ = grouped[position]
                frames[position] = Frame(scan, grouping, self._threshold(scan, grouping, results), up)
        return [frames[position] for position in range(len(scans))]

    def reset(self) -> None:
        """Forget all that earlier scans gave. Track numbers are still not reused."""
        self._sensors.clear()

    def restart(self) -> None:
        """Reset, and number the tracks from 1 again, for an input that has nothing to do with the last."""
        self.reset()
        self._track_ids = itertools.count(1)

    def close(self) -> None:
        """Release the GPU, if one is in use."""
        for recognizer in self.recognizers:
            recognizer.close()

    def _sensor(self, frame_id: str) -> _Sensor:
        sensor = self._sensors.pop(frame_id, None) or _Sensor(Tracker(self._track_ids))
        self._sensors[frame_id] = sensor
        if len(self._sensors) > MAX_SENSORS:
            del self._sensors[next(iter(self._sensors))]
        return sensor

    def _up(self, scan: Scan, found: UpFilter) -> np.ndarray | None:
        given = self._group.given_up(scan)
        return found.direction if given is None else given

    def _survey(self, scan: Scan, found: UpFilter) -> tuple[Grouping, ClusterIndex, Results | None]:
        """Cluster the scan, and let its ground and its road users say which way is up."""
        if is_raw(scan):
            ground = None if found.direction is None else find_up(scan.points, near=found.direction)
            ground = find_up(scan.points) if ground is None else ground
            found.update(None if ground is None else UpEstimate(ground, _GROUND_VOTES))
        assumed = self._up(scan, found)
        assumed = Z_UP if assumed is None else assumed
        grouping = self._group(scan, assumed)
        index = ClusterIndex(grouping.clusters)
        any_pose, estimate = self._models.survey(index, up_is_known=self._up(scan, found) is not None)
        found.update(estimate)

        up = self._up(scan, found)
        if is_raw(scan) and up is not None and up @ assumed < AGREEMENT:  # a wall was taken for the ground
            grouping = self._group(scan, up)
            index = ClusterIndex(grouping.clusters)
            any_pose, _ = self._models.survey(index, up_is_known=True)
        return grouping, index, any_pose

    def _threshold(self, scan: Scan, grouping: Grouping, results: Results) -> Results:
        return all_unknown(results) if scan.flattened else thresholded(results, grouping.clusters, self.min_score)


def _plain(value: Any) -> Any:
    """A path or an array, as the settings take it."""
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return np.asarray(value).tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
