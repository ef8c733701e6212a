"""The tables of docs/models.md: python benchmarks/accuracy.py DATA [MODEL...]

DATA holds the object sets that docs/training.md describes. A MODEL is a name or a path, `trees` for the peer,
or either with `:fp16` for its FP16 graphs on ONNX Runtime. Models that are not upright get random poses.
"""

import sys
from pathlib import Path

import numpy as np
from peers import Trees
from scipy.spatial.transform import Rotation

from sct_ros import Recognizer
from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import Architecture
from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import NOT_VEHICLES, Tally
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.evaluation.summary import BANDS, band_names
from sct_ros.labels import STANDARD
from sct_ros.results import Results
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.trt.half import to_half

ROWS = {
    "kitti_val": "macro_f1 heading_within_10 axis_error_mean up_error_median fully_trusted flipped_when_trusted "
    "center_error_mean size_error_mean",
    "street_val": "macro_f1 false_alarms road_users_missed calibration_error",
    "other_sensors_val": "macro_f1 false_alarms heading_within_10",
    "sim_test": "macro_f1 part_miou",
}
ROWS_BY_POINTS = {
    "kitti_val": ["accuracy", "heading_within_10"],
    "street_val": ["false_alarms"],
    "sim_test": ["part_miou"],
}
MODELS = ["trees", "lidar", "lidar-upright", "lidar-open", "lidar-open-upright", "lidar-parts"]


def load(name, data):
    """An architecture, and a function from clusters to results."""
    if name == "trees":
        trees = Trees([data / "kitti_train.npz", data / "street_train.npz"])

        def recognize(clusters):
            labels, score, rotation = trees([points.astype("f4") for points in clusters.split()])
            class_id = np.array([STANDARD.index(label) for label in labels])
            no_box = np.full((len(clusters), 3), np.nan)
            blank = Results.blank(STANDARD, len(clusters))
            return blank.with_columns(class_id=class_id, score=score, rotation=rotation, center=no_box, size=no_box)

        return Architecture(STANDARD, upright=True), recognize
    bundle = Bundle.load(name.removesuffix(":fp16"))
    graphs = {key: to_half(graph) if name.endswith(":fp16") else graph for key, graph in bundle.graphs.items()}
    return bundle.manifest.architecture, Recognizer(bundle.manifest, OnnxBackend(graphs)).recognize


def tallied(seen):
    tally = Tally()
    tally.add(seen)
    return tally.figures()


def steadiness(objects, seen):
    """From scan to scan, how often the label of a track's largest cluster changes, and a vehicle's heading flips."""
    by_size = np.argsort(objects.clusters.counts, kind="stable")
    largest = {(objects.extra["track"][row], objects.extra["frame"][row]): row for row in by_size}
    steps = [
        (row, largest[track, frame + 1]) for (track, frame), row in largest.items() if (track, frame + 1) in largest
    ]
    before, after = np.array(steps).T
    flipped = seen.heading_error > 90
    is_vehicle = ~np.isin(seen.truth[before], NOT_VEHICLES)
    return {
        "label_changes": 100 * np.mean(seen.label[before] != seen.label[after]),
        "heading_flips": 100 * np.mean((flipped[before] != flipped[after])[is_vehicle]),
    }


def measure(name, data):
    """One model's column of the table: its figures, by the names of their rows."""
    architecture, recognize = load(name, data)
    column = {}
    for stem in [*ROWS, "street_tracks"]:
        if not (data / f"{stem}.npz").exists():
            continue
        objects = ObjectSet.load(data / f"{stem}.npz")
        turns = None if architecture.upright else Rotation.random(len(objects), 7).as_matrix()
        clusters, truth = posed(objects, architecture, turns)
        seen = observe(clusters, recognize(clusters), truth, architecture)
        figures = tallied(seen) if stem in ROWS else steadiness(objects, seen)
        keys = ROWS[stem].split() if stem in ROWS else figures
        column |= {f"{stem} {key}": figures.get(key) for key in keys}
        for index, band in enumerate(band_names("points")):
            in_band = tallied(seen.take(np.digitize(seen.points, BANDS["points"][1:]) == index))
            column |= {f"{stem} {key}, {band} points": in_band.get(key) for key in ROWS_BY_POINTS.get(stem, [])}
    return column


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    names = sys.argv[2:] or MODELS
    columns = [measure(name, Path(sys.argv[1])) for name in names]
    print("| | " + " | ".join(names) + " |\n" + "|---" * (len(names) + 1) + "|")
    for row in columns[0]:
        cells = ["" if column[row] is None else f"{column[row]:.2f}" for column in columns]
        print(f"| {row} | " + " | ".join(cells) + " |")
