"""The layers of the published networks, which use batch normalisation."""

import functools
import itertools
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks import cpu_kernels
from sct_ros.networks.layers import Encoding, Heads, pool
from sct_ros.networks.neighbours import group, neighbour_graph
from sct_ros.networks.precision import MixedPrecision, allow_fp16, full_precision

LEAKY = 0.2  # the slope of DGCNN's leaky ReLU


class Dense(nn.Module):
    """Linear, batch normalisation and ReLU, on the last axis."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0.0) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.activate = nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)

    def forward(self, values: Tensor) -> Tensor:
        if self.training:
            return self.normalise_and_activate(self.linear(values))
        return self.activate(functional.linear(values, *self.folded()))

    def normalise_and_activate(self, linear: Tensor) -> Tensor:
        return self.activate(self.norm(linear.flatten(0, -2))).view_as(linear)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that do the work of the linear layer and the normalisation at inference."""
        assert self.norm.running_mean is not None
        assert self.norm.running_var is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        return self.linear.weight * scale[:, None], self.norm.bias - self.norm.running_mean * scale


class Mlp(nn.Sequential):
    """`Dense` layers of these widths, each followed by `dropout`. They may run in float16."""

    def __init__(self, inputs: int, widths: Sequence[int], slope: float = 0.0, dropout: float = 0.0) -> None:
        layers = OrderedDict[str, nn.Module]()
        for depth, (before, after) in enumerate(itertools.pairwise([inputs, *widths])):
            layers[f"dense{depth}"] = allow_fp16(Dense(before, after, slope))
            if dropout:
                layers[f"dropout{depth}"] = nn.Dropout(dropout)
        super().__init__(layers)
        self.outputs = widths[-1] if widths else inputs


def pool_groups(grouped: Tensor) -> Tensor:
    """The maximum over the neighbours in (batch, points, neighbours, channels)."""
    return pool(grouped.flatten(0, 1)).reshape(-1, grouped.shape[1], int(grouped.shape[3]))


def append_global(points: Tensor, *shared: Tensor) -> Tensor:
    """Each point's channels, followed by the (batch, channels) rows of its cluster."""
    repeated = [row[:, None].expand(-1, points.shape[1], -1).to(points.dtype) for row in shared]
    return torch.cat([points, *repeated], 2)


class EdgeConv(nn.Module):
    """An MLP on [neighbour - point, point], and the maximum over the neighbours in feature space.

    The first layer factors, W [j - i, i] = W1 j + (W2 - W1) i, so it runs on points and not on edges.
    Where it is the only one, the maximum also moves inside the activation.
    """

    def __init__(self, inputs: int, widths: Sequence[int], neighbours: int) -> None:
        super().__init__()
        self.inputs = inputs
        self.neighbours = neighbours
        self.first = Dense(2 * inputs, widths[0], LEAKY)
        self.rest = Mlp(widths[0], widths[1:], LEAKY)

    def forward(self, points: Tensor) -> Tensor:
        """From (batch, points, inputs) to (batch, points, the last width)."""
        index = neighbour_graph(points, self.neighbours)
        weight, bias = (self.first.linear.weight, None) if self.training else self.first.folded()
        neighbour_term = functional.linear(points, weight[:, : self.inputs])
        own_term = functional.linear(points, weight[:, self.inputs :] - weight[:, : self.inputs], bias)
        if self.training and points.is_cpu and not self.rest and type(self.first.norm) is nn.BatchNorm1d:
            return self._train_without_edges(neighbour_term, own_term, index)
        if self.training or len(self.rest):
            edges = group(neighbour_term, index) + own_term[:, :, None]
            activated = self.first.normalise_and_activate(edges) if self.training else self.first.activate(edges)
            return pool_groups(self.rest(activated))
        # One neighbour at a time stays in the cache.
        by_rank = (group(neighbour_term, index[:, :, rank]) for rank in range(self.neighbours))
        return self.first.activate(functools.reduce(torch.maximum, by_rank) + own_term)

    def _train_without_edges(self, neighbour_term: Tensor, own_term: Tensor, index: Tensor) -> Tensor:
        """The same as batch normalisation of every edge and then the maximum, from sums over the neighbours."""
        norm = self.first.norm
        assert norm.running_mean is not None
        assert norm.running_var is not None
        assert norm.momentum is not None
        index = index.flatten(0, 1)
        edge_count = index.numel()
        sign = torch.where(norm.weight < 0, -1.0, 1.0)  # a negative weight makes the least edge the greatest
        neighbour = neighbour_term.flatten(0, 1) * sign
        own = own_term.flatten(0, 1) * sign
        maxima, sums = cpu_kernels.max_and_sum(neighbour, index)
        with full_precision(own):
            uses = index.flatten().bincount(minlength=len(index)).float()  # how often each point is a neighbour
            mean = uses @ neighbour / edge_count + own.mean(0)
            squares = uses @ (neighbour * neighbour) + (own * sums.add(own, alpha=self.neighbours / 2)).sum(0) * 2
        variance = (squares / edge_count - mean * mean).clamp_min(0)
        with torch.no_grad():
            norm.running_mean.lerp_(mean * sign, norm.momentum)
            norm.running_var.lerp_(variance * edge_count / (edge_count - 1), norm.momentum)
        scale = norm.weight * sign * (variance + norm.eps).rsqrt()
        normalised = torch.addcmul(norm.bias - mean * scale, maxima + own, scale)
        return self.first.activate(normalised.to(own_term.dtype)).view_as(own_term)


class EdgeFeatures(NamedTuple):
    stacked: Tensor  # (batch, points, `EdgeStack.outputs`): the outputs of all stages, side by side
    wide: Tensor  # (batch, points, wide): one more layer on those


class EdgeStack(nn.Module):
    """EdgeConvs in a row, with the widths in `stages`, and a layer of `wide` channels on all their outputs."""

    def __init__(self, inputs: int, stages: Sequence[Sequence[int]], wide: int, neighbours: int) -> None:
        super().__init__()
        stage_outputs = [widths[-1] for widths in stages]
        stage_inputs = [inputs, *stage_outputs[:-1]]
        self.stages = nn.ModuleList(
            EdgeConv(channels, widths, neighbours) for channels, widths in zip(stage_inputs, stages, strict=True)
        )
        self.outputs = sum(stage_outputs)
        self.wide = Mlp(self.outputs, [wide], LEAKY)

    def forward(self, points: Tensor) -> EdgeFeatures:
        outputs = []
        for stage in self.stages:
            points = stage(points)
            outputs.append(points)
        stacked = torch.cat(outputs, 2)
        return EdgeFeatures(stacked, self.wide(stacked))


class Regressor(MixedPrecision):
    """The PointNet inside a T-Net and inside the published Frame Alignment."""

    def __init__(self, architecture: Architecture, inputs: int, heads: dict[str, int]) -> None:
        super().__init__()
        self.shared = Mlp(inputs, architecture.scaled(64, 128, 1024))
        self.head = Mlp(self.shared.outputs, architecture.scaled(512, 256))
        self.heads = Heads(self.head.outputs, heads)

    def forward(self, points: Tensor, features: Tensor | None = None) -> Encoding:
        """It ignores `features`, which it takes so that it can be called like a `LightPointNet`."""
        with self.autocast(points):
            state = self.head(pool(self.shared(points)))
        return Encoding(self.heads(state), state)


class TNet(nn.Module):
    """From (batch, points, size) to a (batch, size, size) matrix, which starts near the identity."""

    def __init__(self, architecture: Architecture, size: int) -> None:
        super().__init__()
        self.size = size
        self.regression = Regressor(architecture, size, {"matrix": size * size})

    def forward(self, points: Tensor) -> Tensor:
        matrix = self.regression(points).outputs["matrix"].reshape(-1, self.size, self.size)
        return matrix + torch.eye(self.size, device=points.device)


def orthogonality_loss(matrix: Tensor) -> Tensor:
    """PointNet's regulariser: how far each of the (batch, size, size) matrices is from an orthogonal one."""
    identity = torch.eye(matrix.shape[1], device=matrix.device)
    return (matrix @ matrix.transpose(1, 2) - identity).square().sum((1, 2)) / 2
