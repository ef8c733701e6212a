"""Delimited text, as spreadsheets, pandas, CloudCompare and the LiDAR makers' viewers save it."""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from sct_ros.io.cloud import check_count
from sct_ros.io.cluster_ids import ID_FIELDS
from sct_ros.io.formats import columns as naming
from sct_ros.io.formats.text_layout import COMMENT, MISSING, PREAMBLE, Layout, find_layout, parse_number, split

_Line = tuple[int, str]  # its number in the file, and its text

_BATCH = 2000  # lines that are held as text at one time
_BLANK = ' \t\n,;|"\xa0\x1a'
_NAME_OF_DIGITS = re.compile(r"\d{16,}|\d+(_\d+)+")  # ids that would run together as float64
_NO_THOUSANDS = re.compile(r",(\d{1,2}|\d{4,})$|^-?0,")  # a comma that can only be a decimal mark


def read_text(path: Path, names: Sequence[str]) -> naming.Columns:
    """The columns of numbers, under `names`, or else the header's names, or else x, y, z, column4 and so on."""
    with path.open("rb") as raw:
        check_count(sum(block.count(b"\n") for block in iter(lambda: raw.read(1 << 20), b"")) - PREAMBLE)
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip(_BLANK))
        first = list(islice(lines, PREAMBLE))
        try:
            layout = find_layout([line for _, line in first], columns_given=bool(names))
            return _read_rows(_batches(chain(first[layout.start :], lines), layout), layout, names)
        except csv.Error:
            raise ValueError("it has a quotation mark that is not closed, or a line that is far too long") from None


def _batches(lines: Iterator[_Line], layout: Layout) -> Iterator[tuple[list[int], list[list[str]]]]:
    """The line numbers and the cells of the points, `_BATCH` rows at a time."""
    header = layout.header_line.strip().lower()
    points = (
        (number, line)
        for number, line in lines
        if not COMMENT.match(line) and line.lstrip("\ufeff").strip().lower() != header
    )
    while batch := list(islice(points, _BATCH)):
        rows = split((line for _, line in batch), layout.separator)
        if len(rows) != len(batch):
            raise csv.Error
        yield [number for number, _ in batch], rows


def _read_rows(
    batches: Iterator[tuple[list[int], list[list[str]]]], layout: Layout, names: Sequence[str]
) -> naming.Columns:
    first = next(batches, None)
    if first is None:
        raise ValueError("it has no points")
    _, sample = first
    headings = _choose_headings(layout.header, sample, names)
    axes = naming.find_axes(headings)
    decimal_comma = _has_decimal_commas([cell for row in sample for cell in _at(row, axes)], layout.separator)
    columns = [_Column(heading, place in axes, decimal_comma) for place, heading in enumerate(headings)]

    for numbers, rows in chain([first], batches):
        for number, row in zip(numbers, rows, strict=True):
            if len(row) != len(headings) and (len(row) <= max(axes) or "".join(row[len(headings) :]).strip()):
                shown = layout.separator.join(row)[:60]
                raise ValueError(f"line {number}: expected {len(headings)} columns, found {len(row)}: {shown!r}")
        cells_by_column = chain(zip_longest(*rows, fillvalue=""), [("",) * len(rows)] * len(columns))
        for column, cells in zip(columns, cells_by_column, strict=False):
            column.extend(cells, numbers)

    found = [(column.heading, values) for column in columns if (values := column.finish()) is not None]
    if not names and not layout.header:
        naming.check_starts_with_x(found)
        if layout.separator == "," and len(found) >= 6 and all(naming.is_whole(values) for _, values in found):
            raise ValueError("commas may be both separator and decimal mark. Save it with decimal points.")
    return found


def _at(row: list[str], places: list[int]) -> list[str]:
    return [row[place] for place in places if place < len(row)]


def _choose_headings(header: list[str], sample: list[list[str]], names: Sequence[str]) -> list[str]:
    if header and not names:
        return header
    filled = sorted({place for row in sample[:PREAMBLE] for place, cell in enumerate(row) if cell.strip()})
    if names:  # a separator at the end of each row makes no column
        return naming.given_headings(names, max(filled[-1] + 1, min(len(names), len(sample[0]))))
    filled = [place for place in filled if place < len(sample[0])]
    heading_at = dict(zip(filled, naming.default_headings(len(filled)), strict=False))
    return [heading_at.get(place, "_") for place in range(len(sample[0]))]


def _has_decimal_commas(coordinates: list[str], separator: str) -> bool:
    """Beside decimal points, or quoted between commas, 1,234 may be a thousand. It is then refused as no number."""
    if any("." in cell for cell in coordinates):
        return False
    return separator != "," or any(_NO_THOUSANDS.search(cell) for cell in coordinates)


class _Column:
    """Gathers the cells of one column, at eight bytes each. Its first filled cells decide if it is numbers or text."""

    def __init__(self, heading: str, is_coordinate: bool, decimal_comma: bool) -> None:
        self.heading = heading
        self._name = naming.name_and_unit(heading)[0]
        self._decimal_comma = decimal_comma
        self._is_numeric: bool | None = True if is_coordinate else None
        self._values = array("d")
        self._codes: dict[str, int] = {}  # for clusters that have names: the number of each, by first appearance

    def extend(self, cells: Sequence[str], line_numbers: list[int]) -> None:
        if self._name in ("", "_"):
            return
        if self._is_numeric is None and (filled := [cell for cell in cells if cell.strip().lower() not in MISSING]):
            has_names = self._name in ID_FIELDS and any(map(_NAME_OF_DIGITS.fullmatch, filled))
            self._is_numeric = (
                not has_names and sum(parse_number(cell) is not None for cell in filled) > len(filled) / 2
            )
        if self._is_numeric is not False:
            self._values.extend(self._numbers(cells, line_numbers))
        elif self._name in ID_FIELDS:
            for name in map(str.strip, cells):
                code = np.nan if name.lower() in MISSING else self._codes.setdefault(name, len(self._codes))
                self._values.append(code)

    def _numbers(self, cells: Sequence[str], line_numbers: list[int]) -> "array[float]":
        try:
            return array("d", map(float, cells))
        except ValueError:
            numbers = array("d")
        for line_number, cell in zip(line_numbers, cells, strict=True):
            number = parse_number(cell, self._decimal_comma)
            if number is None:
                raise ValueError(
                    f"line {line_number}: {cell[:60]!r} in column {self._name} is not a plain number. "
                    "Remove units, thousands separators and rows that are not points, or skip it with --columns."
                )
            numbers.append(number)
        return numbers

    def finish(self) -> np.ndarray | None:
        """The values, (points,); None for a column that is skipped, empty, or text other than ids."""
        if self._is_numeric:
            return np.frombuffer(self._values)
        if self._codes:  # named clusters are numbered in alphabetical order, and a point without a name gets -1
            rank = np.argsort(sorted(range(len(self._codes)), key=list(self._codes).__getitem__))
            return np.append(rank, -1)[np.nan_to_num(np.frombuffer(self._values), nan=-1).astype(int)]
        if self._name in ID_FIELDS and self._name != "label":
            raise ValueError(f"the column {self._name!r} is empty. Fill it in, or remove it.")
        return None
