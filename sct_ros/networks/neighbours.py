"""Neighbour search and grouping, in MatMul, TopK and Gather, which TensorRT accepts.

Points are (batch, points, channels). Indices count through the whole batch, so that a group is one Gather.
"""

import torch
from torch import Tensor

from sct_ros.networks.layers import full_precision

NEIGHBOURS = 20


def closeness(queries: Tensor, points: Tensor) -> Tensor:
    """Minus the squared distances, (batch, queries, points), by one matrix product."""
    with full_precision(points):
        queries, points = queries.float(), points.float()
        own, other = ((x * x).sum(2, keepdim=True) for x in (queries, points))
        left = torch.cat([2 * queries, -own, -torch.ones_like(own)], 2)
        return left @ torch.cat([points, torch.ones_like(other), other], 2).transpose(1, 2)


def nearest(queries: Tensor, points: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The indices of each query's neighbours, nearest first, and their squared distances."""
    near, index = closeness(queries.detach(), points.detach()).topk(count, 2)
    return through_batch(index, points), -near


def through_batch(index: Tensor, points: Tensor) -> Tensor:
    return index + (torch.arange(points.shape[0], device=points.device) * points.shape[1])[:, None, None]


def within(queries: Tensor, points: Tensor, count: int, reach: Tensor) -> Tensor:
    """A ball query. It keeps the nearest, so the points' order does not matter; the very nearest fills the rest."""
    index, squared = nearest(queries, points, count)
    return torch.where(squared <= reach * reach, index, index[:, :, :1])


def group(values: Tensor, index: Tensor) -> Tensor:
    """The values at each index, with the channels last."""
    channels = int(values.shape[2])
    return values.reshape(-1, channels).index_select(0, index.flatten()).reshape(*index.shape, channels)


def interpolate(queries: Tensor, points: Tensor, values: Tensor, count: int) -> Tensor:
    """The values of the nearest points, weighted by inverse squared distance."""
    index, squared = nearest(queries, points, count)
    weights = (squared.clamp_min(0) + 1e-4).reciprocal()
    return (group(values, index) * (weights / weights.sum(2, keepdim=True))[..., None].to(values.dtype)).sum(2)
