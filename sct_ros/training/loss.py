"""The loss of one group of clusters, summed over them."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN
from sct_ros.networks.aligners import Pose
from sct_ros.networks.model import Main, Screen
from sct_ros.networks.rotations import to_vector
from sct_ros.training.augment import NO_PART
from sct_ros.training.recipe import Schedule


def total_loss(model: nn.ModuleDict, batch: dict[str, Tensor], schedule: Schedule) -> Tensor:
    main = cast(Main, model[MAIN])
    raw = main.detailed(batch["points"], batch["features"])
    pose = Pose(batch["rotation"], 0.2 + 0.8 * batch["foreground"], batch["heading_weight"])
    loss, weight = _class_loss(raw, batch["label"], schedule.label_smoothing), schedule.alignment_weight
    if main.refines:
        loss = 2 * loss + pose.heading_weight * _turn_loss(main, raw, pose)
    loss = loss + (main.aligner.WEIGHT if weight is None else weight) * main.aligner.loss(raw, pose)  # equation 33
    loss = loss + raw.get("penalty", 0)
    if main.oriented:
        loss = loss + batch["boxed"] * _box_loss(raw, batch)
    if SCREEN in model:
        screen = cast(Screen, model[SCREEN])
        logit = screen(batch["glimpse"], batch["features"])["logit"][:, 0]
        taught = (batch["foreground"] + 1 - raw["logits"].detach().softmax(1)[:, screen.background]) / 2
        loss = loss + functional.binary_cross_entropy_with_logits(logit, taught, reduction="none")
    if PARTS in model:
        local = (batch["points"] - raw["center"].detach()[:, None]) @ raw["rotation"]
        raw["parts"] = model[PARTS](local, raw["code"])["logits"]
    if "parts" in raw:
        logits = raw["parts"].flatten(0, 1)
        parts = torch.where(batch["parts"] > 0, batch["parts"], NO_PART)  # the class decides what is background
        each = functional.cross_entropy(logits, parts.flatten(), ignore_index=NO_PART, reduction="none")
        loss = loss + 6 * (each.reshape(parts.shape) * _part_weights(parts, logits.shape[1])).sum(1)
    return loss.sum()


def _class_loss(raw: dict[str, Tensor], label: Tensor, smoothing: float) -> Tensor:
    """Where a backbone's patches vote, each is taught the class of the shape that it came from."""
    entropy = partial(functional.cross_entropy, reduction="none", label_smoothing=smoothing)
    if "votes" not in raw:
        return entropy(raw["logits"], label)
    own = functional.one_hot(label, raw["logits"].shape[1]).float()[:, None]
    target = torch.where(raw["borrowed"], own.roll(1, 0), own)
    votes = entropy(raw["votes"].flatten(0, 1), target.flatten(0, 1)).reshape(len(label), -1)
    return entropy(raw["logits"], target.mean(1)) + votes.mean(1)


def _part_weights(parts: Tensor, count: int) -> Tensor:
    """A small part, such as a wheel or a head, counts nearly as much as a large one, as it does in mIoU."""
    member = parts[:, :, None] == torch.arange(count, device=parts.device)
    weights = (member * member.sum(1, keepdim=True).clamp_min(1) ** -0.3).sum(2)
    return weights / weights.sum(1, keepdim=True).clamp_min(1e-6)


def _turn_loss(main: Main, raw: dict[str, Tensor], pose: Pose) -> Tensor:
    """What is left after alignment is one quarter turn of a cube, and a nudge."""
    left = raw["aligned"].transpose(1, 2) @ pose.rotation
    turn = (left.flatten(1) @ main.turns.flatten(1).T).argmax(1)
    nudge = to_vector(left @ main.turns[turn].transpose(1, 2)) * main.free
    return functional.cross_entropy(raw["turn"], turn, reduction="none") + 4 * (raw["nudge"] - nudge).abs().sum(1)


def _box_loss(raw: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Centre and size, and the Laplace likelihood of the errors that the network expects of itself."""
    offset = raw["center"] - batch["center"]
    agreement = (raw["rotation"] * batch["rotation"]).sum(1).abs().clamp_max(1)
    errors = torch.stack([agreement[:, 0].acos(), agreement[:, 2].acos(), offset.detach().norm(dim=1)], 1)
    expected = (raw["spread"] + errors * (-raw["spread"]).exp()).sum(1)
    return 0.4 * offset.abs().sum(1) + (raw["size"] - batch["size"]).abs().sum(1) + 0.05 * expected
