"""The figures of docs/speed.md: python benchmarks/speed.py BAG [TRAINING_SET...]

Times a bag of segmented scans, and simulated scans of four sizes, through the peers, the API, the commands and the
live node, with each cluster judged alone. The trees are timed if object sets are given to train them on.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from peers import Trees, two_stage_pointnet
from published import sct_pipeline

from sct_ros import Recognizer
from sct_ros.evaluation.timing import milliseconds, scans_of, street_pool, time_recognizer
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.scan import read_scan
from sct_ros.ros.context import ros_context
from sct_ros.scan import Grouping
from sct_ros.settings import PipelineSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "61"}

MODELS = ("lidar", "lidar-upright", "lidar-parts")
SIZES = (1, 20, 190, 2000)
PATIENCE = 5  # seconds after which a cell takes no further sample
SCT = "import sys, sct_ros.cli.main as m; assert not m.main(sys.argv[1:]); print(open('/proc/self/status').read())"


def messages_of(path):
    bag = Bag(Path(path))
    return [message.cdr() for message in bag.messages([bag.topic(wire.CLOUD, "", "a bag with one")])]


def clusters_of(message):
    scan = read_scan(decode_cloud(message), PipelineSettings())
    return [points.astype("f4", order="C") for points in Grouping.by_id(scan.points, scan.ids).clusters.split()]


def megabytes(status, key="VmHWM"):
    """From a process's status file: its peak, or with VmRSS what it holds now."""
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) / 1024


def status_of(process):
    return Path(f"/proc/{process.pid}/status").read_text()


def figure(value):
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}"


def cell(measure, inputs, patience=PATIENCE):
    """p50 / p99, or the median alone of a few samples."""
    times, until = [], time.monotonic() + patience
    for each in inputs:
        times.append(measure(each))
        if time.monotonic() > until:
            break
    return " / ".join(map(figure, np.percentile(times, (50, 99) if len(times) >= 20 else (50,))))


def row(name, cells, memory=None):
    print(f"| {name} | {' | '.join(cells)} | {f'{memory:.0f}' if memory else ''} |", flush=True)


def peer_rows(columns, training):
    peers = {"SCT as published": sct_pipeline(), "two-stage PointNet": two_stage_pointnet()}
    peers |= {"trees with L-shape fitting": Trees(map(Path, training))} if training else {}
    for name, peer in peers.items():
        peer(columns[2][0])
        timed = columns[:-1] if name.startswith("SCT") else columns  # its largest scan would take minutes
        row(name, [cell(partial(milliseconds, peer), scans) for scans in timed] + [""] * (len(columns) - len(timed)))


def api_rows(columns):
    for model in MODELS:
        timings = [time_recognizer(Recognizer.load(model), scans) for scans in columns]
        row(f"API, `{model}`", [f"{figure(p50)} / {figure(p99)}" for p50, p99, _ in timings])
        for stage in timings[0].stages if model == MODELS[0] else ():
            row(f"&emsp;{stage}", [figure(timing.stages[stage]) for timing in timings])


def command_rows(columns):
    import clouds

    peaks = []

    def run(arguments):
        start = time.perf_counter()
        peaks.append(megabytes(subprocess.check_output([sys.executable, "-c", SCT, *map(str, arguments)], text=True)))
        return 1e3 * (time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as folder:
        predict, replay = [], []
        for index, scans in enumerate(columns):
            file, bag = Path(folder, f"{index}.csv"), Path(folder, str(index))
            np.savetxt(file, np.c_[clouds.flatten(scans[0])], "%.3f", ",", header="x,y,z,cluster_id", comments="")
            clouds.write_bag(bag, [("/clusters", clouds.scan(scan, stamp=at)) for at, scan in enumerate(scans[:30])])
            predict.append(["predict", file, "--json", "--no-scene"])
            replay.append(["eval", bag, "--out", Path(folder, "results"), "--overwrite", "--no-scene"])
        for name, commands in (("`sct predict`, one scan as text", predict), ("`sct eval`, 30 scans", replay)):
            peaks.clear()
            row(name, [cell(run, [arguments] * 3, 2) for arguments in commands], max(peaks))


def round_trip(node, raw):
    """From publishing a scan to having every output, at 10 Hz or as fast as they come."""
    node.forget()
    start = time.perf_counter()
    node.send(raw)
    node.until(lambda: all(node.heard.values()))
    taken = time.perf_counter() - start
    node.pause(0.1 - taken)
    return 1e3 * taken


def node_rows(messages, columns):
    import clouds
    from live import Live

    inputs = [messages * 4, *([wire.encode(clouds.scan(scan)) for scan in scans] for scans in columns[1:])]
    for model in MODELS:
        with Live(f"model:={model}", "scene:=false") as node:
            cells = [cell(partial(round_trip, node), each, 12) for each in inputs]
            row(f"node, `{model}`", cells, megabytes(status_of(node.process)))


def node_at_rest(messages):
    from live import Live

    def busy():
        return sum(
            int(task.read_text().split()[0]) for task in Path(f"/proc/{node.process.pid}/task").glob("*/schedstat")
        )

    start, node = time.perf_counter(), Live()
    try:
        while not node.heard["objects"]:
            node.send(messages[0])
            node.pause(0.05)
        print(f"The node's first result comes {time.perf_counter() - start:.1f} s after its start.")
        node.pause(2)
        before = busy()
        node.pause(10)
        print(f"Idle, it uses {(busy() - before) / 1e10:.2%} of a core.")
        for raw in messages:
            round_trip(node, raw)
        print(f"Its peak on the real scans is {megabytes(status_of(node.process)):.0f} MB.")
    finally:
        node.stop()


def ratios(scans):
    peer = two_stage_pointnet()
    for model in MODELS:
        run = Recognizer.load(model)
        own, other = np.array([(milliseconds(run, scan), milliseconds(peer, scan)) for scan in scans])[1:].T
        print(f"{model}: {np.median(own):.1f} ms turn by turn, {np.median(other / own):.1f}x the two-stage PointNet")
    run, rng = Recognizer.load(), np.random.default_rng(0)
    denser = [[np.concatenate([rng.normal(points, 0.01) for _ in range(10)]) for points in scan] for scan in scans[:10]]
    base = time_recognizer(run, scans[:10]).p50
    for name, larger in (("clusters", [scan * 10 for scan in scans[:10]]), ("points", denser)):
        print(f"Ten times the {name} take {time_recognizer(run, larger).p50 / base:.1f} times as long.")
    help_ = partial(subprocess.check_output, [sys.executable, "-m", "sct_ros", "--help"])
    print(f"sct --help takes {np.median([milliseconds(lambda _: help_(), []) for _ in range(5)]):.0f} ms.")


def main(bag, *training):
    messages = messages_of(bag)
    real = list(map(clusters_of, messages))
    columns = [real, *(scans_of(street_pool(), size, 30 if size > 500 else 60) for size in SIZES)]
    print(f"| | real scans | {' | '.join(f'{size:,}' for size in SIZES)} | peak MB |\n{'|---' * (len(SIZES) + 3)}|")
    api_rows(columns)
    with ros_context([]):
        node_rows(messages, columns)
        command_rows(columns)
        peer_rows(columns, training)
        node_at_rest(messages)
    ratios(real)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
