"""A raw scan as its sensor sees it: for each direction, how far the beam went.

Columns and rows are even in cheap stand-ins for azimuth and elevation, and are about 0.3° apart near the horizon.
A pixel that several beams fall into keeps the last, so the image is a fair sample of them, whatever their pattern.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.compiled import Coordinates, Floats, Floats2D, Layout, kernel, subroutine
from sct_ros.geometry.rotations import level_frame
from sct_ros.geometry.vectors import axes_of, column, minus, vector

COLUMNS = 1440
ROWS = 192
RANGE_STEP = 0.02  # metres

_HORIZON = 128  # the row of level beams
_ROWS_PER_SLOPE = 170.0  # near the horizon
_FARTHEST = 600.0  # metres

Pixels = Annotated[np.ndarray, Layout(np.int16, 2)]


class RangeImage(NamedTuple):
    pixels: np.ndarray  # (COLUMNS, ROWS): the distance as seen from above, in `RANGE_STEP`s; 0 without a return
    axes: np.ndarray  # (3, 3): the columns are its level x and y, and up, in the cloud's frame
    sensor: np.ndarray  # (3,), metres, in the cloud's frame

    @classmethod
    def of(cls, points: np.ndarray, sensor: np.ndarray, up: np.ndarray) -> "RangeImage":
        """From a scan's (n, 3) points. `up` is a (3,) unit vector."""
        axes = level_frame(up)
        return cls(_project(points.T, axes, sensor), axes, sensor)


@subroutine
def column_at(x: float, y: float) -> int:
    """Of a level direction. Each side of the square |x| + |y| = 1 is divided evenly."""
    share = y / (abs(x) + abs(y) + 1e-9)
    quarters = share + 1 if x > 0 else 3 - share  # of a turn, from -y
    return min(int(quarters * (COLUMNS / 4)), COLUMNS - 1)


@subroutine
def direction_of(at: int) -> tuple[float, float]:
    """The level unit vector through the middle of a column."""
    quarters = (at + 0.5) * (4 / COLUMNS)
    y = quarters - 1 if quarters < 2 else 3 - quarters
    x = 1 - abs(y) if quarters < 2 else abs(y) - 1
    length = math.sqrt(x * x + y * y)
    return x / length, y / length


@subroutine
def row_at(rise: float, distance: float) -> int:
    """Of a beam that rises so many metres over a level distance. The first and last rows take all that is steeper."""
    return int(min(max(_HORIZON + _ROWS_PER_SLOPE * rise / (distance + abs(rise) + 1e-9), 0.0), ROWS - 1.0))


@kernel
def _project(xyz: Coordinates, frame: Floats2D, sensor: Floats) -> np.ndarray:
    """`RangeImage.pixels`. The first loop has no scattered writes, so the processor takes several points at a time."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = axes_of(frame)
    origin = vector(sensor)
    count = xyz.shape[1]
    places = np.empty(count, np.uint32)
    values = np.empty(count, np.int16)
    for index in range(count):
        a, b, c = minus(column(xyz, index), origin)
        x = xx * a + xy * b + xz * c
        y = yx * a + yy * b + yz * c
        z = zx * a + zy * b + zz * c
        distance = math.sqrt(x * x + y * y)
        places[index] = column_at(x, y) * ROWS + row_at(z, distance)
        values[index] = int(min(distance, _FARTHEST) * (1 / RANGE_STEP))
    pixels = np.zeros(COLUMNS * ROWS, np.int16)
    for index in range(count):
        pixels[min(places[index], COLUMNS * ROWS - 1)] = values[index]
    return pixels.reshape(COLUMNS, ROWS)
