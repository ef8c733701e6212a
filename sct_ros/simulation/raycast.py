"""Ray casting from one origin, as a LiDAR needs it.

Since all rays start at one point, no spatial tree is needed: the rays are sorted into a grid of elevation and
azimuth, and each triangle is tested against the cells that it covers. Moving objects thus cost nothing extra.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.compiled import Floats, Floats2D, Floats3D, Integers, kernel

_CELL = math.radians(0.5)
_ROWS = 361  # of elevation, from straight down to straight up
_COLUMNS = 720  # of azimuth


class Hits(NamedTuple):
    triangle: np.ndarray  # (rays,), the index of the triangle that stopped each ray, or -1
    distance: np.ndarray  # (rays,), metres; the maximum range where nothing was hit


def cast(
    rng: Generator, origin: np.ndarray, rays: np.ndarray, triangles: np.ndarray, clear: np.ndarray, max_range: float
) -> Hits:
    """The first triangle that stops each ray.

    Args:
        origin: (3,), metres, in the triangles' frame.
        rays: (rays, 3) unit vectors in the same frame.
        triangles: (triangles, 3 corners, 3), metres. Both sides stop rays.
        clear: (triangles,), the chance that a ray passes through each, as through glass or leaves.
    """
    row = ((np.arcsin(rays[:, 2].clip(-1, 1)) + np.pi / 2) / _CELL).astype(np.int64)
    column = np.floor(np.arctan2(rays[:, 1], rays[:, 0]) / _CELL).astype(np.int64) % _COLUMNS
    cell = row * _COLUMNS + column
    order = np.argsort(cell, kind="stable")
    cell_starts = np.r_[0, np.cumsum(np.bincount(cell, minlength=_ROWS * _COLUMNS))]

    hit_triangle = np.full(len(rays), -1)
    hit_distance = np.full(len(rays), float(max_range))
    chances = rng.random(4099)  # a prime count, so that the kernel's reuse of them leaves no pattern
    _intersect(triangles - origin, clear, chances, rays[order], cell_starts, hit_triangle, hit_distance)
    unsorted = np.empty_like(order)
    unsorted[order] = np.arange(len(order))
    return Hits(hit_triangle[unsorted], hit_distance[unsorted])


@kernel
def _intersect(
    triangles: Floats3D,
    clear: Floats,
    chances: Floats,
    rays: Floats2D,
    cell_starts: Integers,
    hit_triangle: Integers,
    hit_distance: Floats,
) -> None:
    """Fill in the nearest hit of each ray. The origin is at zero, and the rays are sorted by cell."""
    draws = 0
    for index in range(len(triangles)):
        ax, ay, az = triangles[index, 0, 0], triangles[index, 0, 1], triangles[index, 0, 2]
        bx, by, bz = triangles[index, 1, 0], triangles[index, 1, 1], triangles[index, 1, 2]
        cx, cy, cz = triangles[index, 2, 0], triangles[index, 2, 1], triangles[index, 2, 2]

        # The rows: bounds on elevation, from bounds on height and on distance along the ground.
        gap_x = max(min(ax, bx, cx), -max(ax, bx, cx), 0.0)
        gap_y = max(min(ay, by, cy), -max(ay, by, cy), 0.0)
        near = math.sqrt(gap_x * gap_x + gap_y * gap_y)
        far = math.sqrt(max(ax * ax + ay * ay, bx * bx + by * by, cx * cx + cy * cy))
        bottom = min(az, bz, cz)
        top = max(az, bz, cz)
        first_row = int((math.atan2(bottom, near if bottom < 0 else far) + math.pi / 2) / _CELL)
        last_row = int((math.atan2(top, near if top > 0 else far) + math.pi / 2) / _CELL)
        if cell_starts[first_row * _COLUMNS] == cell_starts[(last_row + 1) * _COLUMNS]:
            continue

        # The normals of the three planes through the origin and an edge. A ray that hits lies inside all three.
        ux, uy, uz = by * cz - bz * cy, bz * cx - bx * cz, bx * cy - by * cx
        vx, vy, vz = cy * az - cz * ay, cz * ax - cx * az, cx * ay - cy * ax
        wx, wy, wz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
        volume = ax * ux + ay * uy + az * uz

        # The columns: the corners' azimuths from the first corner's, or all if the triangle is overhead or underfoot.
        first_column = 0
        column_count = _COLUMNS
        to_b = math.atan2(wz, ax * bx + ay * by)
        to_c = math.atan2(-vz, ax * cx + ay * cy)
        if near > 0 or (max(to_b, to_c, 0.0) - min(to_b, to_c, 0.0) < 3 and ax * ax + ay * ay > 0):
            azimuth = math.atan2(ay, ax)
            first_column = math.floor((azimuth + min(to_b, to_c, 0.0)) / _CELL)
            column_count = math.floor((azimuth + max(to_b, to_c, 0.0)) / _CELL) - first_column + 1
            first_column %= _COLUMNS
        end_column = first_column + column_count

        for run in range(2 * first_row, 2 * last_row + 2):  # two runs of cells in each row, as azimuth wraps round
            row_start = run // 2 * _COLUMNS
            start = cell_starts[row_start + (0 if run % 2 else first_column)]
            stop = cell_starts[row_start + (max(end_column - _COLUMNS, 0) if run % 2 else min(end_column, _COLUMNS))]
            for ray in range(start, stop):
                x, y, z = rays[ray, 0], rays[ray, 1], rays[ray, 2]
                u = x * ux + y * uy + z * uz
                v = x * vx + y * vy + z * vz
                w = x * wx + y * wy + z * wz
                if u * volume < 0 or v * volume < 0 or w * volume < 0:
                    continue
                distance = volume / (u + v + w)
                if 0 < distance < hit_distance[ray]:
                    draws += 1
                    if chances[draws % len(chances)] >= clear[index]:
                        hit_distance[ray] = distance
                        hit_triangle[ray] = index
