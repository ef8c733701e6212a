"""The vertices of a PLY file: ASCII or binary of either byte order, with any other elements and with lists."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sct_ros.io.cloud import check_count
from sct_ros.io.formats.columns import Columns
from sct_ros.io.formats.records import as_declared, binary_columns, cut_short, parse_count, text_table

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_C_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_C_TYPES |= {"float": "f4", "double": "f8"}
_TYPES = _C_TYPES | {np.dtype(code).name: code for code in (*_C_TYPES.values(), "i8", "u8", "f2")}  # also int8, ...


class _Property(NamedTuple):
    name: str
    kind: np.dtype
    length_kind: np.dtype | None = None  # only a list has one: the type of the number that comes before its values


class _Element(NamedTuple):
    name: str
    records: int
    properties: list[_Property]

    @property
    def scalars(self) -> list[_Property]:
        return [item for item in self.properties if item.length_kind is None]


def read_ply(path: Path) -> Columns:
    """The properties of the element `vertex` that are not lists."""
    content = path.read_bytes()
    header, body_start = _split_header(content)
    encoding, elements = _parse_header(header)
    names = [element.name for element in elements]
    if "vertex" not in names:
        raise ValueError(f"it has no element named vertex, only: {', '.join(names) or 'none'}")
    *before, vertex = elements[: names.index("vertex") + 1]
    check_count(vertex.records)
    if not vertex.records or not vertex.scalars:
        raise ValueError("it has no points")
    if encoding == "ascii":
        values = _read_ascii(content, body_start, before, vertex)
    else:
        values = _read_binary(memoryview(content)[body_start:], before, vertex)
    return [(item.name, column) for item, column in zip(vertex.scalars, values, strict=True)]


def _split_header(content: bytes) -> tuple[str, int]:
    """The header's text, and where the body starts."""
    start = re.match(rb"(?:\xef\xbb\xbf)?\s*ply[ \t]*(\r\n|\n|\r)", content, re.IGNORECASE)
    if not start:
        raise ValueError("it does not start with the line 'ply'")
    # A binary body may begin with a line feed, so a carriage return ends the header where it ends the first line.
    line_end = rb"\r" if start[1] == b"\r" else rb"\r?\n"
    end = re.search(rb"[\r\n][ \t]*end_header[ \t]*" + line_end, content)
    if not end:
        raise ValueError("its header has no line 'end_header'")
    return content[start.end() : end.start()].decode("utf-8", "replace"), end.end()


def _parse_header(header: str) -> tuple[str, list[_Element]]:
    """The encoding, and the elements in the order in which they are stored."""
    encoding = ""
    elements: list[_Element] = []

    def kind(name: str) -> np.dtype:
        if name not in _TYPES:
            raise ValueError(f"its header has a property of the unknown type {name!r}")
        return np.dtype(_BYTE_ORDERS[encoding] + _TYPES[name])

    for line in re.split(r"[\r\n]+", header):
        match line.lower().split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                encoding = name
            case ["element", name, count] if encoding:
                elements.append(_Element(name, parse_count(count, f"the element {name}"), []))
            case ["property", "list", length_type, value_type, name] if elements:
                elements[-1].properties.append(_Property(name, kind(value_type), kind(length_type)))
            case ["property", value_type, first_word, *more_words] if elements:
                elements[-1].properties.append(_Property(" ".join([first_word, *more_words]), kind(value_type)))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has a line that is wrong or out of place: {line[:60]!r}")
    return encoding, elements


def _read_ascii(content: bytes, body_start: int, before: list[_Element], vertex: _Element) -> list[np.ndarray]:
    stream = io.BytesIO(content)
    stream.seek(body_start)
    rows: Iterator[list[str]] = filter(None, map(str.split, io.TextIOWrapper(stream, "utf-8", "replace")))
    rows = islice(rows, sum(element.records for element in before if element.properties), None)
    if vertex.scalars != vertex.properties:
        rows = (_words_without_lists(words, vertex) for words in rows)
    table = text_table(rows, len(vertex.scalars), vertex.records)
    return [as_declared(table[:, place], item.kind) for place, item in enumerate(vertex.scalars)]


def _words_without_lists(words: list[str], element: _Element) -> list[str]:
    kept = []
    place = 0
    for item in element.properties:
        if item.length_kind is None:
            kept += words[place : place + 1]
        elif place < len(words) and words[place].isdecimal():
            place += int(words[place])
        else:
            raise ValueError(f"a point's list {item.name!r} does not start with its length")
        place += 1
    return kept + words[place:]


def _read_binary(body: memoryview, before: list[_Element], vertex: _Element) -> list[np.ndarray]:
    for element in before:
        _, size = _bytes_without_lists(body, element)
        body = body[size:]
    records, _ = _bytes_without_lists(body, vertex)
    return binary_columns(records, [item.kind for item in vertex.scalars], vertex.records)


def _bytes_without_lists(body: memoryview, element: _Element) -> tuple[memoryview, int]:
    """The packed scalars of the element at the start of `body`, and how many bytes the whole element takes."""
    if element.scalars == element.properties:
        size = element.records * sum(item.kind.itemsize for item in element.properties)
        return body[:size], size
    kept = bytearray()
    offset = 0
    for record in range(element.records):  # each list has a length of its own, so there is no fixed stride
        for item in element.properties:
            size = (item.kind if item.length_kind is None else item.length_kind).itemsize
            value = body[offset : offset + size]
            offset += size
            if item.length_kind is None:
                kept += value
            else:
                length = int.from_bytes(value, "big" if item.length_kind.byteorder == ">" else "little")
                offset += length * item.kind.itemsize
        if offset > len(body):
            if element.name == "vertex":
                raise cut_short(record, element.records)
            raise ValueError(f"it is cut short in its element {element.name!r}, before the points")
    return memoryview(kept), offset
