"""The compiled building blocks, against numpy and scipy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sct_ros.geometry.cells import by_group, columns, components, neighbours, numbered
from sct_ros.geometry.sampling import rank
from sct_ros.geometry.vectors import principal_axes

seeds = st.integers(0, 2**32 - 1)


@given(seed=seeds, count=st.integers(0, 400), width=st.sampled_from([0.1, 2, 8, 1e7]))
def test_neighbours_and_components_are_those_of_scipy(seed, count, width):
    centres = np.random.default_rng(seed).uniform(-width, width, (count, 2))
    pairs = neighbours(centres, 0.5)
    assert sorted(map(tuple, np.sort(pairs).tolist())) == sorted(KDTree(centres).query_pairs(0.5))
    group, found = components(pairs, count)
    graph = coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    expected_count, expected = connected_components(graph, directed=False)
    assert (found, group.tolist()) == (expected_count, expected.tolist())


@given(keys=st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), max_size=200))
def test_keys_are_numbered_as_they_appear(keys):
    numbers, firsts = numbered(np.array(keys, np.int64))
    distinct = list(dict.fromkeys(keys))
    assert [keys[first] for first in firsts] == distinct
    assert [distinct[number] for number in numbers] == keys


@given(group=st.lists(st.integers(-1, 5), max_size=50))
def test_grouping_is_a_stable_sort_without_the_negative(group):
    order, sizes = by_group(np.array(group, int), 6)
    assert order.tolist() == sorted((at for at, row in enumerate(group) if row >= 0), key=group.__getitem__)
    assert sizes.tolist() == [group.count(row) for row in range(6)]


@given(seed=seeds)
def test_a_column_holds_the_points_of_one_cell(seed):
    xy = np.random.default_rng(seed).uniform(-1, 1, (2, 200))
    of_point, centres = columns(xy, 0.25)
    assert len(centres) == len(np.unique(xy // 0.25, axis=1).T)
    np.testing.assert_array_equal(centres[of_point] // 0.25, xy.T // 0.25)


@given(seed=seeds, counts=st.lists(st.integers(1, 300), min_size=1, max_size=4))
def test_ranks_are_a_stable_sort_within_each_cluster(seed, counts):
    keys = np.random.default_rng(seed).integers(100, size=sum(counts)).astype(float)
    cluster = np.repeat(np.arange(len(counts)), counts)
    np.testing.assert_array_equal(rank(keys, np.array(counts), np.ones(len(counts), bool)), np.lexsort((keys, cluster)))


@given(seed=seeds, dimensions=st.integers(0, 3), scale=st.sampled_from([1e-6, 1, 1e6]))
def test_principal_axes_decompose_the_matrix(seed, dimensions, scale):
    spanning = scale * np.random.default_rng(seed).normal(size=(3, dimensions))
    matrix = spanning @ spanning.T
    values, axes = map(np.array, principal_axes(matrix.tolist()))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix), atol=1e-12 * scale**2)
    np.testing.assert_allclose(axes.T * values @ axes, matrix, atol=1e-12 * scale**2)
    np.testing.assert_allclose(axes @ axes.T, np.eye(3), atol=1e-12)
