"""Single vectors and frames inside kernels. They are tuples, which live in registers; arrays would be allocated."""

import math

import numpy as np

from sct_ros.compiled import subroutine

Vector = tuple[float, float, float]
Axes = tuple[Vector, Vector, Vector]  # the columns of a 3x3 matrix: for a rotation, a frame's x, y and z

ZERO = (0.0, 0.0, 0.0)
ABOVE_ALL = (math.inf, math.inf, math.inf)  # where the search for a lowest corner starts
BELOW_ALL = (-math.inf, -math.inf, -math.inf)
IDENTITY = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


@subroutine
def vector(array: np.ndarray) -> Vector:
    """From a (3,) array."""
    return array[0], array[1], array[2]


@subroutine
def column(array: np.ndarray, index: int) -> Vector:
    """From a (3, n) array of either precision: a point of a cloud, or an axis of a rotation."""
    return np.float64(array[0, index]), np.float64(array[1, index]), np.float64(array[2, index])


@subroutine
def axes_of(matrix: np.ndarray) -> Axes:
    return column(matrix, 0), column(matrix, 1), column(matrix, 2)


@subroutine
def store(array: np.ndarray, value: Vector) -> None:
    array[0], array[1], array[2] = value


@subroutine
def store_axes(matrix: np.ndarray, axes: Axes) -> None:
    for index in range(3):
        matrix[0, index], matrix[1, index], matrix[2, index] = axes[index]


@subroutine
def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@subroutine
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@subroutine
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@subroutine
def least(a: Vector, b: Vector) -> Vector:
    return min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2])


@subroutine
def greatest(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2])


@subroutine
def longest(sides: Vector) -> float:
    return max(sides[0], sides[1], sides[2])


@subroutine
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@subroutine
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@subroutine
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@subroutine
def squared_gap(a: Vector, b: Vector) -> float:
    offset = minus(a, b)
    return dot(offset, offset)


@subroutine
def normalized(a: Vector) -> Vector:
    """Of length 1. A zero vector stays zero."""
    return scaled(a, 1 / max(norm(a), 1e-300))


@subroutine
def towards(axis: Vector, side: Vector) -> Vector:
    """`axis`, reversed if it points away from `side`."""
    return scaled(axis, -1.0 if dot(axis, side) < 0 else 1.0)


@subroutine
def along(axes: Axes, a: Vector) -> Vector:
    """The coordinates of `a` in a frame: `a @ matrix`."""
    return dot(a, axes[0]), dot(a, axes[1]), dot(a, axes[2])


@subroutine
def turned(axes: Axes, a: Vector) -> Vector:
    """The reverse of `along`: `matrix @ a`."""
    return plus(plus(scaled(axes[0], a[0]), scaled(axes[1], a[1])), scaled(axes[2], a[2]))


@subroutine
def composed(outer: Axes, inner: Axes) -> Axes:
    """`outer @ inner`."""
    return turned(outer, inner[0]), turned(outer, inner[1]), turned(outer, inner[2])


@subroutine
def transposed(axes: Axes) -> Axes:
    x, y, z = axes
    return (x[0], y[0], z[0]), (x[1], y[1], z[1]), (x[2], y[2], z[2])


@subroutine
def plus_outer(matrix: Axes, a: Vector, weight: float) -> Axes:
    """`matrix + weight * np.outer(a, a)`."""
    x = plus(matrix[0], scaled(a, weight * a[0]))
    y = plus(matrix[1], scaled(a, weight * a[1]))
    z = plus(matrix[2], scaled(a, weight * a[2]))
    return x, y, z


@subroutine
def scaled_axes(matrix: Axes, factor: float) -> Axes:
    return scaled(matrix[0], factor), scaled(matrix[1], factor), scaled(matrix[2], factor)


@subroutine
def axes_from(first: Vector, second: Vector) -> Axes:
    """The frame with x along `first` and z towards `second` (SCT, equations 14 to 16).

    Where the two do not span a plane, the data leave the frame open and any proper one is returned.
    """
    x = normalized(first)
    if dot(x, x) == 0:
        x = IDENTITY[0]
    y = cross(normalized(second), x)
    if dot(y, y) < 1e-14:
        smallest = 0
        for index in (1, 2):
            if abs(x[index]) < abs(x[smallest]):
                smallest = index
        y = cross(IDENTITY[smallest], x)
    y = normalized(y)
    return x, y, cross(x, y)


@subroutine
def axes_with_up(forward: Vector, up: Vector) -> Axes:
    """The frame with z along `up` and x towards `forward`."""
    z, minus_y, x = axes_from(up, forward)
    return x, scaled(minus_y, -1.0), z


@subroutine
def principal_axes(symmetric: Axes) -> tuple[Vector, Axes]:
    """As `np.linalg.eigh` of one matrix, by Jacobi's method: the eigenvalues, rising, and an axis for each."""
    a, b, c = symmetric[0][0], symmetric[1][1], symmetric[2][2]
    ab, bc, ca = symmetric[0][1], symmetric[1][2], symmetric[2][0]
    first, second, third = IDENTITY
    for _ in range(30):
        if abs(ab) > 1e-17 * (abs(a) + abs(b)):  # turn the first two axes so that `ab` becomes 0
            ratio = (b - a) / (2 * ab)
            tan = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
            cos = 1 / math.sqrt(tan * tan + 1)
            a, b = a - tan * ab, b + tan * ab
            ca, bc = cos * (ca - tan * bc), cos * (bc + tan * ca)
            first, second = minus(first, scaled(second, tan)), plus(second, scaled(first, tan))
            first, second = scaled(first, cos), scaled(second, cos)
        # The next two axes take their place.
        a, b, c = b, c, a
        ab, bc, ca = bc, ca, 0.0
        first, second, third = second, third, first
        if ab == 0 and bc == 0:
            break
    for _ in range(2):
        if a > b:
            a, b, first, second = b, a, second, first
        if b > c:
            b, c, second, third = c, b, third, second
    return (a, b, c), (first, second, third)
