"""From a cloud to a `Scan`: its valid points, its cluster ids, and whether it is a whole scan or one cluster."""

from collections.abc import Iterator, Mapping

import numpy as np

from sct_ros.errors import CloudError, suggest
from sct_ros.geometry.compactness import ROOM_SPAN, is_whole_scan, span, stands_on_a_floor
from sct_ros.geometry.coordinates import check_scan, check_thickness, valid_points
from sct_ros.io import wire
from sct_ros.io.cloud import Cloud
from sct_ros.io.cluster_ids import PLAIN_ID_FIELDS, find_ids
from sct_ros.scan import Scan, is_flattened
from sct_ros.settings import PipelineSettings

MIN_SPAN = 0.25  # metres that ten clusters span at least
_RAW_POINTS = 30_000  # a cloud without ids that has more points, and
_RAW_SPAN = 50.0  # spans more metres, is a raw scan whatever its shape

_FLATTENED = "every z is 0, so the clusters are unknown: have the segmenter keep the points' heights"


def read_scan(cloud: Cloud, settings: PipelineSettings, arrival: int = 0, *, needs_metres: bool = True) -> Scan:
    """Raises `CloudError` for a cloud that must be refused. Without `needs_metres`, any unit will do."""
    xyz = _coordinates(cloud)
    valid = valid_points(xyz)
    if valid is not None:
        xyz = xyz.compress(valid, axis=1)
    if needs_metres:
        check_scan(xyz)
    fields = _ValidFields(cloud, valid)
    id_field, ids = _cluster_ids(xyz, fields, settings, cloud.id_field)
    if needs_metres and ids is None:
        check_thickness(xyz)
    if needs_metres and ids is not None:
        _check_not_too_small(xyz, ids)

    if ids is None:
        whole = settings.segment or (needs_metres and _is_raw(xyz, cloud))
    else:
        whole = bool(settings.cluster_field) or id_field in ("", *PLAIN_ID_FIELDS) or bool((ids != ids[0]).any())
    flattened = is_flattened(xyz)
    return Scan(
        xyz.T,
        ids,
        stamp=wire.nanoseconds(cloud.header),
        frame_id=cloud.header.frame_id,
        whole=whole,
        flattened=flattened,
        arrival=arrival,
        fields=fields,
        id_field=id_field,
        trusted_ids=bool(id_field) and id_field == cloud.id_field,
        warnings=(_FLATTENED,) if flattened else (),
    )


class _ValidFields(Mapping[str, np.ndarray]):
    """A cloud's fields at its valid points. Each is copied out of the message only if it is asked for."""

    def __init__(self, cloud: Cloud, valid: np.ndarray | None) -> None:
        self._cloud = cloud
        self._valid = valid

    def __getitem__(self, name: str) -> np.ndarray:
        values = self._cloud.column(name)
        return values if self._valid is None else values[self._valid]

    def __contains__(self, name: object) -> bool:
        return name in self._cloud.columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._cloud.columns)

    def __len__(self) -> int:
        return len(self._cloud.columns)


def _coordinates(cloud: Cloud) -> np.ndarray:
    """(3, n), at the cloud's own precision."""
    if not cloud.count:
        return np.empty((3, 0), np.float32)
    if not {"x", "y", "z"} <= cloud.columns.keys():
        found = ", ".join(map(repr, cloud.columns)) or "none"
        raise CloudError(f"the cloud needs numeric fields x, y and z; it has: {found}")
    axes = [cloud.columns[name] for name in "xyz"]
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.array(axes, np.result_type(*axes, np.float32)).reshape(3, -1)


def _cluster_ids(
    xyz: np.ndarray, fields: Mapping[str, np.ndarray], settings: PipelineSettings, known_field: str
) -> tuple[str, np.ndarray | None]:
    """The name of the id field and its (n,) values. An empty cloud is a whole scan with no clusters."""
    if not xyz.size:
        return "", np.empty(0, np.int32)
    if settings.segment:
        return "", None
    if named := known_field or settings.cluster_field.lower():
        if named not in fields:
            raise CloudError(f"the cloud has no field {named!r} for cluster ids. {suggest(named, fields)}")
        return named, fields[named]
    with np.errstate(invalid="ignore"):
        return find_ids(xyz, fields, settings.ignore_ids) or ("", None)


def _check_not_too_small(xyz: np.ndarray, ids: np.ndarray) -> None:
    if span(xyz[:, ::100]) < MIN_SPAN and 0 < span(xyz) < MIN_SPAN and (count := len(np.unique(ids))) >= 10:
        raise CloudError(f"{count} clusters lie within {span(xyz):.2g} of each other: coordinates must be in metres")


def _is_raw(xyz: np.ndarray, cloud: Cloud) -> bool:
    """Whether a cloud without ids is a sensor's whole scan, rather than one cluster of it."""
    cloud_span = span(xyz)
    if cloud.organised or (xyz.shape[1] > _RAW_POINTS and cloud_span > _RAW_SPAN):
        return True
    return cloud_span > ROOM_SPAN and (is_whole_scan(xyz) or stands_on_a_floor(xyz))
