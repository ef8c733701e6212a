"""Standing road users level, except those whose points clearly show that they lie otherwise."""

from dataclasses import replace

import numpy as np

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import frame_with_up
from sct_ros.results import Results, Trust

LEVEL = np.cos(np.radians(30))  # an object is about level if the dot product of its up and the scene's passes this

# What it takes to believe that an object is not level.
MIN_OVERTURNED_POINTS = 40
_MIN_PROBABILITY = 0.95  # that it is a road user, and again that its up is right
_MAX_TILT_SIGMA = np.radians(8)
_TRUCK_LENGTH = 6.5  # metres

_TILTED_ODDS = 0.15  # the factor on the odds of a road user that a model could only explain as tilted


def is_overturned(results: Results, counts: np.ndarray, up: np.ndarray) -> np.ndarray:
    """(rows,): where an any-pose model is sure of a road user that is not level, and that could rest as it lies."""
    along_up = np.abs(up @ results.rotation)  # (rows, 3): how nearly each of the box's axes is vertical
    tilted = results.rotation[:, :, 2] @ up < LEVEL
    sure = np.minimum(results.road_user_probability, results.up_probability) >= _MIN_PROBABILITY
    precise = (results.tilt_sigma <= _MAX_TILT_SIGMA) & (counts >= MIN_OVERTURNED_POINTS)
    # Nothing comes to rest on its end. A tree, with its crown, does look like a person who stands on their head.
    on_end = along_up.argmax(1) == results.size.argmax(1)
    # A truck falls on its side and no further, while a building with a canopy looks like one on its roof.
    truck_on_roof = (results.size[:, 0] > _TRUCK_LENGTH) & (results.rotation[:, :, 2] @ up < -LEVEL)
    return results.is_road_user & tilted & sure & precise & ~on_end & ~truck_on_roof


def levelled(results: Results, clusters: Clusters, up: np.ndarray) -> Results:
    """An any-pose model's results with `up` as every road user's own. One that was far from level loses odds."""
    rows = np.flatnonzero(results.is_road_user)
    users = results.take(rows)
    tilted = users.has_pose & (users.rotation[:, :, 2] @ up < LEVEL)
    rotation = frame_with_up(users.rotation[:, :, 0], np.broadcast_to(up, (len(rows), 3)))
    # A class that has no pose of its own keeps to its points.
    enclosing = Box.enclosing(clusters.take(rows), rotation)
    users = replace(
        users,
        rotation=rotation,
        center=np.where(users.has_pose[:, None], users.center, enclosing.center),
        size=np.where(users.has_pose[:, None], users.size, enclosing.size),
        trust=np.where(tilted, Trust.NONE, users.trust).astype(np.uint8),
        flip_probability=np.where(tilted, 0.5, users.flip_probability),
    )
    return results.with_rows(rows, users.with_odds(np.where(tilted, _TILTED_ODDS, 1)))
