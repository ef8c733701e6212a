"""PointNet++ with single-scale grouping (Qi et al., NeurIPS 2017).

The host has put a farthest point sample first, so each level's centres are the start of the level before.
"""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.dense import Mlp, beside, pool_groups
from sct_ros.networks.layers import pool, radius
from sct_ros.networks.neighbours import group, interpolate, within


class Abstraction(nn.Module):
    def __init__(self, axes: int, inputs: int, widths: list[int], centres: int, reach: float, neighbours: int) -> None:
        super().__init__()
        self.centres, self.reach, self.neighbours = centres, reach, neighbours
        self.shared = Mlp(axes + inputs, widths)

    def forward(self, places: Tensor, features: Tensor | None, size: Tensor) -> tuple[Tensor, Tensor]:
        centres = places[:, : self.centres]
        index = within(centres, places, self.neighbours, self.reach * size)
        grouped = group(places, index) - centres[:, :, None]
        if features is not None:
            grouped = torch.cat([grouped.to(features.dtype), group(features, index)], 3)
        return centres, pool_groups(self.shared(grouped))


class PointNet2(Backbone):
    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        scaled, many = architecture.scaled, architecture.centres
        fine, coarse, whole = scaled(128, 256, 1024)
        self.few = max(1, many // 4)
        self.fine = Abstraction(channels, 0, scaled(64, 64, 128), many, 0.2, min(32, many // 2))
        self.coarse = Abstraction(channels, fine, scaled(128, 128, 256), self.few, 0.4, min(64, many // 2))
        self.whole = Mlp(channels + coarse, scaled(256, 512, 1024))
        self.head = Mlp(whole, scaled(512, 256), dropout=0.5)
        self.outputs = self.head.outputs
        if architecture.parts:
            self.to_coarse = Mlp(coarse + whole, scaled(256, 256))
            self.to_fine = Mlp(self.to_coarse.outputs + fine, scaled(256, 128))
            self.to_points = Mlp(self.to_fine.outputs + channels + len(architecture.labels), scaled(128, 128, 128))
            self.last = Mlp(self.to_points.outputs, scaled(128), dropout=0.5)
            self.point_outputs = self.last.outputs

    def forward(self, points: Tensor) -> Encoded:
        size = radius(points - points.mean(1, keepdim=True))  # the published radii are for the unit sphere
        many, fine = self.fine(points, None, size)
        few, coarse = self.coarse(many, fine, size)
        whole = pool(self.whole(torch.cat([few.to(coarse.dtype), coarse], 2)))
        return Encoded(self.head(whole), (points, many, fine, few, coarse, whole))

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        points, many, fine, few, coarse, whole = trail
        coarse = self.to_coarse(beside(coarse, whole))
        fine = self.to_fine(torch.cat([interpolate(many, few, coarse, min(3, self.few)), fine], 2))
        spread = torch.cat([interpolate(points, many, fine, 3), points.to(fine.dtype)], 2)
        return self.last(self.to_points(beside(spread, category)))
