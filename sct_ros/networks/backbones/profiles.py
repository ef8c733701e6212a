"""Our third backbone for dense shapes: the network of `views`, on the shape's profiles round three axes.

A profile is the shape in cylindrical coordinates: a row is a height along the axis, a column a distance from it, and a
channel a sector round it. A vase or a lamp is then one sharp curve, however its frame is turned about that axis.
"""

import math

import torch
from torch import Tensor

from sct_ros.networks.backbones.views import PIXELS, SLICES, Views, render

RINGS = 24  # from the axis to the farthest point: a profile's columns


class Profiles(Views):
    """The axes pass through the centre of the shape's box, which is stretched to a cube."""

    STRETCH = 1.0

    def draw(self, coordinates: Tensor) -> Tensor:
        # For each axis, the two coordinates across it: (batch, 3, points), from -1 to 1.
        u = 2 * coordinates.roll(-1, 1) - 1
        v = 2 * coordinates.roll(-2, 1) - 1
        distance = (u * u + v * v + 1e-12).sqrt()
        ring = distance / (distance.amax(2, keepdim=True) + 1e-3) * (RINGS - 1)
        half_turn = (v / (u.abs() + 1e-6)).atan() + math.pi / 2  # from -v to +v; ONNX has no atan2
        angle = torch.where(u < 0, 2 * math.pi - half_turn, half_turn)
        return render(coordinates * (PIXELS - 1), ring, angle * (SLICES / (2 * math.pi)), PIXELS, RINGS)

    def reverse_axes(self, images: Tensor) -> Tensor:
        return images.flip(2).roll(SLICES // 2, 4)
