"""`Scene`: the one path from a scan to objects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import direction
from sct_ros.geometry.segmentation import Segmenter
from sct_ros.results import Results
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.threshold import all_unknown, thresholded
from sct_ros.settings import PipelineSettings
from sct_ros.storage import convert
from sct_ros.tracks import Frame, Tracks


class Scene:
    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self.recognizers = [
            Recognizer.load(model, settings.backend, precision=settings.precision, engines=settings.engines)
            for model in settings.models
        ]
        self.recognizer = self.recognizers[0]
        self.labels = self.recognizer.labels
        self.min_score = settings.min_score
        self._tracks = 0

    @classmethod
    def load(cls, **settings: Any) -> Scene:
        return cls(convert(settings, PipelineSettings, "Scene.load"))

    def __call__(
        self, points: ArrayLike, stamp: float = 0.0, ids: ArrayLike | None = None, pose: ArrayLike | None = None
    ) -> Frame:
        return self.process(Scan.from_arrays(points, ids, stamp, pose))

    def process(self, scan: Scan) -> Frame:
        (frame,) = self.judge_alone([scan])
        if not (self._settings.scene and scan.whole):
            return frame
        rows = np.flatnonzero(frame.results.is_road_user)
        track = self._tracks + np.arange(len(rows))
        self._tracks += len(rows)
        tracks = Tracks(track, frame.results.take(rows), np.zeros((len(rows), 3)), np.ones(len(rows)), [*rows[:, None]])
        return Frame(scan, frame.grouping, frame.results, frame.up, tracks, scan.pose is None)

    def judge_alone(self, scans: Sequence[Scan]) -> list[Frame]:
        """Each cluster's own result, without tracks. Scans with the same up are computed as one batch."""
        ups = [direction(self._settings.up or (0, 0, 1)) if scan.up is None else scan.up for scan in scans]
        groupings = [self._group(scan, up) for scan, up in zip(scans, ups, strict=True)]
        batches: defaultdict[bytes, list[int]] = defaultdict(list)
        for index, up in enumerate(ups):
            batches[up.tobytes()].append(index)
        frames = {}
        for indices in batches.values():
            up = ups[indices[0]]
            many = [groupings[index].clusters for index in indices]
            results = self.recognizer.recognize(Clusters.join(many), up)
            for index, own in zip(indices, results.split(many), strict=True):
                own = self._threshold(scans[index], groupings[index], own)  # noqa: PLW2901
                frames[index] = Frame(scans[index], groupings[index], own, up)
        return [frames[index] for index in range(len(scans))]

    def reset(self) -> None:
        """Forget all that earlier scans gave."""

    def close(self) -> None:
        for recognizer in self.recognizers:
            recognizer.close()

    def _group(self, scan: Scan, up: np.ndarray) -> Grouping:
        if scan.ids is not None:
            return Grouping.by_id(scan.points, scan.ids, self._settings.ignore_ids)
        if not (self._settings.segment and len(scan.points)):
            return Grouping.by_id(scan.points, np.zeros(len(scan.points), np.int32))
        settings = self._settings
        segmenter = Segmenter(settings.sensor_height, settings.cluster_tolerance, settings.min_range)
        return Grouping.by_id(scan.points, segmenter(scan.points.astype(np.float64), up).astype(np.int32))

    def _threshold(self, scan: Scan, grouping: Grouping, results: Results) -> Results:
        return all_unknown(results) if scan.flattened else thresholded(results, grouping.clusters, self.min_score)
