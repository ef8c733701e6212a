"""PointNet (Qi et al., CVPR 2017). Its input transform is the canonicalizer `tnet`."""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.dense import Mlp, TNet, beside, skewness
from sct_ros.networks.layers import pool

_REGULARISER = 0.001


class PointNet(Backbone):
    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        scaled = architecture.scaled
        early, late = ((64, 128, 128), (512, 2048)) if architecture.parts else ((64, 64), (64, 128, 1024))
        widths = [channels, *scaled(*early, *late)]
        self.layers = nn.ModuleList(Mlp(before, [after]) for before, after in zip(widths, widths[1:], strict=False))
        self.turned_at, self.tnet = len(early), TNet(architecture, widths[len(early)])
        self.head = Mlp(widths[-1], scaled(512, 256), dropout=0.3)
        self.outputs = self.head.outputs
        if architecture.parts:
            inputs = sum(widths[1:]) + widths[-1] + len(architecture.labels)
            self.wide = Mlp(inputs, scaled(256, 256), dropout=0.2)
            self.last = Mlp(self.wide.outputs, scaled(128))
            self.point_outputs = self.last.outputs

    def forward(self, points: Tensor) -> Encoded:
        trail = []
        for depth, layer in enumerate(self.layers):
            if depth == self.turned_at:
                matrix = self.tnet(points)
                points = points @ matrix
            points = layer(points)
            trail.append(points)
        pooled = pool(points)
        taught = {"penalty": _REGULARISER * skewness(matrix).float()} if self.training else {}
        return Encoded(self.head(pooled), (pooled, *trail), taught)

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        return self.last(self.wide(beside(torch.cat(trail[1:], 2), trail[0], category)))
