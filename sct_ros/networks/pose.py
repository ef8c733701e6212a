"""From the backbone's outputs to an object's pose, box and confidence."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.networks.rotations import from_vector, one_hot_max, quarter_turns, to_vector


class Pose(NamedTuple):
    """In CAT's frame. Each has one row for each cluster."""

    rotation: Tensor  # (batch, 3, 3): the object's forward, left and up. No gradient passes through it
    center: Tensor  # (batch, 3)
    log_size: Tensor  # (batch, 3): of length, width and height
    log_error: Tensor  # (batch, 3): of the expected errors of the axis and of up, in radians, and of the centre
    # How the rotation came about: frame @ from_vector(residual) @ turn.
    frame: Tensor  # (batch, 3, 3), the aligner's
    residual: Tensor  # (batch, 3), a rotation vector
    turn: Tensor  # (batch, 3, 3), the likeliest of `PoseDecoder.turns`
    turn_logits: Tensor  # (batch, turns)


class PoseDecoder(nn.Module):
    """Corrects the aligner's frame by a multiple of 90° and a small residual, if `corrects`; else keeps it."""

    turns: Tensor  # (turns, 3, 3): the multiples of 90° to choose from
    free_axes: Tensor  # (3,): 1 for each axis that the residual may turn about

    def __init__(self, upright: bool, corrects: bool) -> None:
        super().__init__()
        self.corrects = corrects
        turns = quarter_turns(upright) if corrects else torch.eye(3)[None]
        free_axes = torch.tensor([not upright, not upright, True]) * float(corrects)
        self.register_buffer("turns", turns, persistent=False)
        self.register_buffer("free_axes", free_axes, persistent=False)

    def perturb(self, frame: Tensor) -> Tensor:
        """The frame that the backbone gets.

        The aligner errs less on its training data than elsewhere, so training adds errors for the backbone to correct.
        """
        if not (self.training and self.corrects):
            return frame
        count = frame.shape[0]
        turn = torch.randint(len(self.turns), (count,), device=frame.device)
        turned = torch.rand(count, device=frame.device) < 0.06
        jitter = 0.04 * torch.randn(count, 3, device=frame.device) * self.free_axes
        return frame @ from_vector(jitter) @ self.turns[turn * turned]

    def forward(self, outputs: dict[str, Tensor], frame: Tensor) -> Pose:
        """`outputs` are the backbone's, and `frame` is the one in which it saw the points."""
        residual = 0.2 * outputs["residual"] * self.free_axes
        turn = (one_hot_max(outputs["turn"]) @ self.turns.flatten(1)).reshape(-1, 3, 3)
        return Pose(
            rotation=(frame @ from_vector(residual) @ turn).detach(),
            center=(frame.detach() @ outputs["center"][:, :, None])[:, :, 0],
            log_size=outputs["size"].clamp(-4, 4),
            log_error=outputs["spread"].clamp(-3.5, 4) - 2.5,
            frame=frame,
            residual=residual,
            turn=turn,
            turn_logits=outputs["turn"],
        )

    def confidence(self, pose: Pose) -> Tensor:
        """(batch, 6): the probabilities of the heading, of its reverse and of up, then the three expected errors."""
        probabilities = pose.turn_logits.softmax(1)
        # (batch, turns): 1 where a turn has the same axis as the chosen one, -1 where it has the opposite, else 0.
        same_heading = pose.turn[:, :, 0] @ self.turns[:, :, 0].T
        same_up = pose.turn[:, :, 2] @ self.turns[:, :, 2].T
        agreeing = [
            (probabilities * agreement.relu()).sum(1, keepdim=True)
            for agreement in (same_heading, -same_heading, same_up)
        ]
        return torch.cat([*agreeing, pose.log_error.exp()], 1)

    def loss(self, pose: Pose, true_rotation: Tensor) -> Tensor:
        """(batch,): of the correction, against the nearest multiple of 90° and what is left after that."""
        error = pose.frame.transpose(1, 2) @ true_rotation
        turn = (error.flatten(1) @ self.turns.flatten(1).T).argmax(1)
        residual = to_vector(error @ self.turns[turn].transpose(1, 2)) * self.free_axes
        entropy = functional.cross_entropy(pose.turn_logits, turn, reduction="none")
        return entropy + 4 * (pose.residual - residual).abs().sum(1)
