"""DGCNN (Wang et al., ACM Transactions on Graphics, 2019)."""

import torch
from torch import Tensor

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.dense import LEAKY, EdgeStack, Mlp, beside
from sct_ros.networks.layers import pool
from sct_ros.networks.neighbours import NEIGHBOURS


class Dgcnn(Backbone):
    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        scaled, (wide, told) = architecture.scaled, architecture.scaled(1024, 64)
        stages = [(64, 64), (64, 64), (64,)] if architecture.parts else [(64,), (64,), (128,), (256,)]
        neighbours = min(NEIGHBOURS, architecture.sizes[0])
        self.edges = EdgeStack(channels, [scaled(*widths) for widths in stages], wide, neighbours)
        self.head = Mlp(2 * wide, scaled(512, 256), LEAKY, dropout=0.5)
        self.outputs = self.head.outputs
        if architecture.parts:
            self.category = Mlp(len(architecture.labels), [told], LEAKY)
            self.wide = Mlp(self.edges.outputs + wide + told, scaled(256, 256), LEAKY, dropout=0.5)
            self.last = Mlp(self.wide.outputs, scaled(128), LEAKY)
            self.point_outputs = self.last.outputs

    def forward(self, points: Tensor) -> Encoded:
        found, wide = self.edges(points)
        pooled = pool(wide)
        return Encoded(self.head(torch.cat([pooled, wide.mean(1)], 1)), (found, pooled))

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        return self.last(self.wide(beside(*trail, self.category(category))))
