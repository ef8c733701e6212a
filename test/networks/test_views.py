"""The parts of the backbone `views`."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.planes import plane_frame
from sct_ros.networks.backbones.views import render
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


def test_training_and_inference_render_alike_and_lose_no_point():
    torch.manual_seed(0)
    points = torch.cat([torch.rand(2, 98, 3), torch.zeros(2, 1, 3), torch.ones(2, 1, 3)], 1)
    with torch.no_grad():
        images = render(points)
    torch.testing.assert_close(render(points), images, atol=1e-4, rtol=0)
    torch.testing.assert_close(images.sum((2, 3, 4)), torch.full((2, 3), 100.0))


def test_the_mirror_images_of_inference_are_those_of_the_points():
    torch.manual_seed(0)
    architecture = Architecture(("a", "b"), canonicalizer="cat", backbone="views", width=8, screen=False)
    views = build(architecture)["main"].backbone.eval()
    views._frame = lambda positions: torch.eye(3)
    points = torch.rand(2, 64, 3) ** 2 * torch.tensor([1, 0.6, 0.2])
    averaged = views.encode(points).state
    views.frame_is_ambiguous = False
    swapped = points[..., [1, 0, 2]]
    states = [views.encode(mirrored).state for mirrored in (points, -points, swapped, -swapped)]
    torch.testing.assert_close(averaged, sum(states) / 4, atol=1e-4, rtol=0)
