"""PCL's PCD files, of any version: ASCII, binary and compressed."""

import io
import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from sct_ros.errors import needs
from sct_ros.io.cloud import check_count
from sct_ros.io.formats.columns import Columns
from sct_ros.io.formats.records import as_declared, binary_columns, parse_count, text_table

_Header = dict[str, list[str]]  # the words of each line, by its first word in upper case

_MAX_HEADER_LINES = 1000
_MAX_VALUES_PER_FIELD = 100_000
_TYPES = ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_PADDING = "_"  # the name of a field that only fills a gap


class _Field(NamedTuple):
    name: str
    kind: np.dtype
    length: int  # values for each point: 1, more in a descriptor or padding, or 0 in a field that is not stored

    @property
    def size(self) -> int:
        """Bytes for each point."""
        return self.kind.itemsize * self.length

    @property
    def stored_as(self) -> np.dtype:
        return self.kind if self.length == 1 else np.dtype(f"V{self.size}")


def read_pcd(path: Path) -> Columns:
    """The fields that have one value for each point. As in PCL, VIEWPOINT does not move the points."""
    with path.open("rb") as file:
        header = _read_header(file)
        fields = _fields(header)
        count = _point_count(header)
        check_count(count)
        encoding = " ".join(header["DATA"]).lower()
        if count == 0:
            raise ValueError("it has no points")
        if encoding == "ascii":
            return _read_ascii(file, fields, count)
        if encoding == "binary":
            return _read_binary(file.read(), fields, count)
        if encoding == "binary_compressed":
            return _read_compressed(file.read(), fields, count)
    raise ValueError(f"its DATA is {encoding!r}, not ascii, binary or binary_compressed")


def _read_header(file: BinaryIO) -> _Header:
    header = {}
    for _ in range(_MAX_HEADER_LINES):
        words = file.readline(1 << 16).decode("utf-8-sig", "replace").partition("#")[0].split()
        if words:
            header[words[0].upper()] = words[1:]
        if "DATA" in header:
            return header
    raise ValueError("it has no PCD header that ends in a DATA line")


def _fields(header: _Header) -> list[_Field]:
    """Old versions say COLUMNS for FIELDS, and may leave out SIZE, TYPE and COUNT: then each field is one float."""
    names = header.get("FIELDS") or header.get("COLUMNS")
    if not names:
        raise ValueError("its header has no FIELDS")
    sizes = header.get("SIZE", ["4"] * len(names))
    letters = header.get("TYPE", ["F"] * len(names))
    lengths = header.get("COUNT", ["1"] * len(names))
    if not len(names) == len(sizes) == len(letters) == len(lengths):
        raise ValueError(f"its header does not give a SIZE, TYPE and COUNT for each of its {len(names)} FIELDS")
    fields = []
    for name, size, letter, length in zip(names, sizes, letters, lengths, strict=True):
        code = letter.lower() + size
        if code not in _TYPES:
            raise ValueError(f"its field {name!r} has TYPE {letter} and SIZE {size}, which is no kind of number")
        field = _Field(name, np.dtype("<" + code), parse_count(length, "COUNT"))
        if field.length > _MAX_VALUES_PER_FIELD:
            raise ValueError(f"its field {name!r} has a COUNT of over {_MAX_VALUES_PER_FIELD:,}")
        if field.length:
            fields.append(field)
    return fields


def _point_count(header: _Header) -> int:
    def number(key: str) -> int:
        return parse_count(" ".join(header[key]), key)

    if "POINTS" in header:
        return number("POINTS")
    if "WIDTH" in header:
        return number("WIDTH") * (number("HEIGHT") if "HEIGHT" in header else 1)
    raise ValueError("its header has neither POINTS nor WIDTH")


def _too_many(count: int) -> ValueError:
    return ValueError(f"it has more than the {count:,} points that it declares. Correct POINTS in its header.")


def _without_padding(fields: list[_Field]) -> list[_Field]:
    return [field for field in fields if field.name != _PADDING]


def _read_ascii(file: BinaryIO, fields: list[_Field], count: int) -> Columns:
    with io.TextIOWrapper(file, encoding="utf-8", errors="replace") as lines:
        rows = (words for line in lines if (words := line.partition("#")[0].split()))
        table = text_table(rows, sum(field.length for field in fields), count)
        if next(rows, None):
            raise _too_many(count)
    columns = []
    place = 0
    for field in fields:
        if field.length == 1:
            columns.append((field.name, as_declared(table[:, place], field.kind)))
        place += field.length
    return columns


def _read_binary(body: bytes, fields: list[_Field], count: int) -> Columns:
    values = binary_columns(body, [field.stored_as for field in fields], count)
    point_size = sum(field.size for field in fields)
    if len(body[count * point_size :].rstrip(b"\0")) >= point_size:  # PCL fills up the file with zeros
        raise _too_many(count)
    return [(field.name, column) for field, column in zip(fields, values, strict=True)]


def _read_compressed(body: bytes, fields: list[_Field], count: int) -> Columns:
    """The body is two sizes and an LZF block, which holds all values of the first field, then of the second, ..."""
    with needs("files"):
        import lzf  # type: ignore[import-not-found]
    if len(body) < 8:
        raise ValueError("it is cut short after its header")
    packed_size, size = struct.unpack_from("<II", body)
    if len(body) < 8 + packed_size:
        raise ValueError(f"it is cut short: it has {len(body) - 8:,} of its {packed_size:,} compressed bytes")
    if size != count * sum(field.size for field in fields):
        fields = _without_padding(fields)  # PCL does not store it here
    if size != count * sum(field.size for field in fields):
        raise ValueError(f"its {size:,} bytes of data do not fit the {count:,} points that it declares")
    try:
        data = lzf.decompress(body[8 : 8 + packed_size], size)
    except ValueError:
        data = None
    if data is None or len(data) != size:
        raise ValueError("its compressed data is damaged")
    columns = []
    offset = 0
    for field in fields:
        columns.append((field.name, np.frombuffer(data, field.stored_as, count, offset)))
        offset += count * field.size
    return columns
