"""Whether a group of points can be one object. Points are the columns of a (3, n) array, in metres."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from sct_ros.geometry.coordinates import sample_index, span_and_reach

OBJECT_SPAN = 8.0  # metres; what spans less is never taken for the ground, or for unassigned points
ROOM_SPAN = 4.0  # metres; what spans less is never taken for a scan

_CELL = 1.5  # metres: no segmenter links points that lie farther apart
_USUAL_GAP = 0.6  # metres: few segmenters do, and then not in many places of one cluster
_MOST_CELLS = 48  # along one axis; the cells of a larger group grow
_SCATTERED_PIECES = 4
_GROUND_CELLS = 5  # the side of a filled square, which is wider than a vehicle's side or a wall is tall
_SENSOR_HEIGHT = 4.0  # metres, at most, from the origin to a plane that is taken for the ground
_GROUND_BAND = 0.3  # metres on either side of that plane
_FLOOR_SPREAD = 1.2  # metres: the least standard deviation of a floor's points; a truck's is under 1
_TOUCH = 0.4  # metres: the side of a cell in which two groups touch


def span(xyz: np.ndarray) -> float:
    """The longest side of the bounds."""
    return span_and_reach(xyz, np.arange(xyz.shape[1]))[0] if xyz.size else 0.0


def count_pieces(xyz: np.ndarray, gap: float = _CELL) -> int:
    """Into how many pieces the points fall, with at least `gap` metres between them."""
    occupied = _occupancy(xyz, max(gap, span(xyz) / _MOST_CELLS))
    return int(ndimage.label(occupied, np.ones((3, 3, 3)))[1])


def is_scattered(xyz: np.ndarray) -> bool:
    """Whether the points are a scene or its leftovers, rather than one object. A long wall is one object."""
    if span(xyz) <= OBJECT_SPAN:
        return False
    return count_pieces(xyz) >= _SCATTERED_PIECES or _holds_the_ground(xyz)


def is_whole_scan(xyz: np.ndarray) -> bool:
    """Whether points that come without ids are all that a sensor saw, rather than one cluster of it."""
    if span(xyz) <= ROOM_SPAN:
        return False
    return is_scattered(xyz) or _surrounds_the_sensor(xyz) or count_pieces(xyz, _USUAL_GAP) >= _SCATTERED_PIECES


def stands_on_a_floor(xyz: np.ndarray) -> bool:
    """Whether many points are level with each other, under a sensor whose z is up, and wider than any vehicle."""
    if xyz.shape[1] < 300 or span(xyz) <= ROOM_SPAN:
        return False
    sample = xyz[:, sample_index(xyz.shape[1], 1024)].astype(np.float64)
    level = np.percentile(sample[2], 5)
    floor = sample[:2, np.abs(sample[2] - level) < _GROUND_BAND]
    if not -_SENSOR_HEIGHT < level < 0 or floor.shape[1] < 0.15 * sample.shape[1]:
        return False
    return bool(np.linalg.eigvalsh(np.cov(floor))[0] > _FLOOR_SPREAD**2)


def is_one_piece(xyz: np.ndarray) -> bool:
    """Whether a segmenter could have linked all the points."""
    return count_pieces(xyz, _USUAL_GAP) == 1


def are_interleaved(xyz: np.ndarray, values: np.ndarray) -> bool:
    """Whether the groups that the (n,) `values` make run through each other, as one object's scan lines do."""
    index = sample_index(len(values), 4096)
    groups = np.unique(values[index], return_inverse=True)[1]
    sample = xyz[:, index] - xyz[:, index].min(1, keepdims=True)
    return _are_stacked(sample, groups) or _mostly_touch(sample, groups)


def _are_stacked(xyz: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the middles of groups, which are numbered from 0, lie much closer together than each is large."""
    counts = np.bincount(groups)
    middles = np.stack([np.bincount(groups, axis) / counts for axis in xyz], axis=1)
    radii = np.sqrt(np.bincount(groups, ((xyz.T - middles[groups]) ** 2).sum(1)) / counts)
    to_nearest = cKDTree(middles).query(middles, k=2)[0][:, 1]
    return bool(np.mean(to_nearest < radii) > 0.5)


def _mostly_touch(xyz: np.ndarray, groups: np.ndarray) -> bool:
    cells = np.unique((1, 2**16, 2**32) @ (xyz // _TOUCH).astype(float), return_inverse=True)[1]
    one_group = np.empty(cells.max() + 1, groups.dtype)
    one_group[cells] = groups
    shared = np.bincount(cells, one_group[cells] != groups) > 0
    touching_share = np.bincount(groups, shared[cells]) / np.bincount(groups)
    return bool(np.mean(touching_share) > 0.4)


def _surrounds_the_sensor(xyz: np.ndarray) -> bool:
    """As the scan of a room does: points lie in nearly every direction, seen along z, and several metres off."""
    if xyz.shape[1] < 1000 or not ((xyz[:2].min(1) < -2).all() and (xyz[:2].max(1) > 2).all()):
        return False
    x, y = xyz[:2, sample_index(xyz.shape[1], 1024)]
    sectors = np.floor(np.arctan2(y, x) * 6 / np.pi)
    return len(np.unique(sectors[np.hypot(x, y) > 1.8])) >= 11


def _holds_the_ground(xyz: np.ndarray) -> bool:
    """Whether most points lie on a plane that passes just under the sensor, and fill a wide patch of it."""
    sample = xyz[:, sample_index(xyz.shape[1], 4096)].astype(np.float64)
    near = sample[:, np.einsum("ip,ip->p", sample, sample) < (_CELL * _MOST_CELLS / 2) ** 2]
    if near.shape[1] < _GROUND_CELLS**2:
        return False
    axes = np.linalg.eigh(np.cov(near))[1]  # the first is the normal
    local = axes.T @ near
    level = np.median(local[0])
    patch = local[1:, np.abs(local[0] - level) < _GROUND_BAND]
    if abs(level) > _SENSOR_HEIGHT or patch.shape[1] < 0.7 * near.shape[1]:
        return False
    return bool(ndimage.binary_erosion(_occupancy(patch, _CELL), np.ones((_GROUND_CELLS,) * 2)).any())


def _occupancy(coordinates: np.ndarray, cell: float) -> np.ndarray:
    """A grid over the bounds of (axes, n) coordinates, set where a cell holds a point."""
    cells = ((coordinates - coordinates.min(1, keepdims=True)) / cell).astype(np.intp)
    occupied = np.zeros(cells.max(1) + 1, bool)
    occupied[tuple(cells)] = True
    return occupied
