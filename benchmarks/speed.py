"""The figures of docs/speed.md.

    python benchmarks/speed.py DRIVE [--trees TRAINING_SET...] [--only PART...]

DRIVE is as for drives.py. Its first scans, and those of a simulated drive with 16 and with 128 beams, go through the
API, the live node, the commands and the peers: raw, and as a plain segmenter's clusters (pip install pypatchworkpp).
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from peers import Trees, point_pillars, two_stage_pointnet
from speed_inputs import WARM_UP, recordings
from speed_node import node_at_rest, node_rows
from speed_table import cell, megabytes, row

from sct_ros import Recognizer, Scene
from sct_ros.evaluation.timing import milliseconds
from sct_ros.ros.context import ros_context

MODELS = ("lidar", "lidar-upright", "lidar-parts")
STATUS = "print(open('/proc/self/status').read())"
SCT = f"import sys, sct_ros.cli.main as m; assert not m.main(sys.argv[1:]); {STATUS}"
FOG = f"""
import numpy as np, sct_ros
sct_ros.Scene.load()(np.random.default_rng(0).random((4_000_000, 3), np.float32) * np.float32([120, 120, 6]) - 2)
{STATUS}"""


def track(scene, scan, raw=False, pose=True):
    """From a scan to its tracked objects."""
    points, ids = (scan.raw, None) if raw else (scan.points, scan.ids)
    return scene(points, scan.stamp, ids, scan.pose if pose else None).objects


def alone(recognize, scan):
    return recognize(scan.clusters)


def api_rows(columns):
    scene = Scene.load()
    features = {
        "`Scene`, raw scans": partial(track, scene, raw=True),
        "`Scene`, clusters": partial(track, scene),
        "`Scene`, clusters without poses": partial(track, scene, pose=False),
        "`Scene`, clusters, `lidar-parts`": partial(track, Scene.load(model="lidar-parts")),
    }
    features |= {f"`Recognizer`, `{model}`": partial(alone, Recognizer.load(model)) for model in MODELS}
    for name, feature in features.items():  # a recording's stamps lie far from the last one's, so its scene is new
        row(name, [cell(partial(milliseconds, feature), scans, WARM_UP) for scans in columns])


def peer_rows(columns, training):
    from published import sct_pipeline

    pillars = point_pillars()
    peers = {
        "PointPillars' network, raw scans": lambda scan: pillars(scan.raw),
        "two-stage PointNet, clusters": partial(alone, two_stage_pointnet()),
    }
    if training:
        peers["trees with L-shape fitting, clusters"] = partial(alone, Trees(training))
    for name, peer in peers.items():
        row(name, [cell(partial(milliseconds, peer), scans[:6], warm_up=1) for scans in columns])
    published = milliseconds(sct_pipeline(), columns[0][0].clusters)
    row("SCT as published, clusters", [f"{published:,.0f}"] + [""] * (len(columns) - 1))


def command_rows(columns):
    import clouds

    def run(arguments):
        return milliseconds(subprocess.check_output, [sys.executable, "-c", SCT, *map(str, arguments)])

    with tempfile.TemporaryDirectory() as folder:
        predict = []
        replay = []
        for index, scans in enumerate(columns):
            file = Path(folder, f"{index}.npy")
            np.save(file, scans[0].raw)
            predict.append(["predict", file, "--json"])
            entries = [
                entry for scan in scans for entry in (("/tf", scan.transform()), ("/points", scan.cloud(raw=True)))
            ]
            bag = clouds.write_bag(Path(folder, str(index)), entries)
            replay.append(["eval", bag, "--out", Path(folder, "results"), "--overwrite"])
        row("`sct predict`, one raw scan", [cell(run, [arguments] * 3) for arguments in predict])
        row(f"`sct eval`, {len(columns[0])} raw scans", [cell(run, [arguments]) for arguments in replay])


def ratios(scans):
    """Turn by turn with a peer, which leaves our caches cold."""
    peer = partial(alone, two_stage_pointnet())
    features = {"raw scans": partial(track, Scene.load(), raw=True), "clusters": partial(track, Scene.load())}
    features |= {model: partial(alone, Recognizer.load(model)) for model in MODELS}
    for name, feature in features.items():
        own, other = np.array([(milliseconds(feature, scan), milliseconds(peer, scan)) for scan in scans])[WARM_UP:].T
        print(f"{name}: {np.median(own):.1f} ms turn by turn, {np.median(other / own):.1f}x the two-stage PointNet")


def growth(scans):
    def median(feature, some):
        return np.median([milliseconds(feature, scan) for scan in some][WARM_UP:])

    scans = scans[: 3 * WARM_UP]
    larger = {"points": [scan.denser(10) for scan in scans], "clusters and tracks": [scan.tiled(10) for scan in scans]}
    features = {
        "raw scans": partial(track, Scene.load(), raw=True),
        "clusters": partial(track, Scene.load()),
        "lidar": partial(alone, Recognizer.load()),
    }
    for name, feature in features.items():
        for what, some in larger.items():
            if name != "raw scans" or what == "points":
                factor = median(feature, some) / median(feature, scans)
                print(f"{name}: ten times the {what} take {factor:.1f} times as long.")
    start = time.perf_counter()
    peak = megabytes(subprocess.check_output([sys.executable, "-c", FOG], text=True))
    print(f"4 million points of fog take {peak:.0f} MB, in a process that lasts {time.perf_counter() - start:.1f} s.")


def main():
    parts = ["api", "node", "commands", "peers", "ratios", "growth", "start"]
    parser = argparse.ArgumentParser(description=re.sub(r"\s+", " ", __doc__))
    parser.add_argument("drive", type=Path)
    parser.add_argument("--trees", nargs="+", type=Path, default=[], help="object sets on which to train that peer")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()

    names, columns = zip(*recordings(arguments.drive).items(), strict=True)
    row("", names)
    row("points", [f"{np.mean([len(scan.raw) for scan in scans]):,.0f}" for scans in columns])
    row("clusters", [f"{np.mean([len(scan.clusters) for scan in scans]):,.0f}" for scans in columns])
    steps = {
        "api": partial(api_rows, columns),
        "node": partial(node_rows, columns),
        "commands": partial(command_rows, columns),
        "peers": partial(peer_rows, columns, arguments.trees),
        "ratios": partial(ratios, columns[0]),
        "growth": partial(growth, columns[0]),
        "start": partial(node_at_rest, columns[0]),
    }
    with ros_context([]):
        for part in arguments.only:
            steps[part]()


if __name__ == "__main__":
    main()
