"""Making unknown what should not be believed."""

from dataclasses import replace

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import UNKNOWN_ID, Results


def thresholded(results: Results, clusters: Clusters, min_score: float) -> Results:
    """A class that scores under `min_score` becomes unknown, and so do its points' parts."""
    too_low = results.score < min_score
    if not too_low.any():
        return results
    class_id = np.where(too_low, UNKNOWN_ID, results.class_id).astype(np.uint8)
    parts = None if results.parts is None else results.parts * ~clusters.spread(too_low)
    return replace(results, class_id=class_id, parts=parts)


def all_unknown(results: Results) -> Results:
    """Nothing is kept but the boxes."""
    blank = Results.blank(results.labels, len(results), None if results.parts is None else len(results.parts))
    return replace(blank, rotation=results.rotation, center=results.center, size=results.size)
