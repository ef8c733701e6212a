"""The loss. Each term is (clusters,); `total_loss` adds them up."""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN
from sct_ros.networks.aligners import TruePose
from sct_ros.networks.descriptors import Sample
from sct_ros.networks.model import Main, Prediction, Screen
from sct_ros.networks.pose import Pose
from sct_ros.training.augment import NO_PART
from sct_ros.training.batches import Group
from sct_ros.training.recipe import Schedule

_BACKGROUND_UP_WEIGHT = 0.2  # against 1 for other classes
_PART_WEIGHT = 6


def total_loss(model: nn.ModuleDict, group: Group, schedule: Schedule) -> Tensor:
    """The loss of all the model's networks, summed over the group's clusters."""
    main = cast(Main, model[MAIN])
    prediction = main.predict(group.points, group.features)
    pose = prediction.pose

    loss = _class_loss(prediction.backbone, group.label, schedule.label_smoothing)
    if pose is not None and main.pose_decoder.corrects:
        loss = 2 * loss + group.heading_weight * main.pose_decoder.loss(pose, group.rotation)

    alignment = main.aligner.loss(prediction.aligner, _true_pose(group))
    alignment_weight = main.aligner.LOSS_WEIGHT if schedule.alignment_weight is None else schedule.alignment_weight
    loss = loss + alignment_weight * alignment  # SCT, equation 33

    loss = loss + prediction.backbone.get("penalty", 0)
    if pose is not None:
        loss = loss + group.boxed * _box_loss(pose, group)
    if SCREEN in model:
        loss = loss + _screen_loss(cast(Screen, model[SCREEN]), prediction.backbone["logits"], group)
    if prediction.parts:
        loss = loss + _PART_WEIGHT * _part_loss(_part_logits(model, prediction, group.points), group.parts)
    return loss.sum()


def aligner_loss(model: nn.ModuleDict, group: Group, schedule: Schedule) -> Tensor:
    """The aligner's own loss, summed over the group's clusters. No other network runs."""
    aligner = cast(Main, model[MAIN]).aligner
    alignment = aligner(aligner.prepare(Sample(group.points, group.features)))
    return aligner.loss(alignment.outputs, _true_pose(group)).sum()


def _true_pose(group: Group) -> TruePose:
    up_weight = _BACKGROUND_UP_WEIGHT + (1 - _BACKGROUND_UP_WEIGHT) * group.foreground
    return TruePose(group.rotation, up_weight, group.heading_weight)


def _class_loss(outputs: dict[str, Tensor], label: Tensor, smoothing: float) -> Tensor:
    """Where a backbone's patches or views vote, each learns the class of the shape that it came from, as in CutMix.

    `votes` are then (clusters, patches, labels) logits, and `swapped` is each one's share from the cluster before.
    """
    entropy = partial(functional.cross_entropy, reduction="none", label_smoothing=smoothing)
    if "votes" not in outputs:
        return entropy(outputs["logits"], label)
    own = functional.one_hot(label, outputs["logits"].shape[1]).float()[:, None]
    target = own.lerp(own.roll(1, 0), outputs["swapped"].float())
    votes = entropy(outputs["votes"].flatten(0, 1), target.flatten(0, 1)).reshape(len(label), -1)
    return entropy(outputs["logits"], target.mean(1)) + votes.mean(1)


def _box_loss(pose: Pose, group: Group) -> Tensor:
    """Centre and size, and the Laplace likelihood of the errors that the network expects of itself."""
    offset = pose.center - group.center
    cosines = (pose.rotation * group.rotation).sum(1).abs().clamp_max(1)  # of each axis, whatever its sign
    errors = torch.stack([cosines[:, 0].acos(), cosines[:, 2].acos(), offset.detach().norm(dim=1)], 1)
    likelihood = (pose.log_error + errors * (-pose.log_error).exp()).sum(1)
    return 0.4 * offset.abs().sum(1) + (pose.log_size - group.log_size).abs().sum(1) + 0.05 * likelihood


def _screen_loss(screen: Screen, main_logits: Tensor, group: Group) -> Tensor:
    """Its target is half the label and half the main network's belief, as in distillation."""
    logit = screen(group.screen_points, group.features)["logit"][:, 0]
    background_probability = main_logits.detach().softmax(1)[:, screen.background]
    target = (group.foreground + 1 - background_probability) / 2
    return functional.binary_cross_entropy_with_logits(logit, target, reduction="none")


def _part_logits(model: nn.ModuleDict, prediction: Prediction, points: Tensor) -> Tensor:
    """(clusters, points, parts), from the parts network if the model has one."""
    if PARTS not in model:
        return prediction.parts["parts"]
    if (pose := prediction.pose) is not None:
        points = (points - pose.center.detach()[:, None]) @ pose.rotation
    return model[PARTS](points, prediction.parts["code"])["logits"]


def _part_loss(logits: Tensor, parts: Tensor) -> Tensor:
    """A small part, such as a wheel or a head, counts nearly as much as a large one, as it does in mIoU."""
    parts = torch.where(parts > 0, parts, NO_PART)  # the class decides what is background
    entropy = functional.cross_entropy(logits.flatten(0, 1), parts.flatten(), ignore_index=NO_PART, reduction="none")
    is_member = parts[:, :, None] == torch.arange(logits.shape[2], device=parts.device)  # (clusters, points, parts)
    weights = (is_member * is_member.sum(1, keepdim=True).clamp_min(1) ** -0.3).sum(2)
    weights = weights / weights.sum(1, keepdim=True).clamp_min(1e-6)
    return (entropy.reshape(parts.shape) * weights).sum(1)
