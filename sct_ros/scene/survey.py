"""The first look at a scan: which way is up, and what its clusters are. Each depends on the other."""

import math
from typing import NamedTuple

import numpy as np

from sct_ros.scan import Scan
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.ground import find_up
from sct_ros.scene.grouping import Grouped, Grouper, is_raw
from sct_ros.scene.up import AGREEMENT, Z_UP, UpEstimate, UpFilter

_GROUND_VOTES = 2.0  # what the ground plane of a raw scan counts for
_RECHECK_SCANS = 20  # after so many, the ground is sought in every direction again
_CLOSE_ENOUGH = math.cos(math.radians(5))  # if a scan's votes move up by less, only the next scan follows them


class Survey(NamedTuple):
    up: np.ndarray | None  # (3,), of unit length; None while there is too little to tell it from
    grouped: Grouped


class Surveyor:
    """For one sensor. It estimates up even where that is given, so that it can tell when the given one is wrong."""

    def __init__(self, group: Grouper) -> None:
        self._group = group
        self._found = UpFilter()
        self._scans = 0

    def survey(self, scan: Scan, step: Step | None) -> Survey:
        """From the earlier scans, and from the ground of a raw scan."""
        if step and step.motion is not None:
            self._found.turn(step.motion[:3, :3])
        grouped = self._segment(scan) if is_raw(scan) else self._group(scan, Z_UP)
        return Survey(self._up(scan), grouped)

    def revised(self, scan: Scan, survey: Survey, votes: UpEstimate | None) -> Survey | None:
        """Count the `votes` of the scan's road users. Gives a new survey if they show that its up was wrong."""
        self._found.update(votes)
        up = self._up(scan)
        if up is None or (survey.up is not None and up @ survey.up > _CLOSE_ENOUGH):
            return None
        if is_raw(scan) and up @ (Z_UP if survey.up is None else survey.up) < AGREEMENT:
            return Survey(up, self._group(scan, up))  # a wall was taken for the ground
        return Survey(up, survey.grouped)

    def warnings(self, scan: Scan) -> tuple[str, ...]:
        return self._found.contradiction(self._group.given_up(scan))

    def _up(self, scan: Scan) -> np.ndarray | None:
        given = self._group.given_up(scan)
        return self._found.direction if given is None else given

    def _segment(self, scan: Scan) -> Grouped:
        """A raw scan's clusters. Its ground counts towards up, and is usually where the last scan's was."""
        self._scans += 1
        found = self._found.direction
        up = self._up(scan)
        if found is not None and up is not None and up @ found > AGREEMENT and self._scans % _RECHECK_SCANS:
            grouped = self._group(scan, up)
            if grouped.normal is not None:
                self._found.update(UpEstimate(grouped.normal, _GROUND_VOTES))
                return grouped
        normal = find_up(scan.points)
        if normal is not None:
            self._found.update(UpEstimate(normal, _GROUND_VOTES))
        up = self._up(scan)
        return self._group(scan, Z_UP if up is None else up)
