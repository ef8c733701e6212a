"""SpiderCNN (Xu et al., ECCV 2018)."""

import itertools
import math

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.dense import Mlp, append_global
from sct_ros.networks.neighbours import NEIGHBOURS, group, nearest
from sct_ros.networks.precision import allow_fp16


def monomials(offsets: Tensor, axes: int) -> Tensor:
    """From (batch, points, neighbours, axes) to every product of one, two or three of those coordinates."""
    terms: dict[tuple[int, ...], Tensor] = {(axis,): offsets[..., axis] for axis in range(axes)}
    for degree in (2, 3):
        for factors in itertools.combinations_with_replacement(range(axes), degree):
            terms[factors] = terms[factors[:-1]] * terms[factors[-1:]]
    return torch.stack(list(terms.values()), 3)


class SpiderConv(nn.Module):
    """A filter is a cubic in the offset to a neighbour, times a weight for the neighbour's rank."""

    def __init__(self, axes: int, inputs: int, outputs: int, neighbours: int, cubics: int) -> None:
        super().__init__()
        self.taylor = nn.Linear(math.comb(axes + 3, 3) - 1, cubics)
        self.linear = allow_fp16(nn.Linear(neighbours * cubics * inputs, outputs))
        self.norm = nn.GroupNorm(math.gcd(16, outputs), outputs)

    def forward(self, features: Tensor, index: Tensor, terms: Tensor) -> Tensor:
        """From (batch, points, inputs) to (batch, points, outputs), given the neighbours and their `monomials`."""
        cubics = self.taylor(terms)
        filtered = cubics[..., None] * group(features.to(cubics.dtype), index)[:, :, :, None]
        return self.norm(self.linear(filtered.flatten(2)).transpose(1, 2)).relu().transpose(1, 2)


class SpiderCnn(PointBackbone):
    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        scaled = architecture.scaled
        widths = scaled(32, 64, 128, 256)
        [decoded] = scaled(128)
        cubics = 3 if architecture.parts else 5
        self.axes = dimensions.channels
        self.neighbours = min(16 if architecture.parts else NEIGHBOURS, architecture.sizes[0])
        self.layers = nn.ModuleList(
            SpiderConv(self.axes, inputs, outputs, self.neighbours, cubics)
            for inputs, outputs in itertools.pairwise([self.axes, *widths])
        )
        self.head = Mlp(2 * sum(widths), scaled(1024, 512), dropout=0.5)
        if architecture.parts:
            self.wide = Mlp(3 * sum(widths) + len(architecture.labels), scaled(256, 256), dropout=0.2)
            self.last = Mlp(self.wide.outputs, [decoded])
        self.add_heads(architecture, dimensions, self.head.outputs, decoded)

    def encode(self, points: Tensor) -> Encoded:
        index = nearest(points, points, self.neighbours).indices
        terms = monomials(group(points, index) - points[:, :, None], self.axes)
        features = points
        layer_outputs = []
        for layer in self.layers:
            features = layer(features, index, terms)
            layer_outputs.append(features)
        stacked = torch.cat(layer_outputs, 2)
        pooled = stacked.transpose(1, 2).topk(2, 2).values.flatten(1)
        return Encoded(self.head(pooled), skips=(stacked, pooled))

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        stacked, pooled = skips
        return self.last(self.wide(append_global(stacked, pooled, category)))
