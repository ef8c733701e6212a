"""Write sct_ros/runtime/street.npz, the simulated clusters that `sct bench`, `sct gpu-check` and new bundles use."""

import numpy as np

from sct_ros.datasets.objects import ObjectSet
from sct_ros.runtime.samples import STREET
from sct_ros.simulation.objects import segmented_street

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = []
    for seed in range(6):
        for item in segmented_street(seed, 65):
            if item.label == "background" or rng.random() < 0.4:
                rows.append((rng.permutation(item.points)[:1000], item.label, item.box, f"street-{seed}"))
    ObjectSet.of(rows).save(STREET)
