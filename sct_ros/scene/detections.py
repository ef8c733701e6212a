"""What one scan shows of each road user, before it is tracked."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.results import Results

PERSON_LENGTH = 2.5  # metres; a road user with a longer box is a vehicle

_SPARSE_POINTS = 40
_SPARSE_COST = 1.5  # log odds for each factor of e by which a sighting has fewer points
_USUAL_SIGMA = 0.04  # of the centre of a real road user, for each metre of its length and one more
_VAGUE_COST = 2.0  # log odds for each factor of e by which it is larger


@dataclass(frozen=True, eq=False)
class Detections:
    """A row for each sighting, in the cloud's frame."""

    results: Results
    point_count: np.ndarray  # (rows,)
    centroid: np.ndarray  # (rows, 3), metres: the mean of the points that were seen
    overturned: np.ndarray  # (rows,) bool
    cluster_rows: list[np.ndarray]  # for each sighting, the scan's clusters that have points in it

    @property
    def doubt(self) -> np.ndarray:
        """(rows,): log odds against a sighting that has few points, or whose centre the model itself cannot place."""
        results = self.results
        sparseness = _SPARSE_POINTS / self.point_count.clip(MIN_POINTS, _SPARSE_POINTS)
        vagueness = results.center_sigma / (_USUAL_SIGMA * (results.size.max(1) + 1))
        doubt = _SPARSE_COST * np.log(sparseness) + _VAGUE_COST * np.log(vagueness.clip(1, 4)) * results.has_pose
        return doubt * results.is_road_user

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
