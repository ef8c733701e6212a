"""Batches of rotations and directions."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.compiled import Floats, Floats2D, Floats3D, kernel, subroutine
from sct_ros.errors import CloudError
from sct_ros.geometry.vectors import IDENTITY, Axes, axes_from, axes_of, axes_with_up, store_axes, vector

Turning = Literal["none", "z", "any"]  # the papers' SO(0) or NR, SO(1), and SO(3) or AR


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scaled to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-300)


def direction(up: ArrayLike) -> np.ndarray:
    """A user's up vector, checked and scaled to unit length."""
    given = np.asarray(up, np.float64)
    length = math.hypot(*given.tolist()) if given.shape == (3,) else 0
    if not 0 < length < math.inf:
        raise CloudError(f"up must be three finite numbers that are not all zero, such as (0, 0, 1); got {given}")
    return given / length


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As `np.cross` on rows, whose set-up costs more than a mesh's worth of products."""
    after = [1, 2, 0]
    before = [2, 0, 1]
    return a.take(after, -1) * b.take(before, -1) - a.take(before, -1) * b.take(after, -1)


@kernel
def frame_from(first: Floats2D, second: Floats2D) -> np.ndarray:
    """(n, 3, 3) rotations with x along `first` and z towards `second`, both (n, 3)."""
    frames = np.empty((len(first), 3, 3))
    for row in range(len(first)):
        store_axes(frames[row], axes_from(vector(first[row]), vector(second[row])))
    return frames


@kernel
def frame_with_up(forward: Floats2D, up: Floats) -> np.ndarray:
    """(n, 3, 3) rotations with x towards the (n, 3) `forward` and z along the (3,) `up`."""
    frames = np.empty((len(forward), 3, 3))
    for row in range(len(forward)):
        store_axes(frames[row], axes_with_up(vector(forward[row]), vector(up)))
    return frames


def level_frame(up: np.ndarray) -> np.ndarray:
    """A proper rotation whose z is `up`: the identity for (0, 0, 1)."""
    return _level_frame(*up.tolist()).copy()


@lru_cache(maxsize=16)  # a scan asks for the same one many times
def _level_frame(x: float, y: float, z: float) -> np.ndarray:
    return np.array(axes_with_up(IDENTITY[0], (x, y, z))).T + 0.0


def about_z(angles: np.ndarray) -> np.ndarray:
    """(..., 3, 3) rotations by (...) angles in radians."""
    cos = np.cos(angles)
    sin = np.sin(angles)
    zero = np.zeros_like(angles)
    return np.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], axis=-1).reshape(*angles.shape, 3, 3)


def random_turns(rng: np.random.Generator, count: int, turning: Turning) -> np.ndarray:
    """Uniform over the rotations that `turning` allows."""
    if turning == "any":
        return matrices(rng.normal(size=(count, 4)))
    return about_z(rng.uniform(0, 2 * np.pi, count) if turning == "z" else np.zeros(count))


@kernel
def quaternions(rotations: Floats3D) -> np.ndarray:
    """Rows of x, y, z, w. SciPy's would first orthogonalise each matrix, which costs more than the messages do."""
    found = np.empty((len(rotations), 4))
    for row, matrix in enumerate(rotations):
        found[row, 0], found[row, 1], found[row, 2], found[row, 3] = quaternion(axes_of(matrix))
    return found


@subroutine
def quaternion(axes: Axes) -> tuple[float, float, float, float]:
    """Every row of 4 q q^T is a multiple of q. The one with the largest diagonal entry is the steadiest."""
    x, y, z = axes
    products = (
        (1 + x[0] - y[1] - z[2], x[1] + y[0], x[2] + z[0], y[2] - z[1]),
        (x[1] + y[0], 1 - x[0] + y[1] - z[2], y[2] + z[1], z[0] - x[2]),
        (x[2] + z[0], y[2] + z[1], 1 - x[0] - y[1] + z[2], x[1] - y[0]),
        (y[2] - z[1], z[0] - x[2], x[1] - y[0], 1 + x[0] + y[1] + z[2]),
    )
    steadiest = 0
    for index in range(1, 4):
        if products[index][index] > products[steadiest][steadiest]:
            steadiest = index
    a, b, c, d = products[steadiest]
    length = math.sqrt(a * a + b * b + c * c + d * d)
    return a / length, b / length, c / length, d / length


def matrices(quaternions_xyzw: ArrayLike) -> np.ndarray:
    """(..., 3, 3) rotations from (..., 4) quaternions of any length but 0."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternions_xyzw).as_matrix()


def axis_angles(rotations: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n, 3): degrees between the forward, left and up axes of two batches of (n, 3, 3) rotations."""
    return np.degrees(np.arccos((rotations * truth).sum(1).clip(-1, 1)))
