"""What one scan shows of each road user, before it is tracked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sct_ros.results import Results


@dataclass(frozen=True, eq=False)
class Detections:
    """A row for each sighting, in the cloud's frame."""

    results: Results
    point_count: np.ndarray  # (rows,)
    centroid: np.ndarray  # (rows, 3), metres: the mean of the points that were seen
    overturned: np.ndarray  # (rows,) bool
    cluster_rows: list[np.ndarray]  # for each sighting, the scan's clusters that have points in it

    def __len__(self) -> int:
        return len(self.results)

    def take(self, rows: np.ndarray) -> Detections:
        """The sightings with these indices."""
        return Detections(
            self.results.take(rows),
            self.point_count[rows],
            self.centroid[rows],
            self.overturned[rows],
            [self.cluster_rows[row] for row in rows],
        )

    def joined(self, other: Detections) -> Detections:
        return Detections(
            Results.join([self.results, other.results]),
            np.concatenate([self.point_count, other.point_count]),
            np.concatenate([self.centroid, other.centroid]),
            np.concatenate([self.overturned, other.overturned]),
            self.cluster_rows + other.cluster_rows,
        )
