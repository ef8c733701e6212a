"""From a cloud to its clusters."""

from dataclasses import dataclass

import numpy as np

from sct_ros.errors import CloudError, suggest
from sct_ros.geometry.clusters import FARTHEST, Clusters
from sct_ros.io.cloud import Cloud
from sct_ros.settings import PipelineSettings

ID_FIELDS = ("cluster_id", "clusterid", "cluster", "instance_id", "instance", "object_id", "segment_id", "id", "label")
MAX_CLUSTERS = 10_000
RAW_POINTS, RAW_SPAN = 30_000, 50.0  # a cloud without ids that passes both is a raw scan
MAX_SPAN, MAX_LONE_SPAN, MIN_SPAN = 1000.0, 150.0, 0.25  # metres, beyond which the unit must be another

_SEGMENT = "Set segment:=true (the node) or --segment (commands) to cluster it, or name its id field in cluster_field."
_MAY_BE_RAW = f"a cloud without cluster ids was taken for one cluster, but looks like a raw scan. {_SEGMENT}"


@dataclass(frozen=True)
class Scan:
    """A cloud's valid points in their own order, and the same points gathered into clusters by rising id."""

    cloud: Cloud
    valid: np.ndarray | slice  # which of the cloud's points are valid
    xyz: np.ndarray  # (3, valid points), at the cloud's precision
    point_ids: np.ndarray
    members: np.ndarray | slice  # for each point of `clusters`, where it lies among the valid points
    ids: np.ndarray
    clusters: Clusters
    whole: bool  # a whole scan, rather than one cluster of it
    warning: str = ""
    flattened: bool = False

    def names(self) -> list[str]:
        """The ids as text, where a float id 7.0 is "7"."""
        return [str(int(value)) if value == int(value) else repr(value) for value in self.ids.tolist()]

    def gathered(self, field: str) -> np.ndarray:
        """A field's values for the points of `clusters`."""
        return self.cloud.column(field)[self.valid][self.members]

    def scattered(self, values: np.ndarray, noise: int) -> np.ndarray:
        """Values for the points of `clusters`, put in the order of the valid points."""
        out = np.full(len(self.point_ids), noise, values.dtype)
        out[self.members] = values
        return out


class ScanReader:
    def __init__(self, settings: PipelineSettings) -> None:
        self._named, self._ignored = settings.cluster_field.lower(), np.array(settings.ignore_ids)
        self._segmenter = None
        if settings.segment:
            from sct_ros.geometry.segmentation import Segmenter

            self._segmenter = Segmenter(settings.sensor_height, settings.cluster_tolerance, settings.min_range)

    def id_field(self, cloud: Cloud) -> str | None:
        if self._segmenter:
            return None
        return self._named or next((name for name in ID_FIELDS if name in cloud.columns), None)

    def is_whole(self, cloud: Cloud) -> bool:
        return bool(self._segmenter or self.id_field(cloud) or not cloud.count)

    def __call__(self, cloud: Cloud, up: np.ndarray | None = None) -> Scan:
        field, whole = self.id_field(cloud), self.is_whole(cloud)
        xyz, valid = _coordinates(cloud)
        if not xyz.size:
            return Scan(
                cloud, valid, xyz, np.empty(0, np.int32), slice(0), np.empty(0, np.int32), Clusters.pack([]), whole
            )
        if field and field not in cloud.columns:
            raise CloudError(f"the cloud has no field {field!r} for cluster ids. {suggest(field, cloud.columns)}")
        extent = xyz.max(1).astype(float) - xyz.min(1)
        warning = _check_span(xyz, extent.max(), whole)
        if not whole and _surrounds_the_sensor(xyz):
            warning = _MAY_BE_RAW
        if self._segmenter:
            point_ids = self._segmenter(xyz.T.astype(np.float64), up).astype(np.int32)
        else:
            point_ids = cloud.column(field)[valid] if field else np.zeros(xyz.shape[1], np.int32)
        members, ids, counts = gather(point_ids, self._ignored if field else self._ignored[:0])
        if len(ids) >= 10 and 0 < extent.max() < MIN_SPAN:
            raise CloudError(
                f"{len(ids)} clusters lie within {extent.max():.2g} of each other: coordinates must be in metres"
            )
        flattened = bool(xyz.shape[1] > 1 and not extent[2] and not xyz[2, 0])
        if flattened:
            warning = "every z is 0, so the clusters are unknown: have the segmenter keep the points' heights"
        clusters = Clusters(xyz[:, members].astype(np.float64, order="C"), counts)
        return Scan(cloud, valid, xyz, point_ids, members, ids, clusters, whole, warning, flattened)


def _coordinates(cloud: Cloud) -> tuple[np.ndarray, np.ndarray | slice]:
    """The valid points: finite, whatever `is_dense` says, and not the (0, 0, 0) that stands for no return."""
    if not cloud.count:
        return np.empty((3, 0), np.float32), slice(0)
    if not {"x", "y", "z"} <= cloud.columns.keys():
        raise CloudError(
            f"the cloud needs numeric fields x, y and z; it has: {', '.join(map(repr, cloud.columns)) or 'none'}"
        )
    axes = [cloud.columns[name] for name in "xyz"]
    with np.errstate(invalid="ignore"):  # signalling NaNs
        xyz = np.array(axes, np.result_type(*axes, np.float32)).reshape(3, -1)
        largest = np.abs(xyz).max(0)
        valid = (largest > 0) & (largest < FARTHEST)
    return (xyz, slice(None)) if valid.all() else (xyz.compress(valid, axis=1), valid)


def _check_span(xyz: np.ndarray, span: float, whole: bool) -> str:
    """Refuse a cloud that is no cluster or not in metres; return a warning for one that may be a raw scan."""
    if span <= (MAX_SPAN if whole else RAW_SPAN):
        return ""
    sample = xyz[:, :: 1 + xyz.shape[1] // 2000]
    bulk = np.ptp(np.percentile(sample, (5, 95), axis=1), axis=0).max()  # a few wild points say nothing of the unit
    raw = not whole and xyz.shape[1] > RAW_POINTS
    if bulk > (MAX_SPAN if whole or raw else MAX_LONE_SPAN):
        raise CloudError(f"the points span {bulk:,.0f}, which cannot be metres: convert the coordinates to metres")
    if raw:
        raise CloudError(
            f"this is a raw scan: {xyz.shape[1]:,} points over {span:.0f} m, with no cluster ids. {_SEGMENT}"
        )
    return "" if whole else _MAY_BE_RAW


def _surrounds_the_sensor(xyz: np.ndarray) -> bool:
    """As a scan of a room does, which is too small to be taken for raw by its span."""
    return xyz.shape[1] > 3000 and bool((xyz[:2].min(1) < -2).all() and (xyz[:2].max(1) > 2).all())


def gather(point_ids: np.ndarray, ignored: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray, np.ndarray]:
    """The points in order of id, the ids and their counts."""
    members: np.ndarray | slice = slice(None)
    with np.errstate(invalid="ignore"):
        wanted = (point_ids >= 0) & np.isfinite(point_ids)
        if len(ignored):
            wanted &= ~np.isin(point_ids, ignored)
        if not (wanted.all() and (point_ids[1:] >= point_ids[:-1]).all()):
            members = np.flatnonzero(wanted)
            keys = point_ids[members]
            if keys.dtype.kind in "iu" and keys.max(initial=0) <= np.iinfo(np.uint16).max:
                keys = keys.astype(np.uint16)  # which numpy sorts by radix
            members = members[np.argsort(keys, kind="stable")]
    ordered = point_ids[members]
    starts = np.flatnonzero(np.concatenate([[len(ordered) > 0], ordered[1:] != ordered[:-1]]))
    if len(starts) > MAX_CLUSTERS:
        raise CloudError(
            f"the cloud has {len(starts):,} clusters; the limit is {MAX_CLUSTERS:,}. Is cluster_field right?"
        )
    return members, ordered[starts], np.diff(starts, append=len(ordered))
