"""PointCloud2, to and from columns of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.io import wire
from sct_ros.scan import MAX_POINTS, check_count

__all__ = ["MAX_POINTS", "Cloud", "check_count", "decode_cloud", "encode_cloud", "read_cloud"]

_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), start=1))  # PointField's codes
_CODES = {np.dtype(name): code for code, name in _TYPES.items()}


@dataclass(frozen=True)
class Cloud:
    """A table with a row for each point, as a message or a file holds it. Nothing in it has been checked."""

    header: Any  # a std_msgs/Header
    count: int
    columns: Mapping[str, np.ndarray]  # by lower-case name; views that may be strided, unaligned or big-endian
    organised: bool = False  # whether the points form an image, as only a sensor's own do
    id_field: str = ""  # the column of cluster ids, if the message's type leaves no doubt about them

    def column(self, name: str) -> np.ndarray:
        """A flat copy, in this machine's byte order."""
        values = self.columns[name]
        return values.astype(values.dtype.newbyteorder("="), order="C").ravel()


def decode_cloud(raw: bytes) -> Cloud:
    """From a serialised message, without copying its points."""
    try:
        message = wire.decode(raw, wire.CLOUD)
    except Exception as error:  # damaged bytes can fail anywhere in the generated parser
        raise CloudError(f"the message is not a readable PointCloud2 ({type(error).__name__})") from error
    return read_cloud(message)


def read_cloud(message: Any) -> Cloud:
    """From a PointCloud2 of rclpy or of rosbags."""
    height = message.height
    width = message.width
    step = message.point_step
    check_count(height * width)
    if not height * width:
        return Cloud(message.header, 0, {})
    data = np.frombuffer(message.data, np.uint8)
    strides = (_row_step(message, len(data)), step)
    columns: dict[str, np.ndarray] = {}
    for field in message.fields:
        name = field.name.lower()
        if field.datatype not in _TYPES:
            continue
        dtype = np.dtype((">" if message.is_bigendian else "<") + _TYPES[field.datatype])
        if field.offset + dtype.itemsize * max(field.count, 1) > step:
            raise CloudError(f"the field {field.name!r} at offset {field.offset} lies outside the {step}-byte point")
        if name in columns and name in ("x", "y", "z"):
            raise CloudError(f"the cloud has two fields named {name!r}")
        if field.count <= 1:
            columns.setdefault(name, np.ndarray((height, width), dtype, data, field.offset, strides))
    return Cloud(message.header, height * width, columns, organised=height > 1 and width > 1)


def _row_step(message: Any, length: int) -> int:
    """Drivers and filters leave `row_step` stale, so the data's length has the last word where it leaves no doubt."""
    height = message.height
    declared = message.row_step
    packed = message.width * message.point_step
    if length < height * packed:
        raise CloudError(
            f"the data is shorter than declared: {length:,} bytes, where its points need {height * packed:,}"
        )
    if length == height * packed or height == 1:
        return int(packed)
    if declared >= packed and (height - 1) * declared + packed <= length <= height * declared:
        return int(declared)
    if declared < packed and not length % height:
        return int(length // height)
    raise CloudError(f"the data's {length:,} bytes fit neither {height} rows of row_step {declared} nor unpadded rows")


def encode_cloud(header: Any, columns: Mapping[str, np.ndarray]) -> bytes:
    """An unorganised cloud, with each field aligned and at its column's precision."""
    layout, packed_fields = _layout(tuple((name, values.dtype) for name, values in columns.items()))
    points = np.zeros(len(next(iter(columns.values()))), layout)
    for name, values in columns.items():
        points[name] = values
    height_and_width = wire.integers(1, len(points))
    # is_bigendian, padded to four bytes; point_step; row_step; and the length of the data
    sizes = wire.integers(False, layout.itemsize, points.nbytes, points.nbytes)
    is_dense = b"\1"
    start = wire.Message(wire.packed_header(header) + height_and_width + packed_fields + sizes)
    return b"".join([start, points.view(np.uint8).data, is_dense])


@lru_cache
def _layout(fields: tuple[tuple[str, np.dtype], ...]) -> tuple[np.dtype, bytes]:
    """The type of one point, and the message's list of PointFields that describes it."""
    layout = np.dtype([(name, dtype.newbyteorder("<")) for name, dtype in fields], align=True)
    packed = wire.integers(len(fields))
    for name, dtype in fields:
        offset = layout.fields[name][1]  # type: ignore[index]
        packed += wire.text(name) + wire.integers(offset, _CODES[dtype], 1)
    return layout, packed
