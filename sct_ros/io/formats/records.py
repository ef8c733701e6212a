"""The body of a PCD or PLY file: a declared number of records, in binary or with a line for each."""

from array import array
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np


def cut_short(found: int, declared: int) -> ValueError:
    return ValueError(f"it is cut short: it has {found:,} of the {declared:,} points that it declares")


def parse_count(word: str, what: str) -> int:
    """A header's number of points, values or bytes."""
    if not word.isdecimal():
        raise ValueError(f"its header gives {word[:20]!r} for {what}, where a whole number belongs")
    return int(word)


def binary_columns(body: bytes | memoryview, types: Sequence[np.dtype], count: int) -> list[np.ndarray]:
    """A (count,) view for each field of the packed records at the start of `body`."""
    record = np.dtype([(f"field{place}", kind) for place, kind in enumerate(types)])
    if len(body) < count * record.itemsize:
        raise cut_short(len(body) // record.itemsize, count)
    records = np.frombuffer(body, record, count)
    return [records[name] for name in record.names or ()]


def text_table(rows: Iterable[list[str]], width: int, count: int) -> np.ndarray:
    """The next `count` rows of words as a (count, width) table of float64."""
    numbers = array("d")
    found = 0
    for found, words in enumerate(islice(rows, count), start=1):
        if len(words) != width:
            raise ValueError(f"point {found:,} has {len(words)} values, where the header declares {width}")
        try:
            numbers.extend(map(float, words))
        except ValueError:
            raise ValueError(f"point {found:,} has a value that is no number: {' '.join(words)[:60]!r}") from None
    if found < count:
        raise cut_short(found, count)
    return np.frombuffer(numbers).reshape(count, width)


def as_declared(values: np.ndarray, kind: np.dtype) -> np.ndarray:
    """A column of `text_table` in the header's type, unless it does not fit that: scripts write -1 in unsigned ids."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(kind)
    return converted if kind.kind == "f" or np.array_equal(converted, values) else values
