"""What a model takes over from its parent: the bundle that its recipe's `start_from` names."""

from typing import Any

import msgspec
from torch import nn

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import Architecture, Manifest, PoseCalibration
from sct_ros.errors import FileError
from sct_ros.labels import BACKGROUND
from sct_ros.networks.export import load_weights

_MUST_MATCH = ("canonicalizer", "backbone", "width", "unit_sphere")  # or the parent's weights would be of no use
_PER_CLASS_WEIGHTS = (".heads.logits.", ".votes.")  # these have one row for each label


def inherit_architecture(given: dict[str, Any], parent: Architecture) -> dict[str, Any]:
    """A recipe's `architecture` as plain data, with the parent's value for each key that it leaves out.

    Parts are not inherited, since only data with part labels can keep them right.
    """
    inherited = msgspec.to_builtins(parent) | {"parts": {}}
    labels = given.get("labels")
    if isinstance(labels, list) and BACKGROUND not in labels:
        inherited["screen"] = False
    return inherited | given


def inherit_weights(model: nn.ModuleDict, architecture: Architecture, parent: Bundle) -> None:
    """Copy every weight that fits into `model`. Classes keep theirs by name, wherever the new labels put them."""
    theirs = parent.manifest.architecture
    differing = [key for key in _MUST_MATCH if getattr(architecture, key) != getattr(theirs, key)]
    if differing:
        needed = ", ".join(f"{key}: {str(getattr(theirs, key)).lower()}" for key in differing)
        raise FileError(f"to start from {parent.manifest.name}, the architecture needs {needed}")
    own = model.state_dict()
    for name, tensor in load_weights(parent.weights).items():
        if name not in own:
            continue
        if any(part in name for part in _PER_CLASS_WEIGHTS):
            for row, label in enumerate(architecture.labels):
                if label in theirs.labels:
                    own[name][row] = tensor[theirs.labels.index(label)]
        elif own[name].shape == tensor.shape:
            own[name].copy_(tensor)


def kept_classes(architecture: Architecture, parent: Manifest | None) -> dict[str, PoseCalibration]:
    """The classes whose poses and boxes the parent has learnt, each with the parent's calibration of them.

    A model that changes `upright` or `anchors` keeps none, since its networks see the clusters in other frames.
    """
    if parent is None:
        return {}
    theirs = parent.architecture
    if not theirs.oriented or theirs.upright != architecture.upright or theirs.anchors != architecture.anchors:
        return {}
    boxed = set(theirs.labels) - {BACKGROUND, *parent.calibration.unboxed}
    return {label: parent.calibration.of_pose(label) for label in architecture.labels if label in boxed}
