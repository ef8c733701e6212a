"""`Scene`: the one path from a scan to objects."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.ego_motion import EgoMotion
from sct_ros.scene.grouping import Z_UP, Grouper, is_raw
from sct_ros.scene.merging import Judge, merge_fragments, search
from sct_ros.scene.models import Models
from sct_ros.scene.plausibility import in_context
from sct_ros.scene.relabel import relabelled
from sct_ros.scene.splitting import split
from sct_ros.scene.survey import Survey, Surveyor
from sct_ros.scene.threshold import all_unknown, thresholded, thresholded_tracks
from sct_ros.scene.tracking import Tracker
from sct_ros.scene.viewpoint import viewpoint_of
from sct_ros.settings import PipelineSettings
from sct_ros.storage import convert
from sct_ros.tracks import Frame, Tracks

MAX_SENSORS = 16  # frame ids with tracks of their own; the one that was heard least recently gives way


@dataclass
class _Sensor:
    """All that is remembered of one frame id."""

    ego_motion: EgoMotion
    surveyor: Surveyor
    tracker: Tracker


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
        survey = sensor.surveyor.survey(scan, step)
        viewpoint = viewpoint_of(survey.grouped, survey.up)
        judge = partial(self._models.judge_level, up=survey.up, viewpoint=viewpoint)
        clusters = self._models.judge(survey.clusters, survey.up, survey.any_pose, viewpoint)
        pieces = _separated(clusters, survey, judge)
        detections = merge_fragments(pieces.index, pieces.results, pieces.overturned, judge)
        detections = in_context(detections, pieces.index, survey.up)
        has_pose = scan.pose is not None
        tracks = sensor.tracker.update(detections, step, has_pose, survey.up, partial(search, pieces.index, judge))
        sensor.ego_motion.advance(scan)
        frame = self._frame(scan, survey, clusters, pieces, tracks)
        return replace(frame, relative_velocities=not sensor.tracker.over_ground)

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
        sensor = self._sensors.pop(frame_id, None)
        if sensor is None:
            sensor = _Sensor(EgoMotion(), Surveyor(self._group, self._models), Tracker(self._track_ids))
        self._sensors[frame_id] = sensor
        if len(self._sensors) > MAX_SENSORS:
            del self._sensors[next(iter(self._sensors))]
        return sensor

    def _frame(self, scan: Scan, survey: Survey, clusters: Candidates, pieces: Candidates, tracks: Tracks) -> Frame:
        """The pieces of a raw scan's clusters become clusters themselves; a producer's clusters stay as they came."""
        grouping = survey.grouped.grouping
        if is_raw(scan):
            grouping = pieces.as_grouping(grouping)
            clusters = pieces
        elif pieces is not clusters:
            tracks = replace(tracks, cluster_rows=[np.unique(pieces.source[rows]) for rows in tracks.cluster_rows])
        results = clusters.results
        if survey.up is not None:
            results = relabelled(results, clusters.index, tracks, self.recognizer.manifest.architecture)
        return Frame(
            scan,
            grouping,
            results=self._threshold(scan, grouping, results),
            up=(Z_UP if survey.up is None else survey.up).copy(),
            tracks=thresholded_tracks(tracks, self.min_score),
            warnings=survey.warnings,
        )

    def _threshold(self, scan: Scan, grouping: Grouping, results: Results) -> Results:
        return all_unknown(results) if scan.flattened else thresholded(results, grouping.clusters, self.min_score)


def _separated(clusters: Candidates, survey: Survey, judge: Judge) -> Candidates:
    """With the road users cut out that share a cluster with something else."""
    if survey.up is None or not len(clusters.results):
        return clusters
    height = survey.grouped.height
    cut = split(clusters.index.clusters, clusters.results, survey.up, lambda pieces: judge(pieces.clusters), height)
    return clusters.with_split(cut)


def _plain(value: Any) -> Any:
    """A path or an array, as the settings take it."""
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return np.asarray(value).tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
