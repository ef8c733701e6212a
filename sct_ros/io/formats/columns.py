"""Which column of a point file is which: the names that tools use, units, and the user's `--columns`."""

import re
from collections.abc import Sequence

import numpy as np

from sct_ros.errors import FileError

Columns = list[tuple[str, np.ndarray]]  # each column's heading as the file spells it, and its values, (points,)

AXES = ("x", "y", "z")
USE_COLUMNS = "Name every column with --columns, as in --columns _,x,y,z,intensity"

# Headings of the coordinates, in lower case. Of those that a file has, the first in this list counts.
_AXIS_HEADINGS = [
    AXES,
    ("x1", "y1", "z1"),  # ouster-cli: the first return
    # ParaView, and the viewers that are built on it: VeloView, LidarView, PandarView, RSView and Ouster Studio
    *(
        tuple(f"{stem}{mark}{index}" for index in range(3))
        for stem in ("points_m_xyz", "points", "point")
        for mark in ":_"
    ),
    *(tuple(stem + axis for axis in AXES) for stem in ("p", "point_", "points_", "pos_", "position_")),
]
_METRES_PER_UNIT = {"cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
_METRES = ("", "m", "metre", "metres", "meter", "meters")


def name_and_unit(heading: str) -> tuple[str, str]:
    """The field name and unit in a heading such as `X`, `x (mm)`, `z_m`, `Cluster ID` or `scalar_label`."""
    text = heading.lower().strip()
    name = re.sub(r"\s*[(\[].*[)\]]$|[_/](mm|cm|m)$", "", text)
    unit = text[len(name) :].strip(" _/()[]")
    return re.sub(r"[\s-]+", "_", name).removeprefix("scalar_"), unit


def find_axes(headings: Sequence[str]) -> list[int]:
    """The places of x, y and z among the headings; empty if one is missing."""
    names = [name_and_unit(heading)[0] for heading in headings]
    for axes in _AXIS_HEADINGS:
        if set(axes) <= set(names):
            for axis in axes:
                if names.count(axis) > 1:
                    raise ValueError(f"the column {axis!r} occurs twice")
            return [names.index(axis) for axis in axes]
    return []


def check_names(names: Sequence[str]) -> None:
    """Refuse a `--columns` that can fit no file."""
    plain = [name_and_unit(name.partition(":")[0])[0] for name in names]
    if not set(AXES) <= set(plain):
        raise FileError(f"--columns needs x, y and z, and has: {','.join(names)}")
    for name in plain:
        if name not in ("_", "") and plain.count(name) > 1:
            raise FileError(f"--columns has {name!r} twice. Write _ for each column to skip.")


def given_headings(names: Sequence[str], width: int) -> list[str]:
    """The user's `--columns`, without types, as the headings of a table that has `width` columns."""
    if len(names) != width:
        raise ValueError(f"it has {width} columns, and --columns names {len(names)}. Write _ for each column to skip.")
    return [name.partition(":")[0] for name in names]


def default_headings(width: int) -> list[str]:
    """For a table without names: x, y, z, column4 and so on."""
    return [*AXES, *(f"column{number}" for number in range(4, width + 1))]


def check_starts_with_x(columns: Columns) -> None:
    """Refuse a table without names whose first column looks like a row number, an id or a ring."""
    first = columns[0][1]
    if len(columns) < 4 or len(first) < 3:
        return
    if (np.diff(first) == 1).all():
        raise ValueError(f"the first column counts the rows, so it may not be x. {USE_COLUMNS}")
    if is_whole(first) and not is_whole(columns[3][1]):
        raise ValueError(f"the first column has only whole numbers, so it may not be x. {USE_COLUMNS}")


def is_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.rint(values), equal_nan=True)


def standard_fields(columns: Columns) -> dict[str, np.ndarray]:
    """A cloud's fields: the numeric columns under plain names, with the coordinates as x, y and z in metres."""
    columns = [(heading, values) for heading, values in columns if values.ndim == 1 and values.dtype.kind in "fiu"]
    headings = [heading for heading, _ in columns]
    axes = find_axes(headings)
    if not axes:
        raise ValueError(f"it needs numeric fields x, y and z, and has: {', '.join(headings) or 'none'}")
    fields = {axis: _in_metres(*columns[place]) for axis, place in zip(AXES, axes, strict=True)}
    for place, (heading, values) in enumerate(columns):
        name = name_and_unit(heading)[0]
        if place not in axes and name not in ("_", ""):
            fields.setdefault(name, values)
    return fields


def _in_metres(heading: str, values: np.ndarray) -> np.ndarray:
    name, unit = name_and_unit(heading)
    if unit in _METRES:
        return values
    if unit not in _METRES_PER_UNIT:
        raise ValueError(f"the column {name!r} is in {unit!r}, which is none of m, {', '.join(_METRES_PER_UNIT)}")
    return values * _METRES_PER_UNIT[unit]
