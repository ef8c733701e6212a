"""A scene of the labelling tool SUSTechPOINTS: `lidar/NAME.pcd`, with its boxes in `label/NAME.json`."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from scipy.spatial.transform import Rotation

from sct_ros.geometry.boxes import Box
from sct_ros.io.true_boxes import DONT_CARE, LabelledBoxes
from sct_ros.storage import Settings, atomic, check_version, reading

RECORD = "sct_export.json"  # ours; the tool passes over it
RECORD_VERSION = 1

_EULER_ORDER = "XYZ"  # about the box's own axes, as in three.js
_TO_TOOL = {"cyclist": "BicycleRider"}  # other classes only start with a capital
_FROM_TOOL = {"bicyclerider": "cyclist", "misc": DONT_CARE, "unknown": DONT_CARE}

_Metres = Annotated[float, msgspec.Meta(ge=-1e7, le=1e7)]


class _Vector(msgspec.Struct):
    x: _Metres
    y: _Metres
    z: _Metres


class _Placement(msgspec.Struct):
    position: _Vector  # of the centre
    scale: _Vector  # length, width and height
    rotation: _Vector  # radians


class _Entry(msgspec.Struct):
    psr: _Placement
    obj_type: str | None = None
    obj_id: str | int | None = None


class Exported(Settings, frozen=True):
    """What is remembered of one exported scan."""

    points: str  # a digest of the scan as it was recorded, so that it is not exported twice
    boxes: str  # `digest` of the model's boxes, to tell whether they have been corrected
    group: str  # for an object set


class _Record(Settings, frozen=True):
    format_version: int
    scans: dict[str, Exported]


def scan_path(folder: Path, name: str) -> Path:
    return folder / "lidar" / f"{name}.pcd"


def label_path(folder: Path, name: str) -> Path:
    return folder / "label" / f"{name}.json"


def write_scan(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """A binary PCD file, with a float32 for each of the (n,) columns."""
    table = np.column_stack(list(columns.values())).astype("<f4")
    count, width = table.shape
    header = (
        f"VERSION 0.7\nFIELDS {' '.join(columns)}\nSIZE{' 4' * width}\nTYPE{' F' * width}\nCOUNT{' 1' * width}\n"
        f"WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA binary\n"
    )
    with atomic(path) as scratch:
        scratch.write_bytes(b"# .PCD v0.7\n" + header.encode() + table.tobytes())


def write_labels(path: Path, boxes: LabelledBoxes) -> None:
    entries = []
    for box, label, track in boxes.rows():
        angles = Rotation.from_matrix(box.rotation).as_euler(_EULER_ORDER)
        placement = _Placement(*(_Vector(*values.round(4).tolist()) for values in (box.center, box.size, angles)))
        entries.append(_Entry(placement, _TO_TOOL.get(label, label.capitalize()), track))
    with atomic(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(entries)))


def read_labels(path: Path) -> LabelledBoxes:
    rows = []
    with reading(path, "SUSTechPOINTS label file"):
        for entry in msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=list[_Entry], strict=False):
            center, size, angles = np.array(_triples(entry.psr))
            box = Box(center, Rotation.from_euler(_EULER_ORDER, angles).as_matrix(), np.abs(size))
            name = (entry.obj_type or "").strip().lower()
            rows.append((box, _FROM_TOOL.get(name, name), "" if entry.obj_id is None else str(entry.obj_id)))
    return LabelledBoxes.of(rows)


def _triples(placement: _Placement) -> list[tuple[float, float, float]]:
    return [(vector.x, vector.y, vector.z) for vector in (placement.position, placement.scale, placement.rotation)]


def digest(boxes: LabelledBoxes) -> str:
    """It changes with a box or a class, but not as the tool saves an untouched scan in its own order and layout."""
    rows = [(label, np.rint(box.corners() * 1000).astype(int).tolist()) for box, label, _ in boxes.rows()]
    return hashlib.sha256(json.dumps(sorted(rows)).encode()).hexdigest()


def read_record(folder: Path) -> dict[str, Exported]:
    """By name, the scans that have been exported into a folder."""
    path = folder / RECORD
    if not path.exists():
        return {}
    with reading(path, "record of an export"):
        content = json.loads(path.read_bytes())
        check_version(path, content["format_version"], RECORD_VERSION)
        return msgspec.convert(content, _Record).scans


def write_record(folder: Path, scans: dict[str, Exported]) -> None:
    with atomic(folder / RECORD) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(_Record(RECORD_VERSION, scans))))
