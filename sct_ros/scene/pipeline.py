"""The one path from a message to its results, for the live node, bag replay and files.

decode      io/inputs.py     message bytes -> Cloud
read        io/intake.py     Cloud -> Scan, with its ids, its pose from TF, and bursts put together
judge       scene/scene.py   Scan -> Frame: segment, recognize, threshold, merge and track
encode      io/outputs.py    Frame -> message bytes
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from sct_ros.compiled.loading import load_kernels
from sct_ros.errors import CloudError
from sct_ros.io import outputs, wire  # noqa: F401  # for its kernels
from sct_ros.io.cloud import Cloud, decode_cloud, encode_cloud
from sct_ros.io.intake import Intake
from sct_ros.io.scan import read_scan
from sct_ros.runtime.samples import street_clusters
from sct_ros.scan import Scan
from sct_ros.scene.scene import Scene
from sct_ros.settings import PipelineSettings
from sct_ros.tracks import Frame

_WARM_UP_CLUSTERS = 60


def load_all_kernels() -> None:
    """Those of the whole path. The first time, this compiles them, and a node then finds them on disk."""
    load_kernels()


class Pipeline:
    """An `intake` that reads clouds, and the `scene` that judges them, set up to suit each other."""

    def __init__(self, settings: PipelineSettings) -> None:
        self._settings = settings
        self.scene = Scene(settings)
        self.intake = Intake(settings, needs_metres=self.scene.recognizer.needs_metres)

    def read(self, cloud: Cloud) -> Scan:
        """For a cloud that belongs to no stream, such as a file's. Raises `CloudError` if it must be refused."""
        return read_scan(cloud, self._settings, needs_metres=self.scene.recognizer.needs_metres)

    def judge(self, scans: Sequence[Scan]) -> Iterator[Frame | CloudError]:
        """For each scan in turn, its frame or the reason why it is refused. Single clusters make one batch."""
        for whole, run in groupby(scans, key=lambda scan: scan.whole):
            if whole:
                yield from map(self._judge_one, run)
                continue
            batch = list(run)
            try:
                yield from self.scene.judge_alone(batch)
            except CloudError:  # one of them must not cost the others their answers
                yield from map(self._judge_one, batch)

    def warm_up(self) -> Frame:
        """Judge two simulated scans, so that a real one does not wait for first-use imports and allocations.

        The scene then forgets them, and their track numbers.
        """
        clusters = street_clusters().take(np.arange(_WARM_UP_CLUSTERS))
        columns = dict(zip("xyz", clusters.xyz.astype(np.float32), strict=True))
        ids = clusters.spread(np.arange(len(clusters), dtype=np.int32))
        columns[self._settings.cluster_field or "cluster_id"] = ids
        for stamp in (10**8, 2 * 10**8):
            frame = self.scene.process(self.read(decode_cloud(encode_cloud(wire.header(stamp, ""), columns))))
        self.scene.restart()
        return frame

    def close(self) -> None:
        self.scene.close()

    def _judge_one(self, scan: Scan) -> Frame | CloudError:
        try:
            return self.scene.process(scan) if scan.whole else self.scene.judge_alone([scan])[0]
        except CloudError as error:
            return error
