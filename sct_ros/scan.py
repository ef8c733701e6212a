"""What goes in: a scan that knows no message type, and the grouping of its points into clusters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.errors import CloudError
from sct_ros.geometry.clusters import FARTHEST, Clusters

MAX_CLUSTERS = 10_000


@dataclass(frozen=True, eq=False)
class Scan:
    """The valid points of one input, with all that is known of where and when they were taken."""

    points: np.ndarray  # (n, 3), float32 or float64, metres, in the cloud's frame
    ids: np.ndarray | None = None  # (n,): each point's cluster; None for a raw scan, or for a single cluster
    stamp: int = 0  # nanoseconds
    frame_id: str = ""
    arrival: int = 0  # nanoseconds on any steady clock; it stands in where stamps do not advance
    pose: np.ndarray | None = None  # (4, 4): from the cloud's frame to a fixed frame, if that is known
    up: np.ndarray | None = None  # (3,): the unit up direction in the cloud's frame, if TF gives it
    whole: bool = True  # a whole scan, rather than one cluster of it
    flattened: bool = False  # the producer has set every z to 0, so nothing can be judged

    @classmethod
    def from_arrays(
        cls, points: ArrayLike, ids: ArrayLike | None, stamp: float, pose: ArrayLike | None, frame_id: str = ""
    ) -> Scan:
        """From a user's arrays, with `stamp` in seconds. Raises `CloudError` for what cannot be used."""
        points = np.asarray(points)
        if points.ndim != 2 or points.shape[1] != 3:
            raise CloudError(f"points must be an (n, 3) array of x, y, z in metres; its shape is {points.shape}")
        largest = np.abs(points).max(1)
        valid = (largest > 0) & (largest < FARTHEST)
        return cls(
            points[valid],
            ids=None if ids is None else np.asarray(ids)[valid],
            stamp=round(stamp * 1e9),
            frame_id=frame_id,
            pose=None if pose is None else np.asarray(pose, np.float64),
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """A scan's points, gathered into clusters by rising id."""

    point_ids: np.ndarray  # (n,): the cluster id of each of the scan's points, including ids that are no cluster
    members: np.ndarray | slice  # for each point of `clusters`, where it lies among the scan's points
    ids: np.ndarray  # (clusters,)
    clusters: Clusters
    ground: np.ndarray | None = None  # (n,) bool, if a raw scan was segmented
    body: np.ndarray | None = None  # (n,) bool: the vehicle's own, if a raw scan was segmented

    @classmethod
    def by_id(cls, points: np.ndarray, point_ids: np.ndarray, ignored: Sequence[float] = ()) -> Grouping:
        """Ids that are negative, not finite or `ignored` are no cluster."""
        members = _members(point_ids, ignored)
        ordered = point_ids[members]
        starts = np.flatnonzero(np.concatenate([[len(ordered) > 0], ordered[1:] != ordered[:-1]]))
        if len(starts) > MAX_CLUSTERS:
            raise CloudError(
                f"the cloud has {len(starts):,} clusters; the limit is {MAX_CLUSTERS:,}. Is cluster_field right?"
            )
        xyz = points.T[:, members].astype(np.float64, order="C")
        return cls(point_ids, members, ordered[starts], Clusters(xyz, np.diff(starts, append=len(ordered))))

    def names(self) -> list[str]:
        """The ids as text, where a float id 7.0 is "7"."""
        return [str(int(value)) if value == int(value) else repr(value) for value in self.ids.tolist()]

    def scattered(self, values: np.ndarray, fill: int) -> np.ndarray:
        """Values for the points of `clusters`, put in the order of the scan's points; `fill` is for the others."""
        scattered = np.full(len(self.point_ids), fill, values.dtype)
        scattered[self.members] = values
        return scattered


def _members(point_ids: np.ndarray, ignored: Sequence[float]) -> np.ndarray | slice:
    """The points that belong to a cluster, in order of id."""
    with np.errstate(invalid="ignore"):
        wanted = (point_ids >= 0) & np.isfinite(point_ids)
        if len(ignored):
            wanted &= ~np.isin(point_ids, ignored)
        if wanted.all() and (point_ids[1:] >= point_ids[:-1]).all():
            return slice(None)
    members = np.flatnonzero(wanted)
    keys = point_ids[members]
    if keys.dtype.kind in "iu" and keys.max(initial=0) <= np.iinfo(np.uint16).max:
        keys = keys.astype(np.uint16)  # which numpy sorts by radix
    return members[np.argsort(keys, kind="stable")]
