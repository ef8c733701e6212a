"""Our second backbone for dense shapes: a small convolutional network on the shape's views along three axes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks import cpu_kernels
from sct_ros.networks.backbones.base import Dimensions, Encoded, PointBackbone
from sct_ros.networks.backbones.planes import plane_frame
from sct_ros.networks.dense import Mlp, append_global
from sct_ros.networks.descriptors import radius
from sct_ros.networks.precision import allow_fp16, full_precision
from sct_ros.networks.rotations import from_vector, quarter_turns

PIXELS = 48  # along each side of a view
SLICES = 8  # in depth: a view's channels
# The shares of the training shapes that get each augmentation.
_CUTMIX_SHARE = 0.3  # one side is swapped for another shape's
_TURNED_SHARE = 0.7  # turned by a multiple of 90° and perhaps mirrored, if the frame is CAT's alone


def render(row: Tensor, column: Tensor, depth: Tensor, rows: int, columns: int) -> Tensor:
    """(batch, 3, rows, columns, SLICES): how many points lie in each cell of three images.

    `row`, `column` and `depth` are (batch, 3, points), in cells. A point is shared linearly between the nearest two of
    each. The slices form a ring: after the last comes the first.
    """
    if row.is_cpu and torch.is_grad_enabled() and not row.requires_grad:
        places = torch.stack([row, column, depth], 2).flatten(0, 1)
        return cpu_kernels.splat(places, rows, columns, SLICES).reshape(-1, 3, rows, columns, SLICES)
    # One image at a time: memory for the factors of all three takes a CPU longer to get than to fill.
    places_by_image = zip(row.unbind(1), column.unbind(1), depth.unbind(1), strict=True)
    return torch.stack([_render_image(*places, rows, columns) for places in places_by_image], 1)


def _render_image(row: Tensor, column: Tensor, depth: Tensor, rows: int, columns: int) -> Tensor:
    """(batch, rows, columns, SLICES) from (batch, points) places, by a matrix product in place of a scatter."""

    def distances(place: Tensor, cells: int) -> Tensor:
        return (place[:, None] - torch.arange(cells, device=place.device)[:, None]).abs()

    in_row = (1 - (row[..., None] - torch.arange(rows, device=row.device)).abs()).relu()  # (batch, points, rows)
    in_column = (1 - distances(column, columns)).relu()  # (batch, columns, points)
    in_slice = ((distances(depth, SLICES) - SLICES / 2).abs() - (SLICES / 2 - 1)).relu()
    image = (in_column[:, :, None] * in_slice[:, None]).flatten(1, 2) @ in_row  # (batch, columns * SLICES, rows)
    return image.transpose(1, 2).reshape(-1, rows, columns, SLICES)


def _fill_cube(points: Tensor, stretch: float) -> tuple[Tensor, Tensor]:
    """The points in the cube from 0 to 1, and the (batch, 3) logs of their box's sides over the longest.

    Short sides are stretched, so that a thin shape gets more pixels: not at all at 0, and to the cube's faces at 1.
    """
    by_axis = points.transpose(1, 2)
    low = by_axis.amin(2)[:, None]
    high = by_axis.amax(2)[:, None]
    longest = (high - low).amax(2, keepdim=True) + 1e-6
    sides = (high - low) / longest + 0.02
    return (points - (low + high) / 2) / (longest * sides**stretch) + 0.5, sides[:, 0].log()


def _cutmix(points: Tensor) -> tuple[Tensor, Tensor]:
    """Some shapes lose up to half their points, to one side of a random plane, and get those of the shape before.

    The (batch, 1, 1) shares that were swapped come second.
    """
    count, size, _ = points.shape
    mixed = round(_CUTMIX_SHARE * count)  # the first ones, since a batch is in random order
    direction = torch.randn(mixed, 3, 1, device=points.device)

    def along_direction(shapes: Tensor) -> Tensor:
        return shapes.take_along_dim((shapes @ direction).argsort(1), 1)

    own = along_direction(points[:mixed])
    before = along_direction(points.roll(1, 0)[:mixed])
    swapped = torch.randint(size // 2, (mixed, 1, 1), device=points.device)
    is_swapped = torch.arange(size, device=points.device)[:, None] < swapped
    share = torch.cat([swapped / size, points.new_zeros(count - mixed, 1, 1)])
    return torch.cat([torch.where(is_swapped, before, own), points[mixed:]]), share


class Convolution(nn.Module):
    """With batch normalisation and ReLU; residual where it keeps the size. Its weight is a matrix, for Muon."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.shape = (outputs, kernel, kernel, inputs)
        self.stride = stride
        self.padding = (kernel - 1) // 2
        self.is_residual = inputs == outputs and stride == 1
        fan_in = kernel * kernel * inputs
        self.weight = nn.Parameter(0.6 * torch.randn(outputs, fan_in) / fan_in**0.5)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, images: Tensor) -> Tensor:
        weight = self.weight.reshape(self.shape).permute(0, 3, 1, 2)
        result = self.norm(functional.conv2d(images, weight, None, self.stride, self.padding))
        return (result + images if self.is_residual else result).relu_()


class Views(PointBackbone):
    """One network judges each view, and the three are pooled. Channels of a point past the third are ignored.

    After CAT alone, the views are along the axes of `plane_frame`, and inference averages with the mirror image.
    A subclass draws other images by replacing `draw` and `reverse_axes`.
    """

    STRETCH = 0.5  # see `_fill_cube`
    turns: Tensor  # (turns, 3, 3)

    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        fine, middle, coarse, state = architecture.scaled(32, 64, 128, 256)
        labels = len(architecture.labels)
        self.centres = architecture.centres
        self.frame_is_ambiguous = architecture.canonicalizer == "cat" and not architecture.upright
        turns = quarter_turns(upright=False)
        self.register_buffer("turns", torch.cat([turns, -turns]), persistent=False)
        self.convolutions = allow_fp16(
            nn.Sequential(
                Convolution(SLICES, fine, kernel=4, stride=2),
                Convolution(fine, middle, stride=2),
                Convolution(middle, middle),
                Convolution(middle, coarse, stride=2),
                Convolution(coarse, coarse),
            )
        )
        self.view = nn.Linear(2 * coarse, state)
        self.sides = nn.Sequential(nn.Linear(3, middle), nn.ReLU(), nn.Linear(middle, state))
        self.norm = nn.LayerNorm(state)
        self.trunk = nn.Sequential(nn.Dropout(0.15), nn.Linear(2 * state, state), nn.LayerNorm(state), nn.ReLU())
        self.dropout = nn.Dropout(0.15)
        self.votes = None if architecture.parts else nn.Linear(state, labels)  # each view's own class, in training
        if architecture.parts:
            self.decoder = Mlp(3 + state + labels, [coarse, coarse])
        self.add_heads(architecture, dimensions, state, decoded=coarse)

    def encode(self, points: Tensor) -> Encoded:
        outputs = {}
        with full_precision(points):
            centred = points[..., :3] - points[..., :3].mean(1, keepdim=True)
            positions = centred / radius(centred)
            if self.frame_is_ambiguous:
                positions = positions @ self._frame(positions.detach())
            in_cube, log_sides = _fill_cube(positions, self.STRETCH)
            drawn = in_cube
            if self.training and self.votes is not None:
                drawn, swapped = _cutmix(in_cube)
                outputs["swapped"] = swapped.expand(-1, 3, 1)
            counts = self.draw(drawn.transpose(1, 2))
            images = (counts * (int(counts.shape[2]) * int(counts.shape[3]) * SLICES / 2 / points.shape[1]) + 1).log()
            # (batch, 3, 3): each view's depth, height and width.
            sides = torch.stack([log_sides.roll(-axis, 1) for axis in range(3)], 1) + 0.6

        if self.frame_is_ambiguous and not self.training:
            state = self._mirror_average(images, sides)
            return Encoded(state, (in_cube, state))
        views = self._judge_views(images, sides)
        state = self._pool_views(views)
        if self.training and self.votes is not None:
            outputs["votes"] = self.votes(views).float()
        return Encoded(self.dropout(state), (in_cube, state), outputs)

    def draw(self, coordinates: Tensor) -> Tensor:
        """What `render` gives for (batch, 3, points) coordinates from 0 to 1: an image along each axis."""
        pixels = coordinates * (PIXELS - 1)
        return render(pixels.roll(-1, 1), pixels.roll(-2, 1), coordinates * (SLICES - 1), PIXELS, PIXELS)

    def reverse_axes(self, images: Tensor) -> Tensor:
        """The images that the shape would give with every axis reversed."""
        return images.flip(2, 3, 4)

    def _frame(self, positions: Tensor) -> Tensor:
        """Like shapes get unlike frames: axes swap and change sign. Training imitates that."""
        if not self.training:
            return plane_frame(positions, positions[:, : self.centres])
        frame = plane_frame(positions[:, ::2], positions[:, : self.centres : 2])  # a quarter of the work
        count = positions.shape[0]
        turn = torch.randint(len(self.turns), (count,), device=positions.device)
        turned = torch.rand(count, device=positions.device) < _TURNED_SHARE
        return frame @ self.turns[turn * turned] @ from_vector(0.02 * torch.randn(count, 3, device=positions.device))

    def _judge_views(self, images: Tensor, sides: Tensor) -> Tensor:
        """(batch, 3, channels), from the logs of what `draw` gives."""
        maps = self.convolutions(images.flatten(0, 1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        views = self.view(torch.cat([maps.mean(1), maps.amax(1)], 1)).reshape(-1, 3, self.view.out_features)
        return self.norm(views + self.sides(sides)).relu()

    def _pool_views(self, views: Tensor) -> Tensor:
        return self.trunk(torch.cat([views.mean(1), views.amax(1)], 1))

    def _mirror_average(self, images: Tensor, sides: Tensor) -> Tensor:
        """The mean state of the shape as it is and with every axis reversed. More mirror images add no accuracy."""
        images = torch.cat([images, self.reverse_axes(images)])
        sides = torch.cat([sides, sides])
        states = self._pool_views(self._judge_views(images, sides))
        return states.reshape(2, -1, self.view.out_features).mean(0)

    def decode(self, category: Tensor, *skips: Tensor) -> Tensor:
        in_cube, state = skips
        return self.decoder(append_global(4 * in_cube - 2, state, category))
