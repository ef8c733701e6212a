"""Which of a scan's clusters and points lie in which boxes."""

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters

_SAMPLE = 16  # points that stand for a cluster
_COVERED = 0.6  # the share of a cluster's points that a box must hold
_MARGIN = 0.35  # metres by which a box is grown for that
_MARGIN_SHARE = 0.12  # of its length, if that is less: a person's box must not take in the pole beside it
_INTERIOR = 0.2  # metres; a place less deep inside a box than this may be beside the object


def holds_centres(boxes: Box, centres: np.ndarray) -> np.ndarray:
    """(boxes, centres): whether another object with each of the (n, 3) centres would lie inside a box's object."""
    margin = -np.minimum(_INTERIOR, boxes.size / 10)
    margin[:, 2] = 0.5  # heights are poorly known, and no road user stands on another
    return boxes.contains(centres, margin[:, None])


class ClusterIndex:
    """A scan's clusters, summed up so that a box is compared with few of them."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters = clusters
        self.low, self.high = clusters.bounds()  # (clusters, 3) each
        self.centroids = clusters.mean(clusters.xyz).T  # (clusters, 3)
        # The golden ratio spreads a sample evenly without falling into step with a sensor's beams.
        fractions = (np.arange(_SAMPLE) * 0.618034 + 0.03) % 1
        index = clusters.starts[:, None] + (clusters.counts[:, None] * fractions).astype(np.intp)
        self.samples = clusters.xyz.T[index]  # (clusters, _SAMPLE, 3)

    def covered(self, boxes: Box) -> np.ndarray:
        """(boxes, clusters): whether most of a cluster lies in a box, or just outside it."""
        margin = np.minimum(_MARGIN, _MARGIN_SHARE * boxes.size[:, :1])
        grown = boxes._replace(size=boxes.size + 2 * margin)
        box_rows, cluster_rows = np.nonzero(self._touching(grown))
        covered = np.zeros((len(boxes.center), len(self.clusters)), bool)
        covered[box_rows, cluster_rows] = grown.take(box_rows).contains(self.samples[cluster_rows]).mean(1) >= _COVERED
        return covered

    def crops(self, boxes: Box) -> tuple[Clusters, list[np.ndarray]]:
        """The points in each box as one cluster, which may be empty, and the clusters that they come from."""
        crops = []
        sources = []
        for row, touching in enumerate(self._touching(boxes)):
            rows = np.flatnonzero(touching)
            near = self.clusters.take(rows)
            inside = near.keep(boxes.take(row).contains(near.xyz.T))
            crops.append(Clusters(inside.xyz, inside.counts.sum(keepdims=True)))
            sources.append(rows[inside.counts > 0])
        return Clusters.join(crops), sources

    def _touching(self, boxes: Box) -> np.ndarray:
        """(boxes, clusters): whether their bounds along the cloud's axes meet."""
        reach = (np.abs(boxes.rotation) @ boxes.size[:, :, None] / 2)[:, :, 0]
        touching = np.ones((len(reach), len(self.clusters)), bool)
        for axis in range(3):
            touching &= (boxes.center - reach)[:, axis, None] <= self.high[:, axis]
            touching &= (boxes.center + reach)[:, axis, None] >= self.low[:, axis]
        return touching
