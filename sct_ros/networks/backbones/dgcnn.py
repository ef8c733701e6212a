"""DGCNN (Wang et al., ACM Transactions on Graphics, 2019)."""

import torch
from torch import Tensor

from sct_ros.bundle.manifest import PUBLISHED_WIDTH, Architecture
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.dense import LEAKY, EdgeStack, Mlp, append_global
from sct_ros.networks.layers import pool
from sct_ros.networks.neighbours import NEIGHBOURS

_CLASS_STAGES = [(64,), (64,), (128,), (256,)]
_PART_STAGES = [(64, 64), (64, 64), (64,)]


class Dgcnn(PointBackbone):
    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        scaled = architecture.scaled
        wide, category, decoded = scaled(1024, 64, 128)
        stages = [scaled(*widths) for widths in (_PART_STAGES if architecture.parts else _CLASS_STAGES)]
        self.edges = EdgeStack(dimensions.channels, stages, wide, min(NEIGHBOURS, architecture.sizes[0]))
        dropout = 0.5 * min(1, architecture.width / PUBLISHED_WIDTH)  # a narrow head has no channels to spare
        self.head = Mlp(2 * wide, scaled(512, 256), LEAKY, dropout)
        if architecture.parts:
            self.category = Mlp(len(architecture.labels), [category], LEAKY)
            self.wide = Mlp(self.edges.outputs + wide + category, scaled(256, 256), LEAKY, dropout=0.5)
            self.last = Mlp(self.wide.outputs, [decoded], LEAKY)
        self.add_heads(architecture, dimensions, self.head.outputs, decoded)

    def encode(self, points: Tensor) -> Encoded:
        stacked, wide = self.edges(points)
        pooled = pool(wide)
        return Encoded(self.head(torch.cat([pooled, wide.mean(1)], 1)), skips=(stacked, pooled))

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        stacked, pooled = skips
        return self.last(self.wide(append_global(stacked, pooled, self.category(category))))
