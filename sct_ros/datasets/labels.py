"""Labels of clusters, from labels of points."""

from collections.abc import Sequence

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.labels import NO_TRUTH

NOT_ANNOTATED = 255
MAJORITY = 0.8  # share of a cluster's points that must agree


def cluster_labels(clusters: Clusters, values: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, bool]:
    """The name on which most of each cluster's points agree.

    Args:
        values: (points,): indices into `names`. Negative values and `NOT_ANNOTATED` say nothing.

    Returns:
        The (clusters,) names, with `NO_TRUTH` where too few points agree; and whether any value is none of the above.
    """
    known = np.isin(values, np.arange(len(names)))
    cluster = clusters.spread(np.arange(len(clusters)))[known]
    pair = cluster * len(names) + values[known].astype(np.intp)
    votes = np.bincount(pair, minlength=len(clusters) * len(names)).reshape(-1, len(names))  # (clusters, names)
    has_majority = votes.max(1) >= MAJORITY * clusters.counts
    labels = np.where(has_majority, np.array(names)[votes.argmax(1)], NO_TRUTH)
    unexpected = ~known & (values != NOT_ANNOTATED) & (values >= 0)
    return labels, bool(unexpected.any())
