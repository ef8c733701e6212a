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
    return boxes.contains(centres, margin)


def _spread_evenly(count: int) -> np.ndarray:
    """Fractions between 0 and 1. Steps of the golden ratio never fall in with the pattern of a sensor's beams."""
    return (np.arange(count) * 0.618034 + 0.03) % 1


class ClusterIndex:
    """A scan's clusters, summed up so that a box is compared with few of them."""

    def __init__(self, clusters: Clusters) -> None:
        self.clusters = clusters
        self.low, self.high = clusters.bounds()  # (clusters, 3) each
        self.centroids = clusters.mean(clusters.xyz).T  # (clusters, 3)
        index = clusters.starts[:, None] + (clusters.counts[:, None] * _spread_evenly(_SAMPLE)).astype(np.intp)
        self.samples = clusters.xyz.T[index]  # (clusters, _SAMPLE, 3)

    def thinned(self, rows: np.ndarray, most: int) -> Clusters:
        """The clusters `rows`, with up to `most` points each."""
        counts = self.clusters.counts[rows]
        kept = Clusters(np.empty((3, 0)), np.minimum(counts, most))
        place = np.arange(kept.counts.sum()) - kept.spread(kept.starts)  # within its cluster
        # Each point stands for a run of them. Its place in that run varies, so that no beam is favoured.
        run = kept.spread(counts / kept.counts)
        place = ((place + _spread_evenly(most)[place]) * run).astype(np.intp)
        return Clusters(self.clusters.xyz.take(place + kept.spread(self.clusters.starts[rows]), axis=1), kept.counts)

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
            inside = np.flatnonzero(boxes.take(row).contains(near.xyz.T))
            crops.append(Clusters(near.xyz.take(inside, axis=1), np.array([len(inside)])))
            sources.append(rows[np.diff(np.searchsorted(inside, near.starts), append=len(inside)) > 0])
        return Clusters.join(crops), sources

    def _touching(self, boxes: Box) -> np.ndarray:
        """(boxes, clusters): whether their bounds along the cloud's axes meet."""
        reach = (np.abs(boxes.rotation) @ boxes.size[:, :, None] / 2)[:, :, 0]
        touching = np.ones((len(reach), len(self.clusters)), bool)
        for axis in range(3):
            touching &= (boxes.center - reach)[:, axis, None] <= self.high[:, axis]
            touching &= (boxes.center + reach)[:, axis, None] >= self.low[:, axis]
        return touching
