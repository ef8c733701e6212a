"""Whole clouds in a frame of their own, in float32. Map coordinates lose their offset before they lose precision."""

import numpy as np

from sct_ros.compiled import Coordinates, Floats, Floats2D, kernel
from sct_ros.geometry.vectors import along, axes_of, column, dot, minus, vector


@kernel
def in_frame(xyz: Coordinates, frame: Floats2D, frame_origin: Floats, reach: float) -> tuple[np.ndarray, np.ndarray]:
    """(3, n) points along the columns of `frame`, and whether each is finite and within `reach` of its origin.

    The others are put at the origin.
    """
    axes = axes_of(frame)
    origin = vector(frame_origin)
    local = np.empty(xyz.shape, np.float32)
    usable = np.empty(xyz.shape[1], np.bool_)
    for index in range(xyz.shape[1]):
        x, y, z = point = along(axes, minus(column(xyz, index), origin))
        is_usable = dot(point, point) < reach * reach
        usable[index] = is_usable
        local[0, index] = x if is_usable else 0.0
        local[1, index] = y if is_usable else 0.0
        local[2, index] = z if is_usable else 0.0
    return local, usable
