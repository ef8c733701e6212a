"""A scan's clusters with their verdicts, and those clusters after the people in them have been cut out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.results import Results
from sct_ros.scan import Grouping
from sct_ros.scene.overlap import ClusterIndex
from sct_ros.scene.splitting import Split


@dataclass(frozen=True, eq=False)
class Candidates:
    """What may be road users or their fragments, with a row for each."""

    index: ClusterIndex
    results: Results
    overturned: np.ndarray  # (rows,) bool
    source: np.ndarray  # (rows,): the row of the scan's cluster that each is, or was cut from
    point_source: np.ndarray | None = None  # (points,): where each point lies among those clusters', if any was cut

    def with_split(self, cut: Split | None) -> Candidates:
        """With pieces in place of the clusters that they were cut from. What is overturned stays whole."""
        if cut is None:
            return self
        wanted = np.flatnonzero(~self.overturned[cut.pieces.parent])
        pieces = cut.pieces.take(wanted)
        piece_results = cut.results.take(wanted, cut.pieces.clusters.index(wanted))
        whole = np.setdiff1d(self.source, pieces.parent)
        whole_points = self.index.clusters.index(whole)
        return Candidates(
            ClusterIndex(Clusters.join([self.index.clusters.take(whole), pieces.clusters])),
            Results.join([self.results.take(whole, whole_points), piece_results]),
            overturned=np.concatenate([self.overturned[whole], np.zeros(len(wanted), bool)]),
            source=np.concatenate([whole, pieces.parent]),
            point_source=np.concatenate([whole_points, pieces.index]),
        )

    def as_grouping(self, grouping: Grouping) -> Grouping:
        """The scan's `grouping` with each candidate as a cluster of its own, numbered from 0."""
        if self.point_source is None:
            return grouping
        clusters = self.index.clusters
        ids = np.arange(len(clusters), dtype=np.int32)
        members = np.arange(len(grouping.point_ids))[grouping.members][self.point_source]
        point_ids = grouping.point_ids.copy()
        point_ids[members] = clusters.spread(ids)
        return replace(grouping, point_ids=point_ids, members=members, ids=ids, clusters=clusters)
