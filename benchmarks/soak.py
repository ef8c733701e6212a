"""Send a bag's scans to the real node over and over, one in twenty of them broken: python benchmarks/soak.py BAG

The node tracks, with odometry on TF and every output subscribed. Stamps jump back each time the bag starts again.
A first part goes at 10 Hz, where none may be dropped. The rest goes fast enough to overload the node at times.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from speed_table import megabytes, status_of

from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.ros.context import message_class, ros_context

FAULTS = [("point_step", 7), ("width", 2**31), ("fields", []), ("height", 3)]
OUTPUTS = ("objects", "points", "markers", "tracks", "velocities")
SPEED = 3.0  # metres a second, of the odometry that is made up
SETTLING = 5  # seconds for the node to catch up


def broken(raw, fault):
    message = wire.decode(raw, wire.CLOUD)
    setattr(message, *fault)
    return wire.encode(message)


def odometry(scans):
    """A transform at the stamp of each scan."""
    import clouds

    headers = [wire.decode(raw, wire.CLOUD).header for raw in scans]
    start = wire.nanoseconds(headers[0])
    transforms = []
    for header in headers:
        stamp = wire.nanoseconds(header)
        position = (SPEED * (stamp - start) / 1e9, 0, 0)
        transforms.append(wire.encode(clouds.transform("odom", header.frame_id, (0, 0, 0, 1), stamp, position)))
    return transforms


sys.path.append(str(Path(__file__).parents[1] / "test"))
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "61"}


def messages_of(path):
    bag = Bag(path)
    return [message.cdr() for message in bag.messages([bag.topic(wire.CLOUD, "", "a bag with one")])]


class Sender:
    def __init__(self, node, scans):
        self._node = node
        self._good = scans
        self._bad = [broken(scans[0], fault) for fault in FAULTS]
        self._transforms = odometry(scans)
        self._tf = node.node.create_publisher(message_class(wire.TRANSFORMS), "/tf", 100)
        node.until(self._tf.get_subscription_count)
        self.heard = dict.fromkeys(OUTPUTS, 0)

    def send(self, count, rate):
        """Returns the node's diagnostic values and its memory, once it has caught up."""
        start = time.monotonic()
        for index in range(count):
            place = index % len(self._good)
            self._tf.publish(self._transforms[place])
            self._node.send(self._bad[index // 20 % len(self._bad)] if index % 20 == 19 else self._good[place])
            self._node.pause(max(start + (index + 1) / rate - time.monotonic(), 0.002))
            self._tally()
        reached = count / (time.monotonic() - start)
        self._node.pause(SETTLING)
        values = self._node.counts()
        self._tally()
        state = {name: int(value) for name, value in values.items() if value.isdigit()}
        state["velocities"] = values["velocities"]
        state["MB"] = round(megabytes(status_of(self._node.process), "VmRSS"), 1)
        print(f"{count} at {reached:.0f} Hz: {state}", flush=True)
        return state

    def _tally(self):
        for name in OUTPUTS:
            self.heard[name] += len(self._node.heard[name])
        self._node.forget()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bag")
    parser.add_argument("--paced", type=int, default=1000, help="scans at 10 Hz")
    parser.add_argument("--warm-up", type=int, default=3000, help="fast scans before memory is first read")
    parser.add_argument("--fast", type=int, default=16_000, help="fast scans after that")
    parser.add_argument("--rate", type=float, default=70)
    arguments = parser.parse_args()
    parts = [(arguments.paced, 10), (arguments.warm_up, arguments.rate), (arguments.fast, arguments.rate)]
    with ros_context([]):
        from live import Live

        with Live(outputs=OUTPUTS) as node:
            sender = Sender(node, messages_of(Path(arguments.bag)))
            paced, warm, end = (sender.send(*part) for part in parts)
    sent = sum(count for count, _ in parts)
    refused = sum(count // 20 for count, _ in parts)
    checks = {
        "none dropped at 10 Hz": paced["dropped"] == 0,
        "every broken scan refused": end["refused"] == refused,
        "every good scan answered or counted": sender.heard["objects"] + end["dropped"] == sent - refused,
        "every answer has its tracks": sender.heard["tracks"] == sender.heard["velocities"] == end["answered"],
        "poses were used": end["velocities"] == "over the ground",
        "memory grew under 5%": end["MB"] < 1.05 * warm["MB"],
    }
    print(checks)
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
