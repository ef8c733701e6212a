"""Simulated 64-beam clusters that ship with the package: for warming up, timing and checking without the simulator."""

from pathlib import Path

import numpy as np

from sct_ros.geometry.clusters import Clusters

STREET = Path(__file__).with_name("street.npz")  # an object set; benchmarks/make_street.py writes it


def street_clusters() -> Clusters:
    """Road users and background, with z up and the sensor at the origin."""
    with np.load(STREET) as stored:
        xyz = stored["points"].T.astype(np.float64, order="C")
        return Clusters(xyz, np.diff(stored["offsets"]))
