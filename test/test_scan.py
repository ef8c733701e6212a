"""The arrays that `Scene` takes."""

import numpy as np
import pytest

from sct_ros import SctError
from sct_ros.scan import Scan

MOVED = np.eye(4) + np.eye(4, k=3) * 5


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda car: {"points": car.T}, r"\(n, 3\) array .* its shape is \(3,"),
        (lambda car: {"points": [[1, 2, 3], [4]]}, r"\(n, 3\)"),
        (lambda car: {"points": car * 100}, "cannot be metres"),
        (lambda car: {"points": car + np.float32(5e6)}, "Keep map coordinates in float64"),
        (lambda car: {"ids": [1, 2]}, "one for each point; its shape is"),
        (lambda car: {"ids": ["a"] * len(car)}, "one for each point; its type is"),
        (lambda car: {"stamp": 1_700_000_000_000_000_000}, "in seconds"),
        (lambda car: {"stamp": np.nan}, "in seconds"),
        (lambda car: {"stamp": None}, "in seconds"),
        (lambda car: {"pose": np.eye(3)}, "4x4"),
        (lambda car: {"pose": MOVED.T}, "transposed"),
        (lambda car: {"pose": MOVED * np.nan}, "Give None"),
        (lambda car: {"pose": np.diag([1, -1, 1, 1])}, "mirror"),
    ],
)
def test_wrong_arrays_are_refused_with_the_cause(car, change, reason):
    with pytest.raises(SctError, match=reason):
        Scan.from_arrays(**{"points": car, "ids": None, "stamp": 0, "pose": None} | change(car))


def test_invalid_points_go_with_their_ids_and_the_arrays_are_copied():
    points = np.array([[1, 2, 3], [0, 0, 0], [np.nan, 1, 1], [4, 5, 6]])
    scan = Scan.from_arrays(points, [7, 8, 9, 10], 1.5, MOVED)
    points[:] = 0
    assert (scan.points.tolist(), scan.ids.tolist(), scan.stamp) == ([[1, 2, 3], [4, 5, 6]], [7, 10], 1_500_000_000)
    assert len(Scan.from_arrays([], [], 0, None).points) == 0
