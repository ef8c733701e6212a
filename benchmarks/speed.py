"""The table of docs/speed.md: python benchmarks/speed.py BAG [TRAINING_SET...]

Times a bag of segmented scans through the API, turn by turn with the peers, and through the live node.
The trees are timed if object sets are given to train them on.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from peers import Trees, two_stage_pointnet

from sct_ros import Recognizer
from sct_ros.bundle.archive import shipped_names
from sct_ros.evaluation.timing import milliseconds
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.scan import ScanReader
from sct_ros.ros.context import ros_context
from sct_ros.settings import PipelineSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "61"}


def messages_of(path):
    bag = Bag(Path(path))
    return [message.cdr() for message in bag.messages([bag.topic(wire.CLOUD, "", "a bag with one")])]


def megabytes(process):
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def through_node(model, messages):
    """From publishing a scan to having all three outputs, at 10 Hz."""
    from live import Live

    with Live(f"model:={model}") as node:
        times = []
        for raw in messages * 3:
            node.forget()
            start = time.perf_counter()
            node.send(raw)
            node.until(lambda: all(node.heard.values()))
            times.append(1e3 * (time.perf_counter() - start))
            node.pause(0.1 - times[-1] / 1e3)
        return *np.percentile(times[3:], (50, 99)), megabytes(node.process)


def main(bag, *training):
    messages, reader, peer = messages_of(bag), ScanReader(PipelineSettings()), two_stage_pointnet()
    scans = [
        [points.astype("f4", order="C") for points in reader(decode_cloud(raw)).clusters.split()] for raw in messages
    ]
    runners = {name: Recognizer.load(name) for name in shipped_names()} | (
        {"trees": Trees(map(Path, training))} if training else {}
    )
    times = np.array(
        [[(milliseconds(run, scan), milliseconds(peer, scan)) for run in runners.values()] for scan in scans]
    )[1:]
    print("| | API p50 | times faster | node p50 | node p99 | node MB |\n|---|---|---|---|---|---|")
    print(f"| two-stage PointNet | {np.median(times[..., 1]):.0f} | 1 | | | |")
    with ros_context([]):
        for name, (own, other) in zip(runners, times.transpose(1, 2, 0), strict=True):
            live = "| | |" if name == "trees" else "{:.1f} | {:.1f} | {:.0f} |".format(*through_node(name, messages))
            print(f"| {name} | {np.median(own):.1f} | {np.median(other / own):.1f} | {live}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
