"""`sct eval` and `sct play`."""

import logging
from argparse import Namespace

from sct_ros.cli.options import read_settings
from sct_ros.errors import needs
from sct_ros.io.bags import Bag
from sct_ros.io.playback import input_topic
from sct_ros.ros.context import ros_context
from sct_ros.settings import EvalSettings

_log = logging.getLogger("sct_ros")


def evaluate(arguments: Namespace) -> int:
    with needs("eval"):
        from sct_ros.evaluation import fleet, report
    metrics = fleet.evaluate(
        arguments.inputs,
        arguments.out,
        read_settings(arguments, EvalSettings),
        jobs=arguments.jobs,
        scheduler=arguments.dask,
        overwrite=arguments.overwrite,
    )
    for line in [*metrics["warnings"], *(f"{name} failed: {why}" for name, why in metrics["failed"].items())]:
        _log.warning(line)
    for key, name in report.FIGURES.items():
        if key in metrics and (metrics[key] or isinstance(metrics[key], float)):  # a count of 0 says nothing
            print(f"{name:<24}{metrics[key]:>10,}")
    print("found: " + ", ".join(f"{count:,} {name}" for name, count in metrics["found"].items()))
    print(f"report: {arguments.out / fleet.REPORT}")
    return int(bool(metrics["failed"]))


def play(arguments: Namespace) -> None:
    bag = Bag(arguments.bag)
    topic, source = input_topic(bag, arguments.topic)
    with ros_context([]):
        from sct_ros.ros import player

        to = arguments.to or source.topic
        count = player.play(bag, topic, to, rate=arguments.rate, loop=arguments.loop, wait=arguments.wait)
    print(f"published {count} clouds")
    for warning in bag.warnings():
        _log.warning(warning)
