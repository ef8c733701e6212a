"""Send a bag's scans to the real node over and over, one in twenty of them broken: python benchmarks/soak.py BAG

A first part goes at 10 Hz, where none may be dropped. The rest goes fast enough to overload the node at times.
"""

import argparse
import sys
import time

from speed import megabytes, messages_of, status_of

from sct_ros.io import wire
from sct_ros.ros.context import ros_context

FAULTS = [("point_step", 7), ("width", 2**31), ("fields", []), ("height", 3)]


def broken(raw, fault):
    message = wire.decode(raw, wire.CLOUD)
    setattr(message, *fault)
    return wire.encode(message)


def send(node, good, bad, count, rate):
    """Returns the node's counts, with how many answers came, once it has caught up."""
    start, answers = time.monotonic(), 0
    for index in range(count):
        node.send(bad[index // 20 % len(bad)] if index % 20 == 19 else good[index % len(good)])
        node.pause(max(start + (index + 1) / rate - time.monotonic(), 0.002))
        answers += len(node.heard["objects"])
        node.forget()
    node.pause(5)
    counts = {name: int(value) for name, value in node.counts().items() if value.isdigit()}
    counts |= {
        "heard": answers + len(node.heard["objects"]),
        "MB": round(megabytes(status_of(node.process), "VmRSS"), 1),
    }
    node.forget()
    print(f"{count} at {count / (time.monotonic() - start - 5):.0f} Hz: {counts}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bag")
    parser.add_argument("--paced", type=int, default=1000, help="scans at 10 Hz")
    parser.add_argument("--warm-up", type=int, default=3000, help="fast scans before memory is first read")
    parser.add_argument("--fast", type=int, default=16_000, help="fast scans after that")
    parser.add_argument("--rate", type=float, default=70)
    arguments = parser.parse_args()
    good = messages_of(arguments.bag)
    bad = [broken(good[0], fault) for fault in FAULTS]
    parts = [(arguments.paced, 10), (arguments.warm_up, arguments.rate), (arguments.fast, arguments.rate)]
    with ros_context([]):
        from live import Live

        with Live() as node:
            paced, warm, end = (send(node, good, bad, *part) for part in parts)
    sent, refused = sum(count for count, _ in parts), sum(count // 20 for count, _ in parts)
    checks = {
        "none dropped at 10 Hz": paced["dropped"] == 0,
        "every broken scan refused": end["refused"] == refused,
        "every good scan answered or counted": paced["heard"] + warm["heard"] + end["heard"] + end["dropped"]
        == sent - refused,
        "memory grew under 5%": end["MB"] < 1.05 * warm["MB"],
    }
    print(checks)
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
