"""The papers' measures. Each test shape is shown once, in one seeded pose: there is no voting."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import Tally
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import Turning, random_turns
from sct_ros.runtime.recognizer import Recognizer

_TALLIED = ("accuracy", "class_accuracy", "part_miou")


def chamfer(a: np.ndarray, b: np.ndarray) -> float:
    """For (n, 3) clouds: the mean distance to the other one's nearest point, averaged over both directions."""
    return float(KDTree(a).query(b)[0].mean() + KDTree(b).query(a)[0].mean()) / 2


def measure(
    recognizer: Recognizer, objects: ObjectSet, turning: Turning, points: int | None = None, with_chamfer: bool = False
) -> dict[str, float]:
    """A model's figures on a test set, by name: percentages, angles in degrees, and distances in the set's units.

    Args:
        turning: the random rotations that the shapes get.
        points: how many of each shape to keep; by default, all.
        with_chamfer: whether to add the Chamfer distances to the upright shapes, which are slow to find.
    """
    if points:
        clusters = objects.clusters
        place_in_shape = np.arange(clusters.xyz.shape[1]) - clusters.spread(clusters.starts)
        objects = objects.keep(place_in_shape < points)
    architecture = recognizer.manifest.architecture
    turned, truth = posed(objects, architecture, random_turns(np.random.default_rng(1), len(objects), turning))
    results = recognizer.recognize(turned)

    observed = observe(turned, results, truth, architecture)
    tally = Tally()
    tally.add(observed)
    figures = {name: value for name, value in tally.figures().items() if name in _TALLIED}
    if results.parts is not None:
        figures["point_accuracy"] = 100 * float(np.mean(results.parts == truth.parts))
    errors = Rotation.from_matrix(results.rotation.transpose(0, 2, 1) @ truth.rotation).magnitude()
    figures["angle"] = float(np.degrees(np.median(errors)))
    figures["up_angle"] = float(np.median(observed.up_error))
    if with_chamfer:
        figures["chamfer_before"] = _mean_chamfer(objects.clusters, turned)
        figures["chamfer_after"] = _mean_chamfer(objects.clusters, turned.in_frames(results.rotation))
    return figures


def _mean_chamfer(upright: Clusters, others: Clusters) -> float:
    return float(np.mean(list(map(chamfer, upright.split(), others.split()))))
