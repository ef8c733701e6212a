"""The frame in which a shape's flat faces and straight edges lie along the axes. Nothing here is learnt.

Principal axes lean for a chair and are arbitrary for a cube. The covariances of small patches are neither: on most
made things, one frame makes nearly all of them diagonal.
"""

import torch
from torch import Tensor

from sct_ros.networks.backbones.moments import moments
from sct_ros.networks.descriptors import trace

_RADIUS = 0.2  # of a patch, as a share of the shape's
_SWEEPS = 3


def plane_frame(points: Tensor, centres: Tensor) -> Tensor:
    """(batch, 3, 3), from (batch, points, 3) in the unit sphere and the (batch, centres, 3) centres of the patches.

    Jacobi rotations diagonalise the patches' covariances jointly. They start from the frame that the points are in,
    which therefore decides the order and the signs of the axes.
    """
    covariance = moments(points, centres, (_RADIUS,)).covariance[:, :, 0]  # (9, batch, centres)
    patches = (covariance / (trace(covariance) + 1e-4)).transpose(0, 1)
    products = patches @ patches.transpose(1, 2)  # (batch, 9, 9)
    identity = torch.eye(3, device=points.device).expand(points.shape[0], 3, 3)
    x, y, z = torch.split(identity, 1, 1)
    for _ in range(_SWEEPS):
        x, y = _jacobi_rotation(x, y, products)
        y, z = _jacobi_rotation(y, z, products)
        x, z = _jacobi_rotation(x, z, products)
    return torch.cat([x, y, z], 1).transpose(1, 2)


def _jacobi_rotation(a: Tensor, b: Tensor, products: Tensor) -> tuple[Tensor, Tensor]:
    """Two (batch, 1, 3) axes, turned in their plane so that the patches' covariances between them are least."""
    difference = ((a + b).transpose(1, 2) * (a - b)).reshape(-1, 1, 9)  # times a covariance C, it is aCa - bCb
    coupling = (2 * a.transpose(1, 2) * b).reshape(-1, 1, 9)  # and this is 2 aCb
    cosine = (difference + coupling) @ products @ (difference - coupling).transpose(1, 2)
    sine = 2 * difference @ products @ coupling.transpose(1, 2)
    length = (cosine * cosine + sine * sine).sqrt()
    angle = (sine / (length + cosine + 1e-4)).atan() / 2  # a quarter of atan2, and 0 where any angle would do
    return a * angle.cos() + b * angle.sin(), b * angle.cos() - a * angle.sin()
