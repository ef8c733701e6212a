"""Frame Alignment: from CAT's frame towards the object's own (SCT, section III-C)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.aligners import Aligner, Alignment, TruePose
from sct_ros.networks.dense import Regressor
from sct_ros.networks.descriptors import DESCRIPTOR_CHANNELS, Sample, radius
from sct_ros.networks.layers import LightPointNet
from sct_ros.networks.rotations import about, from_up, one_hot_max, unit

UP_BINS = 6  # the axes of CAT's frame, with both signs
HEADING_BINS = 12
_BIN_WIDTH = 2 * math.pi / HEADING_BINS  # radians


class ContourEncoding(nn.Module):
    """Equations 26 to 28, on (batch, points, 3). The softmax runs over points, so that it picks key points."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, hidden), nn.ReLU(), nn.Linear(hidden, 3))

    def forward(self, points: Tensor) -> Tensor:
        return points + self.layers(points).transpose(1, 2).softmax(2).transpose(1, 2)


class PaperAlignment(Aligner):
    """The published recipe: points in the unit sphere, three Euler angles, a lightly weighted loss."""

    LOSS_WEIGHT = 0.01  # lambda, equation 33

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.width
        self.contour = ContourEncoding(width)
        self.regression: nn.Module
        if architecture.backbone == "light":  # the published PointNet would cost many times what that backbone does
            self.regression = LightPointNet(3, (width, 2 * width, 4 * width), 4 * width, {"angles": 3})
        else:
            self.regression = Regressor(architecture, 3, {"angles": 3})

    def prepare(self, sample: Sample) -> Sample:
        """The paper's networks know nothing of a cluster's size."""
        return Sample(sample.points / radius(sample.points), sample.features * 0)

    def forward(self, sample: Sample) -> Alignment:
        contour = self.contour(sample.points / radius(sample.points))
        angles = self.regression(contour, sample.features).outputs["angles"]  # equations 29 and 30
        frame = about(2, angles[:, 2])
        if not self.upright:
            frame = about(0, angles[:, 0]) @ about(1, angles[:, 1]) @ frame  # the transpose of equation 31
        return Alignment(frame, outputs={"frame": frame})

    def loss(self, outputs: dict[str, Tensor], truth: TruePose) -> Tensor:
        return truth.heading_weight * (outputs["frame"] - truth.rotation).flatten(1).norm(dim=1)  # equation 32


class StagedAlignment(Aligner):
    """One network finds up, and a second finds the heading in the levelled points. Upright models have only the second.

    Each stage classifies into bins and regresses a residual for each bin. A plain regression would average between
    rival answers, such as front and back.

    The outputs, for the loss:
        up_bin: (batch, 6) logits.
        ups: (batch, 6, 3), each bin's unit up vector in CAT's frame.
        level: (batch, 3, 3), the frame whose z is the chosen up. The rest are in this frame.
        yaw_bin: (batch, 12) logits.
        yaw: (batch, 12), each bin's residual in radians.
        up: (batch, 3), the second stage's finer up.
    """

    LOSS_WEIGHT = 0.5
    CORRECTED = True

    up_axes: Tensor  # (6, 3): the centre of each up bin
    forward_axes: Tensor  # (6, 3): an axis at a right angle to each
    yaw_centres: Tensor  # (12,), radians

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        width = architecture.width
        hidden = 5 * width // 2
        self.context_channels = hidden
        self.centres = architecture.centres
        self.contour = ContourEncoding(width // 4)
        heading_heads = {"yaw_bin": HEADING_BINS, "yaw": HEADING_BINS, "tilt": 2}
        if self.upright:
            self.heading = LightPointNet(
                DESCRIPTOR_CHANNELS,
                (width * 3 // 4, width, 2 * width),
                hidden,
                heading_heads,
                viewpoint=architecture.viewpoint,
            )
        else:
            widths = (width // 2, width * 3 // 4, width * 3 // 2)  # two stages for the cost of an upright model's one
            up_heads = {"up_bin": UP_BINS, "up_residual": 3 * UP_BINS}
            self.level = LightPointNet(DESCRIPTOR_CHANNELS, widths, hidden, up_heads)
            self.heading = LightPointNet(DESCRIPTOR_CHANNELS, widths, hidden, heading_heads, context=hidden)
        self.register_buffer("up_axes", torch.cat([torch.eye(3), -torch.eye(3)]), persistent=False)
        self.register_buffer("forward_axes", self.up_axes[[1, 0, 0, 1, 0, 0]], persistent=False)
        self.register_buffer("yaw_centres", torch.arange(HEADING_BINS) * _BIN_WIDTH, persistent=False)

    def forward(self, sample: Sample) -> Alignment:
        if self.centres:  # of a dense shape, the farthest point sample is enough
            sample = sample.first(self.centres)
        descriptors = sample.descriptors
        with_contour = torch.cat([self.contour(sample.points), descriptors[..., 3:]], 2)
        if self.upright:
            heading = self.heading(with_contour, sample.features)
            return Alignment(self._yaw_rotation(heading.outputs), (heading.state,), heading.outputs)

        first = self.level(with_contour, sample.features)
        ups = unit(self.up_axes + first.outputs["up_residual"].reshape(-1, UP_BINS, 3))
        chosen = one_hot_max(first.outputs["up_bin"])
        level = from_up((chosen[:, :, None] * ups.detach()).sum(1), chosen @ self.forward_axes)

        heading = self.heading(self.rotate_descriptors(descriptors, level), sample.features, first.state)
        up = unit(functional.pad(heading.outputs["tilt"], (0, 1), value=1.0))
        frame = level @ from_up(up.detach(), self._yaw_rotation(heading.outputs)[:, :, 0])
        outputs = first.outputs | heading.outputs | {"ups": ups, "level": level, "up": up}
        return Alignment(frame, (heading.state,), outputs)

    def _yaw_rotation(self, outputs: dict[str, Tensor]) -> Tensor:
        yaw = (one_hot_max(outputs["yaw_bin"]) * (self.yaw_centres + outputs["yaw"].detach())).sum(1)
        return about(2, yaw)

    def loss(self, outputs: dict[str, Tensor], truth: TruePose) -> Tensor:
        if self.upright:
            return truth.heading_weight * self._heading_loss(outputs, truth.rotation)
        first_stage = self._up_loss(outputs, truth.rotation[:, :, 2])
        levelled = outputs["level"].transpose(1, 2) @ truth.rotation
        up = levelled[:, :, 2]
        # The backbone corrects what is upside down. What the first stage left on its side has no heading to learn.
        is_level = up[:, 2].abs() > 0.7
        tilt = 2 * is_level * (outputs["up"] - up * up[:, 2:].sign()).abs().sum(1)
        heading = self._heading_loss(outputs, levelled)
        return truth.up_weight * (first_stage + tilt) + truth.heading_weight * is_level * heading

    def _up_loss(self, outputs: dict[str, Tensor], up: Tensor) -> Tensor:
        cosines = up @ self.up_axes.T
        bins = functional.cross_entropy(outputs["up_bin"], (10 * cosines).softmax(1), reduction="none")
        residuals = _mean_where(cosines > 0.45, (outputs["ups"] - up[:, None]).abs().sum(2))
        return bins + 2 * residuals

    def _heading_loss(self, outputs: dict[str, Tensor], rotation: Tensor) -> Tensor:
        offset = torch.atan2(rotation[:, 1, :1], rotation[:, 0, :1]) - self.yaw_centres
        axis_offset = torch.remainder(offset + math.pi / 2, math.pi) - math.pi / 2  # forgives front against back
        target = (-2 * (axis_offset / _BIN_WIDTH * 1.5) ** 2 + 1.5 * offset.cos()).softmax(1)
        bins = functional.cross_entropy(outputs["yaw_bin"], target, reduction="none")
        residuals = _mean_where(axis_offset.abs() < 0.8 * _BIN_WIDTH, (outputs["yaw"] - axis_offset).abs())
        return bins + 3 * residuals


def _mean_where(mask: Tensor, values: Tensor) -> Tensor:
    """The mean of each row of (batch, bins) values, over the bins in `mask`."""
    return (mask * values).sum(1) / mask.sum(1).clamp_min(1)
