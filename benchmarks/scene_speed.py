"""The scene's figures in docs/speed.md: python benchmarks/scene_speed.py DRIVE

DRIVE is as for drives.py. Its first scans go through `Scene` and the live node, raw and as a plain segmenter's
clusters (pip install pypatchworkpp). The two-stage PointNet is timed turn by turn with `Scene`, on those clusters.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from drives import plain_segmenter, read_kitti, read_npz
from peers import two_stage_pointnet
from speed import cell, figure, megabytes, round_trip, status_of

from sct_ros import Scene
from sct_ros.evaluation.timing import milliseconds
from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.ros.context import ros_context
from sct_ros.scan import Grouping

SCANS = 45
WARM_UP = 5


def through_the_api(drive, inputs, clusters):
    """The scene's times, and how many times as long the peer takes at the median."""
    scene = Scene.load()
    peer = two_stage_pointnet()
    own = []
    ratios = []
    for (points, ids), stamp, pose, each in zip(inputs, drive.stamps, drive.poses, clusters, strict=False):
        own.append(milliseconds(partial(scene, stamp=stamp, ids=ids, pose=pose), points))
        ratios.append(milliseconds(peer, each) / own[-1])
    return " / ".join(map(figure, np.percentile(own[WARM_UP:], (50, 99)))), np.median(ratios[WARM_UP:])


def through_the_node(drive, inputs):
    """From publishing a scan to having its tracks and markers; and the node's peak memory."""
    from live import Live

    messages = []
    for (points, ids), stamp in zip(inputs, drive.stamps, strict=False):
        columns = dict(zip("xyz", points.T, strict=True))
        if ids is not None:
            columns["cluster_id"] = ids.astype(np.int32)
        messages.append(encode_cloud(wire.header(round((1 + stamp) * 1e9), "lidar"), columns))
    with Live(outputs=("tracks", "markers")) as node:
        for message in messages[:WARM_UP]:
            round_trip(node, message)
        return cell(partial(round_trip, node), messages[WARM_UP:], 30), megabytes(status_of(node.process))


def main(path):
    drive = read_npz(path) if path.suffix == ".npz" else read_kitti(path)
    raw = [(scan, None) for scan in drive.scans[:SCANS]]
    segmented = list(map(plain_segmenter(), drive.scans[:SCANS]))
    clusters = [Grouping.by_id(points, ids).clusters.split() for points, ids in segmented]
    print("| input | `Scene` | against the two-stage PointNet | node | node's peak MB |\n|---|---|---|---|---|")
    with ros_context([]):
        for name, inputs in (("clusters", segmented), ("a raw scan", raw)):
            api, ratio = through_the_api(drive, inputs, clusters)
            node, memory = through_the_node(drive, inputs)
            print(f"| {name} | {api} | {ratio:.1f} times as fast | {node} | {memory:.0f} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
