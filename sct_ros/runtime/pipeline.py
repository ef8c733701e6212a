"""The one path from a cloud to its results, for the live node, bag replay and files."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import direction
from sct_ros.io import wire
from sct_ros.io.cloud import Cloud, decode_cloud, encode_cloud
from sct_ros.io.scan import Scan, ScanReader
from sct_ros.io.transforms import Transforms
from sct_ros.results import UNKNOWN_ID, Results, Trust
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.samples import street_clusters
from sct_ros.settings import PipelineSettings


class Job(NamedTuple):
    scan: Scan
    up: np.ndarray


class Pipeline:
    def __init__(self, settings: PipelineSettings) -> None:
        self.reader = ScanReader(settings)
        self.recognizer = Recognizer.load(
            settings.chosen_model, settings.backend, precision=settings.precision, engines=settings.engines
        )
        self.min_score = settings.min_score
        needs_up = self.recognizer.upright or settings.segment
        self.transforms = Transforms(settings.gravity_frame) if settings.gravity_frame and needs_up else None
        self._up = direction(settings.up or (0, 0, 1))

    def read(self, cloud: Cloud) -> Job:
        """Raises `CloudError` for a cloud that must be refused."""
        up = self.transforms.up(cloud.header) if self.transforms and cloud.count else self._up
        return Job(self.reader(cloud, up), up)

    def run(self, jobs: Sequence[Job]) -> list[Results]:
        """Each job's own results. Jobs with the same up are computed as one batch."""
        batches: defaultdict[bytes, list[int]] = defaultdict(list)
        for index, job in enumerate(jobs):
            batches[job.up.tobytes()].append(index)
        answers = {}
        for indices in batches.values():
            scans = [jobs[index].scan for index in indices]
            results = self.recognizer.recognize(Clusters.join([scan.clusters for scan in scans]), jobs[indices[0]].up)
            row = point = 0
            for index, scan in zip(indices, scans, strict=True):
                rows, points = slice(row, row + len(scan.clusters)), slice(point, point + scan.clusters.xyz.shape[1])
                answers[index] = self.doubted(scan.clusters, results.take(rows, points), scan.flattened)
                row, point = rows.stop, points.stop
        return [answers[index] for index in range(len(jobs))]

    def __call__(self, cloud: Cloud) -> tuple[Scan, Results]:
        job = self.read(cloud)
        return job.scan, self.run([job])[0]

    def rehearse(self) -> tuple[Scan, Results]:
        """Answer a simulated scan, so that a real one does not wait for first-use imports and allocations."""
        clusters = street_clusters().take(np.arange(60))
        columns = dict(zip("xyz", clusters.xyz, strict=True)) | {"id": clusters.spread(np.arange(60, dtype=np.int32))}
        scan = ScanReader(PipelineSettings())(decode_cloud(encode_cloud(wire.header(0, ""), columns)))
        return scan, self.recognizer.recognize(scan.clusters)

    def doubted(self, clusters: Clusters, results: Results, flattened: bool = False) -> Results:
        """Make unknown what scores too low, or has lost its heights."""
        if flattened:
            results.score[:], results.trust[:] = 0, Trust.NONE
        doubted = (results.score < self.min_score) | flattened
        results.class_id[doubted] = UNKNOWN_ID
        if results.parts is not None and doubted.any():
            results.parts[clusters.spread(doubted)] = 0
        return results
