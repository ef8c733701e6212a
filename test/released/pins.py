"""What each released and shipped bundle says about the clusters in `clusters.npz`.

`python test/released/pins.py` writes the pins that are missing. Those of a release never change. Delete a shipped
model's file in `shipped/` only when you ship new weights under that name.
"""

from pathlib import Path

import numpy as np

from sct_ros import Recognizer
from sct_ros.bundle.archive import shipped_names

HERE = Path(__file__).parent
UP = (0.0, 0.6, 0.8)  # the clusters are a simulated street, as a tilted sensor has it

# By model: the file with its pinned results.
PINS = {str(path): path.with_name("results.npz") for path in sorted(HERE.glob("*/*/*.sct"))}
PINS |= {name: HERE / "shipped" / f"{name}.npz" for name in shipped_names()}


def results_of(model):
    with np.load(HERE / "clusters.npz") as stored:
        clusters = np.split(stored["points"], stored["offsets"][1:-1])
    results = Recognizer.load(model, "onnxruntime")(clusters, up=UP)
    names = ("label", "score", "rotation", "center", "size", "trust")
    arrays = {name: np.array([getattr(result, name) for result in results]) for name in names}
    if results[0].parts is not None:
        arrays["parts"] = np.concatenate([result.parts for result in results])
    return arrays


if __name__ == "__main__":
    for model, path in PINS.items():
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            np.savez_compressed(path, **results_of(model))
            print(f"wrote {path}")
