"""The networks' input, and the fixed per-point descriptors that the light networks compute from it."""

from __future__ import annotations

import itertools
from functools import cached_property

import torch
from torch import Tensor, nn

DESCRIPTOR_CHANNELS = 19

_NOISE_FLOOR = 2.0**-10  # square metres; neighbours nearer than range noise count less, and repeats not at all


class Sample:
    """A batch of resampled clusters, in CAT's frame."""

    def __init__(self, points: Tensor, features: Tensor) -> None:
        self.points = points  # (batch, points, 3)
        self.features = features  # (batch, FEATURES): count, bounds and spread of the whole cluster

    @cached_property
    def descriptors(self) -> Tensor:
        """(batch, points, 19). The aligner and the backbone share one computation."""
        return describe(self.points)

    def first(self, count: int) -> Sample:
        return Sample(self.points[:, :count], self.features)


def radius(points: Tensor) -> Tensor:
    """(batch, 1, 1): the distance of each cluster's farthest point from the origin. It is never zero."""
    return (points * points).sum(2, keepdim=True).amax(1, keepdim=True).sqrt() + 1e-3


def outer(a: Tensor, b: Tensor) -> Tensor:
    """The outer product of (3, ...) vectors, as (9, ...)."""
    return (a[:, None] * b[None]).flatten(0, 1)


def trace(matrices: Tensor) -> Tensor:
    """The trace of (9, ...) matrices, as (1, ...)."""
    return matrices[0:1] + matrices[4:5] + matrices[8:9]


def describe(points: Tensor) -> Tensor:
    """From (batch, points, 3) to (batch, points, 19): three vectors, a 3x3 tensor and a number for each point.

    They are its position in metres and in the unit sphere, the direction of its neighbours' mean, the scatter of the
    directions to them, which follows scan lines, and their spacing. Neighbours are soft, with weights that fall
    with distance to the fourth, so no tie or order can change them.
    """
    xyz = points.permute(2, 0, 1)  # channels first: with three numbers in the inner loop this is several times slower
    products = outer(xyz, xyz)
    squared_norms = trace(products)
    ones = torch.ones_like(squared_norms)

    # All squared distances by one matrix product: |a - b|² = -2 a·b + |a|² + |b|².
    left = torch.cat([xyz, squared_norms, ones])
    right = torch.cat([-2 * xyz, ones, squared_norms + 0.85 * _NOISE_FLOOR])
    nearness = (left.permute(1, 2, 0) @ right.permute(1, 0, 2)).clamp_min(_NOISE_FLOOR).reciprocal()
    weights = (1 / _NOISE_FLOOR - nearness) * nearness * nearness  # (batch, points, points)

    sums = (torch.cat([ones, xyz, products]).permute(1, 0, 2) @ weights).permute(1, 0, 2)  # (13, batch, points)
    moments = sums[1:] / (sums[:1] + 1e-6)
    mean = moments[:3]
    scatter = moments[3:] - outer(mean, xyz) - outer(xyz, mean) + products
    squared_spacing = trace(scatter).clamp_min(1e-4)

    channels = [
        xyz,
        xyz * (2 / (squared_norms.amax(2, keepdim=True).sqrt() + 1e-3)),
        (mean - xyz) * (2 / squared_spacing.sqrt()),
        scatter * (2 / squared_spacing),
        0.5 * squared_spacing.log() + 2,
    ]
    return torch.cat(channels).permute(1, 2, 0).contiguous()


class RotateDescriptors(nn.Module):
    """Gives `describe(points @ frame)` from `describe(points)`, by one product with a 19x19 matrix.

    Each entry of that matrix is a product of two factors, each of which is an entry of the frame, 1 or 0.
    """

    factors: Tensor  # (2, 10, 19 * 19): picks each factor from the frame's nine entries and a one

    def __init__(self) -> None:
        super().__init__()
        factors = torch.zeros(2, 10, DESCRIPTOR_CHANNELS, DESCRIPTOR_CHANNELS)
        one = 9
        for vector, i, a in itertools.product(range(3), repeat=3):  # v'[a] = v[i] F[i, a]
            row = 3 * vector + i
            column = 3 * vector + a
            factors[0, 3 * i + a, row, column] = 1
            factors[1, one, row, column] = 1
        for i, a, j, b in itertools.product(range(3), repeat=4):  # T'[a, b] = T[i, j] F[i, a] F[j, b]
            row = 9 + 3 * i + j
            column = 9 + 3 * a + b
            factors[0, 3 * i + a, row, column] = 1
            factors[1, 3 * j + b, row, column] = 1
        factors[:, one, -1, -1] = 1  # the spacing does not change
        self.register_buffer("factors", factors.flatten(2), persistent=False)

    def forward(self, descriptors: Tensor, frame: Tensor) -> Tensor:
        entries = frame.flatten(1)
        entries = torch.cat([entries, torch.ones_like(entries[:, :1])], 1)
        matrix = (entries @ self.factors[0]) * (entries @ self.factors[1])
        return descriptors @ matrix.reshape(-1, DESCRIPTOR_CHANNELS, DESCRIPTOR_CHANNELS)
