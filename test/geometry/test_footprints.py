import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.footprints import footprints
from sct_ros.geometry.rotations import random_turns

UP = np.array([0.0, 0, 1])


def wall(*corners, height=2.0):
    """Points 0.1 m apart on a wall through the (x, y) corners."""
    ends = np.array(corners, float)
    along = [np.linspace(a, b, 1 + int(10 * np.linalg.norm(b - a))) for a, b in zip(ends[:-1], ends[1:], strict=True)]
    xy = np.concatenate(along)
    return np.concatenate([np.column_stack([xy, np.full(len(xy), z)]) for z in (0, height)])


def edges(found):
    return np.roll(found.corners, -1, axis=1) - found.corners


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def holds(found, points):
    """(footprints, points)."""
    local = (np.asarray(points)[None] - found.center[:, None]) @ found.axes
    left_of_edge = cross(edges(found)[:, :, None], local[:, None, :, :2] - found.corners[:, :, None]) >= 0
    return left_of_edge.all(1) & (np.abs(local[..., 2]) <= found.height[:, None] / 2)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([0, 5e6]))
def test_footprints_are_convex_hold_every_point_and_little_else(seed, offset):
    rng = np.random.default_rng(seed)
    shapes = [
        wall(*rng.uniform(-8, 8, (3, 2))),
        rng.normal(size=(200, 3)) * rng.uniform(0, 3, 3),
        rng.uniform(-20, 20, (rng.integers(1, 6), 3)),
        np.ones((3, 3)),
    ]
    turn = random_turns(rng, 1, "any")[0]
    shapes = [points @ turn.T + offset for points in shapes]
    found = footprints(Clusters.pack(shapes), turn @ UP)

    assert (cross(edges(found), np.roll(edges(found), -1, axis=1)) > 0).all()
    places = (found.center @ found.axes)[:, None, :2] + rng.dirichlet(np.full(8, 0.3), 50) @ found.corners
    for row, points in enumerate(shapes):
        assert holds(found, points)[found.source == row].any(0).all()
        distances, _ = cKDTree((points @ found.axes)[:, :2]).query(places[found.source == row])
        assert distances.max() < 1.3


def test_a_straight_wall_stays_whole_and_thin():
    found = footprints(Clusters.pack([wall((0, 0), (50, 31))]), UP)
    assert len(found.source) == 1
    assert cross(found.corners, edges(found)).sum() / 2 < 0.1 * 59


@pytest.mark.parametrize(
    ("points", "free"),
    [
        (wall((0, 30), (0, 0), (40, 0)), (2, 2, 1)),
        (wall((30, 3), (0, 3), (0, -3), (30, -3)), (15, 0, 1)),
        (np.concatenate([wall((0, 0), (10, 0)), wall((13, 0), (30, 0))]), (11.5, 0, 1)),
    ],
    ids=["corner", "dead end", "gate"],
)
def test_free_road_is_left_free(points, free):
    found = footprints(Clusters.pack([points]), UP)
    assert not holds(found, [free]).any()
    assert len(found.source) <= 15


def test_the_road_under_a_tree_is_left_free():
    crown = np.random.default_rng(0).uniform((-4, -4, 4), (4, 4, 7), (8000, 3))
    trunk = np.linspace((0.1, 0.1, 0), (0.1, 0.1, 4), 40)
    found = footprints(Clusters.pack([np.concatenate([crown, trunk])]), UP)
    assert holds(found, [(0.1, 0.1, 1), (2.5, 0, 1), (0, -2.5, 1)]).any(0).tolist() == [True, False, False]


def test_scattered_points_give_a_bounded_number():
    points = np.random.default_rng(0).uniform(-500, 500, (60_000, 3))
    assert 1 <= len(footprints(Clusters.pack([points]), UP).source) <= 20_000


def test_no_clusters_give_no_footprints():
    assert footprints(Clusters.pack([]), UP).corners.shape == (0, 8, 2)
