"""The live node's rows of the speed table. It is timed from another process on the same cores."""

import tempfile
import time
from functools import partial
from pathlib import Path

from speed_inputs import WARM_UP
from speed_table import cell, megabytes, row, status_of

from sct_ros.io import wire
from sct_ros.ros.context import message_class

USUAL = ("tracks", "objects", "points", "markers")
FOR_PLANNERS = ("tracks", "obstacles", "footprints", "autoware/tracks")
PERIOD = 0.1  # seconds


def round_trip(node, odometry, outputs, raw, scan):
    """Milliseconds from publishing a scan to having every output, at 10 Hz or as fast as they come."""
    message = wire.encode(scan.cloud(raw))
    odometry.publish(wire.encode(scan.transform()))
    node.pause(0.005)
    node.forget()
    start = time.perf_counter()
    node.send(message)
    node.until(lambda: all(node.heard[name] for name in outputs))
    taken = time.perf_counter() - start
    node.pause(PERIOD - 0.005 - taken)
    return 1e3 * taken


def busy_milliseconds(node):
    """Of CPU time so far, in all its threads."""
    tasks = Path(f"/proc/{node.process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e6


def burst_cost(node, odometry, scan):
    """The node's CPU time for a message for each cluster: their three answers each, and the scan's tracks."""
    messages = scan.burst()
    odometry.publish(wire.encode(scan.transform()))
    node.forget()
    before = busy_milliseconds(node)
    for message in messages:
        node.send(message)
    node.until(lambda: len(node.heard["objects"]) >= len(messages) and node.heard["tracks"])
    return busy_milliseconds(node) - before


def with_odometry(node):
    publisher = node.node.create_publisher(message_class(wire.TRANSFORMS), "/tf", 100)
    node.until(publisher.get_subscription_count)
    return publisher


def node_rows(columns):
    from live import Live

    rows = {
        "node, raw scans": (USUAL, True),
        "node, clusters": (USUAL, False),
        "node, raw scans, for planners": (FOR_PLANNERS, True),
    }
    peaks = []
    for name, (outputs, raw) in rows.items():
        with Live(outputs=outputs) as node:
            measure = partial(
                round_trip, node, with_odometry(node), outputs[:3] if "planners" in name else outputs, raw
            )
            cells = []
            for scans in columns:
                cells.append(cell(measure, scans, WARM_UP))
                peaks.append(megabytes(status_of(node.process)))
            row(name, cells)
    with Live(outputs=USUAL) as node:
        measure = partial(burst_cost, node, with_odometry(node))
        row("node, a message for each cluster: CPU time", [cell(measure, scans[:15], WARM_UP) for scans in columns])
    print(f"The node's peak is {peaks[0]:.0f} MB on the real raw scans, and at most {max(peaks):.0f} MB.")


def first_result(scan, **environment):
    """The node, and the seconds from its start until it has answered one scan's clusters."""
    from live import Live

    message = wire.encode(scan.cloud(raw=False))
    start = time.perf_counter()
    node = Live(environment=environment)
    while not node.heard["objects"] and time.perf_counter() < start + 120:
        node.send(message)
        node.pause(0.05)
    return node, time.perf_counter() - start


def node_at_rest(scans):
    node, seconds = first_result(scans[0])
    try:
        node.pause(2)
        before = busy_milliseconds(node)
        node.pause(10)
        idle = (busy_milliseconds(node) - before) / 1e4
    finally:
        node.stop()
    print(f"The node's first result comes {seconds:.1f} s after its start. Idle, it uses {idle:.2%} of a core.")
    with tempfile.TemporaryDirectory() as empty:
        node, seconds = first_result(scans[0], NUMBA_CACHE_DIR=empty)
        node.stop()
    print(f"With nothing compiled yet, it comes after {seconds:.1f} s.")
