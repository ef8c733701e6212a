"""The papers' measures. Each test shape is shown once, in one seeded pose: there is no voting."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import Tally
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.geometry.rotations import Turning, random_turns
from sct_ros.runtime.recognizer import Recognizer

_TALLIED = ("accuracy", "class_accuracy", "part_miou")


def chamfer(a: np.ndarray, b: np.ndarray) -> float:
    """The mean distance to the other cloud's nearest point, averaged over both directions."""
    return float(KDTree(a).query(b)[0].mean() + KDTree(b).query(a)[0].mean()) / 2


def measure(
    recognizer: Recognizer, objects: ObjectSet, turning: Turning, points: int | None = None, with_chamfer: bool = False
) -> dict[str, float]:
    """Percentages, degrees and the set's units. `points` keeps that many of each shape."""
    if points:
        clusters = objects.clusters
        objects = objects.keep(np.arange(clusters.xyz.shape[1]) - clusters.spread(clusters.starts) < points)
    architecture, tally = recognizer.manifest.architecture, Tally()
    turned, truth = posed(objects, architecture, random_turns(np.random.default_rng(1), len(objects), turning))
    results = recognizer.recognize(turned)
    seen = observe(turned, results, truth, architecture)
    tally.add(seen)
    figures = {name: value for name, value in tally.figures().items() if name in _TALLIED}
    if results.parts is not None:
        figures["point_accuracy"] = 100 * float(np.mean(results.parts == truth.parts))
    errors = Rotation.from_matrix(results.rotation.transpose(0, 2, 1) @ truth.rotation).magnitude()
    figures |= {"angle": float(np.degrees(np.median(errors))), "up_angle": float(np.median(seen.up_error))}
    if with_chamfer:
        for name, clouds in (("chamfer_before", turned), ("chamfer_after", turned.in_frames(results.rotation))):
            figures[name] = float(np.mean(list(map(chamfer, objects.clusters.split(), clouds.split()))))
    return figures
