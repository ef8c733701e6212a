"""SpiderCNN (Xu et al., ECCV 2018)."""

import itertools
import math

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.dense import Mlp, beside
from sct_ros.networks.neighbours import NEIGHBOURS, group, nearest


def monomials(offsets: Tensor, axes: int) -> Tensor:
    """Every product of one, two or three coordinates."""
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
        self.field = nn.Linear(neighbours * cubics * inputs, outputs)
        self.norm = nn.GroupNorm(math.gcd(16, outputs), outputs)

    def forward(self, features: Tensor, index: Tensor, terms: Tensor) -> Tensor:
        cubics = self.taylor(terms)
        filtered = cubics[..., None] * group(features.to(cubics.dtype), index)[:, :, :, None]
        return self.norm(self.field(filtered.flatten(2)).transpose(1, 2)).relu().transpose(1, 2)


class SpiderCnn(Backbone):
    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        scaled, widths = architecture.scaled, architecture.scaled(32, 64, 128, 256)
        neighbours, cubics = (16, 3) if architecture.parts else (NEIGHBOURS, 5)
        self.axes, self.neighbours = channels, min(neighbours, architecture.sizes[0])
        pairs = itertools.pairwise([channels, *widths])
        self.layers = nn.ModuleList(SpiderConv(channels, *pair, self.neighbours, cubics) for pair in pairs)
        self.head = Mlp(2 * sum(widths), scaled(1024, 512), dropout=0.5)
        self.outputs = self.head.outputs
        if architecture.parts:
            self.wide = Mlp(3 * sum(widths) + len(architecture.labels), scaled(256, 256), dropout=0.2)
            self.last = Mlp(self.wide.outputs, scaled(128))
            self.point_outputs = self.last.outputs

    def forward(self, points: Tensor) -> Encoded:
        index = nearest(points, points, self.neighbours)[0]
        terms, found = monomials(group(points, index) - points[:, :, None], self.axes), [points]
        for layer in self.layers:
            found.append(layer(found[-1], index, terms))
        every = torch.cat(found[1:], 2)
        pooled = every.transpose(1, 2).topk(2, 2)[0].flatten(1)
        return Encoded(self.head(pooled), (every, pooled))

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        return self.last(self.wide(beside(*trail, category)))
