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
    """Clusters with z up. A box is centre, length, width, height and yaw, or NaN where it is not known."""

    clusters: Clusters
    label: np.ndarray
    box: np.ndarray
    group: np.ndarray
    parts: np.ndarray | None = None  # for each point, an index into `part_names`
    part_names: tuple[str, ...] = ()
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # further values for each object

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def of(cls, rows: Sequence[Row]) -> ObjectSet:
        if not rows:
            raise FileError("no labelled objects were found")
        points, labels, boxes, groups = zip(*rows, strict=True)
        box = np.array([np.full(7, np.nan) if box is None else box for box in boxes])
        return cls(Clusters.pack(points), np.array(labels), box, np.array(groups))

    @classmethod
    def load(cls, path: Path) -> ObjectSet:
        with reading(path, "object set"), np.load(path, allow_pickle=False) as data:
            check_version(path, int(data.get("format_version", 1)), FORMAT_VERSION)
            points, offsets, label = data["points"], data["offsets"].astype(np.intp), data["label"].astype(str)
            counts, box = np.diff(offsets), data.get("box", np.full((len(label), 7), np.nan))
            group, parts = data.get("group", np.full(len(label), path.stem)), data.get("parts")
            if offsets[0] != 0 or points.shape != (offsets[-1], 3) or (counts < 0).any():
                raise ValueError("offsets do not divide the (n, 3) points")
            if not len(counts) == len(label) == len(group) or box.shape != (len(label), 7):
                raise ValueError("label, box and group need one row for each object")
            if parts is not None and parts.shape != (len(points),):
                raise ValueError("parts needs one entry for each point")
            clusters = Clusters(points.T.astype(np.float64, order="C"), counts)
            extra = {name: data[name] for name in _OPTIONAL if name in data}
            return cls(clusters, label, box, group, parts, tuple(map(str, data.get("part_names", ()))), extra)

    def save(self, path: Path) -> None:
        xyz = self.clusters.xyz.T
        near = np.abs(xyz).max(initial=0) < 1e3  # float32 then keeps a tenth of a millimetre
        arrays = {"label": self.label, "box": self.box, "group": self.group, **self.extra}
        arrays |= {"points": np.ascontiguousarray(xyz, np.float32 if near else np.float64)}
        arrays |= {"offsets": np.r_[0, np.cumsum(self.clusters.counts)], "format_version": np.array(FORMAT_VERSION)}
        if self.parts is not None:
            arrays |= {"parts": self.parts, "part_names": np.array(self.part_names)}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)  # type: ignore[arg-type]

    def parts_as(self, names: Sequence[str]) -> np.ndarray | None:
        """Each point's part as an index into `names`, or -1 where they lack it."""
        if self.parts is None:
            return None
        return np.array([names.index(name) if name in names else -1 for name in self.part_names], np.int16)[self.parts]

    def keep(self, points: np.ndarray) -> ObjectSet:
        return replace(
            self, clusters=self.clusters.keep(points), parts=None if self.parts is None else self.parts[points]
        )

    def take(self, rows: np.ndarray) -> ObjectSet:
        parts = None if self.parts is None else self.parts[self.clusters.index(rows)]
        extra = {name: values[rows] for name, values in self.extra.items()}
        return ObjectSet(
            self.clusters.take(rows), self.label[rows], self.box[rows], self.group[rows], parts, self.part_names, extra
        )


def has_box(box: np.ndarray) -> np.ndarray:
    """(objects,): which of the (objects, 7) boxes are known."""
    return np.isfinite(box).all(1) & (box[:, 3:6] > 0).all(1)
