"""What goes in: a scan that knows no message type, and the grouping of its points into clusters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.errors import CloudError
from sct_ros.geometry.cells import by_group, numbered
from sct_ros.geometry.clusters import Clusters, gathered
from sct_ros.geometry.compactness import OBJECT_SPAN, is_scattered
from sct_ros.geometry.coordinates import check_scan, valid_points
from sct_ros.geometry.vectors import cross, dot

MAX_POINTS = 4_000_000
MAX_CLUSTERS = 10_000

_WIDE_SPAN = 40.0  # metres; so wide a group may be unassigned points, however much wider the scan is


@dataclass(frozen=True, eq=False)
class Scan:
    """The valid points of one input, with all that is known of where and when they were taken."""

    points: np.ndarray  # (n, 3), float32 or float64, metres, in the cloud's frame
    ids: np.ndarray | None = None  # (n,): each point's cluster; None for a raw scan, and may be for a single cluster
    stamp: int = 0  # nanoseconds
    frame_id: str = ""
    pose: np.ndarray | None = None  # (4, 4): from the cloud's frame to a fixed frame, if that is known
    up: np.ndarray | None = None  # (3,): the unit up direction in the cloud's frame, if TF gives it
    whole: bool = True  # a whole scan, rather than one cluster of it
    flattened: bool = False  # the producer has set every z to 0, so nothing can be judged
    arrival: int = 0  # nanoseconds on any steady clock: when it was taken or recorded; it stands in for still stamps
    assembled: bool = False  # put together from a burst of one-cluster messages, which have their own answers
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)  # the cloud's point fields, (n,) each
    id_field: str = ""  # which of them `ids` came from
    trusted_ids: bool = False  # each id is a cluster however its points lie, as the message's type says
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls, points: ArrayLike, ids: ArrayLike | None, stamp: float, pose: ArrayLike | None, frame_id: str = ""
    ) -> Scan:
        """From a user's arrays, with `stamp` in seconds. Raises `CloudError` for what cannot be used."""
        xyz = _checked_points(points)
        point_ids = None if ids is None else _checked_ids(ids, xyz.shape[1])
        valid = valid_points(xyz)
        if valid is not None:
            xyz = xyz.compress(valid, axis=1)
            point_ids = None if point_ids is None else point_ids[valid]
        check_scan(xyz)
        return cls(
            xyz.T,
            ids=point_ids,
            stamp=_nanoseconds(stamp),
            frame_id=frame_id,
            pose=None if pose is None else _checked_pose(pose),
            flattened=is_flattened(xyz),
        )


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise CloudError(f"the cloud has {count:,} points; the limit is {MAX_POINTS:,}. Crop or thin it.")


def is_flattened(xyz: np.ndarray) -> bool:
    """Whether every z of the (3, n) points is 0, as one variant of lidar_cluster_ros2 leaves them."""
    return bool(xyz.shape[1] > 1 and not xyz[2, 0] and not xyz[2].any())


def _numbers(values: ArrayLike, wanted: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise CloudError(f"{wanted}: {error}") from error
    if array.dtype.kind not in "fiu":
        raise CloudError(f"{wanted}; its type is {array.dtype}")
    return array


def _checked_points(points: ArrayLike) -> np.ndarray:
    """A (3, n) copy, so that the caller may reuse its array."""
    wanted = "points must be an (n, 3) array of x, y, z in metres"
    array = _numbers(points, wanted)
    if array.shape == (0,):
        return np.empty((3, 0), np.float32)
    if array.ndim != 2 or array.shape[1] != 3:
        raise CloudError(f"{wanted}; its shape is {array.shape}")
    check_count(len(array))
    return array.T.astype(np.float32 if array.dtype == np.float32 else np.float64, order="C")


def _checked_ids(ids: ArrayLike, count: int) -> np.ndarray:
    wanted = f"ids must be an array of {count:,} numbers, one for each point"
    array = _numbers(ids, wanted)
    if array.shape != (count,):
        raise CloudError(f"{wanted}; its shape is {array.shape}")
    return array.copy()


def _nanoseconds(stamp: float) -> int:
    wanted = "stamp must be a time in seconds"
    seconds = _numbers(stamp, wanted)
    if seconds.shape or not abs(seconds) < 2**32:
        raise CloudError(f"{wanted}, not in a smaller unit; got {stamp}")
    return round(float(seconds) * 1e9)


def _checked_pose(pose: ArrayLike) -> np.ndarray:
    wanted = "pose must be a 4x4 matrix from the cloud's frame to a fixed frame"
    matrix = _numbers(pose, wanted).astype(np.float64)
    if matrix.shape != (4, 4):
        raise CloudError(f"{wanted}; its shape is {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise CloudError(f"{wanted}, and finite. Give None for a scan without one.")
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise CloudError(f"{wanted}, whose last row is 0, 0, 0, 1. Is it transposed?")
    x, y, z = axes = matrix[:3, :3].T.tolist()
    departures = [abs(dot(a, b) - (a is b)) for a in axes for b in axes]
    if max(departures) > 0.02 or dot(cross(x, y), z) < 0:
        raise CloudError(f"{wanted}, which rotates and translates, but does not scale or mirror")
    return matrix


@dataclass(frozen=True, eq=False)
class Grouping:
    """A scan's points, gathered into clusters by rising id."""

    point_ids: np.ndarray  # (n,): the cluster id of each of the scan's points, including ids that are no cluster
    members: np.ndarray  # for each point of `clusters`, where it lies among the scan's points
    ids: np.ndarray  # (clusters,)
    clusters: Clusters
    ground: np.ndarray | None = None  # (n,) bool, if a raw scan was segmented
    body: np.ndarray | None = None  # (n,) bool: the vehicle's own, if a raw scan was segmented

    @classmethod
    def by_id(
        cls, points: np.ndarray, point_ids: np.ndarray, ignored: Sequence[float] = (), *, trusted: bool = False
    ) -> Grouping:
        """Gather (n, 3) points by their (n,) ids.

        Ids that are negative, not finite or `ignored` are no cluster. Unless the ids are `trusted`, neither is one
        that a segmenter gives to all it has not assigned, whatever its number: its points are scattered over the scan.

        Raises:
            CloudError: for too many clusters, and for ids that are classes or laser numbers.
        """
        grouping = cls._gather(points, point_ids, ignored)
        unassigned = [] if trusted else grouping.ids[_scattered_rows(grouping.clusters)].tolist()
        if len(unassigned) > 2 or len(unassigned) == len(grouping.ids) == 2:
            raise CloudError(
                "the ids are no cluster ids: the points of each lie scattered over the scan, as those of a class or a "
                "laser do. Give the ids of clusters, or none to have the scan segmented."
            )
        return cls._gather(points, point_ids, [*ignored, *unassigned]) if unassigned else grouping

    @classmethod
    def _gather(cls, points: np.ndarray, point_ids: np.ndarray, ignored: Sequence[float]) -> Grouping:
        # Each distinct id is looked at once. Adding 0 makes the two zeros of a float the same bits.
        with np.errstate(invalid="ignore"):
            bits = (point_ids.astype(np.float64) + 0).view(np.int64) if point_ids.dtype.kind == "f" else point_ids
            number, firsts = numbered(bits)
            distinct = point_ids[firsts]
            wanted = (distinct >= 0) & np.isfinite(distinct)
            for value in ignored:
                wanted &= distinct != value
        (kept,) = wanted.nonzero()
        kept = kept[distinct[kept].argsort()]
        row_of_number = np.full(len(distinct), -1)
        row_of_number[kept] = np.arange(len(kept))
        return cls.by_row(points, row_of_number.take(number), distinct[kept], point_ids)

    @classmethod
    def by_row(cls, points: np.ndarray, rows: np.ndarray, ids: np.ndarray, point_ids: np.ndarray) -> Grouping:
        """Gather (n, 3) points by their (n,) `rows` among the rising `ids`; -1 is for none."""
        if len(ids) > MAX_CLUSTERS:
            raise CloudError(
                f"the cloud has {len(ids):,} clusters; the limit is {MAX_CLUSTERS:,}. Is cluster_field right?"
            )
        members, counts = by_group(rows, len(ids))
        xyz = gathered(points.T, members)
        return cls(point_ids, members, ids, Clusters(xyz, counts))

    def names(self) -> list[str]:
        """The ids as text, where a float id 7.0 is "7"."""
        return [str(int(value)) if value == int(value) else repr(value) for value in self.ids.tolist()]

    def scattered(self, values: np.ndarray, fill: int) -> np.ndarray:
        """Values for the points of `clusters`, put in the order of the scan's points; `fill` is for the others."""
        scattered = np.full(len(self.point_ids), fill, values.dtype)
        scattered[self.members] = values
        return scattered


def _scattered_rows(clusters: Clusters) -> list[int]:
    """Up to three clusters that are no object. Only those that span much of the scan are looked at."""
    if not len(clusters):
        return []
    low, high = clusters.bounds()
    scan_span = (high.max(0) - low.min(0)).max()
    wide = (high - low).max(1) > min(max(scan_span / 2, OBJECT_SPAN), _WIDE_SPAN)
    rows = []
    for row in np.flatnonzero(wide).tolist():
        start = clusters.starts[row]
        if is_scattered(clusters.xyz[:, start : start + clusters.counts[row]]):
            rows.append(row)
        if len(rows) == 3:
            break
    return rows
