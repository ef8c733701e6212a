"""Labels of clusters, from labels of points."""

from collections.abc import Sequence

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import NO_TRUTH

NOT_ANNOTATED = 255
MAJORITY = 0.8  # share of a cluster's points that must agree


def cluster_labels(clusters: Clusters, values: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Each cluster's name, where `values` index `names`; and whether any value is neither an index nor unannotated."""
    known = np.isin(values, np.arange(len(names)))
    cells = clusters.spread(np.arange(len(clusters)) * len(names))[known] + values[known].astype(np.intp)
    votes = np.bincount(cells, minlength=len(clusters) * len(names)).reshape(-1, len(names))
    labels = np.where(votes.max(1) >= MAJORITY * clusters.counts, np.array(names)[votes.argmax(1)], NO_TRUTH)
    return labels, bool((~known & (values != NOT_ANNOTATED) & (values >= 0)).any())
