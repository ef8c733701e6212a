"""Building blocks.

The FP16 conversion finds its layers by module name: whatever lies under an `encoder`, a `trunk` or a `field`
may lose precision, and all else (neighbourhoods, rotations, outputs) stays in float32.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.geometry.cat import FEATURES

CHANNELS = 19  # of `Described.seen_from`


def mixed_precision(like: Tensor, enabled: bool) -> torch.autocast:
    return torch.autocast(like.device.type, torch.bfloat16, enabled=enabled)


def pool(points: Tensor) -> Tensor:
    """The maximum over points. On a CPU, the gradient of image pooling is 30 times cheaper than that of `amax`."""
    if not points.requires_grad:
        return points.amax(1)
    return nn.functional.max_pool2d(points[:, :, None].permute(0, 3, 1, 2), (points.shape[1], 1)).flatten(1)


def radius(points: Tensor) -> Tensor:
    return (points * points).sum(2, keepdim=True).amax(1, keepdim=True).sqrt() + 1e-3


def outer(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., :, None] * b[..., None, :]).flatten(-2)


class Described(NamedTuple):
    """Points with their neighbourhoods, in a form that is cheap to turn."""

    vectors: Tensor  # (batch, points, 9): metric position, position in the unit sphere, drift towards the neighbours
    tangent: Tensor  # (batch, points, 9): the tensor of directions to near neighbours, which follows scan lines
    spacing: Tensor  # (batch, points, 1)

    def seen_from(self, frame: Tensor | None) -> Tensor:
        if frame is None:
            return torch.cat(self, 2)
        vectors = (self.vectors.reshape(frame.shape[0], -1, 3) @ frame).reshape(self.vectors.shape)
        twice = (frame[:, :, None, :, None] * frame[:, None, :, None, :]).reshape(-1, 9, 9)
        return torch.cat([vectors, self.tangent @ twice, self.spacing], 2)


def describe(points: Tensor) -> Described:
    """Soft nearest neighbours: weights fall with distance to the fourth, so no tie or order can change them."""
    floor = 2.0**-10  # square metres; neighbours nearer than range noise count less, and repeats not at all
    squared = (points * points).sum(2, keepdim=True)
    ones = torch.ones_like(squared)
    apart = torch.cat([points, squared, ones], 2) @ torch.cat([-2 * points, ones, squared + 0.85 * floor], 2).transpose(
        1, 2
    )
    near = apart.clamp_min(floor).reciprocal()
    weights = (1 / floor - near) * near * near
    products = outer(points, points)
    sums = weights @ torch.cat([ones, points, products], 2)
    means = sums[..., 1:] / (sums[..., :1] + 1e-6)
    mean = means[..., :3]
    scatter = means[..., 3:] - outer(mean, points) - outer(points, mean) + products
    gap = (scatter[..., 0:1] + scatter[..., 4:5] + scatter[..., 8:9]).clamp_min(1e-4)
    vectors = torch.cat([points, 2 * points / radius(points), 2 * (mean - points) / gap.sqrt()], 2)
    return Described(vectors, 2 * scatter / gap, 0.5 * gap.log() + 2)


class Encoder(nn.Module):
    """A PointNet whose second layer already sees the whole cluster."""

    def __init__(self, inputs: int, first: int, second: int, third: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, first)
        self.context = nn.Linear(2 * first, second)
        self.second = nn.Linear(first, second, bias=False)
        self.third = nn.Linear(second, third, bias=False)
        self.outputs = third + second

    def forward(self, points: Tensor) -> Tensor:
        points = self.first(points).relu()
        context = self.context(torch.cat([pool(points), points.mean(1)], 1))
        points = (self.second(points) + context[:, None]).relu()
        return torch.cat([pool(self.third(points)), points.mean(1)], 1)


class Trunk(nn.Module):
    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.first, self.norm, self.second = nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(0.05)

    def forward(self, pooled: Tensor) -> Tensor:
        hidden = self.norm(self.first(pooled)).relu()
        return hidden + self.second(self.dropout(hidden)).relu()


class Look(nn.Module):
    """One pass over a cluster's points: named outputs, and a state for the next pass."""

    def __init__(self, inputs: int, widths: tuple[int, int, int], hidden: int, recalled: int, **outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(inputs, *widths)
        self.trunk = Trunk(self.encoder.outputs + FEATURES + recalled, hidden)
        self.heads = nn.ModuleDict({name: nn.Linear(hidden, size) for name, size in outputs.items()})
        self.bfloat16 = False
        with torch.no_grad():
            for parameter in self.heads.parameters():
                parameter *= 0.1

    def forward(self, points: Tensor, *known: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        with mixed_precision(points, self.bfloat16 and self.training):
            state = self.trunk(torch.cat([self.encoder(points).float(), *known], 1))
        state = state.float()
        return {name: head(state) for name, head in self.heads.items()}, state
