"""The sources of `sct dataset` that deal with boxes on a user's own scans."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from sct_ros.cli.options import read_settings
from sct_ros.datasets.boxed import LevelCut
from sct_ros.datasets.corrected import from_label_files
from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import FileError
from sct_ros.evaluation.export import export
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import level_frame
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import Cloud
from sct_ros.io.scan import read_scan
from sct_ros.scan import Scan
from sct_ros.scene.ground import find_up
from sct_ros.scene.grouping import Grouper, is_raw
from sct_ros.scene.proposals import propose
from sct_ros.scene.up import Z_UP
from sct_ros.settings import BagSettings


def export_scans(arguments: Namespace) -> None:
    if not arguments.scans:
        raise FileError("--scans must be at least 1")
    names = export(Bag(arguments.bag), arguments.out, read_settings(arguments, BagSettings), arguments.scans)
    if not names:
        print(f"{arguments.out} has every scan of this bag already")
        return
    print(f"{arguments.out}: {len(names)} new scans, from {names[0]} on")
    print(f"Correct their boxes in SUSTechPOINTS, then run: sct dataset labels {arguments.out} --out site.npz")


def corrected_set(arguments: Namespace) -> ObjectSet:
    settings = read_settings(arguments, BagSettings)

    def read(cloud: Cloud) -> Scan:
        """A labelling tool's scan is whole and has z up. It is raw, unless the export has kept its cluster ids."""
        own = msgspec.structs.replace(settings, segment="cluster_id" not in cloud.columns)
        return replace(read_scan(cloud, own), up=Z_UP)

    cut = partial(level_cut, Grouper(settings))
    return from_label_files(arguments.folders, read, cut, settings.truth_range, arguments.unchanged)


def level_cut(grouper: Grouper, scan: Scan) -> LevelCut:
    """A scan's clusters, and the pieces of them that the node also judges, to find people beside something."""
    up = grouper.given_up(scan)
    if up is None and is_raw(scan):
        up = find_up(scan.points)
    up = Z_UP if up is None else up
    grouped = grouper(scan, up)
    clusters = grouped.grouping.clusters
    height = np.full(clusters.counts.sum(), np.nan) if grouped.height is None else grouped.height
    if scan.whole and len(clusters):
        pieces = propose(clusters, up, grouped.height).pieces
        clusters = Clusters.join([clusters, pieces.clusters])
        height = np.concatenate([height, height[pieces.index]])
    axes = level_frame(up)
    sensor = np.zeros(3) if grouped.sensor is None else grouped.sensor
    return LevelCut(Clusters(axes.T @ (clusters.xyz - sensor[:, None]), clusters.counts), height, axes, sensor)
