"""What an aligner is, and the canonicalizers that find no orientation: none, T-Net and DR."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.dense import TNet
from sct_ros.networks.descriptors import RotateDescriptors, Sample, describe
from sct_ros.networks.rotations import one_hot_max


class TruePose(NamedTuple):
    """What an aligner's loss is measured against."""

    rotation: Tensor  # (batch, 3, 3): the object's own axes in CAT's frame
    up_weight: Tensor  # (batch,): how much its up counts in the loss
    heading_weight: Tensor  # (batch,): the same for its heading; 0 where that is not known


class Alignment(NamedTuple):
    """What an aligner finds."""

    frame: Tensor  # (batch, 3, 3), in CAT's frame
    context: tuple[Tensor, ...] = ()  # for the backbone: (batch, channels) each, `Aligner.context_channels` in all
    outputs: dict[str, Tensor] = {}  # for the aligner's own loss


class Aligner(nn.Module):
    """The part of a canonicalizer that lies in the graph. This base class leaves the points as they come."""

    LOSS_WEIGHT = 1.0  # unless the recipe gives one
    CORRECTED = False  # whether the backbone learns to correct this aligner's frame
    channels = 3  # of a point, after `transform`
    context_channels = 0

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.upright = architecture.upright
        self.has_viewpoint = architecture.viewpoint
        self.rotate_descriptors = RotateDescriptors()

    def prepare(self, sample: Sample) -> Sample:
        """The sample as both the aligner and the backbone get it."""
        return sample

    def forward(self, sample: Sample) -> Alignment:
        points = sample.points
        return Alignment(torch.eye(3, device=points.device).expand(points.shape[0], 3, 3))

    def transform(self, points: Tensor, frame: Tensor) -> Tensor:
        """(batch, points, `channels`): the points as the backbone takes them."""
        return points @ frame

    def describe(self, sample: Sample, frame: Tensor, transformed: Tensor) -> Tensor:
        """(batch, points, 16 + `channels`): the descriptors of `transformed`, which is what `transform` gave."""
        return self.rotate_descriptors(sample.descriptors, frame)

    def loss(self, outputs: dict[str, Tensor], truth: TruePose) -> Tensor:
        """(batch,), from `Alignment.outputs`."""
        return torch.zeros_like(truth.up_weight)


class InputTNet(Aligner):
    """PointNet's input transform. It learns from the task alone, and need not be a rotation."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.tnet = TNet(architecture, 3)

    def forward(self, sample: Sample) -> Alignment:
        return Alignment(self.tnet(sample.points))


class Distances(Aligner):
    """DR (SCT, equations 5 to 7): distances to the two farthest points, the closest and the barycentre."""

    channels = 4

    def transform(self, points: Tensor, frame: Tensor) -> Tensor:
        def distance_to(anchor: Tensor) -> Tensor:
            return ((points - anchor).square().sum(2) + 1e-12).sqrt()

        def point_with_highest(scores: Tensor) -> Tensor:
            return one_hot_max(scores)[:, None] @ points

        to_barycentre = distance_to(torch.zeros_like(points[:, :1]))
        to_farthest = distance_to(point_with_highest(to_barycentre))
        not_farthest = to_farthest > 1e-5  # a small cluster's sample repeats the farthest
        to_second = distance_to(point_with_highest(to_barycentre * not_farthest))
        to_closest = distance_to(point_with_highest(-to_barycentre))
        return torch.stack([to_farthest, to_second, to_closest, to_barycentre], 2)

    def describe(self, sample: Sample, frame: Tensor, transformed: Tensor) -> Tensor:
        return torch.cat([describe(transformed[..., :3]), transformed[..., 3:]], 2)
