"""Neighbour search and grouping, in MatMul, TopK and Gather, which TensorRT accepts.

Points are (batch, points, channels). Indices count through the whole batch, so that a group is one Gather.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sct_ros.networks import cpu_kernels
from sct_ros.networks.precision import full_precision

NEIGHBOURS = 20  # DGCNN's k


class Neighbours(NamedTuple):
    """Both are (batch, queries, neighbours), with the nearest first."""

    indices: Tensor
    squared_distance: Tensor


def negative_squared_distances(queries: Tensor, points: Tensor) -> Tensor:
    """(batch, queries, points), by one matrix product."""
    with full_precision(points):
        queries = queries.float()
        points = points.float()
        query_norms = (queries * queries).sum(2, keepdim=True)
        point_norms = (points * points).sum(2, keepdim=True)
        left = torch.cat([2 * queries, -query_norms, -torch.ones_like(query_norms)], 2)
        right = torch.cat([points, torch.ones_like(point_norms), point_norms], 2)
        return left @ right.transpose(1, 2)


def nearest(queries: Tensor, points: Tensor, count: int) -> Neighbours:
    """The `count` nearest points to each query."""
    negated, index = negative_squared_distances(queries.detach(), points.detach()).topk(count, 2)
    return Neighbours(batch_index(index, points), -negated)


def neighbour_graph(points: Tensor, count: int) -> Tensor:
    """(batch, points, count) indices of each point's nearest, itself among them, in any order."""
    if not (points.is_cpu and torch.is_grad_enabled()):
        return nearest(points, points, count).indices
    chunks = torch.split(points.detach(), 2)  # a whole training batch would leave the cache
    index = [cpu_kernels.nearest_in_any_order(negative_squared_distances(chunk, chunk), count) for chunk in chunks]
    return batch_index(torch.cat(index), points)


def batch_index(index: Tensor, points: Tensor) -> Tensor:
    """From (batch, queries, neighbours) indices within each cluster to indices that count through the batch."""
    return index + (torch.arange(points.shape[0], device=points.device) * points.shape[1])[:, None, None]


def ball_query(queries: Tensor, points: Tensor, count: int, radius: Tensor) -> Tensor:
    """(batch, queries, count) indices of points within `radius`.

    It keeps the nearest, so the points' order does not matter. The very nearest fills the places that are left.
    """
    index, squared_distance = nearest(queries, points, count)
    return torch.where(squared_distance <= radius * radius, index, index[:, :, :1])


def group(values: Tensor, index: Tensor) -> Tensor:
    """The (batch, points, channels) values at each index, as (*index.shape, channels)."""
    channels = int(values.shape[2])
    return values.reshape(-1, channels).index_select(0, index.flatten()).reshape(*index.shape, channels)


def interpolate(queries: Tensor, points: Tensor, values: Tensor, count: int) -> Tensor:
    """(batch, queries, channels): the values of the `count` nearest points, weighted by inverse squared distance."""
    index, squared_distance = nearest(queries, points, count)
    weights = (squared_distance.clamp_min(0) + 1e-4).reciprocal()
    weights = weights / weights.sum(2, keepdim=True)
    return (group(values, index) * weights[..., None].to(values.dtype)).sum(2)
