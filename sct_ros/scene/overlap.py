"""Which of a scan's clusters and points lie in which boxes. A box is any record with the fields of `BOX`."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.compiled import Floats2D, Integers, Layout, Record, kernel, record_type, subroutine
from sct_ros.geometry.boxes import is_inside
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import Axes, Vector, axes_of, column, dot, minus, plus, scaled, vector

_SAMPLE = 16  # points that stand for a cluster

_COVERED = 0.6  # the share of a cluster's points that a box must hold
_MARGIN = 0.35  # metres by which a box is grown for that
_MARGIN_SHARE = 0.12  # of its length, if that is less: a person's box must not take in the pole beside it
_INTERIOR = 0.2  # metres; a place less deep inside a box than this may be beside the object

BOX = record_type(center=(float, 3), rotation=(float, (3, 3)), size=(float, 3))
_Boxes = Annotated[np.ndarray, Layout(BOX)]


class Region(NamedTuple):
    """A box, perhaps with a margin, as kernels test it many times."""

    center: Vector
    axes: Axes
    reach: Vector  # from the centre, along each of the axes
    low: Vector  # the least of each of the cloud's coordinates
    high: Vector


@subroutine
def region_of(box: Record, margin: Vector) -> Region:
    center = vector(box.center)
    x, y, z = axes = axes_of(box.rotation)
    reach = plus(scaled(vector(box.size), 0.5), margin)
    half = plus(plus(scaled(_absolute(x), reach[0]), scaled(_absolute(y), reach[1])), scaled(_absolute(z), reach[2]))
    return Region(center, axes, reach, minus(center, half), plus(center, half))


@subroutine
def _absolute(a: Vector) -> Vector:
    return abs(a[0]), abs(a[1]), abs(a[2])


@subroutine
def grown(box: Record) -> Region:
    """Where the clusters of a box's object lie: in it, or just outside."""
    margin = min(_MARGIN, _MARGIN_SHARE * box.size[0])
    return region_of(box, (margin, margin, margin))


@subroutine
def interior(box: Record) -> Region:
    """Where another object's centre would be inside a box's object. None stands on another, whatever its height."""
    return region_of(box, (-min(_INTERIOR, box.size[0] / 10), -min(_INTERIOR, box.size[1] / 10), 0.5))


@subroutine
def holds(region: Region, point: Vector) -> bool:
    return is_inside(point, region.center, region.axes, region.reach)


@subroutine
def touches(region: Region, cluster: Record) -> bool:
    """Whether their bounds along the cloud's axes meet."""
    meet = True
    for axis in range(3):
        meet &= (region.low[axis] <= cluster.high[axis]) & (region.high[axis] >= cluster.low[axis])
    return meet


@subroutine
def _spread_evenly(step: int) -> float:
    """A fraction between 0 and 1. Steps of the golden ratio never fall in with the pattern of a sensor's beams."""
    turns = step * 0.618034 + 0.03
    return turns - int(turns)


@subroutine
def _sample_point(xyz: np.ndarray, cluster: Record, step: int) -> Vector:
    """One of the `_SAMPLE` points that stand for a cluster."""
    return column(xyz, cluster.start + int(cluster.count * _spread_evenly(step)))


@subroutine
def sampled_heights(xyz: np.ndarray, cluster: Record, up: Vector) -> tuple[float, float]:
    """About how far a cluster reaches down and up."""
    bottom = math.inf
    top = -math.inf
    for step in range(_SAMPLE):
        height = dot(_sample_point(xyz, cluster, step), up)
        bottom = min(bottom, height)
        top = max(top, height)
    return bottom, top


@subroutine
def covers(region: Region, xyz: np.ndarray, cluster: Record) -> bool:
    """Whether most of a cluster lies in a region."""
    inside = 0
    for step in range(_SAMPLE):
        inside += holds(region, _sample_point(xyz, cluster, step))
    return inside >= _COVERED * _SAMPLE


def thinned(clusters: Clusters, rows: np.ndarray, most: int) -> Clusters:
    """The clusters `rows`, with up to `most` points each."""
    counts = np.minimum(clusters.counts[rows], most)
    return Clusters(_thinned(clusters.xyz, clusters.summaries, rows, counts), counts)


@kernel
def _thinned(xyz: Floats2D, clusters: Summaries, rows: Integers, counts: Integers) -> np.ndarray:
    kept = np.empty((3, counts.sum()))
    filled = 0
    for place, row in enumerate(rows):
        # Each point stands for a run of them. Its place in that run varies, so that no beam is favoured.
        run = clusters[row].count / counts[place]
        for step in range(counts[place]):
            index = clusters[row].start + int((step + _spread_evenly(step)) * run)
            kept[0, filled], kept[1, filled], kept[2, filled] = column(xyz, index)
            filled += 1
    return kept


class Crops(NamedTuple):
    """The points in some boxes, whichever clusters they were put in. A box without points has no crop."""

    clusters: Clusters  # one for each crop
    box_rows: np.ndarray  # (crops,)
    links: np.ndarray  # (links, 2): a crop, and a cluster of the scan that has points in it


def crop(clusters: Clusters, boxes: np.ndarray) -> Crops:
    """`boxes` are records of `BOX`."""
    index, counts, box_rows, links = _crop(clusters.xyz, clusters.summaries, boxes)
    return Crops(Clusters(clusters.xyz.take(index, axis=1), counts), box_rows, links)


@kernel
def _crop(xyz: Floats2D, clusters: Summaries, boxes: _Boxes) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    most_points = most_links = 1
    for box in boxes:
        region = region_of(box, (0.0, 0.0, 0.0))
        for cluster in clusters:
            if touches(region, cluster):
                most_points += cluster.count
                most_links += 1
    index = np.empty(most_points, np.int64)
    links = np.empty((most_links, 2), np.int64)
    counts = np.empty(len(boxes), np.int64)
    box_rows = np.empty(len(boxes), np.int64)

    points = link_count = crops = 0
    for box_row, box in enumerate(boxes):
        region = region_of(box, (0.0, 0.0, 0.0))
        before_box = points
        for row, cluster in enumerate(clusters):
            if not touches(region, cluster):
                continue
            before_cluster = points
            for point in range(cluster.start, cluster.start + cluster.count):
                index[points] = point
                points += holds(region, column(xyz, point))
            links[link_count, 0] = crops
            links[link_count, 1] = row
            link_count += points > before_cluster
        if points > before_box:
            counts[crops] = points - before_box
            box_rows[crops] = box_row
            crops += 1
    return index[:points], counts[:crops], box_rows[:crops], links[:link_count]
