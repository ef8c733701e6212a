"""Delimited text, as spreadsheets, pandas and CloudCompare save it."""

import csv
import re
from pathlib import Path

import numpy as np

from sct_ros.errors import FileError
from sct_ros.io.cloud import check_count
from sct_ros.io.scan import ID_FIELDS

_SEPARATORS = (";", "\t", "|", ",", " ")
_UNITS = {"": 1.0, "m": 1.0, "metres": 1.0, "meters": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048}
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")  # a spreadsheet's errors start with # too
_PREAMBLE = 50  # lines in which the header or the first point must come


def read_text(path: Path) -> dict[str, np.ndarray]:
    """Columns by name; without a header they are x, y, z, column4 and so on."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    check_count(content.count("\n") - _PREAMBLE)
    lines = [(number, line) for number, line in enumerate(content.splitlines(), 1) if line.strip(' \t,;|"\xa0')]
    start, separator, header = _layout(path, [line for _, line in lines[:_PREAMBLE]])
    lines = [(number, line) for number, line in lines[start:] if not _COMMENT.match(line)]
    rows = _split([line for _, line in lines], separator)
    if header:  # files that were joined end to end repeat it
        kept = [
            index
            for index, row in enumerate(rows)
            if row[:1] == [""] or not row[0][:1].isalpha() or _names(row) != header
        ]
        lines, rows = [lines[index] for index in kept], [rows[index] for index in kept]
    if not rows:
        raise FileError(f"{path} has no points")
    table = _Table(path, [number for number, _ in lines], rows, separator)
    return table.named(header) if header else table.unnamed()


def _split(lines: list[str], separator: str) -> list[list[str]]:
    stripped = (line.strip() if separator == " " else line for line in lines)
    return list(csv.reader(stripped, delimiter=separator, skipinitialspace=True))


def _names(row: list[str]) -> list[tuple[str, str]]:
    """The name and unit of each cell, such as `//X`, `x (m)` or `Cluster ID`."""
    names = []
    for cell in row:
        text = cell.lower().strip("#/ \t\xa0")
        name = re.sub(r"\s*[(\[].*[)\]]$|_(mm|cm|m)$", "", text)
        unit = text[len(name) :].strip(" _()[]")
        names.append((re.sub(r"[\s-]+", "_", name).removeprefix("scalar_"), unit))
    return names


def _number(cell: str) -> float:
    cell = cell.strip().lstrip("'").replace("\u2212", "-")
    return np.nan if cell.lower() in _MISSING else float(cell)


def _is_number(cell: str) -> bool:
    try:
        _number(cell.replace(",", "."))
    except ValueError:
        return False
    return bool(cell.strip())


def _layout(path: Path, lines: list[str]) -> tuple[int, str, list[tuple[str, str]]]:
    """Where the points start, what parts their cells, and the header's names if there is one."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = _split([line.lstrip("#/ ")], separator)[0] if line.strip("#/ ") else []
            if {"x", "y", "z"} <= {name for name, _ in _names(cells)}:
                following = next((text for text in lines[index + 1 :] if not text.strip().isdigit()), "")
                if following and len(_split([following], separator)[0]) < 3:  # a comment, spaced unlike the rows
                    separator = next((other for other in _SEPARATORS if other in following), separator)  # noqa: PLW2901
                counted = lines[index + 1 : index + 2] and lines[index + 1].strip().isdigit()  # CloudCompare's count
                return index + 1 + bool(counted), separator, _names(cells)
        for separator in _SEPARATORS:
            cells = [cell for cell in _split([line], separator)[0] if cell.strip()]
            if len(cells) >= 3 and all(map(_is_number, cells[:3])):
                above = (
                    [cell for cell in _split(lines[index - 1 : index], separator)[0] if cell.strip()] if index else []
                )
                if len(above) == len(cells) > 3 and not lines[index - 1].startswith("#"):
                    raise FileError(f"{path}: the header has no columns named x, y and z; it has: {', '.join(above)}")
                numbered = cells == [str(column) for column in range(len(cells))]  # pandas, for unnamed columns
                return index + numbered, separator, []
    raise FileError(
        f"{path} has neither a header with x, y and z nor a row of three numbers in its first {_PREAMBLE} lines"
    )


class _Table:
    def __init__(self, path: Path, numbers: list[int], rows: list[list[str]], separator: str) -> None:
        self._path, self._numbers, self._rows = path, numbers, rows
        self._decimal_comma = separator != ","

    def named(self, header: list[tuple[str, str]]) -> dict[str, np.ndarray]:
        self._check_width(
            len(header), max(index for index, (name, _) in enumerate(header) if name in ("x", "y", "z")) + 1
        )
        columns = {}
        for index, (name, unit) in enumerate(header):
            if name in ("x", "y", "z"):
                if name in columns or unit not in _UNITS:
                    raise FileError(
                        f"{self._path}: the column {name!r} "
                        + ("occurs twice" if name in columns else f"is in {unit!r}, not metres")
                    )
                columns[name] = self._column(index, name) * _UNITS[unit]
            elif (
                name
                and name not in columns
                and any(_is_number(row[index]) for row in self._rows[:100] if index < len(row))
            ):
                columns[name] = self._column(index, name)
            elif name in ID_FIELDS and name not in columns:  # named clusters are numbered in alphabetical order
                names, numbers = np.unique(self._cells(index), return_inverse=True)
                if not names[-1] and name != "label":
                    raise FileError(f"{self._path}: the column {name!r} is empty. Fill it in, or remove it.")
                columns |= {name: np.where(names[numbers] == "", -1, numbers)} if names[-1] else {}
        return columns

    def unnamed(self) -> dict[str, np.ndarray]:
        used = [index for index, cell in enumerate(self._rows[0]) if cell.strip()]
        self._check_width(len(self._rows[0]), used[2] + 1)
        used = used[:3] + [index for index in used[3:] if _is_number(self._rows[0][index])]
        columns = [self._column(index, str(index + 1)) for index in used]
        if len(columns) > 3 and len(self._rows) > 2 and (np.diff(columns[0]) == 1).all():
            raise FileError(
                f"{self._path}: the first column counts the rows, so it may not be x. Add a header such as index,x,y,z."
            )
        if (
            not self._decimal_comma
            and len(columns) >= 6
            and all((values == np.rint(values)).all() for values in columns)
        ):
            raise FileError(
                f"{self._path}: commas may be both separator and decimal mark. Save it with decimal points."
            )
        return dict(
            zip(["x", "y", "z", *(f"column{index + 1}" for index in range(3, len(columns)))], columns, strict=True)
        )

    def _check_width(self, most: int, least: int) -> None:
        for number, row in zip(self._numbers, self._rows, strict=True):
            if len(row) < least or (len(row) > most and any(cell.strip() for cell in row[most:])):
                raise FileError(
                    f"{self._path}, line {number}: expected {most} columns, found {len(row)}: {' '.join(row)[:60]!r}"
                )

    def _cells(self, index: int) -> list[str]:
        return [row[index].strip() if index < len(row) else "" for row in self._rows]

    def _column(self, index: int, name: str) -> np.ndarray:
        cells = self._cells(index)
        try:
            return np.array(cells, np.float64)
        except ValueError:
            pass
        values, marks = np.empty(len(cells)), "".join(cells)
        # Between commas, a quoted 1,234 may be a thousand; beside decimal points it may too.
        commas = "." not in marks and (
            self._decimal_comma or any(re.search(r",(\d{1,2}|\d{4,})$|^-?0,", cell) for cell in cells)
        )
        for row, cell in enumerate(cells):
            try:
                values[row] = _number(cell.replace(",", ".") if commas else cell)
            except ValueError:
                raise FileError(
                    f"{self._path}, line {self._numbers[row]}: {cell!r} in column {name} is not a plain number. "
                    "Remove units, thousands separators and rows that are not points."
                ) from None
        return values
