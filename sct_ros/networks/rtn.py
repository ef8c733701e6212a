"""The Rotation Transformation Network (Deng et al.): it picks a rotation from a grid, and the inverse is applied."""

import math

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.aligners import Aligner, Alignment, TruePose
from sct_ros.networks.dense import LEAKY, EdgeStack, Mlp
from sct_ros.networks.descriptors import Sample
from sct_ros.networks.layers import Heads, pool
from sct_ros.networks.neighbours import NEIGHBOURS, batch_index, group, neighbour_graph
from sct_ros.networks.precision import MixedPrecision
from sct_ros.networks.rotations import about, from_up, one_hot_max, unit

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_LABEL_SMOOTHING = 0.2
_NEAR = math.radians(50)  # takes in a cell's neighbours, but no rival a quarter turn away


def grid(interval: int, upright: bool = False) -> Tensor:
    """(cells, 3, 3), `interval` degrees apart. Equation 1: a spin about z, then a direction by y and z.

    Each pole is one direction. An upright grid has only the spins.
    """
    circle = range(0, 360, interval)
    between_poles = [(beta, gamma) for beta in range(interval, 180, interval) for gamma in circle]
    directions = [(0, 0)] if upright else [(0, 0), *between_poles, (180, 0)]
    angles = torch.tensor([(spin, *direction) for direction in directions for spin in circle])
    alpha, beta, gamma = angles.deg2rad().T
    return about(2, gamma) @ about(1, beta) @ about(2, alpha)


def curvature(points: Tensor, neighbours: int = 8) -> Tensor:
    """(batch, points): the least eigenvalue of each neighbourhood's covariance, over the sum of all three.

    It is in closed form, since ONNX has no `eigh`.
    """
    offsets = group(points, neighbour_graph(points, neighbours)) - points[:, :, None]
    offsets = offsets - offsets.mean(2, keepdim=True)
    trace = offsets.square().sum((2, 3), keepdim=True)
    traceless = (offsets.transpose(2, 3) @ offsets) / (trace + 1e-12) - torch.eye(3, device=points.device) / 3
    spread = (traceless.square().sum((2, 3)) / 6 + 1e-12).sqrt()
    cosine = ((traceless @ traceless) * traceless).sum((2, 3)) / (6 * spread**3 + 1e-12)
    least = 1 / 3 + 2 * spread * ((cosine.clamp(-1, 1).acos() + 2 * math.pi) / 3).cos()
    return least * (trace[..., 0, 0] > 1e-10)


def key_points(points: Tensor, count: int, random: bool) -> Tensor:
    """(batch, count, 3), drawn without replacement in proportion to curvature.

    Unless `random`, a fixed low-discrepancy sequence takes the place of the random numbers.
    """
    weights = curvature(points).clamp_min(1e-3)
    steps = (torch.arange(points.shape[1], device=points.device) + 1) * _GOLDEN_RATIO
    uniform = torch.rand_like(weights) if random else steps - steps.floor()
    index = ((uniform + 1e-9).log() / weights)[:, None].topk(count, 2).indices
    return group(points, batch_index(index, points)[:, 0])


def uniform_key_points(points: Tensor, count: int, random: bool) -> Tensor:
    """(batch, count, 3), with no neighbour search. Unless `random`, they are evenly spaced in the sample's order."""
    if random:
        return points[:, torch.randperm(points.shape[1], device=points.device)[:count]]
    return points.index_select(1, torch.arange(count, device=points.device) * points.shape[1] // count)


class Rtn(Aligner, MixedPrecision):
    """Its label is the cell nearest to the rotation that training gave the shape. No other gradient reaches it.

    With `rtn.label_spread`, the label is a bell curve round that rotation, so each shape also trains the cells nearby.
    Their probabilities then place the rotation between the cells.
    """

    cells: Tensor  # (cells, 9): the grid's rotations

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        scaled = replace(architecture, width=architecture.rtn.width or architecture.width).scaled
        sample_size = architecture.sizes[0]
        self.register_buffer("cells", grid(architecture.rtn.interval, self.upright).flatten(1), persistent=False)
        self.has_local = architecture.rtn.branches != "global"
        self.has_global = architecture.rtn.branches != "local"
        self.key_count = sample_size // 5
        self.draw_keys = key_points if architecture.rtn.key_points == "curvature" else uniform_key_points
        self.label_spread = math.radians(architecture.rtn.label_spread)
        channels = 0
        if self.has_local:
            *widths, wide = scaled(64, 64, 64, 128, 1024)
            self.local = EdgeStack(3, [[width] for width in widths], wide, min(NEIGHBOURS, sample_size))
            self.local_head = Mlp(wide, scaled(512), LEAKY)
            channels += self.local_head.outputs
        if self.has_global:
            self.shared = Mlp(3, scaled(256, 512, 1024), LEAKY)
            self.global_head = Mlp(self.shared.outputs, scaled(256), LEAKY)
            channels += self.global_head.outputs
        self.head = Mlp(channels, scaled(512, 256), LEAKY)
        self.heads = Heads(self.head.outputs, {"cell": len(self.cells)})

    def forward(self, sample: Sample) -> Alignment:
        points = sample.points
        keys = self.draw_keys(points, self.key_count, random=self.training) if self.has_global else None
        with self.autocast(points):
            branches = []
            if self.has_global:
                branches.append(self.global_head(pool(self.shared(keys))))
            if self.has_local:
                branches.append(self.local_head(pool(self.local(points).wide)))
            state = self.head(torch.cat(branches, 1))
        outputs = self.heads(state)
        return Alignment(self._rotation(outputs["cell"].detach()), outputs=outputs)

    def _rotation(self, logits: Tensor) -> Tensor:
        """(batch, 3, 3): that of the likeliest cell, or after soft labels, the mean of the cells around it."""
        likeliest = one_hot_max(logits) @ self.cells
        if not self.label_spread:
            return likeliest.reshape(-1, 3, 3)
        is_near = likeliest @ self.cells.T > 1 + 2 * math.cos(_NEAR)  # the trace of the rotation between them
        mean = ((logits.softmax(1) * is_near) @ self.cells).reshape(-1, 3, 3)
        return from_up(unit(mean[:, :, 2]), unit(mean[:, :, 0]))

    def loss(self, outputs: dict[str, Tensor], truth: TruePose) -> Tensor:
        trace = truth.rotation.flatten(1) @ self.cells.T  # (batch, cells): about 3 less the squared angle to each
        if self.label_spread:
            shares = (trace / (2 * self.label_spread**2)).softmax(1)
            return truth.heading_weight * functional.cross_entropy(outputs["cell"], shares, reduction="none")
        cell = trace.argmax(1)
        entropy = functional.cross_entropy(outputs["cell"], cell, reduction="none", label_smoothing=_LABEL_SMOOTHING)
        return truth.heading_weight * entropy
