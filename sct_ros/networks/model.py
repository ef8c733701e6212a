"""The three networks of a model. Each becomes one graph of its bundle."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN, Architecture
from sct_ros.labels import BACKGROUND
from sct_ros.networks.aligners import Aligner, Distances, InputTNet
from sct_ros.networks.alignment import PaperAlignment, StagedAlignment
from sct_ros.networks.backbones.base import Backbone, Headed
from sct_ros.networks.backbones.dgcnn import Dgcnn
from sct_ros.networks.backbones.patches import Patches
from sct_ros.networks.backbones.pointnet import PointNet
from sct_ros.networks.backbones.pointnet2 import PointNet2
from sct_ros.networks.backbones.spidercnn import SpiderCnn
from sct_ros.networks.layers import CHANNELS, Look, Mixable, Turn, describe, radius
from sct_ros.networks.rotations import choose, from_vector, quarter_turns
from sct_ros.networks.rtn import Rtn

ALIGNERS: dict[str, type[Aligner]] = {
    "none": Aligner,
    "tnet": InputTNet,
    "dr": Distances,
    "cat": Aligner,
    "cat-fa-paper": PaperAlignment,
    "cat-fa": StagedAlignment,
    "rtn": Rtn,
}
BACKBONES: dict[str, Callable[[Architecture, int], Backbone]] = {
    "patches": Patches,
    "pointnet": PointNet,
    "pointnet2": PointNet2,
    "dgcnn": Dgcnn,
    "spidercnn": SpiderCnn,
}


class Screen(nn.Module):
    """A small first stage: the logit that a cluster is anything but background."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = architecture.width
        self.background = architecture.labels.index(BACKGROUND)
        self.look = Look(CHANNELS, (width // 2, width // 2, width), 2 * width, 0, logit=1)

    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        outputs: dict[str, Tensor] = self.look(describe(points), features)[0]
        return outputs


class Main(nn.Module):
    """The aligner, then the backbone on the aligned points: class, box and, after our FA, a last turn of the pose."""

    turns: Tensor
    free: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, upright, self.oriented = architecture.width, architecture.upright, architecture.oriented
        self.aligner, self.seen_from = ALIGNERS[architecture.canonicalizer](architecture), Turn()
        self.refines, self.light = isinstance(self.aligner, StagedAlignment), architecture.backbone == "light"
        self.register_buffer("turns", quarter_turns(upright)[: None if self.refines else 1], persistent=False)
        free = torch.tensor([not upright, not upright, True]) * float(self.refines)
        self.register_buffer("free", free, persistent=False)
        heads = {"logits": len(architecture.labels), "turn": len(self.turns), "nudge": 3}
        box, channels = {"center": 3, "size": 3}, self.aligner.channels
        self.backbone: nn.Module
        self.coder = None
        if self.light:
            widths, recalled = (width, 3 * width // 2, 3 * width), self.aligner.recalled + 2 * channels
            self.backbone = Look(CHANNELS + channels - 3, widths, 4 * width, recalled, spread=3, **heads, **box)
            if architecture.parts:
                self.coder = Look(CHANNELS, widths, 3 * width, 4 * width + 3, code=2 * width)
        else:
            body = BACKBONES[architecture.backbone](architecture, channels)
            self.backbone = Headed(architecture, body, heads, box | {"spread": 3} if self.oriented else {})

    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """Everything is in CAT's frame.

        `confidence` is the probability of the heading, of its reverse and of up, then the expected errors
        of the axis and of up in radians, and of the centre in metres. A model that is not oriented has neither
        that nor a box.
        """
        raw = self.detailed(points, features)
        outputs = {name: raw[name] for name in ("logits", "rotation")[: 1 + self.oriented]}
        if self.oriented:
            chances = raw["turn"].softmax(1)
            ahead, up = (raw["chosen"][:, :, axis] @ self.turns[:, :, axis].T for axis in (0, 2))
            agreeing = [(chances * side.relu()).sum(1, keepdim=True) for side in (ahead, -ahead, up)]
            outputs["box"] = torch.cat([raw["center"], raw["size"].exp()], 1)
            outputs["confidence"] = torch.cat([*agreeing, raw["spread"].exp()], 1)
        return outputs | {name: raw[name] for name in ("code", "parts") if name in raw}

    def detailed(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """The outputs with all that the losses need."""
        if isinstance(self.aligner, PaperAlignment):
            points, features = points / radius(points), features * 0
        described = describe(points) if self.light else None
        frame, state, raw = self.aligner(points, described, features)
        if self.training and self.refines:
            frame = self._disturbed(frame)
        view = self.aligner.view(points, frame)
        across = view.transpose(1, 2)
        known = (features, state, across.amin(2), across.amax(2))
        if described is None:
            raw |= self.backbone(view, features, *known[2:])
        else:
            if isinstance(self.aligner, Distances):
                aligned = torch.cat([describe(view[..., :3]), view[..., 3:]], 2)
            else:
                aligned = self.seen_from(described, frame)
            final, state = self.backbone(aligned, *known)
            raw |= final
        raw |= self._posed(raw, frame) if self.oriented else self._unposed(points)
        if self.coder:
            center = raw["center"].detach()[:, None] @ raw["rotation"]
            raw |= self.coder(self.seen_from(described, raw["rotation"]), features, state, center[:, 0])[0]
        return raw

    def _posed(self, raw: dict[str, Tensor], frame: Tensor) -> dict[str, Tensor]:
        nudge = 0.2 * raw["nudge"] * self.free
        chosen = (choose(raw["turn"]) @ self.turns.flatten(1)).reshape(-1, 3, 3)
        return {
            "aligned": frame,
            "nudge": nudge,
            "chosen": chosen,
            "rotation": (frame @ from_vector(nudge) @ chosen).detach(),
            "center": (frame.detach() @ raw["center"][:, :, None])[:, :, 0],
            "size": raw["size"].clamp(-4, 4),
            "spread": raw["spread"].clamp(-3.5, 4) - 2.5,
        }

    def _unposed(self, points: Tensor) -> dict[str, Tensor]:
        return {"rotation": self.turns.expand(points.shape[0], 3, 3), "center": torch.zeros_like(points[:, 0])}

    def _disturbed(self, frame: Tensor) -> Tensor:
        """The aligner errs less on its training data than elsewhere, so the backbone is shown more errors."""
        count, device = frame.shape[0], frame.device
        turn = torch.randint(len(self.turns), (count,), device=device) * (torch.rand(count, device=device) < 0.06)
        return frame @ from_vector(0.04 * torch.randn(count, 3, device=device) * self.free) @ self.turns[turn]


class Parts(Mixable):
    """A field over the object's box: each point gets its part from its own position and the cluster's code."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = 2 * architecture.width
        self.place, self.condition = nn.Linear(3, width), nn.Linear(width, width)
        self.field = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width // 2), nn.ReLU()
        )
        self.out = nn.Linear(width // 2, len(architecture.part_names))

    def forward(self, points: Tensor, code: Tensor) -> dict[str, Tensor]:
        placed = self.place(4 * points) + self.condition(code)[:, None]
        with self.mixed_precision(points):
            hidden = self.field(placed)
        return {"logits": self.out(hidden.float())}


def build(architecture: Architecture) -> nn.ModuleDict:
    networks = {SCREEN: Screen, MAIN: Main, PARTS: Parts}
    return nn.ModuleDict({name: networks[name](architecture) for name in architecture.graphs})
