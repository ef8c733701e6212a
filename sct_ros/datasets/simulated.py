"""Object sets from the simulator."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.objects import ObjectSet
from sct_ros.simulation.mesh import PARTS
from sct_ros.simulation.objects import SCANS_PER_STREET, simulate

MOST_POINTS = 2048  # larger clusters are thinned at random, to keep the set small
FRAGMENTS = 0.2  # share that is kept of a road user's lesser fragments, which would outnumber whole objects
MOST_BACKGROUND = 70  # clusters of one scan; the larger ones, which are rarer and harder, are favoured


def simulated_set(seed: int, scans: int) -> ObjectSet:
    rng = np.random.default_rng(seed)
    rows, parts = [], []
    for index, found in enumerate(tqdm(simulate(seed, scans), total=scans, unit="scan", disable=None)):
        background = [item for item in found if item.label == "background"]
        background.sort(key=lambda item: rng.exponential() / min(len(item.points), 100))
        road_users = sorted((item for item in found if item.label != "background"), key=lambda item: len(item.points))
        largest = {item.box.tobytes(): item for item in road_users}
        road_users = [item for item in road_users if largest[item.box.tobytes()] is item or rng.random() < FRAGMENTS]
        for item in road_users + background[:MOST_BACKGROUND]:
            kept = rng.permutation(len(item.points))[:MOST_POINTS]
            rows.append((item.points[kept], item.label, item.box, f"street-{seed}-{index // SCANS_PER_STREET}"))
            parts.append(item.parts[kept])
    return replace(ObjectSet.of(rows), parts=np.concatenate(parts), part_names=PARTS)
