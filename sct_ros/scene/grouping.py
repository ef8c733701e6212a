"""From a scan to its clusters: by the producer's ids, or by segmenting a raw scan. It needs no model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import direction
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.ground import find_up
from sct_ros.scene.segmentation import Segmenter
from sct_ros.scene.up import Z_UP
from sct_ros.settings import PipelineSettings


def is_raw(scan: Scan) -> bool:
    return scan.whole and scan.ids is None and len(scan.points) > 0


class Grouped(NamedTuple):
    """A scan's clusters, with what else a raw scan has shown."""

    grouping: Grouping
    height: np.ndarray | None = None  # (points,): metres above the ground, for the points of the clusters
    sensor: np.ndarray | None = None  # (3,), metres, in the cloud's frame
    normal: np.ndarray | None = None  # (3,), of unit length: of the ground's plane


class Grouper:
    def __init__(self, settings: PipelineSettings) -> None:
        self._ignored_ids = settings.ignore_ids
        self._set_up = direction(settings.up) if settings.up else None
        self._segmenter = Segmenter(
            settings.sensor_height or None, settings.cluster_tolerance or None, settings.min_range or None
        )

    def given_up(self, scan: Scan) -> np.ndarray | None:
        """The up direction from the settings or from TF, if there is one."""
        return self._set_up if scan.up is None else scan.up

    def __call__(self, scan: Scan, up: np.ndarray) -> Grouped:
        """Only a raw scan needs `up`."""
        if scan.ids is not None:
            return Grouped(Grouping.by_id(scan.points, scan.ids, self._ignored_ids, trusted=scan.trusted_ids))
        if not is_raw(scan):
            zeros = np.zeros(len(scan.points), np.int32)  # all is one cluster, unless there is nothing
            return Grouped(Grouping.by_row(scan.points, zeros, ids=zeros[:1], point_ids=zeros))
        segmentation = self._segmenter(scan.points, up)
        ids = np.arange(segmentation.ids.max() + 1, dtype=np.int32)
        grouping = Grouping.by_row(scan.points, segmentation.ids, ids, point_ids=segmentation.ids)
        grouping = replace(grouping, ground=segmentation.ground, body=segmentation.body)
        return Grouped(grouping, segmentation.height.take(grouping.members), segmentation.sensor, segmentation.normal)

    def alone(self, scan: Scan) -> tuple[Grouping, np.ndarray]:
        """The clusters and the up direction of a scan that is taken without those before it."""
        up = self.given_up(scan)
        if up is None and is_raw(scan):
            up = find_up(scan.points)
        up = Z_UP if up is None else up
        return self(scan, up).grouping, up
