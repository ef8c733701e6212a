"""`sct predict`."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sct_ros.cli.options import read_settings
from sct_ros.errors import CloudError, FileError, needs
from sct_ros.evaluation.views import View, view_of_frame
from sct_ros.geometry.rotations import level_frame, quaternions
from sct_ros.io.files import read_points
from sct_ros.results import Results, Trust
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import PipelineSettings
from sct_ros.tracks import Frame

MOST_PICTURED = 12

_HEADINGS = "points  label       score        x        y       z  length width height    yaw  trust"
_ROW = (
    "{name:>6} {points:>7}  {label:<11} {score:5.2f} {center[0]:8.2f} {center[1]:8.2f} {center[2]:7.2f}  "
    "{size[0]:6.2f} {size[1]:5.2f} {size[2]:6.2f} {yaw:5.0f}°  {trust}"
)

_log = logging.getLogger("sct_ros")


def predict(arguments: Namespace) -> int:
    """A bad file is reported, and the others are still read."""
    if arguments.picture:
        if arguments.picture.suffix.lower() != ".png" or len(arguments.files) > MOST_PICTURED:
            raise FileError(f"--picture takes a name that ends in .png, and up to {MOST_PICTURED} files")
        with needs("eval"):
            from sct_ros.evaluation import pictures
    views: list[View] = []
    judged = 0
    with closing(Pipeline(read_settings(arguments, PipelineSettings))) as pipeline:
        for path in arguments.files:
            try:
                frame = judge_file(pipeline, path, arguments.columns)
            except (FileError, CloudError) as error:
                _log.error(error if isinstance(error, FileError) else f"{path}: {error}")
                continue
            _print(path, frame, arguments.json)
            judged += 1
            if arguments.picture:
                views.append(view_of_frame(path.name, frame))
    if views:
        arguments.picture.write_bytes(pictures.scans(views))
    return int(judged < len(arguments.files))


def judge_file(pipeline: Pipeline, path: Path, columns: Sequence[str]) -> Frame:
    """Files have no stamps and need not follow each other, so each starts afresh."""
    scan = replace(pipeline.read(read_points(path, columns)), fields={})  # which frees the file's columns
    if not len(scan.points):
        raise CloudError("it has no valid points")
    pipeline.scene.restart()
    (frame,) = pipeline.judge([scan])
    if isinstance(frame, CloudError):
        raise frame
    return frame


def _print(path: Path, frame: Frame, as_json: bool) -> None:
    for warning in (*frame.scan.warnings, *frame.warnings):
        _log.warning("%s: %s", path, warning)
    if as_json:
        for record in _cluster_records(path, frame):
            print(json.dumps(record))
    elif frame.tracks is None:
        print(f"{path}\n    id  {_HEADINGS}")
        _print_rows(frame.results, frame.grouping.names(), frame.grouping.clusters.counts.tolist(), frame.up)
    else:
        tracks = frame.tracks
        print(f"{path}: {len(tracks)} road users among {len(frame.results)} clusters\nobject  {_HEADINGS}")
        counts = [int(frame.grouping.clusters.counts[rows].sum()) for rows in tracks.cluster_rows]
        _print_rows(tracks.results, tracks.track.tolist(), counts, frame.up)


def _print_rows(results: Results, names: Sequence[object], counts: list[int], up: np.ndarray) -> None:
    forward = results.rotation[:, :, 0] @ level_frame(up)
    yaws = np.degrees(np.arctan2(forward[:, 1], forward[:, 0]))
    for name, count, yaw, described in zip(names, counts, yaws, _described(results), strict=True):
        print(_ROW.format(name=name, points=count, yaw=yaw, **described))


def _cluster_records(path: Path, frame: Frame) -> Iterator[dict[str, Any]]:
    """One for each cluster. In a scene, `object` is the number of the road user that it belongs to, or None."""
    clusters = frame.grouping.clusters
    objects: list[int | None] = [None] * len(clusters)
    if frame.tracks is not None:
        for track, rows in zip(frame.tracks.track.tolist(), frame.tracks.cluster_rows, strict=True):
            for row in rows:
                objects[row] = track
    parts = None if frame.results.parts is None else clusters.unpack(frame.results.parts)
    for row, (name, described) in enumerate(zip(frame.grouping.names(), _described(frame.results), strict=True)):
        record = {"file": str(path), "id": name, "points": int(clusters.counts[row])} | described
        if frame.tracks is not None:
            record["object"] = objects[row]
        if parts is not None:
            record["parts"] = parts[row].tolist()
        yield record


def _described(results: Results) -> Iterator[dict[str, Any]]:
    orientations = quaternions(results.rotation)
    for row, label in enumerate(results.label.tolist()):
        yield {
            "label": label,
            "score": round(float(results.score[row]), 6),
            "center": results.center[row].round(6).tolist(),
            "size": results.size[row].round(6).tolist(),
            "quaternion": orientations[row].round(6).tolist(),
            "trust": Trust(results.trust[row]).name.lower(),
        }
