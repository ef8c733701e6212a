"""The object set: labelled clusters in one `.npz` file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sct_ros.errors import FileError
from sct_ros.geometry.clusters import Clusters
from sct_ros.storage import atomic, check_version, reading

FORMAT_VERSION = 1
_OPTIONAL = ("frame", "track", "kind", "ground")

Row = tuple[np.ndarray, str, np.ndarray | None, str]  # points, label, box and group


@dataclass(frozen=True)
class ObjectSet:
    """Labelled clusters, in metres, with z up and the sensor near the origin.

    Example:
        objects = ObjectSet.load(Path("site.npz"))
        objects.take(np.flatnonzero(objects.label == "car")).save(Path("cars.npz"))
    """

    clusters: Clusters
    label: np.ndarray  # (objects,) class names
    box: np.ndarray  # (objects, 7): centre, length, width, height, and yaw about +z in radians; NaN where not known
    group: np.ndarray  # (objects,): the name of each one's recording, which a split keeps together
    parts: np.ndarray | None = None  # (points,): an index into `part_names`
    part_names: tuple[str, ...] = ()
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # further arrays, with one row for each object

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def of(cls, rows: Sequence[Row]) -> ObjectSet:
        """From each object's (n, 3) points, its label, its (7,) box or None, and its group."""
        if not rows:
            raise FileError("no labelled objects were found")
        points, labels, boxes, groups = zip(*rows, strict=True)
        box = np.array([np.full(7, np.nan) if box is None else box for box in boxes])
        return cls(Clusters.pack(points), np.array(labels), box, np.array(groups))

    @classmethod
    def load(cls, path: Path) -> ObjectSet:
        """Read a `.npz` file. Raises `FileError`, with the cause, if it is no object set."""
        with reading(path, "object set"), np.load(path, allow_pickle=False) as data:
            check_version(path, int(data.get("format_version", 1)), FORMAT_VERSION)
            points = data["points"]
            offsets = data["offsets"].astype(np.intp)
            counts = np.diff(offsets)
            label = data["label"].astype(str)
            box = data.get("box", np.full((len(label), 7), np.nan))
            group = data.get("group", np.full(len(label), path.stem))
            parts = data.get("parts")
            if offsets[0] != 0 or points.shape != (offsets[-1], 3) or (counts < 0).any():
                raise ValueError("offsets do not divide the (n, 3) points")
            if not len(counts) == len(label) == len(group) or box.shape != (len(label), 7):
                raise ValueError("label, box and group need one row for each object")
            if parts is not None and parts.shape != (len(points),):
                raise ValueError("parts needs one entry for each point")
            return cls(
                Clusters(points.T.astype(np.float64, order="C"), counts),
                label,
                box,
                group,
                parts,
                part_names=tuple(map(str, data.get("part_names", ()))),
                extra={name: data[name] for name in _OPTIONAL if name in data},
            )

    def save(self, path: Path) -> None:
        """Write the file whole, or leave what was there."""
        points = self.clusters.xyz.T
        fits_float32 = np.abs(points).max(initial=0) < 1e3  # it then keeps a tenth of a millimetre
        arrays = {
            "format_version": np.array(FORMAT_VERSION),
            "points": np.ascontiguousarray(points, np.float32 if fits_float32 else np.float64),
            "offsets": np.r_[0, np.cumsum(self.clusters.counts)],
            "label": self.label,
            "box": self.box,
            "group": self.group,
            **self.extra,
        }
        if self.parts is not None:
            arrays |= {"parts": self.parts, "part_names": np.array(self.part_names)}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def parts_as(self, names: Sequence[str]) -> np.ndarray | None:
        """(points,): each one's part as an index into `names`, or -1 where they lack it. None without parts."""
        if self.parts is None:
            return None
        new_index = np.array([names.index(name) if name in names else -1 for name in self.part_names], np.int16)
        return new_index[self.parts]

    def keep(self, points: np.ndarray) -> ObjectSet:
        """Every object, with only the points that the (points,) mask has."""
        parts = None if self.parts is None else self.parts[points]
        return replace(self, clusters=self.clusters.keep(points), parts=parts)

    def take(self, rows: np.ndarray) -> ObjectSet:
        """The objects with these indices."""
        return ObjectSet(
            self.clusters.take(rows),
            self.label[rows],
            self.box[rows],
            self.group[rows],
            parts=None if self.parts is None else self.parts[self.clusters.index(rows)],
            part_names=self.part_names,
            extra={name: values[rows] for name, values in self.extra.items()},
        )


def has_box(box: np.ndarray) -> np.ndarray:
    """(objects,): which of the (objects, 7) boxes are known."""
    return np.isfinite(box).all(1) & (box[:, 3:6] > 0).all(1)
