"""How tight the footprints are, and what the planners' outputs cost: `python benchmarks/footprints.py SCAN...`.

Each file is one raw scan, in any format that `sct predict` reads. Figures are means over the scans.
"""

import sys
import time
import timeit
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree

from sct_ros import Scene
from sct_ros.geometry.footprints import CORNERS
from sct_ros.io import wire
from sct_ros.io.files import read_points
from sct_ros.io.obstacles import obstacles
from sct_ros.io.outputs import outputs
from sct_ros.settings import PipelineSettings


def milliseconds(call):
    """Of CPU time, at the best of five."""
    return 1e3 * min(timeit.repeat(call, timer=time.thread_time, number=1, repeat=5))


def tightness(frame):
    pieces = obstacles(frame).footprints
    x, y = pieces.corners.transpose(2, 0, 1)
    mixtures = np.random.default_rng(0).dirichlet(np.full(CORNERS, 0.3), 300)
    places = (pieces.center @ pieces.axes)[:, None, :2] + mixtures @ pieces.corners
    distances, _ = cKDTree((frame.grouping.clusters.xyz.T @ pieces.axes)[:, :2]).query(places)
    return {
        "footprints": len(pieces.source),
        "their area, m²": (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum() / 2,
        "that of the background's boxes, m²": frame.results.size[~frame.results.is_road_user, :2].prod(1).sum(),
        "farthest place in one from any point, m": distances.max(),
    }


def costs(frame):
    figures = {"cutting footprints, ms": milliseconds(partial(obstacles.__wrapped__, frame))}
    for output in outputs(PipelineSettings()):
        if output.only_for:
            figures[f"~/{output.topic}, ms"] = milliseconds(partial(output.encode, frame))
        if output.message_type == wire.DETECTED_OBJECTS:
            message = wire.decode(output.encode(frame), output.message_type)
            figures["  rosbags, given its objects, ms"] = milliseconds(partial(wire.encode, message))
    return figures


def main(paths):
    scene = Scene.load()
    figures = defaultdict(list)
    for path in paths:
        cloud = read_points(path)
        scene.reset()
        frame = scene(np.column_stack([cloud.column(axis) for axis in "xyz"]), pose=np.eye(4))
        for name, value in (tightness(frame) | costs(frame)).items():
            figures[name].append(value)
    for name, values in figures.items():
        print(f"{name:<42}{np.mean(values):>9,.1f}   at most {max(values):,.1f}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
