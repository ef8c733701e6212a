"""What a backbone is, and the outputs that are put on it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.geometry.cat import FEATURES
from sct_ros.networks.layers import Heads, Mixable


class Encoded(NamedTuple):
    state: Tensor  # what the class is read from
    trail: tuple[Tensor, ...]  # what `decode` needs
    taught: dict[str, Tensor] = {}  # in training, what the loss needs of the backbone


class Backbone(nn.Module):
    """It is made from an architecture and the number of channels that a point has."""

    outputs: int
    point_outputs: int  # of `decode`, in a part model

    def forward(self, points: Tensor) -> Encoded:
        raise NotImplementedError

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        """What each point's part is read from."""
        raise NotImplementedError


class Headed(Mixable):
    """The published segmenters are told the category. A robot is not, so they get the classifier's probabilities."""

    def __init__(self, architecture: Architecture, body: Backbone, heads: dict[str, int], box: dict[str, int]) -> None:
        super().__init__()
        self.body, self.heads = body, Heads(body.outputs, **heads)
        self.parts = Heads(body.point_outputs, parts=len(architecture.part_names)) if architecture.parts else None
        self.box = None
        if box:
            self.box = nn.Sequential(nn.Linear(body.outputs + FEATURES + 6, 64), nn.ReLU(), Heads(64, **box))

    def forward(self, points: Tensor, *known: Tensor) -> dict[str, Tensor]:
        """`known` is the cluster's features and bounds. The box is learnt without touching the backbone."""
        with self.mixed_precision(points):
            state, trail, taught = self.body(points)
        outputs: dict[str, Tensor] = self.heads(state) | taught
        if self.box is not None:
            outputs |= self.box(torch.cat([state.float(), *known], 1).detach())
        if self.parts is not None:
            with self.mixed_precision(points):
                decoded = self.body.decode(outputs["logits"].detach().softmax(1), *trail)
            outputs |= self.parts(decoded)
        return outputs
