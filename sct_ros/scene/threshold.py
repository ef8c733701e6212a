"""Making unknown what should not be believed."""

from dataclasses import replace

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import UNKNOWN_ID, Results
from sct_ros.tracks import Tracks


def thresholded(results: Results, clusters: Clusters, min_score: float) -> Results:
    """A class that scores under `min_score` becomes unknown, and so do its points' parts."""
    too_low = results.score < min_score
    if not too_low.any():
        return results
    parts = None if results.parts is None else results.parts * ~clusters.spread(too_low)
    return replace(_unknown_where(results, too_low), parts=parts)


def _unknown_where(results: Results, mask: np.ndarray) -> Results:
    return results.with_columns(class_id=np.where(mask, UNKNOWN_ID, results.class_id))


def thresholded_tracks(tracks: Tracks, min_score: float) -> Tracks:
    """The same for objects, which are still published: they are obstacles, whatever their class."""
    too_low = tracks.results.score < min_score
    return replace(tracks, results=_unknown_where(tracks.results, too_low)) if too_low.any() else tracks


def all_unknown(results: Results) -> Results:
    """Nothing is kept but the boxes."""
    blank = Results.blank(results.labels, len(results), None if results.parts is None else len(results.parts))
    return blank.with_columns(rotation=results.rotation, center=results.center, size=results.size)
