"""Patches of a dense shape, each summed up by its moments at three scales. Nothing here is learnt.

The factors and offsets in this file bring each channel to a mean of about 0 and a spread of about 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sct_ros.networks.descriptors import outer, trace
from sct_ros.networks.neighbours import negative_squared_distances

RADII = (0.13, 0.28, 0.6)  # of the patches, as shares of the cluster's radius
PATCH_CHANNELS = 23 * len(RADII) + 7  # of both members of `PatchFeatures` together
RELATIONS = 10


class Moments(NamedTuple):
    """Each is (channels, batch, radii, centres)."""

    mass: Tensor  # 1 channel
    mean: Tensor  # 3 channels
    covariance: Tensor  # 9 channels


class PatchFeatures(NamedTuple):
    """Each is (batch, centres, channels)."""

    # What changes as the shape turns. For each radius, 15 channels: the offset of the patch's mean from its centre,
    # and the upper triangles of its covariance and of its normal's outer product. Then the centre's position.
    equivariant: Tensor
    invariant: Tensor


def moments(points: Tensor, centres: Tensor, radii: tuple[float, ...] = RADII) -> Moments:
    """Of the (batch, points, 3) points round each of the (batch, centres, 3) centres. Weights fall smoothly to 0."""
    xyz = points.permute(2, 0, 1)
    products = outer(xyz, xyz)
    point_norms = trace(products)
    centre_norms = (centres * centres).sum(2, keepdim=True)
    ones = torch.ones_like(point_norms)
    powers = torch.cat([ones, xyz, products]).transpose(0, 1)  # (batch, 13, points)
    # left @ right is 1 - (distance / radius)², as (batch, radii * centres, points).
    right = torch.cat([ones, xyz, point_norms]).transpose(0, 1)
    left = torch.cat(
        [torch.cat([r * r - centre_norms, 2 * centres, -torch.ones_like(centre_norms)], 2) / (r * r) for r in radii], 1
    )
    if points.is_cpu and torch.is_grad_enabled():  # a whole training batch would leave the cache
        chunks = (torch.split(whole, 2) for whole in (powers, left, right))
        sums = torch.cat(list(map(_weighted_sums, *chunks)))
    else:
        sums = _weighted_sums(powers, left, right)
    sums = sums.reshape(-1, 13, len(radii), centres.shape[1]).transpose(0, 1)
    means = sums[1:] / sums[:1]
    return Moments(sums[:1] / points.shape[1], means[:3], means[3:] - outer(means[:3], means[:3]))


def _weighted_sums(powers: Tensor, left: Tensor, right: Tensor) -> Tensor:
    weights = (left @ right).relu_()
    return powers @ (weights * weights).transpose(1, 2)


def patch_features(points: Tensor, centres: Tensor, radii: Tensor) -> PatchFeatures:
    """The points lie in the unit sphere. `radii` is `RADII` as a (radii, 1) tensor."""
    mass, mean, covariance = moments(points, centres)
    position = centres.permute(2, 0, 1)[:, :, None].expand_as(mean)
    offset = 4 * (mean - position) / radii
    variance = trace(covariance).clamp_min(0) + 1e-5
    xx, xy, xz, _, yy, yz, _, _, zz = torch.split(covariance / variance, 1)
    # The adjugate: on a surface it is the normal's outer product with itself, so no eigenvector is needed.
    nxx = yy * zz - yz * yz
    nxy = xz * yz - xy * zz
    nxz = xy * yz - xz * yy
    nyy = xx * zz - xz * xz
    nyz = xy * xz - xx * yz
    nzz = xx * yy - xy * xy
    determinant = xx * nxx + xy * nxy + xz * nxz

    def squared_along_normal(vector: Tensor) -> Tensor:
        x, y, z = torch.split(vector, 1)
        return nxx * x * x + nyy * y * y + nzz * z * z + 2 * (nxy * x * y + nxz * x * z + nyz * y * z)

    def by_centre(channels: list[Tensor]) -> Tensor:
        return torch.cat(channels).permute(1, 3, 2, 0).flatten(2)

    equivariant = [offset, 2 * torch.cat([xx, xy, xz, yy, yz, zz]), 6 * torch.cat([nxx, nxy, nxz, nyy, nyz, nzz])]
    invariant = [
        (mass / radii**2).log() + 1,  # density
        6 * variance.sqrt() / radii - 3,  # spread
        8 * (nxx + nyy + nzz) - 2,  # low along a line
        10 * (determinant.clamp_min(0) + 1e-5).sqrt() - 1,  # low on a plane
        2 * (offset.square().sum(0, keepdim=True) + 1e-4).sqrt() - 1,  # high at an edge
        2 * (offset * position).sum(0, keepdim=True),
        12 * squared_along_normal(position),
        8 * squared_along_normal(offset),
    ]
    distance = (centres.square().sum(2, keepdim=True) + 1e-6).sqrt()
    return PatchFeatures(
        torch.cat([by_centre(equivariant), 2.5 * centres, 4 * centres.abs() - 1], 2),
        torch.cat([by_centre(invariant), 4 * distance - 2.5], 2),
    )


def pair_features(centres: Tensor, equivariant: Tensor) -> Tensor:
    """(batch, centres, centres, RELATIONS): how two patches lie to each other, which no turn of the shape changes."""
    covariance = _normalised_matrix(equivariant[..., 3:9])  # at the smallest radius
    normal = _normalised_matrix(equivariant[..., 9:15])
    offset = equivariant[..., 15:18]  # at the second radius

    squared_distance = (-negative_squared_distances(centres, centres)).clamp_min(0) + 1e-3
    distance = squared_distance.sqrt()
    positions = centres.transpose(1, 2)  # (batch, 3, centres)
    xyz = centres.permute(2, 0, 1)
    powers = torch.cat([outer(xyz, xyz).transpose(0, 1), positions, torch.ones_like(positions[:, :1])], 1)

    def quadratic_form(matrix: Tensor) -> Tensor:
        """Of each patch's (9,) matrix, on the vector from that patch to each other one."""
        applied = (matrix.reshape(-1, centres.shape[1], 3, 3) * centres[:, :, None]).sum(3)
        coefficients = torch.cat([matrix, -2 * applied, (applied * centres).sum(2, keepdim=True)], 2)
        return (coefficients @ powers).clamp_min(0)

    squared_height = quadratic_form(normal)  # of the other patch, above this one's plane
    steepness = 3 * squared_height / squared_distance - 1
    offset_towards = (offset @ positions - (offset * centres).sum(2, keepdim=True)) / distance
    symmetric = [
        2 * distance - 1.5,
        3 * normal @ normal.transpose(1, 2) - 1,
        3 * centres @ positions,
        offset @ offset.transpose(1, 2),
    ]
    directed = [
        steepness,
        steepness.transpose(1, 2),
        offset_towards,
        offset_towards.transpose(1, 2),
        3 * (squared_height + 1e-6).sqrt() - 1,
        4 * quadratic_form(covariance) / squared_distance - 1.3,
    ]
    return torch.stack([*symmetric, *directed], 3)


def _normalised_matrix(upper: Tensor) -> Tensor:
    """From (batch, centres, 6) upper triangles to (batch, centres, 9) symmetric matrices of trace about 1."""
    xx, xy, xz, yy, yz, zz = torch.split(upper, 1, 2)
    return torch.cat([xx, xy, xz, xy, yy, yz, xz, yz, zz], 2) / (xx + yy + zz + 0.05)
