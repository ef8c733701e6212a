"""Patches of a dense shape, each summed up by its moments at three scales. Nothing here is learnt."""

import torch
from torch import Tensor

from sct_ros.networks.layers import outer
from sct_ros.networks.neighbours import closeness

REACHES = (0.13, 0.28, 0.6)  # of the patches, as shares of the cluster's radius
CHANNELS, RELATIONS = 23 * len(REACHES) + 7, 10


def moments(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mass, mean and covariance, each as (channels, batch, reaches, centres). Weights fall smoothly to nothing."""
    xyz = points.permute(2, 0, 1)
    products = outer(xyz, xyz)
    squared, own = products[0:1] + products[4:5] + products[8:9], (centres * centres).sum(2, keepdim=True)
    values, right = (torch.cat([torch.ones_like(squared), xyz, last]).transpose(0, 1) for last in (products, squared))
    left = torch.cat([torch.cat([r * r - own, 2 * centres, -torch.ones_like(own)], 2) / (r * r) for r in REACHES], 1)

    def weighted(values: Tensor, left: Tensor, right: Tensor) -> Tensor:
        weights = (left @ right).relu_()
        return values @ (weights * weights).transpose(1, 2)

    if points.is_cpu and torch.is_grad_enabled():  # a training batch would leave the cache
        sums = torch.cat(list(map(weighted, *(torch.split(each, 2) for each in (values, left, right)))))
    else:
        sums = weighted(values, left, right)
    sums = sums.reshape(-1, 13, len(REACHES), centres.shape[1]).transpose(0, 1)
    means = sums[1:] / sums[:1]
    return sums[:1] / points.shape[1], means[:3], means[3:] - outer(means[:3], means[:3])


def summarise(points: Tensor, centres: Tensor, reaches: Tensor) -> tuple[Tensor, Tensor]:
    """For each patch, what turns with the shape and what does not, scaled to about one."""
    mass, mean, covariance = moments(points, centres)
    place = centres.permute(2, 0, 1)[:, :, None].expand_as(mean)
    drift = 4 * (mean - place) / reaches
    trace = (covariance[0:1] + covariance[4:5] + covariance[8:9]).clamp_min(0) + 1e-5
    xx, xy, xz, _, yy, yz, _, _, zz = torch.split(covariance / trace, 1)
    # The adjugate: on a surface it is the normal's outer product with itself, so no eigenvector is needed.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy

    def along_normal(vector: Tensor) -> Tensor:
        x, y, z = torch.split(vector, 1)
        return a * x * x + d * y * y + f * z * z + 2 * (b * x * y + c * x * z + e * y * z)

    turning = [drift, 2 * torch.cat([xx, xy, xz, yy, yz, zz]), 6 * torch.cat([a, b, c, d, e, f])]
    size = [(mass / reaches**2).log() + 1, 6 * trace.sqrt() / reaches - 3]
    shape = [8 * (a + d + f) - 2, 10 * ((xx * a + xy * b + xz * c).clamp_min(0) + 1e-5).sqrt() - 1]
    lean = [2 * (drift.square().sum(0, keepdim=True) + 1e-4).sqrt() - 1, 2 * (drift * place).sum(0, keepdim=True)]
    steady = [*size, *shape, *lean, 12 * along_normal(place), 8 * along_normal(drift)]
    by_reach = [torch.cat(channels).permute(1, 3, 2, 0).flatten(2) for channels in (turning, steady)]
    distance = (centres.square().sum(2, keepdim=True) + 1e-6).sqrt()
    return (
        torch.cat([by_reach[0], 2.5 * centres, 4 * centres.abs() - 1], 2),
        torch.cat([by_reach[1], 4 * distance - 2.5], 2),
    )


def relate(centres: Tensor, turning: Tensor) -> Tensor:
    """(batch, patches, patches, RELATIONS): how two patches lie to each other, which no turn of the shape changes."""
    squared = (-closeness(centres, centres)).clamp_min(0) + 1e-3
    places, drift = centres.transpose(1, 2), turning[..., 15:18]
    powers = torch.cat(
        [outer(*[centres.permute(2, 0, 1)] * 2).transpose(0, 1), places, torch.ones_like(places[:, :1])], 1
    )

    def whole(upper: Tensor) -> Tensor:
        xx, xy, xz, yy, yz, zz = torch.split(upper, 1, 2)
        return torch.cat([xx, xy, xz, xy, yy, yz, xz, yz, zz], 2) / (xx + yy + zz + 0.05)

    def along(matrix: Tensor) -> Tensor:
        """Each patch's quadratic form, of the way to each other patch."""
        own = (matrix.reshape(-1, centres.shape[1], 3, 3) * centres[:, :, None]).sum(3)
        return (torch.cat([matrix, -2 * own, (own * centres).sum(2, keepdim=True)], 2) @ powers).clamp_min(0)

    spread, normal, distance = whole(turning[..., 3:9]), whole(turning[..., 9:15]), squared.sqrt()
    height = along(normal)
    steep, side = 3 * height / squared - 1, (drift @ places - (drift * centres).sum(2, keepdim=True)) / distance
    mutual = [
        2 * distance - 1.5,
        3 * normal @ normal.transpose(1, 2) - 1,
        3 * centres @ places,
        drift @ drift.transpose(1, 2),
    ]
    one_way = [
        steep,
        steep.transpose(1, 2),
        side,
        side.transpose(1, 2),
        3 * (height + 1e-6).sqrt() - 1,
        4 * along(spread) / squared - 1.3,
    ]
    return torch.stack([*mutual, *one_way], 3)
