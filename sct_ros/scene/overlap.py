"""Which of a scan's clusters and points lie in which boxes."""

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters

_SAMPLE = 16  # points that stand for a cluster


class ClusterIndex:
    """A scan's clusters, summed up so that a box is compared with few of them."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters = clusters
        self.low, self.high = clusters.bounds()  # (clusters, 3) each
        self.centroids = clusters.mean(clusters.xyz).T  # (clusters, 3)
        # The golden ratio spreads a sample evenly without falling into step with a sensor's beams.
        fractions = (np.arange(_SAMPLE) * 0.618034 + 0.03) % 1
        index = clusters.starts[:, None] + (clusters.counts[:, None] * fractions).astype(np.intp)
        self._samples = clusters.xyz.T[index]  # (clusters, _SAMPLE, 3)

    def shares(self, boxes: Box, margin: float | np.ndarray) -> np.ndarray:
        """(boxes, clusters): about what share of each cluster's points lies in each box, grown by `margin` metres."""
        box_rows, cluster_rows = np.nonzero(self._touching(boxes, margin))
        shares = np.zeros((len(boxes.center), len(self.clusters)))
        shares[box_rows, cluster_rows] = boxes.take(box_rows).contains(self._samples[cluster_rows], margin).mean(1)
        return shares

    def crops(self, boxes: Box) -> tuple[Clusters, list[np.ndarray]]:
        """The points in each box as one cluster, which may be empty, and the clusters that they come from."""
        crops = []
        sources = []
        for row, touching in enumerate(self._touching(boxes, 0.0)):
            rows = np.flatnonzero(touching)
            near = self.clusters.take(rows)
            inside = near.keep(boxes.take(row).contains(near.xyz.T))
            crops.append(Clusters(inside.xyz, inside.counts.sum(keepdims=True)))
            sources.append(rows[inside.counts > 0])
        return Clusters.join(crops), sources

    def _touching(self, boxes: Box, margin: float | np.ndarray) -> np.ndarray:
        """(boxes, clusters): whether their bounds along the cloud's axes meet."""
        reach = (np.abs(boxes.rotation) @ (boxes.size / 2 + margin)[:, :, None])[:, :, 0]
        touching = np.ones((len(reach), len(self.clusters)), bool)
        for axis in range(3):
            touching &= (boxes.center - reach)[:, axis, None] <= self.high[:, axis]
            touching &= (boxes.center + reach)[:, axis, None] >= self.low[:, axis]
        return touching
