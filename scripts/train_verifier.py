"""Train the scene's verifier on simulated scans, and write it over the shipped one. It needs no data."""

import argparse

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.simulated import simulated_scans
from sct_ros.scene.verifier import SHIPPED_VERIFIER
from sct_ros.storage import atomic
from sct_ros.training.verifier import collect_sightings, fit_verifier

SEED = 100  # of worlds that no model was trained on

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=3000)
    scans = parser.parse_args().scans
    sightings = collect_sightings(tqdm(simulated_scans(SEED, scans), total=scans, unit="scan", disable=None))
    with atomic(SHIPPED_VERIFIER) as partial, partial.open("wb") as file:
        np.savez(file, **fit_verifier(sightings).arrays())
    print(f"wrote {SHIPPED_VERIFIER}, from {len(sightings.is_true):,} sightings")
