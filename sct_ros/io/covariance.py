"""The errors to expect of results, as ROS messages hold them."""

import numpy as np

from sct_ros.compiled import kernel
from sct_ros.results import NO_TRUST, ResultRecords, Results

UNKNOWN_VARIANCE = 1e3  # square radians, about each axis of an orientation that is not trusted


def covariances(results: Results) -> np.ndarray:
    """(rows, 36): of x, y, z and the rotations about the frame's fixed axes, as in PoseWithCovariance."""
    return _covariances(results.records)


@kernel
def _covariances(results: ResultRecords) -> np.ndarray:
    covariance = np.zeros((len(results), 6, 6))
    for row, result in enumerate(results):
        about_own_axes = (result.tilt_sigma**2, result.tilt_sigma**2, result.heading_sigma**2)
        for axis in range(3):
            covariance[row, axis, axis] = result.center_sigma**2
            variance = UNKNOWN_VARIANCE if result.trust == NO_TRUST else about_own_axes[axis]
            for i in range(3):
                for j in range(3):
                    covariance[row, 3 + i, 3 + j] += variance * result.rotation[i, axis] * result.rotation[j, axis]
    return covariance.reshape(len(results), 36)
