"""The errors to expect of results, as ROS messages hold them."""

import numpy as np

from sct_ros.results import Results, Trust

UNKNOWN_VARIANCE = 1e3  # square radians, about each axis of an orientation that is not trusted


def covariances(results: Results) -> np.ndarray:
    """(rows, 36): of x, y, z and the rotations about the frame's fixed axes, as in PoseWithCovariance."""
    about_own_axes = np.stack([results.tilt_sigma, results.tilt_sigma, results.heading_sigma], axis=1) ** 2
    about_own_axes[results.trust == Trust.NONE] = UNKNOWN_VARIANCE
    covariance = np.zeros((len(results), 6, 6))
    covariance[:, :3, :3] = results.center_sigma[:, None, None] ** 2 * np.eye(3)
    covariance[:, 3:, 3:] = (results.rotation * about_own_axes[:, None]) @ results.rotation.transpose(0, 2, 1)
    return covariance.reshape(-1, 36)
