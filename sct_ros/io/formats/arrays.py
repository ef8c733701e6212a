"""Bare arrays of numbers: NumPy's `.npy`, and the `.bin` files of KITTI, nuScenes and others."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sct_ros.errors import suggest
from sct_ros.io.formats.columns import (
    Columns,
    check_starts_with_x,
    default_headings,
    find_axes,
    given_headings,
)

_MAX_UNNAMED_COLUMNS = 16
_BIN_TYPES = ("float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_SAMPLE_ROWS = 2000  # of a `.bin` file, from which its layout is judged
_MIN_ROWS = 5  # fewer say nothing about it
_CONTRAST_MARGIN = 0.05  # by which another width must fit better, for the file to be refused
_NAME_THE_LAYOUT = (
    "Give its layout with --columns, as in --columns x,y,z,intensity,_,_ for six float32, "
    "or --columns x:float64,y:float64,z:float64,intensity:float64"
)


def read_npy(path: Path, names: Sequence[str]) -> Columns:
    """A structured array, or a table with a row for each point."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # unlike np.load, this opens neither pickles nor archives
    except PermissionError:
        raise
    except Exception as error:  # numpy parses the header as Python, which fails in many ways
        raise ValueError("it is cut short, damaged, or not one array of numbers from numpy.save") from error
    if array.dtype.names:
        headings = given_headings(names, len(array.dtype.names)) if names else list(array.dtype.names)
        fields = zip(headings, array.dtype.names, strict=True)
        return [(heading, np.asarray(array[name]).ravel()) for heading, name in fields if not array.dtype[name].shape]
    is_table = array.ndim == 2 and array.shape[1] >= 3 and array.dtype.kind in "fiu"
    if not is_table or (array.shape[1] > _MAX_UNNAMED_COLUMNS and not names):
        raise ValueError(
            f"expected a row of numbers for each point, starting x, y, z; it has {array.dtype} of shape {array.shape}"
        )
    width = array.shape[1]
    headings = given_headings(names, width) if names else default_headings(width)
    columns = list(zip(headings, np.asarray(array).T, strict=True))
    if not names:
        check_starts_with_x(columns)
    return columns


def read_bin(path: Path, names: Sequence[str]) -> Columns:
    """Packed little-endian records. Without names they are KITTI's four float32, or nuScenes's five in `.pcd.bin`."""
    content = np.asarray(np.memmap(path, np.uint8, mode="r"))
    if content[:3].tobytes() == b"CCB" and content[3:4].tobytes().isdigit():
        raise ValueError("it is in CloudCompare's own format. Save it from there as PLY.")
    layout = names or default_headings(5 if path.name.lower().endswith(".pcd.bin") else 4)
    record = np.dtype([(f"field{place}", _bin_type(name)) for place, name in enumerate(layout)])
    if len(content) % record.itemsize:
        raise ValueError(f"its length is not a whole number of {record.itemsize}-byte points. {_NAME_THE_LAYOUT}")
    records = content.view(record)
    headings = given_headings(layout, len(layout))
    columns = [(heading, records[f"field{place}"]) for place, heading in enumerate(headings)]

    x, y, z = (columns[place][1] for place in find_axes(headings))
    if not _are_coordinates(x, y, z):
        raise ValueError(f"read as {','.join(layout)}, its x, y and z are no coordinates. {_NAME_THE_LAYOUT}")
    if not names and not _has_width(content.view("<f4"), len(layout)):
        raise ValueError(f"it does not seem to have {len(layout)} float32 for each point. {_NAME_THE_LAYOUT}")
    return columns


def _bin_type(name: str) -> np.dtype:
    """The type in a column's name such as `ring:uint16`."""
    kind = name.partition(":")[2].strip().lower() or "float32"
    if kind not in _BIN_TYPES:
        raise ValueError(f"--columns has the unknown type {kind!r}. {suggest(kind, _BIN_TYPES)}")
    return np.dtype(kind).newbyteorder("<")


def _are_coordinates(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> bool:
    """False for the bytes of other types: as floats they are huge or tiny, or zero in the low halves of float64."""
    step = 1 + len(x) // _SAMPLE_ROWS
    with np.errstate(invalid="ignore"):
        sizes = np.abs(np.stack([x[::step], y[::step], z[::step]]).astype(np.float64))
    sizes = np.nan_to_num(sizes, posinf=0)  # drivers write NaN or infinity where a ray has no return
    absurd = (sizes > 1e9) | ((sizes > 0) & (sizes < 1e-30))
    only_y = sizes[1].any() and not sizes[0].any() and not sizes[2].any()
    return bool(absurd.sum() <= 0.01 * np.count_nonzero(sizes)) and not only_y


def _has_width(values: np.ndarray, width: int) -> bool:
    """Whether a flat run of float32 is a table of `width` columns, the fourth of which is an intensity.

    Each column has its own range of values. So, cut into rows of the right width, the columns differ from each other,
    and cut into rows of another width they are mixed and look alike.
    """
    if (values[3::width] < 0).any():
        return False
    others = [
        other
        for other in range(3, _MAX_UNNAMED_COLUMNS + 1)
        if other != width and len(values) % other == 0 and len(values) >= other * _MIN_ROWS
    ]
    own = _contrast(values.reshape(-1, width))
    return all(_contrast(values.reshape(-1, other)) < own + _CONTRAST_MARGIN for other in others)


def _contrast(table: np.ndarray) -> float:
    """How much a table's columns differ: the share of the variance in the ranks of its sizes that lies between them."""
    if len(table) > _SAMPLE_ROWS:
        table = table[np.random.default_rng(0).integers(len(table), size=_SAMPLE_ROWS)]
    sizes = np.abs(np.where(np.isfinite(table), table, 0))
    ranks = np.searchsorted(np.sort(sizes, axis=None), sizes)
    if not ranks.any():
        return 0.0
    by_chance = 1 / len(table)
    return float(ranks.mean(axis=0).var() / ranks.var()) - by_chance
