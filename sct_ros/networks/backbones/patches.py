"""Our backbone for dense shapes: a small transformer on patches, which knows how each pair of them lies."""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.backbones.moments import CHANNELS, REACHES, RELATIONS, relate, summarise
from sct_ros.networks.dense import beside, pool_groups
from sct_ros.networks.layers import Trunk, full_precision, pool, radius
from sct_ros.networks.neighbours import closeness, interpolate
from sct_ros.networks.rotations import from_vector, quarter_turns

_DEPTH, _HEAD = 3, 32
# Shares of the training shapes: those that borrow patches from another, that hide all that depends on their frame,
# and that get a quarter turn if the frame is CAT's alone.
_MIXED, _VEILED, _TURNED = 0.5, 0.3, 0.5


def _region(centres: Tensor) -> Tensor:
    """Up to half of some shapes' patches, all to one side of a random plane, as in CutMix."""
    count, patches, _ = centres.shape
    rank = (centres @ torch.randn_like(centres[:, 0, :, None])).argsort(1).argsort(1)
    share, chance = torch.rand(2, count, 1, 1, device=centres.device)
    return (rank < share * patches / 2) & (chance < _MIXED)


class Block(nn.Module):
    """Attention, in which each head prefers near patches and some relations, then a layer on each patch."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.size = heads, width // heads
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.encoder, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.field = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))
        self.nearness = nn.Parameter(torch.linspace(3, -1, heads)[:, None, None])

    def forward(self, tokens: Tensor, near: Tensor, bias: Tensor) -> Tensor:
        split = self.encoder(self.before(tokens)).reshape(-1, tokens.shape[1], 3, self.heads, self.size)
        query, key, value = split.permute(2, 0, 3, 1, 4).unbind()
        scores = query * self.size**-0.5 @ key.transpose(2, 3) + self.nearness.exp().to(query.dtype) * near + bias
        tokens = tokens + self.mix((scores.softmax(3, query.dtype) @ value).transpose(1, 2).flatten(2))
        return tokens + self.field(self.between(tokens))


class Patches(Backbone):
    """Channels past the third join the tokens as they are. A training step sees half as many patches, at random."""

    reaches: Tensor
    turns: Tensor

    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        width, paired, self.outputs = architecture.scaled(128, 32, 256)
        self.candidates, self.centres = architecture.centres, architecture.centres * 3 // 4
        self.loose, self.heads = architecture.canonicalizer == "cat", 1 if width % _HEAD else width // _HEAD
        self.register_buffer("reaches", torch.tensor(REACHES)[:, None], persistent=False)
        self.register_buffer("turns", quarter_turns(architecture.upright), persistent=False)
        self.encoder = nn.Sequential(
            nn.Linear(CHANNELS + channels - 2 + 2 * paired, 2 * width),
            nn.ReLU(inplace=True),
            nn.Linear(2 * width, width),
        )
        self.pair = nn.Sequential(nn.Linear(RELATIONS, paired), nn.ReLU(inplace=True))
        self.bias = nn.Linear(paired, _DEPTH * self.heads, bias=False)
        self.blocks = nn.ModuleList(Block(width, self.heads) for _ in range(_DEPTH))
        self.norm, self.field = nn.LayerNorm(width), nn.Linear(width, 2 * width, bias=False)
        self.trunk, self.dropout = Trunk(3 * width, self.outputs), nn.Dropout(0.2)
        self.votes = None if architecture.parts else nn.Linear(width, len(architecture.labels))
        if architecture.parts:
            self.point_outputs = width
            self.decoder = nn.Sequential(
                nn.Linear(width + 6 + len(architecture.labels), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
            )

    def forward(self, points: Tensor) -> Encoded:
        taught = {}
        with full_precision(points):
            places = points[..., :3] - points[..., :3].mean(1, keepdim=True)
            size = radius(places)
            places = (self._turned(places) if self.training and self.loose else places) / size
            centres = self._centres(torch.cat([places, size.log().expand(-1, points.shape[1], 1), points[..., 3:]], 2))
            turning, steady = summarise(places, centres[..., :3], self.reaches)
            if self.training and self.votes is not None:
                taught["borrowed"] = borrowed = _region(centres[..., :3])
                centres, turning, steady = (torch.where(borrowed, x.roll(1, 0), x) for x in (centres, turning, steady))
            anchors = centres[..., :3]
            relations = relate(anchors, turning)
            if self.training:
                turning = turning * (torch.rand_like(size) > _VEILED)
        pairs = self.pair(relations)
        around = [pool_groups(pairs).float(), 2 * pairs.mean(2).float()]
        tokens = self.encoder(torch.cat([turning, steady, centres[..., 3:], *around], 2))
        near = closeness(anchors, anchors)[:, None].to(tokens.dtype)
        for block, bias in zip(
            self.blocks, torch.split(self.bias(pairs).permute(0, 3, 1, 2), self.heads, 1), strict=True
        ):
            tokens = block(tokens, near, bias)
        tokens = self.norm(tokens)
        state = self.trunk(torch.cat([pool(self.field(tokens)), tokens.mean(1)], 1))
        if self.training and self.votes is not None:
            taught["votes"] = self.votes(tokens).float()
        return Encoded(self.dropout(state), (places, anchors, tokens), taught)

    def _centres(self, points: Tensor) -> Tensor:
        if not self.training:
            return points[:, : self.centres]
        return points.index_select(1, torch.randperm(self.candidates, device=points.device)[: self.centres // 2])

    def _turned(self, places: Tensor) -> Tensor:
        """CAT gives like shapes unlike frames: axes swap and change sign."""
        count, device = places.shape[0], places.device
        turn = torch.randint(len(self.turns), (count,), device=device) * (torch.rand(count, device=device) < _TURNED)
        return places @ (self.turns[turn] @ from_vector(0.08 * torch.randn(count, 3, device=device)))

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        places, anchors, tokens = trail
        spread = interpolate(places, anchors, torch.cat([anchors, tokens], 2), min(3, self.centres // 2))
        offset = (places - spread[..., :3]) / REACHES[0]
        return self.decoder(beside(torch.cat([2.5 * places, offset, spread[..., 3:]], 2), category))
