"""Our backbone for dense shapes: a small transformer on patches, each summed up by its moments at three scales."""

import torch
from torch import Tensor, nn

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Encoded
from sct_ros.networks.dense import beside
from sct_ros.networks.layers import Trunk, full_precision, outer, pool, radius
from sct_ros.networks.neighbours import closeness, interpolate

_REACHES = (0.13, 0.28, 0.6)  # of the patches, as shares of the cluster's radius
_CHANNELS = 23 * len(_REACHES) + 8
_DEPTH, _HEAD = 3, 32
_SEEN = 0.75  # share of the patches that a training step sees
_MIXED = 0.5  # share of the training shapes that borrow patches from another


def moments(points: Tensor, centres: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Mass, mean and covariance, each as (channels, batch, reaches, centres). Weights fall smoothly to nothing."""
    xyz = points.permute(2, 0, 1)
    products = outer(xyz, xyz)
    squared, own = products[0:1] + products[4:5] + products[8:9], (centres * centres).sum(2, keepdim=True)
    values, right = (torch.cat([torch.ones_like(squared), xyz, last]).transpose(0, 1) for last in (products, squared))
    left = torch.cat([torch.cat([r * r - own, 2 * centres, -torch.ones_like(own)], 2) / (r * r) for r in _REACHES], 1)

    def weighted(values: Tensor, left: Tensor, right: Tensor) -> Tensor:
        weights = (left @ right).relu_()
        return values @ (weights * weights).transpose(1, 2)

    if points.is_cpu and torch.is_grad_enabled():  # a training batch would leave the cache
        sums = torch.cat(list(map(weighted, *(torch.split(each, 2) for each in (values, left, right)))))
    else:
        sums = weighted(values, left, right)
    sums = sums.reshape(-1, 13, len(_REACHES), centres.shape[1]).transpose(0, 1)
    means = sums[1:] / sums[:1]
    return sums[:1] / points.shape[1], means[:3], means[3:] - outer(means[:3], means[:3])


def summarise(points: Tensor, centres: Tensor, reaches: Tensor) -> Tensor:
    """For each patch, what turns with the shape and what does not, scaled to about one."""
    mass, mean, covariance = moments(points, centres)
    place = centres.permute(2, 0, 1)[:, :, None].expand_as(mean)
    drift = 4 * (mean - place) / reaches
    trace = (covariance[0:1] + covariance[4:5] + covariance[8:9]).clamp_min(0) + 1e-5
    xx, xy, xz, _, yy, yz, _, _, zz = torch.split(covariance / trace, 1)
    # The adjugate: on a surface it is the normal's outer product with itself, so no eigenvector is needed.
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy

    def along_normal(vector: Tensor) -> Tensor:
        x, y, z = torch.split(vector, 1)
        return a * x * x + d * y * y + f * z * z + 2 * (b * x * y + c * x * z + e * y * z)

    turning = [drift, 2 * torch.cat([xx, xy, xz, yy, yz, zz]), 6 * torch.cat([a, b, c, d, e, f])]
    size = [(mass / reaches**2).log() + 1, 6 * trace.sqrt() / reaches - 3]
    shape = [8 * (a + d + f) - 2, 10 * ((xx * a + xy * b + xz * c).clamp_min(0) + 1e-5).sqrt() - 1]
    lean = [2 * (drift.square().sum(0, keepdim=True) + 1e-4).sqrt() - 1, 2 * (drift * place).sum(0, keepdim=True)]
    channels = torch.cat([*turning, *size, *shape, *lean, 12 * along_normal(place), 8 * along_normal(drift)])
    distance = (centres.square().sum(2, keepdim=True) + 1e-6).sqrt()
    return torch.cat(
        [channels.permute(1, 3, 2, 0).flatten(2), 2.5 * centres, 4 * centres.abs() - 1, 4 * distance - 2.5], 2
    )


def _region(centres: Tensor) -> Tensor:
    """Up to half of some shapes' patches, all to one side of a random plane, as in CutMix."""
    count, patches, _ = centres.shape
    rank = (centres @ torch.randn_like(centres[:, 0, :, None])).argsort(1).argsort(1)
    share, chance = torch.rand(2, count, 1, 1, device=centres.device)
    return (rank < share * patches / 2) & (chance < _MIXED)


class Block(nn.Module):
    """Attention, in which each head prefers near patches by its own measure, then a layer on each patch."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // _HEAD if width % _HEAD == 0 else 1
        self.size = width // self.heads
        self.before, self.between = nn.LayerNorm(width), nn.LayerNorm(width)
        self.encoder, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.field = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))
        self.nearness = nn.Parameter(torch.linspace(3, -1, self.heads)[:, None, None])

    def forward(self, tokens: Tensor, near: Tensor) -> Tensor:
        split = self.encoder(self.before(tokens)).reshape(-1, tokens.shape[1], 3, self.heads, self.size)
        query, key, value = split.permute(2, 0, 3, 1, 4).unbind()
        scores = query @ key.transpose(2, 3) * self.size**-0.5 + self.nearness.exp().to(query.dtype) * near
        tokens = tokens + self.mix((scores.softmax(3, query.dtype) @ value).transpose(1, 2).flatten(2))
        return tokens + self.field(self.between(tokens))


class Patches(Backbone):
    """Channels past the third join the tokens as they are."""

    reaches: Tensor

    def __init__(self, architecture: Architecture, channels: int) -> None:
        super().__init__()
        width, self.outputs = architecture.scaled(96, 256)
        self.centres, inputs = architecture.centres // 2, _CHANNELS + channels - 3
        self.seen = round(_SEEN * self.centres)
        self.register_buffer("reaches", torch.tensor(_REACHES)[:, None], persistent=False)
        self.encoder = nn.Sequential(nn.Linear(inputs, 2 * width), nn.ReLU(inplace=True), nn.Linear(2 * width, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(_DEPTH))
        self.norm, self.field = nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False)
        self.trunk, self.dropout = Trunk(4 * width, self.outputs), nn.Dropout(0.2)
        self.votes = None if architecture.parts else nn.Linear(width, len(architecture.labels))
        if architecture.parts:
            self.point_outputs = width
            self.decoder = nn.Sequential(
                nn.Linear(width + 6 + len(architecture.labels), width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
            )

    def forward(self, points: Tensor) -> Encoded:
        with full_precision(points):
            places = points[..., :3] - points[..., :3].mean(1, keepdim=True)
            size = radius(places)
            points = torch.cat([places / size, size.log().expand(-1, points.shape[1], 1), points[..., 3:]], 2)
            centres = self._centres(points)
            places, anchors = points[..., :3], centres[..., :3]
            described = torch.cat([summarise(places, anchors, self.reaches), centres[..., 3:]], 2)
        taught = {}
        if self.training and self.votes is not None:
            taught["borrowed"] = borrowed = _region(anchors)
            described, anchors = (torch.where(borrowed, own.roll(1, 0), own) for own in (described, anchors))
        tokens = self.encoder(described)
        near = closeness(anchors, anchors)[:, None].to(tokens.dtype)
        for block in self.blocks:
            tokens = block(tokens, near)
        tokens = self.norm(tokens)
        state = self.trunk(torch.cat([pool(self.field(tokens)), tokens.mean(1)], 1))
        if taught and self.votes is not None:
            taught["votes"] = self.votes(tokens).float()
        return Encoded(self.dropout(state), (places, anchors, tokens), taught)

    def _centres(self, points: Tensor) -> Tensor:
        """Training swaps some for those that come next in the farthest point sample, and leaves some out."""
        if not self.training:
            return points[:, : self.centres]
        odds = torch.rand(2 * self.centres, device=points.device)
        odds[: self.centres] += 0.25
        return points.index_select(1, odds.topk(self.seen)[1])

    def decode(self, category: Tensor, *trail: Tensor) -> Tensor:
        places, anchors, tokens = trail
        spread = interpolate(places, anchors, torch.cat([anchors, tokens], 2), min(3, self.seen))
        offset = (places - spread[..., :3]) / _REACHES[0]
        return self.decoder(beside(torch.cat([2.5 * places, offset, spread[..., 3:]], 2), category))
