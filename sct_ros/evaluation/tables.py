"""The CSV files of a replay."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sct_ros.evaluation.metrics import Observed
from sct_ros.geometry.rotations import quaternions
from sct_ros.labels import NO_TRUTH
from sct_ros.results import Results, Trust
from sct_ros.tracks import Frame

_RESULT_COLUMNS = ("label", "score", "x", "y", "z", "length", "width", "height", "qx", "qy", "qz", "qw", "trust")
OBJECT_COLUMNS = ("scan", "stamp", "id", *_RESULT_COLUMNS, "points", "truth", "heading_error")
TRACK_COLUMNS = ("scan", "stamp", "frame", "track", *_RESULT_COLUMNS, "vx", "vy", "vz", "relative", "clusters")


@contextmanager
def table(path: Path, columns: Sequence[str]) -> Iterator[Any]:
    """A CSV writer that has written the header."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        yield writer


def object_rows(scan: int, stamp: int, ids: Iterable[str], results: Results, seen: Observed) -> Iterator[list[Any]]:
    """A row for each cluster. `stamp` is in nanoseconds."""
    seconds = _seconds(stamp)
    errors = [None if np.isnan(error) else error for error in seen.heading_error.round(1).tolist()]
    rows = zip(ids, _result_cells(results), seen.points.tolist(), seen.truth.tolist(), errors, strict=True)
    for name, cells, points, truth, error in rows:
        yield [scan, seconds, name, *cells, points, _text(truth), error]


def track_rows(scan: int, frame: Frame) -> Iterator[list[Any]]:
    """A row for each road user of a frame that has tracks."""
    tracks = frame.tracks
    assert tracks is not None
    where = [scan, _seconds(frame.scan.stamp), _text(frame.scan.frame_id)]
    names = frame.grouping.names()
    velocities = tracks.velocity.round(4).tolist()
    rows = zip(tracks.track.tolist(), _result_cells(tracks.results), velocities, tracks.cluster_rows, strict=True)
    for track, cells, velocity, cluster_rows in rows:
        clusters = " ".join(names[row] for row in cluster_rows)
        yield [*where, track, *cells, *velocity, int(frame.relative_velocities), clusters]


def _result_cells(results: Results) -> Iterator[list[Any]]:
    numbers = np.column_stack([results.score, results.center, results.size, quaternions(results.rotation)])
    for label, values, trust in zip(results.label.tolist(), numbers.round(4).tolist(), results.trust, strict=True):
        yield [_text(label), *values, Trust(trust).name.lower()]


def _seconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 10**9}.{nanoseconds % 10**9:09}"


def _text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell != NO_TRUTH and cell.lstrip()[:1] in "=+-@" else cell
