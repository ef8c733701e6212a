"""`sct predict`."""

import json
import logging
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sct_ros.cli.options import read_settings
from sct_ros.errors import CloudError, FileError, needs
from sct_ros.evaluation.views import view_of
from sct_ros.geometry.rotations import direction, level_frame, quaternions
from sct_ros.io.files import read_points
from sct_ros.io.scan import Scan
from sct_ros.results import Results
from sct_ros.runtime.pipeline import Pipeline
from sct_ros.settings import PipelineSettings

MOST_PICTURED = 12

_log = logging.getLogger("sct_ros")


def predict(arguments: Namespace) -> int:
    """A bad file is reported, and the others are still read."""
    settings = read_settings(arguments, PipelineSettings)
    if arguments.picture and (arguments.picture.suffix.lower() != ".png" or len(arguments.files) > MOST_PICTURED):
        raise FileError(f"--picture takes a name that ends in .png, and up to {MOST_PICTURED} files")
    if arguments.picture:
        with needs("eval"):
            from sct_ros.evaluation import pictures
    pipeline, views, failures = Pipeline(settings), [], 0
    level = level_frame(direction(settings.up or (0, 0, 1)))
    for path in arguments.files:
        try:
            scan, results = pipeline(read_points(path))
            if not scan.xyz.size:
                raise CloudError("it has no valid points")
        except (FileError, CloudError) as error:
            _log.error(error if isinstance(error, FileError) else f"{path}: {error}")
            failures += 1
            continue
        if scan.warning:
            _log.warning("%s: %s", path, scan.warning)
        if arguments.json:
            for record in _records(path, scan, results):
                print(json.dumps(record))
        else:
            _table(path, scan, results, level)
        if arguments.picture:
            views.append(view_of(path.name, scan.clusters, results))
    if views:
        arguments.picture.write_bytes(pictures.from_above(views, level[:, :2]))
    return int(failures > 0)


def _records(path: Path, scan: Scan, results: Results) -> Iterator[dict[str, Any]]:
    rows = zip(
        scan.names(), results.each(scan.clusters), quaternions(results.rotation), scan.clusters.counts, strict=True
    )
    for name, result, quaternion, count in rows:
        record = {
            "file": str(path),
            "id": name,
            "points": int(count),
            "label": result.label,
            "score": round(result.score, 6),
        }
        record |= {
            key: value.round(6).tolist()
            for key, value in (("center", result.center), ("size", result.size), ("quaternion", quaternion))
        }
        yield (
            record
            | {"trust": result.trust.name.lower()}
            | ({} if result.parts is None else {"parts": result.parts.tolist()})
        )


def _table(path: Path, scan: Scan, results: Results, level: np.ndarray) -> None:
    print(f"{path}\n    id  points  label       score        x        y       z  length width height    yaw  trust")
    row = (
        "{id:>6} {points:>7}  {label:<11} {score:5.2f} {center[0]:8.2f} {center[1]:8.2f} {center[2]:7.2f}  "
        "{size[0]:6.2f} {size[1]:5.2f} {size[2]:6.2f} {yaw:5.0f}°  {trust}"
    )
    ahead = results.rotation[:, :, 0] @ level
    yaws = np.degrees(np.arctan2(ahead[:, 1], ahead[:, 0]))
    for record, yaw in zip(_records(path, scan, results), yaws, strict=True):
        print(row.format(yaw=yaw, **record))
