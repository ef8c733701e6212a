"""The layers of our own networks, which do without batch normalisation."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.geometry.cat import FEATURES
from sct_ros.geometry.viewpoint import VIEWPOINT_FEATURES
from sct_ros.networks.precision import MixedPrecision, allow_fp16


class Encoding(NamedTuple):
    """What a network makes of a batch of clusters."""

    outputs: dict[str, Tensor]  # by the names of its heads
    state: Tensor  # (batch, channels): the hidden layer that the heads read


def pool(points: Tensor) -> Tensor:
    """The maximum over the points of (batch, points, channels).

    On a CPU, the gradient of image pooling is 30 times cheaper than that of `amax`.
    """
    if not points.requires_grad:
        return points.amax(1)
    image = points[:, :, None].permute(0, 3, 1, 2)
    return nn.functional.max_pool2d(image, (points.shape[1], 1)).flatten(1)


class PointEncoder(nn.Module):
    """From (batch, points, inputs) to (batch, `outputs`): a PointNet whose second layer sees the whole cluster."""

    def __init__(self, inputs: int, first: int, second: int, third: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, first)
        self.context = nn.Linear(2 * first, second)
        self.second = nn.Linear(first, second, bias=False)
        self.third = nn.Linear(second, third, bias=False)
        self.outputs = third + second
        allow_fp16(self)

    def forward(self, points: Tensor, shift: Tensor | None = None) -> Tensor:
        """`shift`, (batch, second), is added to the second layer of every point."""
        first = self.first(points.flatten(0, 1)).relu().reshape(-1, points.shape[1], self.first.out_features)
        context = self.context(torch.cat([pool(first), first.mean(1)], 1))
        if shift is not None:
            context = context + shift
        second = (self.second(first) + context[:, None]).relu()
        return torch.cat([pool(self.third(second)), second.mean(1)], 1)


class Trunk(nn.Module):
    """From (batch, inputs) to (batch, hidden): two layers, the second of them residual."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.second = nn.Linear(hidden, hidden)
        self.dropout = nn.Dropout(0.05)
        allow_fp16(self)

    def forward(self, pooled: Tensor, shift: Tensor | None = None) -> Tensor:
        """`shift`, (batch, hidden), is added to the first layer."""
        first = self.first(pooled)
        hidden = self.norm(first if shift is None else first + shift).relu()
        return hidden + self.second(self.dropout(hidden)).relu()


class Heads(nn.ModuleDict):
    """A linear layer for each named output, in float32. `sizes` has their channels. They start small."""

    def __init__(self, inputs: int, sizes: dict[str, int]) -> None:
        super().__init__({name: nn.Linear(inputs, size) for name, size in sizes.items()})
        with torch.no_grad():
            for parameter in self.parameters():
                parameter.mul_(0.1)

    def forward(self, state: Tensor) -> dict[str, Tensor]:
        return {name: head(state.float()) for name, head in self.items()}


class LightPointNet(MixedPrecision):
    """A small PointNet with heads. The screen, the stages of our aligner and the light backbone are each one.

    Args:
        inputs: the channels of a point.
        widths: of the three layers that run on each point.
        hidden: the channels of the state.
        heads: the channels of each output, by name.
        context: the channels that `forward` gets for each cluster, beside the cluster's features.
        viewpoint: whether the viewpoint's features follow those. Their weights start at zero, so that a model
            which starts from one without them first gives that one's results.
    """

    def __init__(
        self,
        inputs: int,
        widths: tuple[int, int, int],
        hidden: int,
        heads: dict[str, int],
        context: int = 0,
        viewpoint: bool = False,
    ) -> None:
        super().__init__()
        self.encoder = PointEncoder(inputs, *widths)
        self.trunk = Trunk(self.encoder.outputs + FEATURES + context, hidden)
        self.heads = Heads(hidden, heads)
        self.viewpoint = None
        if viewpoint:
            self.viewpoint = nn.ModuleList(
                nn.Linear(VIEWPOINT_FEATURES, size, bias=False) for size in (widths[1], hidden)
            )
            for weight in self.viewpoint.parameters():
                nn.init.zeros_(weight)

    def forward(self, points: Tensor, features: Tensor, *context: Tensor) -> Encoding:
        with self.autocast(points):
            encoder_shift = trunk_shift = None
            if self.viewpoint is not None:
                encoder_shift, trunk_shift = (layer(features[:, FEATURES:]) for layer in self.viewpoint)
                features = features[:, :FEATURES]
            encoded = self.encoder(points, encoder_shift).float()
            state = self.trunk(torch.cat([encoded, features, *context], 1), trunk_shift)
        return Encoding(self.heads(state), state.float())
