"""Whether a group of points can be one object. Points are the columns of a (3, n) array, in metres."""

import numpy as np
from scipy import ndimage

from sct_ros.geometry.coordinates import sample_index

OBJECT_SPAN = 8.0  # metres; what spans less is never taken for a scan, or for the ground

_CELL = 1.5  # metres: no segmenter links points that lie farther apart
_MOST_CELLS = 48  # along one axis; the cells of a larger group grow
_SCATTERED_PIECES = 4
_GROUND_CELLS = 5  # the side of a filled square, which is wider than a vehicle's side or a wall is tall
_SENSOR_HEIGHT = 4.0  # metres, at most, from the origin to a plane that is taken for the ground
_TOUCH = 0.4  # metres: the side of a cell in which two groups touch


def span(xyz: np.ndarray) -> float:
    """The longest side of the bounds."""
    return float((xyz.max(1).astype(float) - xyz.min(1)).max()) if xyz.size else 0.0


def count_pieces(xyz: np.ndarray) -> int:
    """Into how many pieces the points fall, with gaps between them that no cluster has."""
    occupied = _occupancy(xyz, max(_CELL, span(xyz) / _MOST_CELLS))
    return int(ndimage.label(occupied, np.ones((3, 3, 3)))[1])


def is_scattered(xyz: np.ndarray) -> bool:
    """Whether the points are a scene or its leftovers, rather than one object. A long wall is one object."""
    if span(xyz) <= OBJECT_SPAN:
        return False
    return count_pieces(xyz) >= _SCATTERED_PIECES or _holds_the_ground(xyz)


def surrounds_the_sensor(xyz: np.ndarray) -> bool:
    """As the scan of a room does: points lie in nearly every direction, seen along z, and several metres off."""
    if xyz.shape[1] < 1000 or not ((xyz[:2].min(1) < -2).all() and (xyz[:2].max(1) > 2).all()):
        return False
    x, y = xyz[:2, sample_index(xyz.shape[1], 1024)]
    sectors = np.floor(np.arctan2(y, x) * 6 / np.pi)
    return len(np.unique(sectors[np.hypot(x, y) > 1.8])) >= 11


def are_interleaved(xyz: np.ndarray, values: np.ndarray) -> bool:
    """Whether the groups that the (n,) `values` make run through each other, as one object's scan lines do."""
    index = sample_index(len(values), 4096)
    groups = np.unique(values[index], return_inverse=True)[1]
    corner = xyz[:, index].min(1, keepdims=True)
    cells = np.unique((xyz[:, index] - corner) // _TOUCH, axis=1, return_inverse=True)[1].ravel()
    one_group = np.empty(cells.max() + 1, groups.dtype)
    one_group[cells] = groups
    shared = np.bincount(cells, one_group[cells] != groups) > 0
    touching_share = np.bincount(groups, shared[cells]) / np.bincount(groups)
    return bool(np.mean(touching_share) > 0.4)


def _holds_the_ground(xyz: np.ndarray) -> bool:
    """Whether the points fill a wide patch of a plane that passes just under the sensor."""
    sample = xyz[:, sample_index(xyz.shape[1], 4096)].astype(np.float64)
    near = sample[:, np.einsum("ip,ip->p", sample, sample) < (_CELL * _MOST_CELLS / 2) ** 2]
    if near.shape[1] < _GROUND_CELLS**2:
        return False
    axes = np.linalg.eigh(np.cov(near))[1]  # the first is the normal
    local = axes.T @ near
    level = np.median(local[0])
    patch = local[1:, np.abs(local[0] - level) < 1]
    if abs(level) > _SENSOR_HEIGHT or not patch.size:
        return False
    return bool(ndimage.binary_erosion(_occupancy(patch, _CELL), np.ones((_GROUND_CELLS,) * 2)).any())


def _occupancy(coordinates: np.ndarray, cell: float) -> np.ndarray:
    """A grid over the bounds of (axes, n) coordinates, set where a cell holds a point."""
    cells = ((coordinates - coordinates.min(1, keepdims=True)) / cell).astype(np.intp)
    occupied = np.zeros(cells.max(1) + 1, bool)
    occupied[tuple(cells)] = True
    return occupied
