"""What a backbone takes and gives."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.geometry.cat import FEATURES
from sct_ros.networks.aligners import Aligner
from sct_ros.networks.descriptors import Sample
from sct_ros.networks.layers import Heads
from sct_ros.networks.pose import Pose
from sct_ros.networks.precision import MixedPrecision


class Dimensions(NamedTuple):
    """The sizes that the aligner sets for a backbone."""

    channels: int  # of a point: 3, or 4 after DR
    context: int  # the channels of `AlignedSample.context`, in all
    turns: int  # how many multiples of 90° the backbone chooses from


class AlignedSample:
    """A backbone's input: a sample, and its points in the aligner's frame."""

    def __init__(self, sample: Sample, aligner: Aligner, frame: Tensor, context: tuple[Tensor, ...]) -> None:
        self.sample = sample  # in CAT's frame
        self.context = context  # the aligner's hidden states, (batch, channels) each
        self.points = aligner.transform(sample.points, frame)  # (batch, points, channels)
        self._aligner = aligner
        self._frame = frame

    def bounds(self) -> tuple[Tensor, Tensor]:
        """The least and the greatest of `points`, (batch, channels) each."""
        by_channel = self.points.transpose(1, 2)
        return by_channel.amin(2), by_channel.amax(2)

    def features(self) -> Tensor:
        """The sample's. If they end in the viewpoint's, its direction to the sensor is turned as `points` are."""
        features = self.sample.features
        if not self._aligner.has_viewpoint:
            return features
        direction = (features[:, None, -2:] @ self._frame[:, :2, :2])[:, 0]
        return torch.cat([features[:, :-2], direction], 1)

    def descriptors(self) -> Tensor:
        """Those of `points`: (batch, points, 16 + channels)."""
        return self._aligner.describe(self.sample, self._frame, self.points)


class Encoded(NamedTuple):
    """What a backbone makes of a batch of clusters."""

    state: Tensor  # (batch, channels): the hidden layer that the class is read from
    skips: tuple[Tensor, ...] = ()  # the earlier layers that its part decoder needs
    outputs: dict[str, Tensor] = {}  # see `Backbone.forward`


class Backbone(MixedPrecision):
    """Judges aligned clusters. A subclass is made from an `Architecture` and `Dimensions`."""

    def forward(self, aligned: AlignedSample) -> Encoded:
        """The outputs are these, in the aligner's frame. `PoseDecoder` reads all but the first.

        logits: (batch, labels).
        turn: (batch, turns) logits of the multiple of 90° that corrects the frame.
        residual: (batch, 3), the small rotation that is left.
        center, size, spread: (batch, 3) each: the box's centre and log size, and the log of the expected errors.
            Only an oriented model needs them.

        In training they may also hold terms for `training/loss.py`: a (batch,) `penalty`, or `votes` with `swapped`.
        """
        raise NotImplementedError

    def segment(self, aligned: AlignedSample, encoded: Encoded, pose: Pose | None) -> dict[str, Tensor]:
        """Either `parts`, (batch, points, parts) logits, or a (batch, channels) `code` for the parts graph."""
        raise NotImplementedError


def class_heads(architecture: Architecture, dimensions: Dimensions) -> dict[str, int]:
    """The sizes of the outputs that every backbone has."""
    return {"logits": len(architecture.labels), "turn": dimensions.turns, "residual": 3}


class PointBackbone(Backbone):
    """A backbone that sees nothing but the aligned points, as the published ones do.

    A subclass makes its layers, calls `add_heads` last, and implements `encode` and `decode`.
    """

    def encode(self, points: Tensor) -> Encoded:
        """From (batch, points, channels). The heads' outputs are added to what this gives."""
        raise NotImplementedError

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        """(batch, points, channels), from which each point's part is read. `category` is (batch, labels)."""
        raise NotImplementedError

    def add_heads(self, architecture: Architecture, dimensions: Dimensions, state: int, decoded: int) -> None:
        """`state` and `decoded` are the channels that `encode` and, in a part model, `decode` give."""
        self.heads = Heads(state, class_heads(architecture, dimensions))
        self.parts = Heads(decoded, {"parts": len(architecture.part_names)}) if architecture.parts else None
        self.box = None
        if architecture.oriented:
            self.box = nn.Sequential(
                nn.Linear(state + FEATURES + 6, 64), nn.ReLU(), Heads(64, {"center": 3, "size": 3, "spread": 3})
            )

    def forward(self, aligned: AlignedSample) -> Encoded:
        with self.autocast(aligned.points):
            encoded = self.encode(aligned.points)
        outputs = self.heads(encoded.state) | encoded.outputs
        if self.box is not None:  # the published networks have no box, so its loss is kept out of their layers
            box_inputs = torch.cat([encoded.state.float(), aligned.sample.features, *aligned.bounds()], 1)
            outputs |= self.box(box_inputs.detach())
        return encoded._replace(outputs=outputs)

    def segment(self, aligned: AlignedSample, encoded: Encoded, pose: Pose | None) -> dict[str, Tensor]:
        """The published segmenters are told the category. A robot is not, so they get the class probabilities."""
        assert self.parts is not None
        with self.autocast(aligned.points):
            decoded = self.decode(encoded.outputs["logits"].detach().softmax(1), *encoded.skips)
        return self.parts(decoded)
