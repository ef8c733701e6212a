"""The height of the ground from place to place: slopes, kerbs and banks on top of its plane."""

from typing import NamedTuple

import numpy as np

from sct_ros.compiled import Indices, Integers, Mask2D, Singles, Singles2D, kernel, subroutine
from sct_ros.geometry.cells import components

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

# The sides, in cells, of the windows over which the ground is averaged.
_NEARBY = np.array([9])
_NEAR_TO_FAR = np.array([3, 9, 27])


class _Grid(NamedTuple):
    """Cells that just hold all the points."""

    cell: np.ndarray  # (n,): each point's flat index
    lowest: np.ndarray  # (rows, columns) float32, metres: the lowest point of each cell, or inf


def height_above_ground(xyz: np.ndarray, sensor_height: float) -> np.ndarray:
    """Metres above the local ground, (n,), for (3, n) points. Their z and the sensor's are above the ground's plane."""
    grid = _Grid(*_grid(xyz))
    surface = _surface(grid.lowest, _flat_cells(xyz[2], *grid), sensor_height)
    return _above(xyz[2], grid.cell, surface)


def height_without_ground(xyz: np.ndarray) -> np.ndarray:
    """The same for level points about the origin, from which the ground was taken: it lies under the lowest nearby."""
    grid = _Grid(*_grid(xyz))
    return _above(xyz[2], grid.cell, _lowest_around(grid.lowest) - np.float32(_STEP))


def _surface(lowest: np.ndarray, flat: np.ndarray, sensor_height: float) -> np.ndarray:
    """The ground's height under the points, from each cell's lowest point and whether nothing stands in it."""
    near_points = _lowest_around(lowest) < np.inf
    lowest = _without_reflections(lowest, flat)
    gentle = flat & (lowest <= _lowest_around(lowest) + np.float32(_STEEP * _CELL)) & (lowest < np.inf)
    seen = _seen_ground(lowest, gentle, _eroded(lowest), sensor_height)
    return _in_middle_of_cells(lowest, seen, _interpolate(lowest, seen, near_points, _NEAR_TO_FAR))


def _without_reflections(lowest: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """Empty the cells whose lowest point is far under the ground around: wet roads and cars mirror the beams."""
    around = flat & (lowest < _ROUGH)
    low = lowest < _ROUGH - _PIT
    reflection = low & (lowest < _interpolate(lowest, around, low, _NEARBY) - _PIT)
    if (reflection & around).any():  # the deepest have hidden the others
        reflection = low & (lowest < _interpolate(lowest, around & ~reflection, low, _NEARBY) - _PIT)
    return np.where(reflection, np.float32(np.inf), lowest)


@subroutine
def _indices(coordinates: np.ndarray) -> tuple[np.ndarray, int]:
    """Along one axis: each point's cell, from the first that holds any; and how many cells that takes."""
    reach = np.float32(_REACH)
    indices = np.empty(len(coordinates), np.int32)
    for point in range(len(indices)):
        indices[point] = np.int32((min(max(coordinates[point], -reach), reach) + reach) * np.float32(1 / _CELL))
    first = last = indices[0] if len(indices) else np.int32(0)
    for point in range(len(indices)):
        first = min(first, indices[point])
        last = max(last, indices[point])
    for point in range(len(indices)):
        indices[point] -= first
    return indices, int(last - first + 1)


@kernel
def _grid(xyz: Singles2D) -> tuple[np.ndarray, np.ndarray]:
    """The fields of a `_Grid`, for (3, n) finite points."""
    row, rows = _indices(xyz[0])
    column, columns = _indices(xyz[1])
    cell = np.empty(len(row), np.uint32)
    for point in range(len(cell)):
        cell[point] = row[point] * columns + column[point]
    lowest = np.full(rows * columns, np.inf, np.float32)
    z = xyz[2]
    for point in range(len(cell)):
        lowest[cell[point]] = min(lowest[cell[point]], z[point])
    return cell, lowest.reshape(rows, columns)


@kernel
def _flat_cells(z: Singles, cell: Indices, lowest: Singles2D) -> np.ndarray:
    """Which cells have points, but nothing that stands in them."""
    lowest_by_cell = lowest.reshape(lowest.size)
    flat = np.empty(lowest.size, np.bool_)
    for index in range(lowest.size):
        flat[index] = lowest_by_cell[index] < np.inf
    for index in range(len(z)):
        if _ROUGH < z[index] - lowest_by_cell[cell[index]] < _HEADROOM:
            flat[cell[index]] = False
    return flat.reshape(lowest.shape)


@kernel
def _above(z: Singles, cell: Indices, surface: Singles2D) -> np.ndarray:
    by_cell = surface.reshape(surface.size)
    height = np.empty(len(z), np.float32)
    for index in range(len(z)):
        height[index] = z[index] - by_cell[cell[index]]
    return height


@kernel
def _lowest_around(heights: Singles2D) -> np.ndarray:
    """The least of each cell and its eight neighbours."""
    rows, columns = heights.shape
    around = np.empty((rows, columns), np.float32)
    of_three = np.full(columns + 2, np.inf, np.float32)
    for row in range(rows):
        before = max(row - 1, 0)
        after = min(row + 1, rows - 1)
        for column in range(columns):
            of_three[column + 1] = min(heights[before, column], heights[row, column], heights[after, column])
        for column in range(columns):
            around[row, column] = min(of_three[column], of_three[column + 1], of_three[column + 2])
    return around


@kernel
def _eroded(heights: Singles2D) -> np.ndarray:
    """The highest surface that lies under all the heights and rises by at most `_SLOPE` along each axis."""
    rise = np.float32(_SLOPE * _CELL)
    eroded = heights.copy()
    rows, columns = heights.shape
    for row in range(1, rows):
        for column in range(columns):
            eroded[row, column] = min(eroded[row, column], eroded[row - 1, column] + rise)
    for row in range(rows - 1, 0, -1):
        for column in range(columns):
            eroded[row - 1, column] = min(eroded[row - 1, column], eroded[row, column] + rise)
    for column in range(1, columns):
        for row in range(rows):
            eroded[row, column] = min(eroded[row, column], eroded[row, column - 1] + rise)
    for column in range(columns - 1, 0, -1):
        for row in range(rows):
            eroded[row, column - 1] = min(eroded[row, column - 1], eroded[row, column] + rise)
    return eroded


@kernel
def _seen_ground(lowest: Singles2D, gentle: Mask2D, eroded: Singles2D, sensor_height: float) -> np.ndarray:
    """The `gentle` cells whose region of such cells has enough low ones, or is a deck."""
    rows, columns = lowest.shape
    number = np.full((rows + 1, columns + 2), -1, np.int32)  # of each gentle cell, with a margin
    places = np.empty((lowest.size, 2), np.int32)
    links = np.empty((4 * lowest.size, 2), np.uint32)
    count = link_count = 0
    for row in range(rows):
        for column in range(columns):
            if gentle[row, column]:
                number[row + 1, column + 1] = count
                places[count, 0] = row
                places[count, 1] = column
                for down, right in ((0, 0), (0, 1), (0, 2), (1, 0)):  # the neighbours that came before it
                    links[link_count, 0] = count
                    neighbour = number[row + down, column + right]
                    links[link_count, 1] = max(neighbour, 0)
                    link_count += neighbour >= 0
                count += 1
    region, region_count = components(links[:link_count], count)

    low_cells = np.zeros(region_count, np.int64)
    # A road on a bridge or a dyke stands high over the land beside it, but is far larger than any vehicle's roof.
    deck_cells = np.zeros(region_count, np.int64)
    for index in range(count):
        place = places[index, 0], places[index, 1]
        low_cells[region[index]] += abs(lowest[place]) < _STEP or lowest[place] <= eroded[place] + _STEP
        deck_cells[region[index]] += lowest[place] < sensor_height - _ROUGH
    seen = np.zeros((rows, columns), np.bool_)
    for index in range(count):
        is_ground = low_cells[region[index]] >= _MIN_CELLS or deck_cells[region[index]] >= _DECK_CELLS
        seen[places[index, 0], places[index, 1]] = is_ground
    return seen


@kernel
def _interpolate(heights: Singles2D, known: Mask2D, wanted: Mask2D, windows: Integers) -> np.ndarray:
    """In the `wanted` cells: the mean of the known heights, mostly in the smallest window that has any; or 0."""
    rows, columns = heights.shape
    # Summed-area tables: of the known heights, and of the known cells, above and to the left of each corner.
    sums = np.zeros((rows + 1, columns + 1), np.float64)
    counts = np.zeros((rows + 1, columns + 1), np.int32)
    for row in range(rows):
        row_sum = 0.0
        row_count = 0
        for column in range(columns):
            if known[row, column]:
                row_sum += heights[row, column]
                row_count += 1
            sums[row + 1, column + 1] = sums[row, column + 1] + row_sum
            counts[row + 1, column + 1] = counts[row, column + 1] + row_count

    mean = np.zeros((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            if not wanted[row, column]:
                continue
            total = weight = 0.0
            for side in windows:
                top, bottom = max(row - side // 2, 0), min(row + side // 2 + 1, rows)
                left, right = max(column - side // 2, 0), min(column + side // 2 + 1, columns)
                share = 1 / side**3
                total += share * (sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left])
                weight += share * (
                    counts[bottom, right] - counts[top, right] - counts[bottom, left] + counts[top, left]
                )
            mean[row, column] = total / (weight + 1e-5)
    return mean


@kernel
def _in_middle_of_cells(lowest: Singles2D, seen: Mask2D, surface: Singles2D) -> np.ndarray:
    """The ground at each cell's lowest corner, raised to about its middle on a slope that is more than a kerb."""
    rows, columns = lowest.shape
    middle = np.empty((rows, columns), np.float32)
    for row in range(rows):
        before = surface[max(row - 1, 0)]
        after = surface[min(row + 1, rows - 1)]
        for column in range(columns):
            along_x = abs(after[column] - before[column]) / 2
            along_y = abs(surface[row, min(column + 1, columns - 1)] - surface[row, max(column - 1, 0)]) / 2
            half_rise = min(max(along_x + along_y - _STEP, 0.0), _STEEP * _CELL) / 2
            is_ground = seen[row, column] | (lowest[row, column] < surface[row, column] + _STEP)
            middle[row, column] = (lowest[row, column] if is_ground else surface[row, column]) + half_rise
    return middle
