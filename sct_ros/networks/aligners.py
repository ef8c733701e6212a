"""What an aligner is, and the canonicalizers that find no orientation: none, T-Net and DR."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.dense import TNet
from sct_ros.networks.rotations import choose


class Pose(NamedTuple):
    """The true rotation in CAT's frame, and how much its up and its heading count in the loss."""

    rotation: Tensor
    up_weight: Tensor
    heading_weight: Tensor


Aligned = tuple[Tensor, Tensor, dict[str, Tensor]]  # a frame, a state for the backbone, and what the loss needs


class Aligner(nn.Module):
    """The part of a canonicalizer that lies in the graph. This one leaves the points as they come."""

    WEIGHT = 1.0  # of its loss
    channels = 3  # of `view`
    recalled = 0  # the size of its state

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.upright = architecture.upright

    def forward(self, points: Tensor, described: Tensor | None, features: Tensor) -> Aligned:
        """`described` is given if the backbone needs it too."""
        return torch.eye(3, device=points.device).expand(points.shape[0], 3, 3), features[:, :0], {}

    def view(self, points: Tensor, frame: Tensor) -> Tensor:
        """What the backbone takes."""
        return points @ frame

    def loss(self, raw: dict[str, Tensor], truth: Pose) -> Tensor:
        return torch.zeros_like(truth.up_weight)


class InputTNet(Aligner):
    """PointNet's input transform. It learns from the task alone, and need not be a rotation."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.tnet = TNet(architecture, 3)

    def forward(self, points: Tensor, described: Tensor | None, features: Tensor) -> Aligned:
        return self.tnet(points), features[:, :0], {}


class Distances(Aligner):
    """DR (SCT, equations 5 to 7): distances to the two farthest points, the closest and the barycentre."""

    channels = 4

    def view(self, points: Tensor, frame: Tensor) -> Tensor:
        def distance(anchor: Tensor) -> Tensor:
            return ((points - anchor).square().sum(2) + 1e-12).sqrt()

        def to_highest(scores: Tensor) -> Tensor:
            return distance(choose(scores)[:, None] @ points)

        radii = distance(torch.zeros_like(points[:, :1]))
        farthest = to_highest(radii)
        second = to_highest(radii * (farthest > 1e-5))  # a small cluster's sample repeats the farthest
        return torch.stack([farthest, second, to_highest(-radii), radii], 2)
