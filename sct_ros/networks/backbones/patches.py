"""Our backbone for dense shapes: a small transformer on patches, which knows how each pair of them lies."""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.backbones.moments import PATCH_CHANNELS, RADII, RELATIONS, pair_features, patch_features
from sct_ros.networks.dense import append_global, pool_groups
from sct_ros.networks.descriptors import radius
from sct_ros.networks.layers import Trunk, pool
from sct_ros.networks.neighbours import interpolate, negative_squared_distances
from sct_ros.networks.precision import allow_fp16, full_precision
from sct_ros.networks.rotations import from_vector, quarter_turns

_DEPTH = 3
_HEAD_CHANNELS = 32
# The shares of the training shapes that get each augmentation.
_CUTMIX_SHARE = 0.5  # some patches are swapped for another shape's
_MASKED_SHARE = 0.3  # all features that depend on the frame are zeroed
_TURNED_SHARE = 0.5  # turned by a multiple of 90°, if the frame is CAT's alone


def _cutmix_region(centres: Tensor) -> Tensor:
    """(batch, patches, 1): up to half of some shapes' patches, all to one side of a random plane."""
    count, patches, _ = centres.shape
    rank = (centres @ torch.randn_like(centres[:, 0, :, None])).argsort(1).argsort(1)
    share, chance = torch.rand(2, count, 1, 1, device=centres.device)
    return (rank < share * patches / 2) & (chance < _CUTMIX_SHARE)


class Block(nn.Module):
    """Attention, in which each head prefers near patches and some relations, then an MLP on each patch."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_channels = width // head_count
        self.before = nn.LayerNorm(width)
        self.between = nn.LayerNorm(width)
        self.qkv = allow_fp16(nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed_forward = allow_fp16(
            nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))
        )
        self.nearness = nn.Parameter(torch.linspace(3, -1, head_count)[:, None, None])  # the log of each preference

    def forward(self, tokens: Tensor, proximity: Tensor, bias: Tensor) -> Tensor:
        """`tokens` are (batch, patches, width). `proximity` and `bias` are (batch, 1 or heads, patches, patches)."""
        qkv = self.qkv(self.before(tokens)).reshape(-1, tokens.shape[1], 3, self.head_count, self.head_channels)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()
        similarity = query * self.head_channels**-0.5 @ key.transpose(2, 3)
        scores = similarity + self.nearness.exp().to(query.dtype) * proximity + bias
        attended = (scores.softmax(3, query.dtype) @ value).transpose(1, 2).flatten(2)
        tokens = tokens + self.mix(attended)
        return tokens + self.feed_forward(self.between(tokens))


class Patches(PointBackbone):
    """Channels past the third join the tokens as they are.

    A training step sees half as many patches, at random. So does inference in a model with partners.
    """

    radii: Tensor  # (radii, 1)
    turns: Tensor  # (turns, 3, 3)

    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        width, pair_width, state = architecture.scaled(128, 32, 256)
        labels = len(architecture.labels)
        self.candidates = architecture.centres  # the farthest point sample, from which the centres are taken
        self.patch_count = architecture.centres * 3 // 4
        self.inference_count = self.patch_count // 2 if architecture.partners else self.patch_count
        self.frame_is_ambiguous = architecture.canonicalizer == "cat"
        self.head_count = 1 if width % _HEAD_CHANNELS else width // _HEAD_CHANNELS
        self.register_buffer("radii", torch.tensor(RADII)[:, None], persistent=False)
        self.register_buffer("turns", quarter_turns(architecture.upright), persistent=False)

        extra_channels = 1 + dimensions.channels - 3  # the cluster's log radius, and a point's channels past x, y, z
        inputs = PATCH_CHANNELS + extra_channels + 2 * pair_width
        self.embed = allow_fp16(
            nn.Sequential(nn.Linear(inputs, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))
        )
        self.pair = nn.Sequential(nn.Linear(RELATIONS, pair_width), nn.ReLU(inplace=True))
        self.bias = nn.Linear(pair_width, _DEPTH * self.head_count, bias=False)
        self.blocks = nn.ModuleList(Block(width, self.head_count) for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(width)
        self.widen = allow_fp16(nn.Linear(width, 2 * width, bias=False))
        self.trunk = Trunk(3 * width, state)
        self.dropout = nn.Dropout(0.2)
        self.votes = None if architecture.parts else nn.Linear(width, labels)  # each patch's own class, in training
        if architecture.parts:
            self.decoder = nn.Sequential(
                nn.Linear(width + 6 + labels, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
            )
        self.add_heads(architecture, dimensions, state, decoded=width)

    def encode(self, points: Tensor) -> Encoded:
        outputs = {}
        with full_precision(points):
            centred = points[..., :3] - points[..., :3].mean(1, keepdim=True)
            size = radius(centred)
            positions = self._randomly_turned(centred) / size
            log_size = size.log().expand(-1, points.shape[1], 1)
            patches = self._pick_centres(torch.cat([positions, log_size, points[..., 3:]], 2))
            equivariant, invariant = patch_features(positions, patches[..., :3], self.radii)
            if self.training and self.votes is not None:
                swapped = _cutmix_region(patches[..., :3])
                outputs["swapped"] = swapped
                patches, equivariant, invariant = (
                    torch.where(swapped, values.roll(1, 0), values) for values in (patches, equivariant, invariant)
                )
            centres = patches[..., :3]
            relations = pair_features(centres, equivariant)
            if self.training:
                equivariant = equivariant * (torch.rand_like(size) > _MASKED_SHARE)

        tokens = self._attend(centres, [equivariant, invariant, patches[..., 3:]], relations)
        state = self.trunk(torch.cat([pool(self.widen(tokens)), tokens.mean(1)], 1))
        if self.training and self.votes is not None:
            outputs["votes"] = self.votes(tokens).float()
        return Encoded(self.dropout(state), (positions, centres, tokens), outputs)

    def _attend(self, centres: Tensor, features: list[Tensor], relations: Tensor) -> Tensor:
        """The transformer: (batch, patches, width) tokens, from the features of each patch and of each pair."""
        pairs = self.pair(relations)  # (batch, patches, patches, channels)
        surroundings = [pool_groups(pairs).float(), 2 * pairs.mean(2).float()]
        tokens = self.embed(torch.cat([*features, *surroundings], 2))
        proximity = negative_squared_distances(centres, centres)[:, None].to(tokens.dtype)
        biases = torch.split(self.bias(pairs).permute(0, 3, 1, 2), self.head_count, 1)
        for block, bias in zip(self.blocks, biases, strict=True):
            tokens = block(tokens, proximity, bias)
        return self.norm(tokens)

    def _pick_centres(self, points: Tensor) -> Tensor:
        if not self.training:
            return points[:, : self.inference_count]
        return points.index_select(1, torch.randperm(self.candidates, device=points.device)[: self.patch_count // 2])

    def _randomly_turned(self, positions: Tensor) -> Tensor:
        """CAT alone gives like shapes unlike frames: axes swap and change sign. Training imitates that."""
        if not (self.training and self.frame_is_ambiguous):
            return positions
        count = positions.shape[0]
        turn = torch.randint(len(self.turns), (count,), device=positions.device)
        turned = torch.rand(count, device=positions.device) < _TURNED_SHARE
        jitter = from_vector(0.08 * torch.randn(count, 3, device=positions.device))
        return positions @ (self.turns[turn * turned] @ jitter)

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        positions, centres, tokens = skips
        nearby = interpolate(positions, centres, torch.cat([centres, tokens], 2), min(3, self.patch_count // 2))
        offset = (positions - nearby[..., :3]) / RADII[0]
        return self.decoder(append_global(torch.cat([2.5 * positions, offset, nearby[..., 3:]], 2), category))
