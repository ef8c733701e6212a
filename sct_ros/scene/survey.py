"""The first look at a scan: which way is up, and what its clusters are. Each depends on the other."""

from typing import NamedTuple

import numpy as np

from sct_ros.results import Results
from sct_ros.scan import Scan
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.ground import find_up
from sct_ros.scene.grouping import Z_UP, Grouped, Grouper, is_raw
from sct_ros.scene.models import Models
from sct_ros.scene.overlap import ClusterIndex
from sct_ros.scene.up import AGREEMENT, UpEstimate, UpFilter

_GROUND_VOTES = 2.0  # what the ground plane of a raw scan counts for
_RECHECK_SCANS = 20  # after so many, the ground is sought in every direction again


class Survey(NamedTuple):
    up: np.ndarray | None  # (3,), of unit length; None while there is too little to tell it from
    grouped: Grouped
    clusters: ClusterIndex
    any_pose: Results | None  # a row for each cluster, if there is an any-pose model
    warnings: tuple[str, ...]


class Surveyor:
    """For one sensor. It estimates up even where that is given, so that it can tell when the given one is wrong."""

    def __init__(self, group: Grouper, models: Models) -> None:
        self._group = group
        self._models = models
        self._found = UpFilter()
        self._scans = 0

    def survey(self, scan: Scan, step: Step | None) -> Survey:
        if step and step.motion is not None:
            self._found.turn(step.motion[:3, :3])
        if is_raw(scan):
            self._found.update(self._from_ground(scan))
        assumed = self._up(scan)
        survey, votes = self._look(scan, assumed)
        self._found.update(votes)

        up = self._up(scan)
        if is_raw(scan) and up is not None and up @ (Z_UP if assumed is None else assumed) < AGREEMENT:
            survey, _ = self._look(scan, up)  # the road users show that a wall was taken for the ground
        return survey._replace(up=up, warnings=self._found.contradiction(self._group.given_up(scan)))

    def _up(self, scan: Scan) -> np.ndarray | None:
        given = self._group.given_up(scan)
        return self._found.direction if given is None else given

    def _from_ground(self, scan: Scan) -> UpEstimate | None:
        self._scans += 1
        near = self._found.direction if self._scans % _RECHECK_SCANS else None
        normal = None if near is None else find_up(scan.points, near)
        if normal is None:
            normal = find_up(scan.points)
        return None if normal is None else UpEstimate(normal, _GROUND_VOTES)

    def _look(self, scan: Scan, up: np.ndarray | None) -> tuple[Survey, UpEstimate | None]:
        """The clusters under one assumption about up, and the up that their road users vote for."""
        grouped = self._group(scan, Z_UP if up is None else up)
        index = ClusterIndex(grouped.grouping.clusters)
        any_pose, votes = self._models.survey(index, up_is_known=up is not None)
        return Survey(up, grouped, index, any_pose, warnings=()), votes
