"""The three networks of a model. Each becomes one graph of its bundle."""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import BACKGROUND, MAIN, PARTS, SCREEN, Architecture
from sct_ros.networks.alignment import ALIGNERS
from sct_ros.networks.layers import CHANNELS, Look, Turn, describe, mixed_precision, radius
from sct_ros.networks.rotations import choose, from_vector, quarter_turns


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
    """Frame Alignment, then the backbone on the aligned points: class, the last turn of the pose, and box."""

    turns: Tensor
    free: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, upright = architecture.width, architecture.upright
        self.paper = architecture.alignment == "paper"
        self.aligner, self.seen_from = ALIGNERS[architecture.alignment](architecture), Turn()
        self.register_buffer("turns", quarter_turns(upright)[: 1 if self.paper else None], persistent=False)
        free = torch.tensor([not upright, not upright, True]) * float(not self.paper)
        self.register_buffer("free", free, persistent=False)
        heads = {"logits": len(architecture.labels), "turn": len(self.turns), "nudge": 3, "center": 3, "size": 3}
        widths, recalled = (width, 3 * width // 2, 3 * width), self.aligner.recalled + 6
        self.backbone = Look(CHANNELS, widths, 4 * width, recalled, spread=3, **heads)
        self.coder = Look(CHANNELS, widths, 3 * width, 4 * width + 3, code=2 * width) if architecture.parts else None

    def forward(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """Everything is in CAT's frame.

        `confidence` is the probability of the heading, of its reverse and of up, then the expected errors
        of the axis and of up in radians, and of the centre in metres.
        """
        raw = self.detailed(points, features)
        chances = raw["turn"].softmax(1)
        ahead, up = (raw["chosen"][:, :, axis] @ self.turns[:, :, axis].T for axis in (0, 2))
        agreeing = [(chances * side.relu()).sum(1, keepdim=True) for side in (ahead, -ahead, up)]
        outputs = {name: raw[name] for name in ("logits", "rotation")}
        outputs["box"] = torch.cat([raw["center"], raw["size"].exp()], 1)
        outputs["confidence"] = torch.cat([*agreeing, raw["spread"].exp()], 1)
        return outputs | ({"code": raw["code"]} if self.coder else {})

    def detailed(self, points: Tensor, features: Tensor) -> dict[str, Tensor]:
        """The outputs with all that the losses need."""
        if self.paper:
            points, features = points / radius(points), features * 0
        described = describe(points)
        frame, state, raw = self.aligner(points, described, features)
        if self.training and not self.paper:
            frame = self._disturbed(frame)
        aligned = self.seen_from(described, frame)
        across = (points @ frame).transpose(1, 2)
        final, state = self.backbone(aligned, features, state, across.amin(2), across.amax(2))
        raw |= final | {"aligned": frame, "nudge": 0.2 * final["nudge"] * self.free}
        raw["chosen"] = (choose(raw["turn"]) @ self.turns.flatten(1)).reshape(-1, 3, 3)
        raw["rotation"] = (frame @ from_vector(raw["nudge"]) @ raw["chosen"]).detach()
        raw["center"] = (frame.detach() @ final["center"][:, :, None])[:, :, 0]
        raw["size"], raw["spread"] = final["size"].clamp(-4, 4), final["spread"].clamp(-3.5, 4) - 2.5
        if self.coder:
            center = raw["center"].detach()[:, None] @ raw["rotation"]
            raw |= self.coder(self.seen_from(described, raw["rotation"]), features, state, center[:, 0])[0]
        return raw

    def _disturbed(self, frame: Tensor) -> Tensor:
        """The aligner errs less on its training data than elsewhere, so the backbone is shown more errors."""
        count, device = frame.shape[0], frame.device
        turn = torch.randint(len(self.turns), (count,), device=device) * (torch.rand(count, device=device) < 0.06)
        return frame @ from_vector(0.04 * torch.randn(count, 3, device=device) * self.free) @ self.turns[turn]


class Parts(nn.Module):
    """A field over the object's box: each point gets its part from its own position and the cluster's code."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width = 2 * architecture.width
        self.place, self.condition = nn.Linear(3, width), nn.Linear(width, width)
        self.field = nn.Sequential(
            nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width // 2), nn.ReLU()
        )
        self.out = nn.Linear(width // 2, len(architecture.part_names))
        self.mixed = False

    def forward(self, points: Tensor, code: Tensor) -> dict[str, Tensor]:
        placed = self.place(4 * points) + self.condition(code)[:, None]
        with mixed_precision(points, self.mixed and self.training):
            hidden = self.field(placed)
        return {"logits": self.out(hidden.float())}


def build(architecture: Architecture) -> nn.ModuleDict:
    wanted = {SCREEN: (Screen, architecture.screen), MAIN: (Main, True), PARTS: (Parts, architecture.parts)}
    return nn.ModuleDict({name: network(architecture) for name, (network, present) in wanted.items() if present})
