"""The three networks of a model. Each becomes one graph of its bundle."""

from typing import NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor, nn

from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN, Architecture, Canonicalizer
from sct_ros.labels import BACKGROUND
from sct_ros.networks.aligners import Aligner, Distances, InputTNet
from sct_ros.networks.alignment import PaperAlignment, StagedAlignment
from sct_ros.networks.backbones import BACKBONES
from sct_ros.networks.backbones.base import AlignedSample, Dimensions
from sct_ros.networks.descriptors import DESCRIPTOR_CHANNELS, Sample, describe
from sct_ros.networks.layers import LightPointNet
from sct_ros.networks.pose import Pose, PoseDecoder
from sct_ros.networks.precision import MixedPrecision, allow_fp16
from sct_ros.networks.rtn import Rtn

ALIGNERS: dict[Canonicalizer, type[Aligner]] = {
    "none": Aligner,
    "tnet": InputTNet,
    "dr": Distances,
    "cat": Aligner,  # CAT itself runs before the graph, in `geometry/cat.py`
    "cat-fa-paper": PaperAlignment,
    "cat-fa": StagedAlignment,
    "rtn": Rtn,
}


class Screen(nn.Module):
    """A small first stage. Its output `logit`, (batch, 1), is that of a cluster being anything but background."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.background = architecture.labels.index(BACKGROUND)
        self.network = LightPointNet(
            DESCRIPTOR_CHANNELS,
            (width // 2, width // 2, width),
            2 * width,
            {"logit": 1},
            viewpoint=architecture.viewpoint,
        )

    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        return self.network(describe(points), features).outputs


class Prediction(NamedTuple):
    """All that `Main` finds, as the losses need it."""

    aligner: dict[str, Tensor]  # `Alignment.outputs`
    backbone: dict[str, Tensor]  # see `Backbone.forward`
    pose: Pose | None  # None if the model is not oriented
    parts: dict[str, Tensor]  # see `Backbone.segment`; empty if the model has no parts


class Main(nn.Module):
    """The aligner, then the backbone on the aligned points: class, pose, box and parts."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.oriented = architecture.oriented
        self.has_parts = bool(architecture.parts)
        self.aligner = ALIGNERS[architecture.canonicalizer](architecture)
        self.pose_decoder = PoseDecoder(architecture.upright, self.aligner.CORRECTED)
        dimensions = Dimensions(self.aligner.channels, self.aligner.context_channels, len(self.pose_decoder.turns))
        self.backbone = BACKBONES[architecture.backbone](architecture, dimensions)
        self.partners = nn.ModuleList()
        for name in architecture.partners:
            classifier = replace(architecture, parts={})
            self.partners.append(BACKBONES[name](classifier, dimensions).requires_grad_(False))

    def predict(self, points: Tensor, features: Tensor) -> Prediction:
        """`points` are (batch, points, 3) in CAT's frame, and `features` are (batch, FEATURES)."""
        sample = self.aligner.prepare(Sample(points, features))
        alignment = self.aligner(sample)
        frame = self.pose_decoder.perturb(alignment.frame)
        aligned = AlignedSample(sample, self.aligner, frame, alignment.context)
        encoded = self.backbone(aligned)
        pose = self.pose_decoder(encoded.outputs, frame) if self.oriented else None
        parts = self.backbone.segment(aligned, encoded, pose) if self.has_parts else {}
        outputs = encoded.outputs
        if self.partners and not self.training:  # networks that learn apart make unlike mistakes
            logits = [outputs["logits"], *(partner(aligned).outputs["logits"] for partner in self.partners)]
            outputs = outputs | {"logits": torch.stack(logits).mean(0)}
        return Prediction(alignment.outputs, outputs, pose, parts)

    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """The outputs of the main graph, in CAT's frame. A model that is not oriented lacks the second to the fourth.

        logits: (batch, labels).
        rotation: (batch, 3, 3), with the object's forward, left and up as columns.
        box: (batch, 6), the centre and then length, width and height.
        confidence: (batch, 6); see `PoseDecoder.confidence`.
        code or parts: in a part model; see `Backbone.segment`.
        """
        prediction = self.predict(points, features)
        outputs = {"logits": prediction.backbone["logits"]}
        if (pose := prediction.pose) is not None:
            outputs["rotation"] = pose.rotation
            outputs["box"] = torch.cat([pose.center, pose.log_size.exp()], 1)
            outputs["confidence"] = self.pose_decoder.confidence(pose)
        return outputs | prediction.parts


class Parts(MixedPrecision):
    """A field over the object's box: each point gets its part from its own position and the cluster's code."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = 2 * architecture.width
        self.place = nn.Linear(3, width)
        self.condition = nn.Linear(width, width)
        self.field = allow_fp16(
            nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width // 2), nn.ReLU())
        )
        self.out = nn.Linear(width // 2, len(architecture.part_names))

    def forward(self, points: Tensor, code: Tensor) -> dict[str, Tensor]:
        """From (batch, points, 3) in the box's frame, and the main graph's `code`, to (batch, points, parts) logits."""
        embedded = self.place(4 * points) + self.condition(code)[:, None]
        with self.autocast(points):
            hidden = self.field(embedded)
        return {"logits": self.out(hidden.float())}


def build(architecture: Architecture) -> nn.ModuleDict:
    """A model with random weights: one network for each name in `architecture.graphs`."""
    networks = {SCREEN: Screen, MAIN: Main, PARTS: Parts}
    return nn.ModuleDict({name: networks[name](architecture) for name in architecture.graphs})
