"""The height of the ground from place to place: slopes, kerbs and banks on top of its plane."""

import numpy as np
from scipy.ndimage import label, minimum_filter, uniform_filter

_CELL = 1.0  # metres
_REACH = 100.0  # metres along x and y; farther points share the cells at the edge
_SLOPE = 0.15  # the steepest rise over a stretch where no ground was seen
_STEEP = 0.3  # the steepest rise of ground that is seen without a break
_STEP = 0.12  # metres that the ground may rise at once, on top of the slope
_ROUGH = 0.3  # metres above a cell's lowest point, from which a point shows that something stands there
_HEADROOM = 2.0  # metres above a cell's lowest point, from which a point is a roof or a tree's crown
_MIN_CELLS = 8  # of a stretch of ground; a lone scan line across a car has fewer
_DECK_CELLS = 60  # of a stretch that is ground even if it stands high
_PIT = 0.5  # metres under the ground around it, from which a point is a reflection


def height_above_ground(xyz: np.ndarray, sensor_height: float) -> np.ndarray:
    """Metres above the local ground, (n,), for (3, n) points. Their z and the sensor's are above the ground's plane."""
    cell, shape = _cells(xyz[:2])
    z = xyz[2]
    lowest = np.full(shape[0] * shape[1], np.inf, np.float32)
    np.minimum.at(lowest, cell, z)
    rise = z - lowest[cell]
    flat = np.isfinite(lowest)
    flat[cell[(rise > _ROUGH) & (rise < _HEADROOM)]] = False
    return z - _surface(lowest.reshape(shape), flat.reshape(shape), sensor_height).ravel()[cell]


def height_without_ground(xyz: np.ndarray) -> np.ndarray:
    """The same for (3, n) level points from which a segmenter has taken the ground: it lies under the lowest nearby."""
    if not xyz.size:
        return np.empty(0)
    cell, shape = _cells(xyz[:2] - np.median(xyz[:2, ::50], axis=1, keepdims=True))
    lowest = np.full(shape[0] * shape[1], np.inf)
    np.minimum.at(lowest, cell, xyz[2])
    return xyz[2] - minimum_filter(lowest.reshape(shape), 3).ravel()[cell] + _STEP


def _cells(xy: np.ndarray) -> tuple[np.ndarray, tuple[int, int]]:
    """Each point's flat index in a grid that just holds them all, and the grid's shape."""
    index = ((xy.clip(-_REACH, _REACH) + _REACH) / _CELL).astype(np.int32)
    index -= index.min(axis=1, keepdims=True)
    rows, columns = (index.max(axis=1) + 1).tolist()
    return (index[0] * columns + index[1]).astype(np.intp), (rows, columns)


def _surface(lowest: np.ndarray, flat: np.ndarray, sensor_height: float) -> np.ndarray:
    """The ground's height in every cell, from each cell's lowest point and whether nothing stands in it."""
    lowest = _without_reflections(lowest, flat)
    flat = flat & np.isfinite(lowest)
    gentle = flat & (lowest <= minimum_filter(lowest, 3) + _STEEP * _CELL)
    region, _ = label(gentle, structure=np.ones((3, 3)))
    low = (np.abs(lowest) < _STEP) | (lowest <= _erode(lowest, _SLOPE) + _STEP)
    # A road on a bridge or a dyke stands high over the land beside it, but is far larger than any vehicle's roof.
    deck = _cells_in_region(region, gentle & (lowest < sensor_height - _ROUGH)) >= _DECK_CELLS
    seen = deck | (_cells_in_region(region, gentle & low) >= _MIN_CELLS)
    surface = _interpolate(lowest, seen, (3, 9, 27))
    corner = np.where(seen | (lowest < surface + _STEP), lowest, surface)
    return corner + _half_rise(surface)


def _half_rise(surface: np.ndarray) -> np.ndarray:
    """About the metres from each cell's lowest corner up to its middle, on a slope that is more than a kerb."""
    padded = np.pad(surface, 1, mode="edge")
    along_x = np.abs(padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    along_y = np.abs(padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
    return np.clip(along_x + along_y - _STEP, 0, _STEEP * _CELL) / 2


def _without_reflections(lowest: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Empty the cells whose lowest point is far under the ground around: wet roads and cars mirror the beams."""
    around = flat & (lowest < _ROUGH)
    reflection = lowest < _interpolate(lowest, around, (9,)) - _PIT
    if (reflection & around).any():  # the deepest have hidden the others
        reflection = lowest < _interpolate(lowest, around & ~reflection, (9,)) - _PIT
    return np.where(reflection, np.float32(np.inf), lowest)


def _cells_in_region(region: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each cell, how many chosen cells its region has."""
    return np.bincount(region[chosen], minlength=region.max() + 1)[region]


def _erode(heights: np.ndarray, slope: float) -> np.ndarray:
    """The highest surface that lies under all the heights and rises by at most `slope` along each axis."""
    for _ in range(2):
        ramp = np.arange(len(heights), dtype=np.float32)[:, None] * np.float32(slope * _CELL)
        forward = np.minimum.accumulate(heights - ramp) + ramp
        backward = np.minimum.accumulate((heights + ramp)[::-1])[::-1] - ramp
        heights = np.minimum(forward, backward).T
    return heights


def _interpolate(heights: np.ndarray, known: np.ndarray, windows: tuple[int, ...]) -> np.ndarray:
    """The mean of the known heights around each cell, mostly from the smallest window that has any; else 0."""
    terms = np.stack([np.where(known, heights, np.float32(0)), known.astype(np.float32)])
    total, weight = np.sum([uniform_filter(terms, (1, size, size), mode="constant") / size for size in windows], axis=0)
    return total / (weight + 1e-5)
