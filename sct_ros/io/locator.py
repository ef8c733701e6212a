"""Giving a scan its pose and its up direction from TF."""

from dataclasses import replace

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.io.transforms import TOLERANCE, PoseBuffer
from sct_ros.scan import Scan
from sct_ros.settings import PipelineSettings

DEFAULT_FIXED_FRAME = "odom"
POSE_WAIT = 80_000_000  # nanoseconds for which a scan waits for the transform that follows its stamp


class Locator:
    """Looks up `fixed_frame` and `gravity_frame`. Feed TF messages to `poses`."""

    def __init__(self, settings: PipelineSettings) -> None:
        self.poses = PoseBuffer()
        self._fixed_frame = (settings.fixed_frame or DEFAULT_FIXED_FRAME) if settings.scene else ""
        self._fixed_frame_is_named = bool(settings.fixed_frame)
        self._gravity_frame = settings.gravity_frame
        self._first_scan = True

    @property
    def uses_transforms(self) -> bool:
        return bool(self._fixed_frame or self._gravity_frame)

    def should_wait(self, scan: Scan, waited: int) -> bool:
        """Whether a transform that is still to come may change what `locate` gives, after `waited` nanoseconds."""
        if self._gravity_frame and len(scan.points):
            found = self.poses.lookup(scan.frame_id, self._gravity_frame, scan.stamp)
            if (found is None and waited < TOLERANCE) or (found and not found.final and waited < POSE_WAIT):
                return True
        if not self._fixed_frame or waited >= POSE_WAIT:
            return False
        found = self.poses.lookup(scan.frame_id, self._fixed_frame, scan.stamp)
        if found:
            return not found.final
        # Without any odometry, only the first scan is held up: its transform may be just behind it.
        return self._first_scan or self.poses.connects(scan.frame_id, self._fixed_frame)

    def locate(self, scan: Scan) -> Scan:
        """The scan with all that TF says of it. Raises `CloudError` if `gravity_frame` cannot be looked up."""
        self._first_scan = False
        if self._gravity_frame and len(scan.points):
            scan = replace(scan, up=self._up(scan))
        if not self._fixed_frame:
            return scan
        if found := self.poses.lookup(scan.frame_id, self._fixed_frame, scan.stamp):
            return replace(scan, pose=found.pose)
        if self._fixed_frame_is_named or self.poses.connects(scan.frame_id, self._fixed_frame):
            warning = f"{_no_transform(scan, 'fixed', self._fixed_frame)}, so velocities are relative to the sensor"
            return replace(scan, warnings=(*scan.warnings, warning))
        return scan

    def _up(self, scan: Scan) -> np.ndarray:
        """(3,): the gravity frame's z, in the cloud's frame."""
        found = self.poses.lookup(scan.frame_id, self._gravity_frame, scan.stamp)
        if found is None:
            raise CloudError(f"{_no_transform(scan, 'gravity', self._gravity_frame)}. Publish one, or set up instead.")
        return found.pose[2, :3].copy()


def _no_transform(scan: Scan, role: str, frame: str) -> str:
    return (
        f"no transform from {scan.frame_id!r} to the {role} frame {frame!r} "
        f"within {TOLERANCE / 1e9:g} s of the cloud's stamp"
    )
