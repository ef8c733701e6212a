"""Tight convex footprints of clusters of any shape.

One hull round a wall that turns a corner, or round a tree and its crown, covers the road. So a cluster is cut across
its longest direction, again and again, until each piece fills its outline. All clusters are cut together.
"""

from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import level_frame

CORNERS = 8  # of every footprint

_CELL = 0.25  # metres; a square of this side counts as filled if it has a point
_MOST_FREE_AREA = 2.0  # square metres of an outline that may be empty
_WIDEST_GAP = 1.5  # metres of a piece's length that may be empty
_HEADROOM = 2.0  # metres; a cell whose points are all so far above a piece's lowest has free space under it
_MARGIN = 0.02  # metres round the points, so that even one point has a proper polygon
_MOST_PIECES = 20_000  # beyond which nothing more is cut
_MOST_CELLS = 1 << 20  # along one side of a cluster

# The outward normals of an outline's sides, anticlockwise from the piece's longest direction.
_ANGLES = np.arange(CORNERS) * 2 * np.pi / CORNERS
_NORMALS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# (CORNERS, 2, 2): from the distances of a side and of the next to the corner where they meet.
_TO_CORNER = np.linalg.inv(np.stack([_NORMALS, np.roll(_NORMALS, -1, axis=0)], axis=1))


class Footprints(NamedTuple):
    """Upright prisms on convex octagons. Lengths are in metres."""

    source: np.ndarray  # (footprints,): the row of the cluster that each is a piece of
    center: np.ndarray  # (footprints, 3), in the cloud's frame, at half height
    corners: np.ndarray  # (footprints, CORNERS, 2): from the centre, along x and y of `axes`, anticlockwise
    height: np.ndarray  # (footprints,)
    axes: np.ndarray  # (3, 3): a level frame, as columns in the cloud's frame


def footprints(clusters: Clusters, up: np.ndarray) -> Footprints:
    """Prisms that together hold every point and little else. No cluster may be empty; `up` is a unit vector."""
    axes = level_frame(up)
    if not len(clusters):
        return Footprints(np.empty(0, np.intp), np.empty((0, 3)), np.empty((0, CORNERS, 2)), np.empty(0), axes)
    origin = clusters.xyz[:, clusters.starts]  # map coordinates lose their offset before they lose precision
    level = axes.T.astype(np.float32) @ (clusters.xyz - clusters.spread(origin)).astype(np.float32)
    cells, cell_source = _in_cells(Clusters(level, clusters.counts))
    order, counts, heading = _cut(_cell_places(cells), np.bincount(cell_source))

    starts = np.cumsum(counts) - counts
    source = cell_source[order[starts]]
    pieces = Clusters(cells.take(order).xyz, np.add.reduceat(cells.counts[order], starts))
    corners = _turned(_outlines(pieces, _along_heading(pieces, heading), _MARGIN), heading)
    middle = corners.mean(1)
    bottom = pieces.reduce(np.minimum, pieces.xyz[2]) - _MARGIN
    top = pieces.reduce(np.maximum, pieces.xyz[2]) + _MARGIN
    center = origin.T[source] + np.column_stack([middle, (bottom + top) / 2]) @ axes.T
    return Footprints(source, center, corners - middle[:, None], top - bottom, axes)


def _in_cells(level: Clusters) -> tuple[Clusters, np.ndarray]:
    """The points of each cluster, gathered by their cell as seen from above; and the cluster of each cell."""
    half = _MOST_CELLS // 2
    column, row = (np.floor(level.xyz[:2] / _CELL).clip(-half, half - 1) + half).astype(np.int64)
    keys = (level.spread(np.arange(len(level))) * _MOST_CELLS + column) * _MOST_CELLS + row
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    cells = Clusters(level.xyz.take(order, axis=1), np.diff(starts, append=len(keys)))
    return cells, keys[starts] // _MOST_CELLS**2


def _cell_places(cells: Clusters) -> np.ndarray:
    """(3, cells): x and y of one of each cell's points, and the z of its lowest."""
    places = cells.xyz[:, cells.starts].astype(np.float64)
    places[2] = cells.reduce(np.minimum, cells.xyz[2])
    return places


def _cut(places: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut groups of cells, of which there are `counts` each, until none covers free space.

    Returns:
        The indices of the cells, piece after piece; how many each piece has; and its heading, in radians.
    """
    finished = []
    finished_count = 0
    order = np.arange(places.shape[1])  # of the cells that are in unfinished pieces
    while len(order):
        pieces = Clusters(places.take(order, axis=1), counts)
        heading = _longest_direction(pieces)
        local = _along_heading(pieces, heading)
        lengthwise = _order_within(pieces, local[0])
        cuts = _cuts(pieces, local[0, lengthwise], _free_area(pieces, local) > _MOST_FREE_AREA)
        if finished_count + len(pieces) + cuts.sum() > _MOST_PIECES:
            cuts[:] = False

        whole = ~pieces.reduce(np.logical_or, cuts)
        is_finished = pieces.spread(whole)
        finished.append((order[is_finished], counts[whole], heading[whole]))
        finished_count += int(whole.sum())
        cuts[pieces.starts] = True
        order = order[lengthwise][~is_finished]
        counts = np.diff(np.flatnonzero(cuts[~is_finished]), append=len(order))
    orders, sizes, headings = zip(*finished, strict=True)
    return np.concatenate(orders), np.concatenate(sizes), np.concatenate(headings)


def _order_within(pieces: Clusters, values: np.ndarray) -> np.ndarray:
    """The indices that sort each piece's (cells,) values. Numpy sorts small integers by radix, which beats lexsort."""
    piece = pieces.spread(np.arange(len(pieces), dtype=np.min_scalar_type(len(pieces))))
    by_value = np.argsort(values)
    return by_value[np.argsort(piece[by_value], kind="stable")]


def _cuts(pieces: Clusters, along: np.ndarray, halved: np.ndarray) -> np.ndarray:
    """(cells,): whether a new piece starts at each, given how far `along` its piece it lies, in rising order.

    A piece is cut at its gaps. One without any is cut in the middle if it is to be `halved`.
    """
    first = pieces.starts
    gaps = np.diff(along, prepend=0) > _WIDEST_GAP
    gaps[first] = False
    halved = halved & ~pieces.reduce(np.logical_or, gaps)
    middle = (along[first] + along[first + pieces.counts - 1]) / 2
    in_second_half = (along > pieces.spread(middle)) & pieces.spread(halved)
    return gaps | (np.diff(in_second_half.astype(np.int8), prepend=0) > 0)


def _free_area(pieces: Clusters, local: np.ndarray) -> np.ndarray:
    """(pieces,): square metres of each outline that its cells do not fill."""
    x, y = _outlines(pieces, local, 0).transpose(2, 0, 1)
    area = (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(1) / 2
    z = pieces.xyz[2]
    filled = pieces.count(z < pieces.spread(pieces.reduce(np.minimum, z)) + _HEADROOM)
    return area - filled * _CELL**2


def _longest_direction(pieces: Clusters) -> np.ndarray:
    """(pieces,): the angle of each one's principal axis as seen from above, in radians."""
    x, y = pieces.xyz[:2] - pieces.spread(pieces.mean(pieces.xyz[:2]))
    return np.arctan2(pieces.mean(2 * x * y), pieces.mean(x * x - y * y)) / 2


def _along_heading(pieces: Clusters, heading: np.ndarray) -> np.ndarray:
    """(2, points): coordinates along each piece's heading, and to the left of it."""
    cos, sin = pieces.spread(np.stack([np.cos(heading), np.sin(heading)]).astype(pieces.xyz.dtype))
    x, y = pieces.xyz[:2]
    return np.stack([cos * x + sin * y, cos * y - sin * x])


def _outlines(pieces: Clusters, local: np.ndarray, margin: float) -> np.ndarray:
    """(pieces, CORNERS, 2): the least octagon round each piece's (2, points) `local` coordinates, grown by `margin`."""
    projected = _NORMALS[: CORNERS // 2].astype(local.dtype) @ local
    sides = np.concatenate([pieces.reduce(np.maximum, projected), -pieces.reduce(np.minimum, projected)]).T + margin
    return sides[:, :, None] * _TO_CORNER[:, :, 0] + np.roll(sides, -1, axis=1)[:, :, None] * _TO_CORNER[:, :, 1]


def _turned(corners: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """(pieces, CORNERS, 2) corners, turned anticlockwise by each piece's heading."""
    turned = (corners[..., 0] + 1j * corners[..., 1]) * np.exp(1j * heading)[:, None]
    return np.stack([turned.real, turned.imag], axis=2)
