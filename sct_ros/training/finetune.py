"""What a model takes over from its parent: the bundle that its recipe's `start_from` names."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from torch import Tensor, nn

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import MAIN, Architecture, Manifest, PoseCalibration
from sct_ros.datasets.objects import ObjectSet, has_box
from sct_ros.errors import FileError
from sct_ros.labels import BACKGROUND
from sct_ros.networks.export import from_bundle, load_weights
from sct_ros.results import Trust
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.torch_backend import TorchBackend

_MUST_MATCH = ("canonicalizer", "width", "unit_sphere")  # or the parent's weights would be of no use
_PER_CLASS_WEIGHTS = (".heads.logits.", ".votes.")  # these have one row for each label
_MAX_TILT = np.radians(15)  # of a parent's box that is stored as a level one


def inherit_architecture(given: dict[str, Any], parent: Architecture) -> dict[str, Any]:
    """A recipe's `architecture` as plain data, with the parent's value for each key that it leaves out.

    Parts and the viewpoint are not inherited: only data with part labels, or in the sensor's frame, keeps them right.
    Nor is a partner, which would not learn the new data.
    """
    inherited = msgspec.to_builtins(parent) | {"parts": {}, "viewpoint": False, "partner": None}
    labels = given.get("labels")
    if isinstance(labels, list) and BACKGROUND not in labels:
        inherited["screen"] = False
    return inherited | given


def inherit_weights(model: nn.ModuleDict, architecture: Architecture, parent: Bundle) -> None:
    """Copy every weight that fits into `model`. Classes keep theirs by name, wherever the new labels put them."""
    theirs = parent.manifest.architecture
    differing = [key for key in _MUST_MATCH if getattr(architecture, key) != getattr(theirs, key)]
    sources = (theirs.backbone, *theirs.partners)
    if architecture.backbone not in sources and not architecture.partner:
        differing.append("backbone")
    for partner in architecture.partners:
        if partner not in sources or architecture.labels != theirs.labels:
            raise FileError(f"{parent.manifest.name} has no {partner} for these labels, to be the partner")
    if differing:
        needed = ", ".join(f"{key}: {str(getattr(theirs, key)).lower()}" for key in differing)
        raise FileError(f"to start from {parent.manifest.name}, the architecture needs {needed}")
    own = model.state_dict()
    for name, tensor in _in_their_new_roles(load_weights(parent.weights), theirs, architecture).items():
        if name not in own:
            continue
        if any(part in name for part in _PER_CLASS_WEIGHTS):
            for row, label in enumerate(architecture.labels):
                if label in theirs.labels:
                    own[name][row] = tensor[theirs.labels.index(label)]
        elif own[name].shape == tensor.shape:
            own[name].copy_(tensor)


def _in_their_new_roles(weights: dict[str, Tensor], theirs: Architecture, ours: Architecture) -> dict[str, Tensor]:
    """The parent's weights by our names: its backbone may be our partner, or its partner our backbone."""
    their_prefixes = _backbone_prefixes(theirs)
    our_prefixes = _backbone_prefixes(ours)
    renamed = {name: tensor for name, tensor in weights.items() if not name.startswith(tuple(their_prefixes.values()))}
    for backbone in their_prefixes.keys() & our_prefixes.keys():
        for name, tensor in weights.items():
            if name.startswith(their_prefixes[backbone]):
                renamed[name.replace(their_prefixes[backbone], our_prefixes[backbone], 1)] = tensor
    return renamed


def _backbone_prefixes(architecture: Architecture) -> dict[str, str]:
    """For the backbone and each partner: how the names of its weights start."""
    partners: dict[str, str] = {name: f"{MAIN}.partners.{index}." for index, name in enumerate(architecture.partners)}
    return partners | {architecture.backbone: f"{MAIN}.backbone."}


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


def with_parent_boxes(objects: ObjectSet, architecture: Architecture, parent: Bundle) -> ObjectSet:
    """The training set, with the parent's boxes for the objects of kept classes that have none.

    Without any box to hold them, a kept class's headings and sizes would drift as the layers under them change.
    A box is taken where the parent agrees with the label and fully trusts a level pose.
    """
    kept = list(kept_classes(architecture, parent.manifest))
    rows = np.flatnonzero(np.isin(objects.label, kept) & ~has_box(objects.box))
    if not len(rows):
        return objects
    recognizer = Recognizer(parent.manifest, TorchBackend(from_bundle(parent), "cpu"))
    results = recognizer.recognize(objects.clusters.take(rows))
    is_level = results.rotation[:, 2, 2] > np.cos(_MAX_TILT)
    usable = (results.label == objects.label[rows]) & (results.trust == Trust.FULL) & is_level
    yaw = np.arctan2(results.rotation[:, 1, 0], results.rotation[:, 0, 0])
    box = objects.box.astype(float)
    box[rows[usable]] = np.column_stack([results.center, results.size, yaw])[usable]
    return replace(objects, box=box)
