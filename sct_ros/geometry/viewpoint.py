"""What a whole scan tells of its clusters: how high each lies above the ground, and from where it is seen."""

from __future__ import annotations

import numpy as np

from sct_ros.geometry.cat import Canonical
from sct_ros.geometry.clusters import Clusters

VIEWPOINT_FEATURES = 10  # the last two are a direction in the x-y plane of CAT's frame

_POINTS_PER_SAMPLE = 64  # a cluster gives one sample of the ground for each so many of its points


class Viewpoint:
    """The sensor's position and the ground of one scan, in the cloud's frame. Either may be unknown.

    It serves any clusters of that scan: all, some, pieces of them, or several joined.

    Args:
        sensor: (3,), metres.
        ground: (n, 3), metres: points on the ground, under or near the clusters.

    Example:
        viewpoint = Viewpoint.from_heights(clusters, height, up, sensor=np.zeros(3))
        results = recognizer.recognize(clusters, up, viewpoint)
    """

    def __init__(self, sensor: np.ndarray | None = None, ground: np.ndarray | None = None) -> None:
        self.sensor = sensor
        self.ground = ground if ground is not None and len(ground) else None
        self._tree = None
        if self.ground is not None:
            from scipy.spatial import cKDTree  # slow to import, and a plain `Recognizer` does without it

            self._tree = cKDTree(self.ground, balanced_tree=False, compact_nodes=False)

    @classmethod
    def from_heights(
        cls, clusters: Clusters, height: np.ndarray, up: np.ndarray, sensor: np.ndarray | None = None
    ) -> Viewpoint:
        """From the (points,) metres that the points of `clusters` lie above the ground, along the unit vector `up`."""
        every_nth = np.arange(0, len(height), _POINTS_PER_SAMPLE)
        sample = np.concatenate([every_nth, clusters.starts[clusters.counts > 0]])
        ground = clusters.xyz[:, sample].T - height[sample, None] * up
        return cls(sensor, ground[np.isfinite(ground).all(1)])

    def features(self, canonical: Canonical) -> np.ndarray:
        """`viewpoint_features` of clusters of this scan."""
        unknown = np.full_like(canonical.origin, np.nan)
        sensor = unknown if self.sensor is None else self.sensor
        if self.ground is None or self._tree is None:
            return viewpoint_features(canonical, sensor, unknown)
        # The first search finds the ground's level, and the second what lies straight under the cluster at that level.
        up = canonical.frame[:, :, 2]
        nearest = self.ground[self._tree.query(canonical.origin)[1]]
        below = canonical.origin - ((canonical.origin - nearest) * up).sum(1, keepdims=True) * up
        return viewpoint_features(canonical, sensor, self.ground[self._tree.query(below)[1]])


def viewpoint_features(canonical: Canonical, sensor: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """(clusters, VIEWPOINT_FEATURES), each within a few units, and zero for what is not known.

    Args:
        canonical: clusters in upright frames.
        sensor: (3,) or (clusters, 3), metres; NaN where not known.
        ground: (clusters, 3), metres: a point on the ground under each cluster; NaN where not known.
    """
    height = ((canonical.origin - ground) * canonical.frame[:, :, 2]).sum(1)  # of the barycentre
    bottom = height + canonical.low[:, 2]
    top = height + canonical.high[:, 2]
    of_ground = [
        np.where(np.isnan(height), np.nan, 1),
        np.arcsinh(3 * bottom.clip(-1, 5)),
        np.arcsinh(2 * (top.clip(0, 8) - 1.6)),
        np.tanh(4 * (top - 1.7)),  # finer round the height at which cars, vans and people differ
        np.tanh(2 * (height - 1)),
    ]

    x, y, z = ((sensor - canonical.origin)[:, None] @ canonical.frame)[:, 0].T
    distance = np.hypot(x, y).clip(0.5, 150)
    of_sensor = [
        np.where(np.isnan(distance), np.nan, 1),
        1.5 * np.log(distance / 20),
        np.tanh(5 * z / distance),
        2 * x / np.hypot(x, y).clip(0.5),
        2 * y / np.hypot(x, y).clip(0.5),
    ]
    return np.nan_to_num(np.stack(of_ground + of_sensor, axis=1)).astype(np.float32)
