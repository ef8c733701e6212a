"""What a scan shows of the ground and the sensor, for the models that read them."""

import numpy as np

from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.scene.grouping import Grouped


def viewpoint_of(grouped: Grouped, up: np.ndarray | None) -> Viewpoint | None:
    if up is None or grouped.height is None:
        return None
    return Viewpoint.from_heights(grouped.grouping.clusters, grouped.height, up, grouped.sensor)
