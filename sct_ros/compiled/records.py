"""Arrays of records. A kernel reads one record's fields by name; Python reads a field of all records at once."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

Selection = slice | np.ndarray  # a slice, indices or a mask


class _Record(np.void):  # type: ignore[misc]  # as np.record does
    """Fields as attributes, for a kernel that runs as Python. `np.record` is slower, and hides a field named `size`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    @property
    def size(self) -> Any:
        return self["size"]


def record_type(**fields: Any) -> np.dtype:
    """Each field is a type, such as `float`, or a type and a shape, such as `(float, (3, 3))`."""
    return np.dtype((_Record, np.dtype(list(fields.items()), align=True)))


def join_records(many: Sequence[np.ndarray]) -> np.ndarray:
    """`np.concatenate(many)`."""
    return np.concatenate([_as_bytes(records) for records in many]).view(many[0].dtype)


def take_records(records: np.ndarray, rows: Selection) -> np.ndarray:
    """`records[rows]`."""
    return _as_bytes(records)[rows].view(records.dtype)


def put_records(records: np.ndarray, rows: Selection, others: np.ndarray) -> None:
    """`records[rows] = others`."""
    _as_bytes(records)[rows] = _as_bytes(others)


def _as_bytes(records: np.ndarray) -> np.ndarray:
    """numpy copies records field by field, which takes many times longer than copying their bytes."""
    return records.view(_bytes_type(records.itemsize))


@cache
def _bytes_type(size: int) -> np.dtype:
    return np.dtype((np.void, size))


class Column:
    """An attribute that gives the field of its name, from all of its owner's `records`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> np.ndarray:
        return instance.records[self._name]
