"""The parts of the backbones `views` and `profiles`."""

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.planes import plane_frame
from sct_ros.networks.backbones.views import _cutmix
from sct_ros.networks.model import build


def test_the_plane_frame_finds_the_faces_of_a_cube_which_has_no_principal_axes():
    rng = np.random.default_rng(0)
    points = rng.uniform(-0.5, 0.5, (8, 1024, 3))
    np.put_along_axis(points, rng.integers(3, size=(8, 1024, 1)), rng.choice([-0.5, 0.5], (8, 1024, 1)), 2)
    turns = torch.tensor(Rotation.random(8, random_state=0).as_matrix()).float()
    turned = torch.tensor(points).float() @ turns
    frame = plane_frame(turned, turned[:, :128])
    torch.testing.assert_close(frame @ frame.mT, torch.eye(3).expand(8, 3, 3), atol=1e-5, rtol=0)
    assert ((turns @ frame).abs().amax(2) > np.cos(np.radians(5))).all()


def test_coincident_points_keep_their_frame():
    points = torch.zeros(1, 16, 3)
    torch.testing.assert_close(plane_frame(points, points)[0], torch.eye(3))


def backbone(name):
    architecture = Architecture(("a", "b"), canonicalizer="cat", backbone=name, width=8, screen=False)
    return build(architecture)["main"].backbone.eval()


@pytest.mark.parametrize("name", ["views", "profiles"])
def test_training_and_inference_draw_alike_and_lose_no_point(name):
    torch.manual_seed(0)
    draw = backbone(name).draw
    coordinates = torch.cat([torch.rand(2, 3, 97), torch.tensor([0, 0.5, 1]).expand(2, 3, 3)], 2)
    with torch.no_grad():
        images = draw(coordinates)
    torch.testing.assert_close(draw(coordinates), images, atol=1e-4, rtol=0)
    torch.testing.assert_close(images.sum((2, 3, 4)), torch.full((2, 3), 100.0))


def test_the_profile_of_a_tube_is_one_line_in_every_sector():
    angle = torch.linspace(0, 2 * torch.pi, 801)[:-1]
    tube = torch.stack([torch.linspace(0, 1, 800), (1 + angle.cos()) / 2, (1 + angle.sin()) / 2])
    round_its_axis = backbone("profiles").draw(tube[None])[0, 0].sum(0)  # (rings, sectors)
    torch.testing.assert_close(round_its_axis[-1], torch.full((8,), 100.0), atol=3, rtol=0)


@pytest.mark.parametrize("name", ["views", "profiles"])
def test_the_mirror_image_of_inference_is_that_of_the_points(name):
    torch.manual_seed(0)
    views = backbone(name)
    views._frame = lambda positions: torch.eye(3)
    points = torch.rand(2, 64, 3) ** 2 * torch.tensor([1, 0.6, 0.2])
    averaged = views.encode(points).state
    views.frame_is_ambiguous = False
    states = [views.encode(mirrored).state for mirrored in (points, -points)]
    torch.testing.assert_close(averaged, sum(states) / 2, atol=1e-4, rtol=0)


def test_cutmix_swaps_the_share_that_it_reports_for_points_of_the_shape_before():
    torch.manual_seed(0)
    owner = torch.arange(20)[:, None]
    mixed, share = _cutmix(torch.rand(20, 64, 3) + 10 * owner[..., None])
    source = mixed[..., 0] // 10
    assert ((source == owner) | (source == owner.roll(1, 0))).all()
    torch.testing.assert_close((source != owner).float().mean(1), share[:, 0, 0])
    assert 0 < share.max() < 0.5
    assert (share > 0).sum() <= 6
