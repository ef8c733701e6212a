"""`Scene`: the one path from a scan to objects."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.compiled.loading import load_kernels
from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.association import missing
from sct_ros.scene.ego_motion import EgoMotion
from sct_ros.scene.examining import Examined, Examiner
from sct_ros.scene.grouping import Grouper, is_raw
from sct_ros.scene.merging import merge_fragments, second_look
from sct_ros.scene.models import Models
from sct_ros.scene.overlap import crop
from sct_ros.scene.plausibility import in_context
from sct_ros.scene.range_image import RangeImage
from sct_ros.scene.relabel import relabelled
from sct_ros.scene.survey import Survey, Surveyor
from sct_ros.scene.threshold import all_unknown, thresholded, thresholded_tracks
from sct_ros.scene.tracking import Tracker
from sct_ros.scene.up import Z_UP
from sct_ros.scene.verifier import Verify, shipped_verifier
from sct_ros.settings import PipelineSettings
from sct_ros.storage import convert
from sct_ros.tracks import Frame, Tracks

MAX_SENSORS = 16  # frame ids with tracks of their own; the one that was heard least recently gives way


@dataclass
class _Sensor:
    """All that is remembered of one frame id."""

    ego_motion: EgoMotion
    surveyor: Surveyor
    examiner: Examiner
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
        self._worker = ThreadPoolExecutor(1, "sct pieces")
        self._sensors: dict[str, _Sensor] = {}
        self._track_ids = itertools.count(1)
        self.recognizers = self._models.all
        self.recognizer = self._models.chosen
        self.labels = self.recognizer.labels
        self.min_score = settings.min_score
        self.verifier: Verify = shipped_verifier()

    @classmethod
    def load(cls, **settings: Any) -> Scene:
        """The keywords are the node's parameters, such as `model`, `backend`, `segment`, `up` and `min_score`."""
        plain = {name: _plain(value) for name, value in settings.items() if value is not None}
        scene = cls(convert(plain, PipelineSettings, "Scene.load"))
        load_kernels()
        return scene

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
        examined = sensor.examiner.examine(survey, step)
        if revised := sensor.surveyor.revised(scan, survey, examined.votes):
            survey = revised
            examined = sensor.examiner.examine(survey, step=None)

        points = examined.pieces.clusters
        merged = merge_fragments(examined.pieces)
        predicted = sensor.tracker.predict(step, has_pose=scan.pose is not None)
        missed, places = missing(predicted, merged.detections.results)
        crops = crop(points, places)
        detections, found = second_look(merged, crops, examined.judge_likely)
        if survey.up is not None and survey.grouped.sensor is not None:
            detections = self.verifier(detections, RangeImage.of(scan.points, survey.grouped.sensor, survey.up))
        detections = in_context(detections, points, survey.up)
        tracks = sensor.tracker.update(predicted, detections, missed[crops.box_rows], found, survey.up)
        sensor.ego_motion.advance(scan)

        grouping, results, tracks = self._by_cluster(scan, survey, examined, tracks)
        return Frame(
            scan,
            grouping,
            results=self._threshold(scan, grouping, results),
            up=(Z_UP if survey.up is None else survey.up).copy(),
            tracks=thresholded_tracks(tracks, self.min_score),
            relative_velocities=not predicted.over_ground,
            warnings=sensor.surveyor.warnings(scan),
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
        sensor = self._sensors.pop(frame_id, None)
        if sensor is None:
            examiner = Examiner(self._models, self._worker)
            sensor = _Sensor(EgoMotion(), Surveyor(self._group), examiner, Tracker(self._track_ids, self.labels))
        self._sensors[frame_id] = sensor
        if len(self._sensors) > MAX_SENSORS:
            del self._sensors[next(iter(self._sensors))]
        return sensor

    def _by_cluster(
        self, scan: Scan, survey: Survey, examined: Examined, tracks: Tracks
    ) -> tuple[Grouping, Results, Tracks]:
        """The pieces of a raw scan's clusters become clusters themselves; a producer's clusters stay as they came."""
        grouping = survey.grouped.grouping
        clusters = examined.clusters
        pieces = examined.pieces
        if is_raw(scan):
            grouping = pieces.as_grouping(grouping)
            clusters = pieces
        elif pieces.source is not None:
            tracks = replace(tracks, links=np.stack([tracks.links[:, 0], pieces.source[tracks.links[:, 1]]], axis=1))
        results = clusters.results
        if survey.up is not None:
            results = relabelled(results, clusters.clusters, tracks, self.recognizer.manifest.architecture)
        return grouping, results, tracks

    def _threshold(self, scan: Scan, grouping: Grouping, results: Results) -> Results:
        return all_unknown(results) if scan.flattened else thresholded(results, grouping.clusters, self.min_score)


def _plain(value: Any) -> Any:
    """A path or an array, as the settings take it."""
    if isinstance(value, np.ndarray | np.generic | list | tuple):
        return np.asarray(value).tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
