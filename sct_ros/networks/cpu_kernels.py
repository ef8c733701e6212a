"""Neighbour search, pooling and rendering for training on a CPU, where PyTorch's own are several times slower."""

from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from sct_ros.compiled import Integers2D, Layout, Singles2D, kernel, subroutine

Singles3D = Annotated[np.ndarray, Layout(np.float32, 3)]
Indices2D = Annotated[np.ndarray, Layout(np.uint32, 2)]

_BISECTIONS = 24


def nearest_in_any_order(negated: Tensor, count: int) -> Tensor:
    """(batch, queries, count) indices of the nearest, from (batch, queries, points) negative squared distances."""
    index = _nearest(negated.flatten(0, 1).numpy(), count)
    return torch.from_numpy(index).unflatten(0, negated.shape[:2])  # type: ignore[no-untyped-call, no-any-return]


def max_and_sum(values: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
    """Over each point's neighbours, without a copy of them. Both are (points, channels), as `values` is.

    `index` is (points, neighbours). Gradients pass through both.
    """
    return _MaxAndSum.apply(values.contiguous(), index.contiguous())  # type: ignore[no-untyped-call, no-any-return]


def splat(places: Tensor, rows: int, columns: int, slices: int) -> Tensor:
    """What `backbones.views.render` gives, by adding each point to its cells. No gradient passes."""
    return torch.from_numpy(_splat(places.contiguous().numpy(), rows, columns, slices))


class _MaxAndSum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        maxima, winners, sums = _pool(values.detach().numpy(), index.numpy())
        context.arrays = (index.numpy(), winners)
        return torch.from_numpy(maxima), torch.from_numpy(sums)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        of_maxima, of_sums = (gradient.contiguous().numpy() for gradient in gradients)
        return torch.from_numpy(_scatter(of_maxima, of_sums, *context.arrays)), None


@kernel
def _nearest(negated: Singles2D, count: int) -> np.ndarray:
    """Bisects for the radius that holds `count` points, since counting is vectorised and sorting is not."""
    index = np.zeros((len(negated), count), np.int64)
    found = np.zeros(negated.shape[1] + 1, np.int64)
    limit = np.float32(-1)  # each row starts from that of the row before
    for query in range(len(negated)):
        row = negated[query]
        inner = np.float32(0)
        outer = np.float32(-np.inf)
        within = np.int32(0)
        for _ in range(_BISECTIONS):
            within = np.int32(0)
            for point in range(len(row)):
                within = np.int32(within + np.int32(row[point] >= limit))  # 32 bits fill more lanes than 64
            if within == count:
                break
            if within < count:
                inner = limit
            else:
                outer = limit
            limit = np.float32(2 * inner if outer == -np.inf else (inner + outer) / 2)
        if within == count:
            place = np.uint64(0)
            for point in range(len(row)):
                found[place] = point
                place += np.uint64(row[point] >= limit)
        else:  # a tie for the last place, or a radius far from the last
            limit = _select(row, found, count)
        for rank in range(count):
            index[query, rank] = found[rank]
    return index


@subroutine
def _select(row: np.ndarray, found: np.ndarray, count: int) -> np.float32:
    """Writes the indices of the `count` highest values to `found`, and returns a negative bound near the last."""
    left = row.copy()
    for rank in range(count):
        best = 0
        for point in range(len(left)):
            if left[point] > left[best]:
                best = point
        found[rank] = best
        left[best] = -np.inf
    last = row[found[count - 1]]
    return last if last < 0 else np.float32(-1)


@kernel
def _pool(values: Singles2D, index: Integers2D) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The maxima, the neighbours that they come from, and the sums."""
    maxima = np.full_like(values, -np.inf)
    winners = np.zeros(values.shape, np.uint32)
    sums = np.zeros_like(values)
    for point in range(len(index)):
        for neighbour in index[point]:
            row = np.uint32(neighbour)  # unsigned, or the loop is not vectorised
            for channel in range(values.shape[1]):
                value = values[row, channel]
                highest = maxima[point, channel]
                winner = winners[point, channel]
                maxima[point, channel] = value if value > highest else highest
                winners[point, channel] = row if value > highest else winner
                sums[point, channel] += value
    return maxima, winners, sums


@kernel
def _scatter(of_maxima: Singles2D, of_sums: Singles2D, index: Integers2D, winners: Indices2D) -> np.ndarray:
    """The gradient of the values, from those of `_pool`'s results."""
    gradient = np.zeros_like(of_sums)
    for point in range(len(index)):
        for channel in range(gradient.shape[1]):
            gradient[winners[point, channel], channel] += of_maxima[point, channel]
        for neighbour in index[point]:
            for channel in range(gradient.shape[1]):
                gradient[np.uint32(neighbour), channel] += of_sums[point, channel]
    return gradient


@kernel
def _splat(places: Singles3D, rows: int, columns: int, slices: int) -> np.ndarray:
    images = np.zeros((len(places), rows, columns, slices), np.float32)
    for image in range(len(places)):
        for point in range(places.shape[2]):
            row, down = _cell(places[image, 0, point], rows - 2)
            column, across = _cell(places[image, 1, point], columns - 2)
            depth, deeper = _cell(places[image, 2, point], slices - 1)
            next_depth = depth + 1 if depth + 1 < slices else 0
            for i in range(2):
                for j in range(2):
                    share = (down if i else 1 - down) * (across if j else 1 - across)
                    images[image, row + i, column + j, depth] += share * (1 - deeper)
                    images[image, row + i, column + j, next_depth] += share * deeper
    return images


@subroutine
def _cell(place: float, last: int) -> tuple[int, float]:
    """The cell before a place, from 0 to `last`, and the share that the next one gets."""
    cell = min(max(int(place), 0), last)
    return cell, place - cell
