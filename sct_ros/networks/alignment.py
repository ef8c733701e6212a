"""Frame Alignment: from CAT's frame towards the object's own (SCT, section III-C)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.aligners import Aligned, Aligner, Pose
from sct_ros.networks.dense import Regressor
from sct_ros.networks.layers import CHANNELS, Look, Turn, describe, radius
from sct_ros.networks.rotations import about, choose, from_up, unit

HEADING_BINS = 12
_BIN = 2 * math.pi / HEADING_BINS


class ContourEncoding(nn.Module):
    """Equations 26 to 28. The softmax runs over points, so that it picks key points."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, hidden), nn.ReLU(), nn.Linear(hidden, 3))

    def forward(self, points: Tensor) -> Tensor:
        return points + self.layers(points).transpose(1, 2).softmax(2).transpose(1, 2)


class PaperAlignment(Aligner):
    """The published recipe: points in the unit sphere, three Euler angles, a lightly weighted loss."""

    WEIGHT = 0.01  # lambda, equation 33

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.width
        self.contour = ContourEncoding(width)
        self.regression: nn.Module
        if architecture.backbone == "light":  # the published PointNet would cost many times what that backbone does
            self.regression = Look(3, (width, 2 * width, 4 * width), 4 * width, 0, angles=3)
        else:
            self.regression = Regressor(architecture, 3, angles=3)

    def forward(self, points: Tensor, described: Tensor | None, features: Tensor) -> Aligned:
        angles = self.regression(self.contour(points / radius(points)), features)[0]["angles"]  # equations 29, 30
        frame = about(2, angles[:, 2])
        if not self.upright:
            frame = about(0, angles[:, 0]) @ about(1, angles[:, 1]) @ frame  # the transpose of equation 31
        return frame, features[:, :0], {"frame": frame}

    def loss(self, raw: dict[str, Tensor], truth: Pose) -> Tensor:
        return truth.heading_weight * (raw["frame"] - truth.rotation).flatten(1).norm(dim=1)  # equation 32


class StagedAlignment(Aligner):
    """Find up, then look again for the heading. Each is a choice among bins plus a residual.

    A plain regression averages between rival answers, such as front and back; a choice commits to one.
    """

    WEIGHT = 0.5

    axes: Tensor
    across: Tensor
    bins: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.width
        self.recalled, self.centres = 5 * width // 2, architecture.centres or None
        # Two looks share the work that an upright model spends on one.
        widths = (width * 3 // 4, width, 2 * width) if self.upright else (width // 2, width * 3 // 4, width * 3 // 2)
        self.contour, self.seen_from = ContourEncoding(width // 4), Turn()
        if not self.upright:
            self.level = Look(CHANNELS, widths, self.recalled, 0, up_bin=6, up_residual=18)
        recalled = 0 if self.upright else self.recalled
        self.heading = Look(CHANNELS, widths, self.recalled, recalled, yaw_bin=HEADING_BINS, yaw=HEADING_BINS, tilt=2)
        self.register_buffer("axes", torch.cat([torch.eye(3), -torch.eye(3)]), persistent=False)
        self.register_buffer("across", self.axes[[1, 0, 0, 1, 0, 0]], persistent=False)
        self.register_buffer("bins", torch.arange(HEADING_BINS) * _BIN, persistent=False)

    def forward(self, points: Tensor, described: Tensor | None, features: Tensor) -> Aligned:
        if described is None:
            points = points[:, : self.centres]
            described = describe(points)
        contoured = torch.cat([self.contour(points), described[..., 3:]], 2)
        if self.upright:
            raw, state = self.heading(contoured, features)
            return about(2, self._yaw(raw)), state, raw
        raw, state = self.level(contoured, features)
        raw["ups"] = unit(self.axes + raw["up_residual"].reshape(-1, 6, 3))
        chosen = choose(raw["up_bin"])
        up = (chosen[:, :, None] * raw["ups"].detach()).sum(1)
        raw["level"] = from_up(up, chosen @ self.across)
        second, state = self.heading(self.seen_from(described, raw["level"]), features, state)
        raw |= second
        raw["up"] = unit(functional.pad(raw["tilt"], (0, 1), value=1.0))
        return raw["level"] @ from_up(raw["up"].detach(), about(2, self._yaw(raw))[:, :, 0]), state, raw

    def _yaw(self, raw: dict[str, Tensor]) -> Tensor:
        return (choose(raw["yaw_bin"]) * (self.bins + raw["yaw"].detach())).sum(1)

    def loss(self, raw: dict[str, Tensor], truth: Pose) -> Tensor:
        rotation, heading_weight, loss = truth.rotation, truth.heading_weight, torch.zeros_like(truth.up_weight)
        if not self.upright:
            up = rotation[:, :, 2]
            closeness = up @ self.axes.T
            loss = functional.cross_entropy(raw["up_bin"], (10 * closeness).softmax(1), reduction="none")
            loss = loss + 2 * _mean_where(closeness > 0.45, (raw["ups"] - up[:, None]).abs().sum(2))
            rotation = raw["level"].transpose(1, 2) @ rotation
            up = rotation[:, :, 2]
            level = up[:, 2].abs() > 0.7  # upside down is the backbone's to mend; lying on its side teaches nothing
            loss = truth.up_weight * (loss + 2 * level * (raw["up"] - up * up[:, 2:].sign()).abs().sum(1))
            heading_weight = heading_weight * level
        offset = torch.atan2(rotation[:, 1, :1], rotation[:, 0, :1]) - self.bins
        axis_offset = torch.remainder(offset + math.pi / 2, math.pi) - math.pi / 2  # forgives front against back
        target = (-2 * (axis_offset / _BIN * 1.5) ** 2 + 1.5 * offset.cos()).softmax(1)
        heading = functional.cross_entropy(raw["yaw_bin"], target, reduction="none")
        heading = heading + 3 * _mean_where(axis_offset.abs() < 0.8 * _BIN, (raw["yaw"] - axis_offset).abs())
        return loss + heading_weight * heading


def _mean_where(mask: Tensor, values: Tensor) -> Tensor:
    return (mask * values).sum(1) / mask.sum(1).clamp_min(1)
