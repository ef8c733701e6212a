"""PointNet (Qi et al., CVPR 2017). Its input transform is the canonicalizer `tnet`."""

import itertools

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.dense import Mlp, TNet, append_global, orthogonality_loss
from sct_ros.networks.layers import pool

_REGULARISER = 0.001  # the weight of the feature transform's loss


class PointNet(PointBackbone):
    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        scaled = architecture.scaled
        before_transform = scaled(64, 128, 128) if architecture.parts else scaled(64, 64)
        after_transform = scaled(512, 2048) if architecture.parts else scaled(64, 128, 1024)
        widths = [*before_transform, *after_transform]
        [decoded] = scaled(128)
        pairs = itertools.pairwise([dimensions.channels, *widths])
        self.layers = nn.ModuleList(Mlp(inputs, [outputs]) for inputs, outputs in pairs)
        self.transform_depth = len(before_transform)
        self.tnet = TNet(architecture, before_transform[-1])
        self.head = Mlp(widths[-1], scaled(512, 256), dropout=0.3)
        if architecture.parts:
            self.wide = Mlp(sum(widths) + widths[-1] + len(architecture.labels), scaled(256, 256), dropout=0.2)
            self.last = Mlp(self.wide.outputs, [decoded])
        self.add_heads(architecture, dimensions, self.head.outputs, decoded)

    def encode(self, points: Tensor) -> Encoded:
        layer_outputs = []
        for depth, layer in enumerate(self.layers):
            if depth == self.transform_depth:
                transform = self.tnet(points)
                points = points @ transform
            points = layer(points)
            layer_outputs.append(points)
        pooled = pool(points)
        outputs = {"penalty": _REGULARISER * orthogonality_loss(transform).float()} if self.training else {}
        return Encoded(self.head(pooled), (pooled, *layer_outputs), outputs)

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        pooled, *layer_outputs = skips
        return self.last(self.wide(append_global(torch.cat(layer_outputs, 2), pooled, category)))
