"""Batches of rotations and directions."""

from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.errors import CloudError

Turning = Literal["none", "z", "any"]  # the papers' SO(0) or NR, SO(1), and SO(3) or AR


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scaled to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.sqrt((vectors * vectors).sum(-1, keepdims=True)), 1e-300)


def direction(up: ArrayLike) -> np.ndarray:
    """A user's up vector, checked and scaled to unit length."""
    vector = np.asarray(up, np.float64)
    if vector.shape != (3,) or not np.isfinite(vector).all() or not vector.any():
        raise CloudError(f"up must be three finite numbers that are not all zero, such as (0, 0, 1); got {vector}")
    return unit(vector / np.abs(vector).max())


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """As `np.cross` on rows, whose set-up costs more than a scan's worth of products."""
    after = [1, 2, 0]
    before = [2, 0, 1]
    return a.take(after, -1) * b.take(before, -1) - a.take(before, -1) * b.take(after, -1)


def frame_from(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, 3, 3) rotations with x along `first` and z towards `second`, both (n, 3) (SCT, equations 14 to 16).

    Where the two do not span a plane, the data leave the frame open and any proper one is returned.
    """
    x = unit(first)
    x[~x.any(axis=1), 0] = 1
    y = cross(unit(second), x)
    undecided = (y * y).sum(1) < 1e-14
    if undecided.any():
        y[undecided] = cross(np.eye(3)[np.abs(x[undecided]).argmin(1)], x[undecided])
    y = unit(y)
    return np.stack([x, y, cross(x, y)], axis=2)


def frame_with_up(forward: np.ndarray, up: np.ndarray) -> np.ndarray:
    """(n, 3, 3) rotations with z along `up` and x towards `forward`, both (n, 3)."""
    z, minus_y, x = frame_from(up, forward).transpose(2, 0, 1)
    return np.stack([x, -minus_y, z], axis=2)


def level_frame(up: np.ndarray) -> np.ndarray:
    """A proper rotation whose z is `up`: the identity for (0, 0, 1)."""
    return _level_frame(*up.tolist()).copy()


@lru_cache(maxsize=16)  # a scan asks for the same one many times
def _level_frame(*up: float) -> np.ndarray:
    return frame_with_up(np.array([[1.0, 0, 0]]), np.array([up]))[0]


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


def quaternions(rotations: np.ndarray) -> np.ndarray:
    """Rows of x, y, z, w. SciPy's would first orthogonalise each matrix, which costs more than the messages do."""
    trace = np.einsum("nii->n", rotations)
    products = np.empty((len(rotations), 4, 4))  # 4 q q^T, of which every row is a multiple of q
    products[:, :3, :3] = rotations + rotations.transpose(0, 2, 1) + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = rotations[:, [2, 0, 1], [1, 2, 0]] - rotations[:, [1, 2, 0], [2, 0, 1]]
    products[:, 3, 3] = 1 + trace
    steadiest = np.einsum("nii->ni", products).argmax(1)
    return unit(products[np.arange(len(rotations)), steadiest])


def matrices(quaternions_xyzw: ArrayLike) -> np.ndarray:
    """(..., 3, 3) rotations from (..., 4) quaternions of any length but 0."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternions_xyzw).as_matrix()


def axis_angles(rotations: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(n, 3): degrees between the forward, left and up axes of two batches of (n, 3, 3) rotations."""
    return np.degrees(np.arccos((rotations * truth).sum(1).clip(-1, 1)))
