"""Rotations in PyTorch, in operators that ONNX and TensorRT have. Vectors are (batch, 3), rotations (batch, 3, 3).

The forward pass makes no tensor from a Python list: that copy cannot be recorded in a CUDA graph.
"""

import itertools

import torch
from torch import Tensor


def unit(vectors: Tensor) -> Tensor:
    return vectors / ((vectors * vectors).sum(-1, keepdim=True) + 1e-12).sqrt()


def cross(a: Tensor, b: Tensor) -> Tensor:
    return (a * b.roll(-1, 1) - a.roll(-1, 1) * b).roll(-1, 1)


def from_up(up: Tensor, ahead: Tensor) -> Tensor:
    """The frame whose z is the unit vector `up` and whose x is nearest to `ahead`."""
    left = unit(cross(up, ahead))
    return torch.stack([cross(left, up), left, up], 2)


def skew(vectors: Tensor) -> Tensor:
    """The cross product matrix (SCT, equation 9)."""
    x, y, z = torch.eye(3, device=vectors.device)[:, :, None]
    generators = torch.stack([b * a.T - a * b.T for a, b in ((y, z), (z, x), (x, y))])
    return (vectors @ generators.flatten(1)).reshape(-1, 3, 3)


def from_vector(vectors: Tensor) -> Tensor:
    """Cayley's rotation: about the vector, by its length in radians where that is small."""
    generator = skew(vectors)
    scale = 4 / (4 + (vectors * vectors).sum(1))
    return torch.eye(3, device=vectors.device) + scale[:, None, None] * (generator + generator @ generator / 2)


def to_vector(rotations: Tensor) -> Tensor:
    """The inverse of `from_vector`, for rotations of up to 120°."""
    antisymmetric = rotations - rotations.transpose(1, 2)
    trace = rotations.diagonal(dim1=1, dim2=2).sum(1, keepdim=True)
    axis = torch.stack([antisymmetric[:, 2, 1], antisymmetric[:, 0, 2], antisymmetric[:, 1, 0]], 1)
    return 2 * axis / (1 + trace).clamp_min(1)


def about(axis: int, angles: Tensor) -> Tensor:
    """Rotations about x, y or z (0, 1 or 2) by (batch,) radians."""
    identity = torch.eye(3, device=angles.device)
    generator = skew(identity[axis : axis + 1])
    angles = angles[:, None, None]
    return identity + angles.sin() * generator + (1 - angles.cos()) * (generator @ generator)


def quarter_turns(upright: bool) -> Tensor:
    """The 24 rotations of a cube, or the 4 that keep z. The identity is first."""
    signed_permutations = [
        torch.eye(3)[:, list(order)] * torch.tensor(signs)
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
    return torch.stack([turn for turn in signed_permutations if turn.det() > 0 and (turn[2, 2] > 0 or not upright)])


def one_hot_max(logits: Tensor) -> Tensor:
    """For (batch, choices) logits, rows that are 1 at the largest and 0 elsewhere."""
    return (logits.argmax(1, keepdim=True) == torch.arange(logits.shape[1], device=logits.device)).float()
