"""The layers of the published networks, which use batch normalisation."""

import functools
import itertools
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.layers import Heads, Mixable, pool
from sct_ros.networks.neighbours import group, nearest

LEAKY = 0.2  # DGCNN's slope


class Dense(nn.Module):
    """Linear, batch normalisation and ReLU, on the last axis."""

    def __init__(self, inputs: int, outputs: int, slope: float = 0.0) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
        self.activate = nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)

    def forward(self, values: Tensor) -> Tensor:
        return (
            self.finish(self.linear(values))
            if self.training
            else self.activate(functional.linear(values, *self.folded()))
        )

    def finish(self, linear: Tensor) -> Tensor:
        return self.activate(self.norm(linear.flatten(0, -2))).view_as(linear)

    def folded(self) -> tuple[Tensor, Tensor]:
        """The weight and bias that do the work of both layers at inference."""
        mean, variance = self.norm.running_mean, self.norm.running_var
        assert mean is not None
        assert variance is not None
        scale = self.norm.weight / (variance + self.norm.eps).sqrt()
        return self.linear.weight * scale[:, None], self.norm.bias - mean * scale


class Mlp(nn.Sequential):
    """`dropout` follows each layer."""

    def __init__(self, inputs: int, widths: Sequence[int], slope: float = 0.0, dropout: float = 0.0) -> None:
        layers = OrderedDict[str, nn.Module]()
        for depth, (before, after) in enumerate(itertools.pairwise([inputs, *widths])):
            layers[f"dense{depth}"] = Dense(before, after, slope)
            if dropout:
                layers[f"dropout{depth}"] = nn.Dropout(dropout)
        super().__init__(layers)
        self.outputs = [inputs, *widths][-1]


def pool_groups(grouped: Tensor) -> Tensor:
    """The maximum over the neighbours in (batch, points, neighbours, channels)."""
    return pool(grouped.flatten(0, 1)).reshape(-1, grouped.shape[1], int(grouped.shape[3]))


def beside(points: Tensor, *shared: Tensor) -> Tensor:
    """Each point's channels, followed by those of its cluster."""
    return torch.cat([points, *(row[:, None].expand(-1, points.shape[1], -1).to(points.dtype) for row in shared)], 2)


class EdgeConv(nn.Module):
    """An MLP on [neighbour - point, point], and the maximum over the neighbours in feature space.

    The first layer factors, W [j - i, i] = W1 j + (W2 - W1) i, so it runs on points and not on edges.
    Where it is the only one, the maximum also moves inside the activation.
    """

    def __init__(self, inputs: int, widths: Sequence[int], neighbours: int) -> None:
        super().__init__()
        self.inputs, self.neighbours = inputs, neighbours
        self.first, self.rest = Dense(2 * inputs, widths[0], LEAKY), Mlp(widths[0], widths[1:], LEAKY)

    def forward(self, points: Tensor) -> Tensor:
        index = nearest(points, points, self.neighbours)[0]
        weight, bias = (self.first.linear.weight, None) if self.training else self.first.folded()
        theirs = functional.linear(points, weight[:, : self.inputs])
        own = functional.linear(points, weight[:, self.inputs :] - weight[:, : self.inputs], bias)
        if self.training or len(self.rest):
            edges = group(theirs, index) + own[:, :, None]
            return pool_groups(self.rest(self.first.finish(edges) if self.training else self.first.activate(edges)))
        # One neighbour at a time stays in the cache.
        columns = (group(theirs, index[:, :, rank]) for rank in range(self.neighbours))
        return self.first.activate(functools.reduce(torch.maximum, columns) + own)


class EdgeStack(nn.Module):
    """EdgeConvs in a row. It gives what they all found, side by side, and a wide layer on that."""

    def __init__(self, inputs: int, stages: Sequence[Sequence[int]], wide: int, neighbours: int) -> None:
        super().__init__()
        ends = [widths[-1] for widths in stages]
        self.stages = nn.ModuleList(EdgeConv(*pair, neighbours) for pair in zip([inputs, *ends], stages, strict=False))
        self.outputs, self.wide = sum(ends), Mlp(sum(ends), [wide], LEAKY)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        found = torch.cat(list(itertools.accumulate(self.stages, lambda x, stage: stage(x), initial=points))[1:], 2)
        return found, self.wide(found)


class Regressor(Mixable):
    """The PointNet inside a T-Net and inside the published Frame Alignment. It is called like a `Look`."""

    def __init__(self, architecture: Architecture, inputs: int, **outputs: int) -> None:
        super().__init__()
        self.shared = Mlp(inputs, architecture.scaled(64, 128, 1024))
        self.head = Mlp(self.shared.outputs, architecture.scaled(512, 256))
        self.heads = Heads(self.head.outputs, **outputs)

    def forward(self, points: Tensor, *_: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        with self.mixed_precision(points):
            state = self.head(pool(self.shared(points)))
        return self.heads(state), state


class TNet(nn.Module):
    """A square matrix for each cluster, which starts near the identity."""

    def __init__(self, architecture: Architecture, size: int) -> None:
        super().__init__()
        self.size, self.regression = size, Regressor(architecture, size, matrix=size * size)

    def forward(self, points: Tensor) -> Tensor:
        matrix = self.regression(points)[0]["matrix"].reshape(-1, self.size, self.size)
        return matrix + torch.eye(self.size, device=points.device)


def skewness(matrix: Tensor) -> Tensor:
    """PointNet's regulariser: how far each matrix is from an orthogonal one."""
    identity = torch.eye(matrix.shape[1], device=matrix.device)
    return (matrix @ matrix.transpose(1, 2) - identity).square().sum((1, 2)) / 2
