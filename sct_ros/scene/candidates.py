"""A scan's clusters with their verdicts, or those clusters after the people in them have been cut out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scan import Grouping


@dataclass(frozen=True, eq=False)
class Candidates:
    """What may be road users or their fragments, with a row for each."""

    clusters: Clusters
    results: Results
    overturned: np.ndarray  # (rows,) bool
    # If any of the scan's clusters was cut:
    source: np.ndarray | None = None  # (rows,): the row of the cluster that each is, or was cut from
    point_source: np.ndarray | None = None  # (points,): where each point lies among those clusters'

    def as_grouping(self, grouping: Grouping) -> Grouping:
        """The scan's `grouping` with each candidate as a cluster of its own, numbered from 0."""
        if self.point_source is None:
            return grouping
        ids = np.arange(len(self.clusters), dtype=np.int32)
        members = grouping.members.take(self.point_source)
        point_ids = grouping.point_ids.copy()
        point_ids[members] = self.clusters.spread(ids)
        return replace(grouping, point_ids=point_ids, members=members, ids=ids, clusters=self.clusters)
