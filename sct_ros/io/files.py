"""Point files, read as clouds."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from sct_ros.errors import FileError, needs
from sct_ros.io import wire
from sct_ros.io.cloud import MAX_POINTS, Cloud, check_count
from sct_ros.io.text import read_text
from sct_ros.storage import reading

Columns = dict[str, np.ndarray]

MAX_BYTES = 256 * MAX_POINTS


def read_points(path: Path, columns: Sequence[str] = ()) -> Cloud:
    read = READERS.get(path.suffix.lower())
    if path.is_dir() or (path.exists() and not read):
        raise FileError(f"{path} is not a point file ({', '.join(READERS)}). For a bag, use sct eval.")
    with reading(path, "point file"):
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise ValueError("it is empty" if not path.stat().st_size else f"it is larger than {MAX_BYTES:,} bytes")
        assert read
        fields = {name.lower().removeprefix("scalar_"): np.asarray(values) for name, values in read(path).items()}
        fields = {name: values for name, values in fields.items() if values.ndim == 1 and values.dtype.kind in "fiu"}
        if columns:
            fields = dict(zip(columns, fields.values(), strict=True))
        if not {"x", "y", "z"} <= fields.keys():
            raise ValueError(f"it needs numeric fields x, y and z, and has: {', '.join(fields) or 'none'}")
        check_count(len(fields["x"]))
    return Cloud(wire.header(0, ""), len(fields["x"]), fields)


def _table(array: np.ndarray) -> Columns:
    if array.dtype.names:
        return {name: array[name].ravel() for name in array.dtype.names}
    if array.ndim != 2 or not 3 <= array.shape[1] <= 16:
        raise ValueError(f"expected one row for each point, starting x, y, z; the shape is {array.shape}")
    return {"xyz"[index] if index < 3 else f"column{index + 1}": array[:, index] for index in range(array.shape[1])}


def _bin(path: Path) -> Columns:
    """KITTI has four floats for each point; nuScenes, whose files end in `.pcd.bin`, has five."""
    width = 5 if path.name.lower().endswith(".pcd.bin") else 4
    if path.stat().st_size % (4 * width):
        raise ValueError(f"its length is not a whole number of {width}-float points")
    table = np.memmap(path, "<f4", "r").reshape(-1, width)
    if (table[:1000, 3] < 0).any():
        raise ValueError(f"its fourth column is no intensity, so it does not have {width} floats for each point")
    return _table(table)


def _pcd(path: Path) -> Columns:
    with needs("files"):
        from pypcd4 import PointCloud
    cloud = PointCloud.from_path(path)
    if cloud.pc_data.size != cloud.metadata.points:
        raise ValueError(f"it has {cloud.pc_data.size:,} of the {cloud.metadata.points:,} points that it declares")
    return _table(cloud.pc_data)


def _ply(path: Path) -> Columns:
    with needs("files"):
        from trimesh.exchange.ply import load_ply
    with path.open("rb") as file:
        loaded = load_ply(file, skip_materials=True)
    vertex = loaded["metadata"]["_ply_raw"]["vertex"]
    data = vertex["data"]
    columns = {name: np.ravel(values) for name, values in data.items()} if isinstance(data, dict) else _table(data)
    if any(len(values) != vertex["length"] for values in columns.values()):
        raise ValueError(f"it has fewer than the {vertex['length']:,} points that it declares")
    return columns


def _las(path: Path) -> Columns:
    with needs("files"):
        import laspy
    with laspy.open(path) as file:
        declared = file.header.point_count
        check_count(declared)
        cloud = file.read()
    if len(cloud.points) != declared:
        raise ValueError(f"it has fewer than the {declared:,} points that it declares")
    names = ["x", "y", "z", *(name for name in cloud.point_format.dimension_names if name not in ("X", "Y", "Z"))]
    return {name: np.asarray(cloud[name]) for name in names}


READERS: dict[str, Callable[[Path], Columns]] = {
    ".pcd": _pcd,
    ".ply": _ply,
    ".bin": _bin,
    ".npy": lambda path: _table(np.load(path, mmap_mode="r", allow_pickle=False)),
    ".las": _las,
    ".laz": _las,
} | dict.fromkeys((".csv", ".tsv", ".txt", ".xyz", ".asc", ".pts"), read_text)
