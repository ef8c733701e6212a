"""Finding the point field that holds cluster ids.

A name is only a hint: `label` may hold classes, and `id` the number of a laser or of the point. A field holds cluster
ids if the groups that it makes are compact.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sct_ros.geometry.compactness import (
    OBJECT_SPAN,
    are_interleaved,
    count_pieces,
    is_scattered,
    is_whole_scan,
    span,
    stands_on_a_floor,
)
from sct_ros.geometry.coordinates import PLAIN_SPAN, sample_index, span_and_reach
from sct_ros.scan import MAX_CLUSTERS, Grouping

# Names that mean nothing but cluster ids, and then those that often do. The first that fits wins.
PLAIN_ID_FIELDS = ("cluster_id", "clusterid", "cluster", "instance_id", "instance", "object_id", "segment_id")
ID_FIELDS = (*PLAIN_ID_FIELDS, "id", "label")

_LIKELY_NAME = re.compile(r"cluster|instance|object|segment|track|label|(^|_)(id|idx|index)$")
_PACKED_COLOURS = ("rgb", "rgba")
_COLOUR_CHANNELS = (("red", "green", "blue"), ("r", "g", "b"))


def find_ids(
    xyz: np.ndarray, fields: Mapping[str, np.ndarray], ignored: Sequence[float]
) -> tuple[str, np.ndarray] | None:
    """The name and the (n,) values of the field that cuts the (3, n) points into clusters, if one does.

    A field of one value counts only if it has a usual name, the points are one object, and no other field cuts them.
    """
    cloud_span, _ = span_and_reach(xyz, sample_index(xyz.shape[1], 512))
    constant = None
    for name, values in _candidates(fields, cloud_span):
        plain = name in PLAIN_ID_FIELDS
        if (values == values[0]).all():
            unassigned = not values[0] >= 0 or values[0] in ignored
            if plain and (unassigned or not is_scattered(xyz)):
                return name, values
            if (
                not constant
                and name in ID_FIELDS
                and not unassigned
                and not (is_whole_scan(xyz) or stands_on_a_floor(xyz))
            ):
                constant = name, values
        elif _makes_clusters(xyz, values, ignored, cloud_span, plain):
            return name, values
    return constant


def _candidates(fields: Mapping[str, np.ndarray], cloud_span: float) -> Iterator[tuple[str, np.ndarray]]:
    """The fields in which segmenters are known to put ids, the likeliest first."""
    names = [name for name in ID_FIELDS if name in fields]
    names += [name for name in fields if name not in ID_FIELDS and _LIKELY_NAME.search(name)]
    for name in names:
        yield name, fields[name]
    for name in _PACKED_COLOURS:
        if name in fields and fields[name].itemsize == 4:
            yield name, fields[name].view(np.uint32) & 0xFFFFFF  # PCL keeps the bytes of a colour in a float
    for channels in _COLOUR_CHANNELS:
        if all(name in fields for name in channels):
            colours = np.stack([fields[name] for name in channels]).astype(float)
            yield "colour", np.unique((1, 2**16, 2**32) @ np.nan_to_num(colours), return_inverse=True)[1]
    if "intensity" in fields and cloud_span > OBJECT_SPAN:
        yield "intensity", fields["intensity"]


def _makes_clusters(
    xyz: np.ndarray, values: np.ndarray, ignored: Sequence[float], cloud_span: float, plain: bool
) -> bool:
    """A field with a `plain` name is doubted only if its groups are scattered; any other has to prove itself."""
    if plain and cloud_span <= OBJECT_SPAN:
        return True
    if cloud_span > PLAIN_SPAN and _sample_is_compact(xyz, values):
        return True
    distinct = len(np.unique(values))
    if distinct > min(len(values) / 3, MAX_CLUSTERS):  # a number for each point, or a measurement
        return plain
    if not plain and are_interleaved(xyz, values):
        return False

    compact = split = scattered = 0
    for points in Grouping.by_id(xyz.T, values, ignored, trusted=True).clusters.split():
        if is_scattered(points.T):
            scattered += 1
        elif span(points.T) > 3 and count_pieces(points.T) > 1:
            split += 1
        else:
            compact += 1
        if scattered > 2:
            return False
    if plain:
        return scattered < 2 or compact > 0
    # One or two values may stand for the ground and for unassigned points.
    return compact > 0 and scattered <= 1 + (compact >= 5) and split <= compact / 5


def _sample_is_compact(xyz: np.ndarray, values: np.ndarray) -> bool:
    """The quick answer for a usual scan: in a sample of it, many groups are small and few are wide."""
    index = sample_index(len(values), 1024)
    index = index[np.argsort(values[index], kind="stable")]
    ordered = values[index]
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    sample = xyz.take(index, axis=1)
    spans = (np.maximum.reduceat(sample, starts, axis=1) - np.minimum.reduceat(sample, starts, axis=1)).max(0)
    small = int(np.count_nonzero((spans > 0) & (spans <= OBJECT_SPAN)))
    wide = int(np.count_nonzero(spans > OBJECT_SPAN))
    return small >= max(10, 3 * wide)
