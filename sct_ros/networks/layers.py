"""Building blocks.

The FP16 conversion finds its layers by module name: whatever lies under an `encoder`, a `trunk` or a `field`,
or in an `Mlp`, may lose precision, and all else (neighbourhoods, rotations, outputs) stays in float32.
"""

import itertools

import torch
from torch import Tensor, nn

from sct_ros.geometry.cat import FEATURES

CHANNELS = 19  # of `describe`


class Mixable(nn.Module):
    """A module whose wide layers train in bfloat16 once `mixed` is set."""

    mixed = False

    def mixed_precision(self, like: Tensor) -> torch.autocast:
        return torch.autocast(like.device.type, torch.bfloat16, enabled=self.mixed and self.training)


def full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)


def pool(points: Tensor) -> Tensor:
    """The maximum over points. On a CPU, the gradient of image pooling is 30 times cheaper than that of `amax`."""
    if not points.requires_grad:
        return points.amax(1)
    return nn.functional.max_pool2d(points[:, :, None].permute(0, 3, 1, 2), (points.shape[1], 1)).flatten(1)


def radius(points: Tensor) -> Tensor:
    return (points * points).sum(2, keepdim=True).amax(1, keepdim=True).sqrt() + 1e-3


def outer(a: Tensor, b: Tensor) -> Tensor:
    """Of vectors along the first axis."""
    return (a[:, None] * b[None]).flatten(0, 1)


def describe(points: Tensor) -> Tensor:
    """(batch, points, 19): three vectors, a 3x3 tensor and a number for each point.

    They are its position in metres and in the unit sphere, the drift towards its neighbours, the scatter of the
    directions to them, which follows scan lines, and their spacing. Neighbours are soft, with weights that fall
    with distance to the fourth, so no tie or order can change them.
    """
    floor = 2.0**-10  # square metres; neighbours nearer than range noise count less, and repeats not at all
    xyz = points.permute(2, 0, 1)  # channels first: with three numbers in the inner loop this is several times slower
    products = outer(xyz, xyz)
    squared = products[0:1] + products[4:5] + products[8:9]
    ones = torch.ones_like(squared)
    left, right = torch.cat([xyz, squared, ones]), torch.cat([-2 * xyz, ones, squared + 0.85 * floor])
    near = (left.permute(1, 2, 0) @ right.permute(1, 0, 2)).clamp_min(floor).reciprocal()
    weights = (1 / floor - near) * near * near
    sums = (torch.cat([ones, xyz, products]).permute(1, 0, 2) @ weights).permute(1, 0, 2)
    means = sums[1:] / (sums[:1] + 1e-6)
    mean = means[:3]
    scatter = means[3:] - outer(mean, xyz) - outer(xyz, mean) + products
    gap = (scatter[0:1] + scatter[4:5] + scatter[8:9]).clamp_min(1e-4)
    in_sphere = xyz * (2 / (squared.amax(2, keepdim=True).sqrt() + 1e-3))
    channels = [xyz, in_sphere, (mean - xyz) * (2 / gap.sqrt()), scatter * (2 / gap), 0.5 * gap.log() + 2]
    return torch.cat(channels).permute(1, 2, 0).contiguous()


class Turn(nn.Module):
    """Described points as seen from a frame, by one matrix product.

    Each entry of that matrix is a product of two factors, each an entry of the frame, 1 or 0.
    """

    factors: Tensor

    def __init__(self) -> None:
        super().__init__()
        factors, one = torch.zeros(2, 10, CHANNELS, CHANNELS), 9
        for i, a, j, b in itertools.product(range(3), repeat=4):
            factors[0, 3 * i + a, 3 * j + i, 3 * j + a] = factors[1, one, 3 * j + i, 3 * j + a] = 1  # vector j
            row, column = 9 + 3 * i + j, 9 + 3 * a + b
            factors[0, 3 * i + a, row, column] = factors[1, 3 * j + b, row, column] = 1  # the tensor
        factors[:, one, -1, -1] = 1
        self.register_buffer("factors", factors.flatten(2), persistent=False)

    def forward(self, described: Tensor, frame: Tensor) -> Tensor:
        entries = frame.flatten(1)
        entries = torch.cat([entries, torch.ones_like(entries[:, :1])], 1)
        matrix = (entries @ self.factors[0]) * (entries @ self.factors[1])
        return described @ matrix.reshape(-1, CHANNELS, CHANNELS)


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
        points = self.first(points.flatten(0, 1)).relu().reshape(-1, points.shape[1], self.first.out_features)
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


class Heads(nn.ModuleDict):
    """Named outputs, which start small."""

    def __init__(self, inputs: int, **outputs: int) -> None:
        super().__init__({name: nn.Linear(inputs, size) for name, size in outputs.items()})
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(0.1)

    def forward(self, state: Tensor) -> dict[str, Tensor]:
        return {name: head(state.float()) for name, head in self.items()}


class Look(Mixable):
    """One pass over a cluster's points: named outputs, and a state for the next pass."""

    def __init__(self, inputs: int, widths: tuple[int, int, int], hidden: int, recalled: int, **outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder(inputs, *widths)
        self.trunk = Trunk(self.encoder.outputs + FEATURES + recalled, hidden)
        self.heads = Heads(hidden, **outputs)

    def forward(self, points: Tensor, *known: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        with self.mixed_precision(points):
            state = self.trunk(torch.cat([self.encoder(points).float(), *known], 1))
        return self.heads(state), state.float()
