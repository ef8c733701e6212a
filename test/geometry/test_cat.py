import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from sct_ros.geometry.cat import canonicalize
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import about_z, level_frame, unit
from sct_ros.geometry.sampling import pick

ANCHORS = pytest.mark.parametrize("anchors", ["extremes", "moments"])
seeds = st.integers(0, 2**32 - 1)


def blob(rng, count):
    return rng.exponential(size=(count, 3)) * (3, 1.5, 0.5)


def test_the_papers_anchors_follow_equations_11_to_17():
    points = blob(np.random.default_rng(0), 50)
    centred = points - points.mean(0)
    distance = np.linalg.norm(centred, axis=1)
    far, close = centred[distance.argmax()], centred[distance.argmin()]
    normal = np.cross(close, far)
    frame = unit(np.array([far, normal, np.cross(far, normal)])).T
    found = canonicalize(Clusters.pack([points]), "extremes")
    np.testing.assert_allclose(found.frame[0], frame, atol=1e-12)
    np.testing.assert_allclose(found.local(np.array([0])).xyz.T, centred @ frame, atol=1e-5)


@ANCHORS
@pytest.mark.parametrize("upright", [False, True])
@given(seed=seeds, count=st.integers(10, 400))
def test_inputs_ignore_pose_order_and_batch_mates(anchors, upright, seed, count):
    rng = np.random.default_rng(seed)
    points, up = blob(rng, count), unit(rng.normal(size=3))
    turn = Rotation.random(1, seed).as_matrix()[0]
    moved = rng.permutation(points) @ turn.T + rng.uniform(-1e6, 1e6, 3)
    first = canonicalize(Clusters.pack([points]), anchors, up if upright else None)
    second = canonicalize(Clusters.pack([blob(rng, 30), moved]), anchors, turn @ up if upright else None)
    np.testing.assert_allclose(second.frame[1], turn @ first.frame[0], atol=1e-6)
    for name, tensor in first.inputs(np.array([0]), 32).items():
        np.testing.assert_allclose(second.inputs(np.array([1]), 32)[name], tensor, atol=1e-4)


@ANCHORS
@given(seed=seeds, rank=st.integers(0, 3), count=st.integers(1, 40), upright=st.booleans(), turned=st.booleans())
def test_ties_lines_planes_and_repeats_give_proper_rotations(anchors, seed, rank, count, upright, turned):
    rng = np.random.default_rng(seed)
    grid = rng.integers(-1, 2, (count, 3)) * (rng.permutation(3) < rank)
    points = np.r_[grid, -grid, [[0, 0, 0]]] @ (Rotation.random(1, seed).as_matrix()[0] if turned else np.eye(3))
    found = canonicalize(Clusters.pack([points + 7]), anchors, np.array([0.0, 0, 1]) if upright else None)
    np.testing.assert_allclose(found.frame[0].T @ found.frame[0], np.eye(3), atol=1e-8)
    assert np.linalg.det(found.frame[0]) > 0
    assert np.isfinite(found.features).all()
    assert found.judgeable[0] == (len(points) >= 10 and grid.any())


def test_a_closest_point_on_the_barycentre_leaves_the_frame_to_the_next():
    points = blob(np.random.default_rng(1), 30)
    plain, centred = (canonicalize(Clusters.pack([p]), "extremes") for p in (points, np.r_[points, [points.mean(0)]]))
    np.testing.assert_allclose(centred.frame, plain.frame, atol=1e-9)


@given(count=st.integers(1, 30_000), size=st.sampled_from([8, 32, 96]))
def test_a_sample_wastes_no_slot_and_holds_both_extremes(count, size):
    ranks = pick(np.arange(count), np.array([0]), np.array([count]), size)[0]
    assert len(set(ranks)) == min(count, size)
    assert (ranks.min(), ranks.max()) == (0, count - 1)


@pytest.mark.parametrize("up", [(0, 0, 1), (0, 0, -1), (1, 0, 0), (-1, 0, 0), (0.6, 0, 0.8)])
def test_a_level_frame_is_proper_and_has_up_as_z(up):
    frame = level_frame(np.array(up, float))
    np.testing.assert_allclose(frame[:, 2], up, atol=1e-12)
    assert np.linalg.det(frame @ about_z(np.array(1.0))) == pytest.approx(1)
