"""The published operators, each against a plain statement of it."""

import copy

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sct_ros.bundle.manifest import Architecture, Rtn
from sct_ros.geometry.sampling import farthest_first
from sct_ros.networks.aligners import Distances, TruePose
from sct_ros.networks.dense import EdgeConv
from sct_ros.networks.descriptors import Sample
from sct_ros.networks.model import build
from sct_ros.networks.neighbours import ball_query, group, nearest, neighbour_graph
from sct_ros.networks.rotations import about
from sct_ros.networks.rtn import curvature, grid, key_points, uniform_key_points


@pytest.fixture
def points():
    torch.manual_seed(0)
    return torch.randn(3, 60, 3)


@pytest.mark.parametrize(("interval", "cells"), [(20, 2628), (30, 744), (45, 208), (60, 84)])
def test_the_grid_covers_every_rotation_and_has_no_cell_twice(interval, cells):
    rotations = grid(interval).double().numpy()
    np.testing.assert_allclose(rotations @ rotations.transpose(0, 2, 1), np.tile(np.eye(3), (cells, 1, 1)), atol=1e-6)
    quaternions = Rotation.from_matrix(rotations).as_quat()
    tree = KDTree(np.r_[quaternions, -quaternions])
    gaps = np.degrees(4 * np.arcsin(tree.query(Rotation.random(100_000, random_state=0).as_quat())[0] / 2))
    assert gaps.max() < interval * np.sqrt(3) / 2  # half the diagonal of a cell
    assert tree.query(quaternions, 2)[0][:, 1].min() > 0.01


def test_an_upright_grid_only_turns_about_z():
    assert grid(30, upright=True)[:, 2, 2].tolist() == [1] * 12


@pytest.mark.parametrize(
    "settings",
    [Rtn(90, "both"), Rtn(90, "global"), Rtn(90, "local"), Rtn(90, "global", key_points="uniform", label_spread=30)],
)
def test_rtn_learns_its_own_label_and_applies_the_inverse(settings, points):
    branches = settings.branches
    architecture = Architecture(
        ("a",), canonicalizer="rtn", rtn=settings, backbone="pointnet", sizes=(60,), width=8, screen=False
    )
    rtn, turns = build(architecture)["main"].aligner, grid(90)[[1, 6, 11, 16, 21, 3]]
    assert (hasattr(rtn, "shared"), hasattr(rtn, "local")) == (branches != "local", branches != "global")
    shape = 0.1 * points[0] + torch.tensor([1, 0.5, 0.2])
    turned, optimizer = shape @ turns.transpose(1, 2), torch.optim.Adam(rtn.parameters(), 0.02)
    for _ in range(80):
        optimizer.zero_grad()
        rtn.loss(rtn(Sample(turned, None)).outputs, TruePose(turns, torch.ones(6), torch.ones(6))).sum().backward()
        optimizer.step()
    frame = rtn.eval()(Sample(turned, None)).frame
    torch.testing.assert_close(rtn.transform(turned, frame), shape.expand(6, -1, -1), atol=1e-5, rtol=0)


def test_soft_labels_place_the_rotation_between_cells_and_pass_over_a_distant_rival():
    architecture = Architecture(("a",), canonicalizer="rtn", rtn=Rtn(label_spread=15), upright=True, screen=False)
    shares = torch.full((1, 12), 1e-9)
    shares[0, [1, 2, 7]] = torch.tensor([0.35, 0.35, 0.3])  # at 30°, 60° and 210°
    rotation = build(architecture)["main"].aligner._rotation(shares.log())
    torch.testing.assert_close(rotation, about(2, torch.tensor([45.0]).deg2rad()))


def test_a_soft_label_falls_with_the_angle_as_a_bell_curve():
    architecture = Architecture(("a",), canonicalizer="rtn", rtn=Rtn(label_spread=15), upright=True, screen=False)
    logits = torch.zeros(1, 12, requires_grad=True)
    truth = TruePose(torch.eye(3)[None], torch.ones(1), torch.ones(1))
    build(architecture)["main"].aligner.loss({"cell": logits}, truth).sum().backward()
    label = 1 / 12 - logits.grad[0]
    two_deviations_away = label[[1, 11]] / label[0]
    np.testing.assert_allclose(two_deviations_away, np.exp(-2), rtol=0.05)


def test_uniform_key_points_span_the_sample_and_repeat_none(points):
    torch.testing.assert_close(uniform_key_points(points, 12, random=False), points[:, ::5])
    drawn = uniform_key_points(points, 12, random=True)[0]
    assert len(drawn.unique(dim=0)) == 12
    assert torch.isin(drawn, points[0]).all()


def test_curvature_is_the_share_of_the_least_eigenvalue(points):
    patches = group(points, nearest(points, points, 8)[0])
    patches = patches - patches.mean(2, keepdim=True)
    values = torch.linalg.eigvalsh(patches.transpose(2, 3) @ patches)
    torch.testing.assert_close(curvature(points), values[..., 0] / values.sum(2), atol=1e-3, rtol=0)


def test_key_points_favour_curved_places_and_are_random_in_training_alone(points):
    flat = points[:1] * torch.tensor([1, 1, 0]) + 10
    cloud = torch.cat([flat, points[1:2]], 1)
    chosen = key_points(cloud, 24, random=False)
    assert (chosen[..., 2] != 10).sum() >= 22
    assert len(chosen[0].unique(dim=0)) == 24
    assert chosen.equal(key_points(cloud, 24, random=False))
    assert not key_points(cloud, 24, random=True).equal(key_points(cloud, 24, random=True))


@pytest.mark.parametrize("widths", [[8], [8, 6]])
@pytest.mark.parametrize("training", [False, True])
def test_the_factored_edge_convolution_equals_the_published_one(points, widths, training):
    layer = EdgeConv(3, widths, 5)
    layer(2 * points + 1)
    torch.nn.init.normal_(layer.first.norm.weight)  # negative scales too
    layer.train(training)
    theirs = points[torch.arange(3)[:, None, None], torch.cdist(points, points).topk(5, largest=False)[1]]
    own = points[:, :, None].expand_as(theirs)
    plain = layer.rest(layer.first.normalise_and_activate(layer.first.linear(torch.cat([theirs - own, own], 3)))).amax(
        2
    )
    torch.testing.assert_close(layer(points), plain, atol=1e-4, rtol=0)


def test_training_without_edges_gives_the_published_gradients_and_statistics(points):
    layer = EdgeConv(3, [8], 5)
    torch.nn.init.normal_(layer.first.norm.weight)
    published = copy.deepcopy(layer.first)
    points.requires_grad_()
    theirs = group(points, nearest(points, points, 5).indices)
    own = points[:, :, None].expand_as(theirs)
    wanted = published(torch.cat([theirs - own, own], 3)).amax(2).square().sum()
    torch.testing.assert_close(
        torch.autograd.grad(layer(points).square().sum(), [points, *layer.parameters()]),
        torch.autograd.grad(wanted, [points, *published.parameters()]),
        atol=2e-3,
        rtol=1e-3,
    )
    torch.testing.assert_close(layer.first.norm.running_mean, published.norm.running_mean)
    torch.testing.assert_close(layer.first.norm.running_var, published.norm.running_var)


@pytest.mark.parametrize("count", [1, 7, 60])
@pytest.mark.parametrize("scale", [0, 1e-6, 1, 1e5])
def test_the_neighbour_graph_has_the_nearest_at_any_scale_and_with_repeated_points(points, count, scale):
    points[1, 20:] = points[1, :20].repeat(2, 1)
    index = neighbour_graph(scale * points, count)
    assert all(len(set(row)) == count for row in index.flatten(0, 1).tolist())
    if scale:
        found = (group(points, index) - points[:, :, None]).square().sum(3).sort(2).values
        torch.testing.assert_close(found, nearest(points, points, count).squared_distance, atol=1e-4, rtol=0)


def test_a_ball_query_keeps_the_nearest_within_reach(points):
    found = ball_query(points[:, :10], points, 6, torch.tensor(0.7))
    for cloud, rows, offset in zip(points.numpy(), found, range(0, 180, 60), strict=True):
        for query, row in zip(cloud, rows, strict=False):
            wanted = KDTree(cloud).query(query, 6, distance_upper_bound=0.7)[1]
            assert set((row - offset).tolist()) == set(wanted.tolist()) - {60}


def test_the_distance_representation_is_that_of_the_paper(points):
    cloud = points[0].numpy()
    order = np.argsort(np.linalg.norm(cloud, axis=1))
    anchors = np.array([cloud[order[-1]], cloud[order[-2]], cloud[order[0]], [0, 0, 0]])
    view = Distances(Architecture(("a",), screen=False)).transform(points, None)
    np.testing.assert_allclose(view[0], np.linalg.norm(cloud[:, None] - anchors, axis=2), atol=1e-5)


def test_each_point_of_a_farthest_point_sample_is_the_farthest_from_those_before(points):
    for cloud, order in zip(points.numpy(), farthest_first(points.numpy().transpose(2, 0, 1), 20), strict=True):
        assert sorted(order) == list(range(60))
        for step in range(1, 20):
            assert order[step] == KDTree(cloud[order[:step]]).query(cloud)[0].argmax()


@pytest.mark.parametrize(("backbone", "millions"), [("pointnet", 3.5), ("pointnet2", 1.5), ("dgcnn", 1.8)])
def test_width_64_has_the_published_number_of_weights(backbone, millions):
    canonicalizer, labels = "tnet" if backbone == "pointnet" else "none", tuple(map(str, range(40)))
    model = build(Architecture(labels, canonicalizer=canonicalizer, backbone=backbone, sizes=(1024,), screen=False))
    assert sum(weights.numel() for weights in model.parameters()) / 1e6 == pytest.approx(millions, abs=0.06)
