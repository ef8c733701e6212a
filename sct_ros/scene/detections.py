"""What one scan shows of each road user, before it is tracked."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from sct_ros.compiled import Layout, Record, record_type, subroutine
from sct_ros.compiled.records import join_records
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.vectors import longest, vector
from sct_ros.results import Results

PERSON_LENGTH = 2.5  # metres; a road user with a longer box is a vehicle

_SPARSE_POINTS = 40
_SPARSE_COST = 1.5  # log odds for each factor of e by which a sighting has fewer points
_USUAL_SIGMA = 0.04  # of the centre of a real road user, for each metre of its length and one more
_VAGUE_COST = 2.0  # log odds for each factor of e by which it is larger

# The points that were seen of one road user.
VIEW = record_type(
    point_count=int,
    centroid=(float, 3),  # metres: their mean
    overturned=bool,
    verified=bool,  # whether its odds are the verifier's
)
Views = Annotated[np.ndarray, Layout(VIEW)]


class Detections(NamedTuple):
    """A row for each sighting, in the cloud's frame."""

    results: Results
    views: np.ndarray  # (rows,) of VIEW
    links: np.ndarray  # (links, 2): a sighting, and a cluster of the scan that has points in it

    def joined(self, other: Detections) -> Detections:
        return Detections(
            Results.join([self.results, other.results]),
            join_records([self.views, other.views]),
            np.concatenate([self.links, other.links + (len(self.views), 0)]),
        )


def is_vehicle(results: Results) -> np.ndarray:
    return results.is_road_user & (results.size[:, 0] > PERSON_LENGTH)


@subroutine
def doubt(result: Record, view: Record) -> float:
    """Log odds against a sighting that has few points, or whose centre the model itself cannot place.

    The verifier has already weighed both.
    """
    if view.verified:
        return 0.0
    sparseness = _SPARSE_POINTS / min(max(view.point_count, MIN_POINTS), _SPARSE_POINTS)
    vagueness = result.center_sigma / (_USUAL_SIGMA * (longest(vector(result.size)) + 1))
    has_pose = result.up_probability > 0
    return _SPARSE_COST * math.log(sparseness) + _VAGUE_COST * math.log(min(max(vagueness, 1.0), 4.0)) * has_pose
