"""PointNet++ with single-scale grouping (Qi et al., NeurIPS 2017).

The host has put a farthest point sample first, so each level's centres are the start of the level before.
"""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.dense import Mlp, append_global, pool_groups
from sct_ros.networks.descriptors import radius
from sct_ros.networks.layers import pool
from sct_ros.networks.neighbours import ball_query, group, interpolate


class SetAbstraction(nn.Module):
    """A PointNet on the `neighbours` within `ball` cluster radii of each of `centres` points."""

    def __init__(self, inputs: int, widths: list[int], centres: int, ball: float, neighbours: int) -> None:
        super().__init__()
        self.centres = centres
        self.ball = ball
        self.neighbours = neighbours
        self.shared = Mlp(inputs, widths)

    def forward(self, positions: Tensor, features: Tensor | None, cluster_radius: Tensor) -> tuple[Tensor, Tensor]:
        """The centres' positions and their features, both (batch, centres, channels)."""
        centres = positions[:, : self.centres]
        index = ball_query(centres, positions, self.neighbours, self.ball * cluster_radius)
        grouped = group(positions, index) - centres[:, :, None]
        if features is not None:
            grouped = torch.cat([grouped.to(features.dtype), group(features, index)], 3)
        return centres, pool_groups(self.shared(grouped))


class PointNet2(PointBackbone):
    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        scaled = architecture.scaled
        channels = dimensions.channels
        centres = architecture.centres
        fine, coarse, whole, decoded = scaled(128, 256, 1024, 128)
        self.fine = SetAbstraction(channels, scaled(64, 64, 128), centres, ball=0.2, neighbours=min(32, centres // 2))
        self.coarse = SetAbstraction(
            channels + fine, scaled(128, 128, 256), max(1, centres // 4), ball=0.4, neighbours=min(64, centres // 2)
        )
        self.whole = Mlp(channels + coarse, scaled(256, 512, 1024))
        self.head = Mlp(whole, scaled(512, 256), dropout=0.5)
        if architecture.parts:
            self.to_coarse = Mlp(coarse + whole, scaled(256, 256))
            self.to_fine = Mlp(self.to_coarse.outputs + fine, scaled(256, 128))
            self.to_points = Mlp(self.to_fine.outputs + channels + len(architecture.labels), scaled(128, 128, 128))
            self.last = Mlp(self.to_points.outputs, [decoded], dropout=0.5)
        self.add_heads(architecture, dimensions, self.head.outputs, decoded)

    def encode(self, points: Tensor) -> Encoded:
        cluster_radius = radius(points - points.mean(1, keepdim=True))  # the published radii are for the unit sphere
        fine_centres, fine = self.fine(points, None, cluster_radius)
        coarse_centres, coarse = self.coarse(fine_centres, fine, cluster_radius)
        whole = pool(self.whole(torch.cat([coarse_centres.to(coarse.dtype), coarse], 2)))
        return Encoded(self.head(whole), skips=(points, fine_centres, fine, coarse_centres, coarse, whole))

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        """Feature propagation: from the whole cluster to the coarse centres, the fine ones and the points."""
        points, fine_centres, fine, coarse_centres, coarse, whole = skips
        at_coarse = self.to_coarse(append_global(coarse, whole))
        from_coarse = interpolate(fine_centres, coarse_centres, at_coarse, min(3, self.coarse.centres))
        at_fine = self.to_fine(torch.cat([from_coarse, fine], 2))
        from_fine = interpolate(points, fine_centres, at_fine, 3)
        at_points = torch.cat([from_fine, points.to(at_fine.dtype)], 2)
        return self.last(self.to_points(append_global(at_points, category)))
