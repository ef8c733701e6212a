"""How a text file of points is laid out, judged from its first lines: the separator, the header, the first point."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from sct_ros.io.formats.columns import USE_COLUMNS, find_axes

PREAMBLE = 50  # lines in which the header or the first point must come
MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
COMMENT = re.compile(r"\s*(//|#(?!N/A|[A-Z/0]+[!?]))")  # a spreadsheet's errors start with # too

_SEPARATORS = (";", "\t", "|", ",", " ")
# Words between spaces are a title, not a header, if they start like a sentence or one of them is such a word.
_TITLE = re.compile(r"^[A-Z][a-z]+ [a-z]+ [a-z]|(?i:\b(and|at|by|cloud|for|from|in|of|on|points|scan|the|with)\b)")


class Layout(NamedTuple):
    separator: str
    header: list[str]  # the heading of each column; empty if there is no header
    header_line: str  # files that were joined end to end repeat it
    start: int  # how many lines come before the points


def split(lines: Iterable[str], separator: str) -> list[list[str]]:
    """The cells of each line. A space as the separator stands for any run of white space."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def parse_number(cell: str, decimal_comma: bool = True) -> float | None:
    """NaN for a missing value, and None for text."""
    cell = cell.strip().lstrip("'").replace("\N{MINUS SIGN}", "-")
    if cell.lower() in MISSING:
        return float("nan")
    try:
        return float(cell.replace(",", ".") if decimal_comma else cell)
    except ValueError:
        return None


def find_layout(lines: Sequence[str], columns_given: bool) -> Layout:
    """From the first `PREAMBLE` lines that are not blank. With `columns_given`, a header need not name x, y and z."""
    if any("\0" in line for line in lines):
        raise ValueError("it is not UTF-8 text. Save it as UTF-8.")
    above_numbers = takewhile(lambda line: not _starts_with_numbers(line), lines)
    headers = [place for place, line in enumerate(above_numbers) if _header_with_axes(line)]
    if headers:  # a title or a comment may speak of x, y and z too
        best = max(headers, key=lambda place: (_fits(lines, place), not COMMENT.match(lines[place])))
        return _below_header(lines, best, columns_given)

    start = next((place for place, line in enumerate(lines) if _row_separator(line)), None)
    if start is None:
        raise ValueError(f"it has neither a header with x, y and z nor three numbers in its first {PREAMBLE} lines")
    separator = _row_separator(lines[start])
    cells = _filled_cells(lines[start], separator)
    if cells == [str(number) for number in range(len(cells))]:  # the header of pandas, for columns without names
        return Layout(separator, [], "", start + 1)
    for above in lines[:start] if not columns_given else ():
        if headings := _other_headings(above, separator, len(cells)):
            raise ValueError(f"its header has no columns named x, y and z, but {', '.join(headings)}. {USE_COLUMNS}")
    return Layout(separator, [], "", start)


def _filled_cells(line: str, separator: str) -> list[str]:
    return [cell for cell in split([line], separator)[0] if cell.strip()]


def _starts_with_numbers(line: str, separators: Sequence[str] = _SEPARATORS) -> bool:
    first_cells = (_filled_cells(line, separator)[:3] for separator in separators)
    return any(len(cells) == 3 and None not in map(parse_number, cells) for cells in first_cells)


def _row_separator(line: str) -> str:
    """The separator that makes this line a row of a table, or nothing. A title with a date in it has fewer numbers."""
    for separator in _SEPARATORS if not COMMENT.match(line) else ():
        is_number = [parse_number(cell) is not None for cell in _filled_cells(line, separator)]
        if _starts_with_numbers(line, [separator]) or sum(is_number) >= max(3, len(is_number) / 2):
            return separator
    return ""


def _headings(line: str, separator: str) -> list[str]:
    """The cells of a possible header, without the start of a comment such as `//` or `# columns:`."""
    line = re.sub(r"^\s*(#+|//|%)\s*([\w ]+:\s)?", "", line)
    line = re.sub(r" +(?=[(\[])", "", line)  # a unit stays with its name
    return split([line], separator)[0]


def _header_with_axes(line: str) -> list[str]:
    """The headings, if this line names x, y and z."""
    return next((cells for separator in _SEPARATORS if find_axes(cells := _headings(line, separator))), [])


def _fits(lines: Sequence[str], place: int) -> bool:
    """Whether the header at `place` has a heading for each cell of the first row below it."""
    for line in lines[place + 1 :]:
        if separator := _row_separator(line):
            return len(split([line], separator)[0]) == len(_header_with_axes(lines[place]))
    return False


def _other_headings(line: str, separator: str, width: int) -> list[str]:
    """The line's cells if it may be a header of `width` columns, rather than a title."""
    for candidate in (separator, *(_SEPARATORS if COMMENT.match(line) else ())):
        cells = [cell.strip() for cell in _headings(line, candidate) if cell.strip()]
        is_title = candidate == " " and _TITLE.search(" ".join(cells))
        if len(cells) == width and all(cell[0].isalpha() and cell[-1] != ":" for cell in cells) and not is_title:
            return cells
    return []


def _below_header(lines: Sequence[str], place: int, columns_given: bool) -> Layout:
    header_line = lines[place]
    header = _header_with_axes(header_line)
    start = place + 1
    while start < len(lines) and (COMMENT.match(lines[start]) or lines[start].strip().isdecimal()):
        start += 1  # CloudCompare writes the number of points here
    if start == len(lines):
        raise ValueError("it has no points")
    separator = next(candidate for candidate in _SEPARATORS if _headings(header_line, candidate) == header)
    if COMMENT.match(header_line) or len(split([lines[start]], separator)[0]) < 3:  # it may be spaced unlike the rows
        separator = _row_separator(lines[start]) or separator
    is_prose = COMMENT.match(header_line) and not _fits(lines, place)
    if is_prose and find_axes(header) != [0, 1, 2] and not columns_given:
        raise ValueError(f"its comment {header_line.strip()[:60]!r} does not fit the rows. {USE_COLUMNS}")
    if "LiDAR Index" in header and len(split([lines[start]], separator)[0]) < len(header):
        start += 1  # Livox Viewer 2 describes the device here
    return Layout(separator, header, header_line, start)
