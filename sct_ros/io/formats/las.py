"""LAS and LAZ files, through laspy."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from sct_ros.errors import CloudError, needs
from sct_ros.io.cloud import check_count
from sct_ros.io.formats.columns import Columns
from sct_ros.io.formats.records import cut_short

_HORIZONTAL_UNIT_KEY = 3076  # GeoTIFF's ProjLinearUnitsGeoKey
_VERTICAL_UNIT_KEY = 4099  # GeoTIFF's VerticalUnitsGeoKey
_METRES_PER_EPSG_UNIT = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # metre, foot, US survey foot


def read_las(path: Path) -> Columns:
    """Every dimension, with x, y and z scaled to metres."""
    with needs("files"):
        import laspy
    try:
        with laspy.open(path) as file:
            declared = file.header.point_count
            check_count(declared)
            cloud = file.read()
    except (CloudError, PermissionError):
        raise
    except Exception as error:  # laspy, its decompressor and numpy each fail in their own words
        raise ValueError("it is cut short, damaged, or neither LAS nor LAZ") from error
    if len(cloud.points) != declared:
        raise cut_short(len(cloud.points), declared)
    horizontal, vertical = _metres_per_unit([*cloud.header.vlrs, *(cloud.header.evlrs or ())])
    coordinates = [
        ("x", np.asarray(cloud.x) * horizontal),
        ("y", np.asarray(cloud.y) * horizontal),
        ("z", np.asarray(cloud.z) * vertical),
    ]
    others = [name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return coordinates + [(name, np.asarray(cloud[name])) for name in others]


def _metres_per_unit(records: list[Any]) -> tuple[float, float]:
    """The horizontal and the vertical unit that the file's coordinate system states: many surveys are in feet."""
    horizontal = None
    vertical = None
    for record in records:
        for key in getattr(record, "geo_keys", ()):
            if key.id == _HORIZONTAL_UNIT_KEY:
                horizontal = _METRES_PER_EPSG_UNIT.get(key.value_offset)
            if key.id == _VERTICAL_UNIT_KEY:
                vertical = _METRES_PER_EPSG_UNIT.get(key.value_offset)
        if wkt := getattr(record, "string", ""):
            horizontal_part, *vertical_parts = re.split(r"VERT_?CR?S\[", wkt)
            horizontal = _last_unit(horizontal_part) or horizontal
            vertical = _last_unit("".join(vertical_parts)) or vertical
    return horizontal or 1.0, vertical or horizontal or 1.0


def _last_unit(wkt: str) -> float | None:
    """Metres per unit of a coordinate system in well-known text, whose own unit follows those of its parts."""
    units = re.findall(r'UNIT\["([^"]*)",\s*(\d+\.?\d*)', wkt)
    if not units:
        return None
    name, metres = units[-1]
    if name.lower().startswith("degree"):
        raise ValueError("its coordinates are longitude and latitude. Project them to metres.")
    return float(metres)
