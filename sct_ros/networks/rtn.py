"""The Rotation Transformation Network (Deng et al.): it picks a rotation from a grid, and the inverse is applied."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.aligners import Aligned, Aligner, Pose
from sct_ros.networks.dense import LEAKY, EdgeStack, Mlp
from sct_ros.networks.layers import Heads, Mixable, pool
from sct_ros.networks.neighbours import NEIGHBOURS, group, nearest, through_batch
from sct_ros.networks.rotations import about, choose

_GOLDEN = (math.sqrt(5) - 1) / 2


def grid(interval: int, upright: bool = False) -> Tensor:
    """Equation 1: a spin about z, then a cell of the sphere by y and z. Each pole is one cell."""
    circle = range(0, 360, interval)
    cells = [(0, 0), *((beta, gamma) for beta in range(interval, 180, interval) for gamma in circle), (180, 0)]
    angles = torch.tensor([(spin, *cell) for cell in cells[: 1 if upright else None] for spin in circle])
    alpha, beta, gamma = angles.deg2rad().T
    return about(2, gamma) @ about(1, beta) @ about(2, alpha)


def curvature(points: Tensor, neighbours: int = 8) -> Tensor:
    """The least eigenvalue of each neighbourhood's covariance over their sum, in closed form: ONNX has no `eigh`."""
    offsets = group(points, nearest(points, points, neighbours)[0]) - points[:, :, None]
    offsets = offsets - offsets.mean(2, keepdim=True)
    trace = offsets.square().sum((2, 3), keepdim=True)
    traceless = (offsets.transpose(2, 3) @ offsets) / (trace + 1e-12) - torch.eye(3, device=points.device) / 3
    spread = (traceless.square().sum((2, 3)) / 6 + 1e-12).sqrt()
    cosine = ((traceless @ traceless) * traceless).sum((2, 3)) / (6 * spread**3 + 1e-12)
    return (1 / 3 + 2 * spread * ((cosine.clamp(-1, 1).acos() + 2 * math.pi) / 3).cos()) * (trace[..., 0, 0] > 1e-10)


def key_points(points: Tensor, count: int, random: bool) -> Tensor:
    """Drawn without replacement, in proportion to curvature. Unless `random`, a fixed sequence stands in for chance."""
    weights = curvature(points).clamp_min(1e-3)
    steps = (torch.arange(points.shape[1], device=points.device) + 1) * _GOLDEN
    chance = torch.rand_like(weights) if random else steps - steps.floor()
    index = ((chance + 1e-9).log() / weights)[:, None].topk(count, 2)[1]
    return group(points, through_batch(index, points)[:, 0])


class Rtn(Aligner, Mixable):
    """Its label is the cell nearest to the rotation that training gave the shape. No other gradient reaches it."""

    cells: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        scaled, least = architecture.scaled, architecture.sizes[0]
        self.register_buffer("cells", grid(architecture.rtn.interval, self.upright).flatten(1), persistent=False)
        self.branches, self.keys, found = architecture.rtn.branches, least // 5, 0
        if self.branches != "global":
            *widths, wide = scaled(64, 64, 64, 128, 1024)
            self.local = EdgeStack(3, [[width] for width in widths], wide, min(NEIGHBOURS, least))
            self.local_head = Mlp(wide, scaled(512), LEAKY)
            found += self.local_head.outputs
        if self.branches != "local":
            self.shared = Mlp(3, scaled(256, 512, 1024), LEAKY)
            self.global_head = Mlp(self.shared.outputs, scaled(256), LEAKY)
            found += self.global_head.outputs
        self.head = Mlp(found, scaled(512, 256), LEAKY)
        self.heads = Heads(self.head.outputs, cell=len(self.cells))

    def forward(self, points: Tensor, described: Tensor | None, features: Tensor) -> Aligned:
        keys = None if self.branches == "local" else key_points(points, self.keys, self.training)
        with self.mixed_precision(points):
            found = [] if keys is None else [self.global_head(pool(self.shared(keys)))]
            if self.branches != "global":
                found.append(self.local_head(pool(self.local(points)[1])))
            state = self.head(torch.cat(found, 1))
        raw = self.heads(state)
        return (choose(raw["cell"]) @ self.cells).reshape(-1, 3, 3), features[:, :0], raw

    def loss(self, raw: dict[str, Tensor], truth: Pose) -> Tensor:
        cell = (truth.rotation.flatten(1) @ self.cells.T).argmax(1)
        return truth.heading_weight * functional.cross_entropy(raw["cell"], cell, reduction="none", label_smoothing=0.2)
