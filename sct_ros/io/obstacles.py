"""A frame as a planner needs it: a level box for each road user, and tight footprints for everything else."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.footprints import CORNERS, Footprints, footprints
from sct_ros.geometry.rotations import frame_with_up
from sct_ros.io import wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.results import Results, Trust
from sct_ros.tracks import Frame, Tracks

_BOX_MARGIN = 0.3  # metres; a road user's points that lie farther outside its box get a footprint
_STEEPEST = 0.7  # the sine of the pitch beyond which an object has no heading on the ground
_BOTTOM_CORNERS = [4, 6, 2, 0]  # of `Box.corners`, anticlockwise from the front right


class Obstacles(NamedTuple):
    road_users: Tracks  # with level boxes; without `scene`, their track is 0 and their velocity unknown
    footprints: Footprints  # whose `source` is a row of the frame's clusters


@lru_cache(maxsize=1)  # several outputs of one frame ask for it
def obstacles(frame: Frame) -> Obstacles:
    """Every point of a cluster lies in a footprint, or within 0.3 m of a box."""
    users = _untracked(frame.results) if frame.tracks is None else frame.tracks
    users = replace(users, results=_levelled(users.results, frame.up))
    clusters = frame.grouping.clusters
    left = clusters.keep(_outside_boxes(clusters, users))
    rows = np.flatnonzero(left.counts)
    pieces = footprints(Clusters(left.xyz, left.counts[rows]), frame.up)
    return Obstacles(users, pieces._replace(source=rows[pieces.source]))


def obstacles_message(frame: Frame) -> bytes:
    """The points that a costmap should mark, in float32, which is all that Nav2 reads.

    Those are all of a raw scan but the ground and the vehicle. A producer's points that are in no cluster are left
    out, since its ground is among them.
    """
    grouping = frame.grouping
    if grouping.ground is None or grouping.body is None:
        xyz = grouping.clusters.xyz
    else:
        xyz = frame.scan.points.T.compress(~(grouping.ground | grouping.body), axis=1)
    columns = dict(zip("xyz", xyz.astype(np.float32, copy=False), strict=True))
    return encode_cloud(wire.header(frame.scan.stamp, frame.scan.frame_id), columns)


def footprints_message(frame: Frame) -> bytes:
    """The bottom corners of every box and then of every footprint, as points."""
    users, pieces = obstacles(frame)
    bottom = pieces.center - pieces.height[:, None] / 2 * frame.up
    piece_corners = bottom[:, None] + pieces.corners @ pieces.axes[:, :2].T
    box_corners = users.results.boxes.corners()[:, _BOTTOM_CORNERS]
    corners = np.concatenate([box_corners.reshape(-1, 3), piece_corners.reshape(-1, 3)])

    counts = np.repeat([len(_BOTTOM_CORNERS), CORNERS], [len(users), len(pieces.source)])
    of_each_polygon: dict[str, np.ndarray] = {
        "height": np.concatenate([users.results.size[:, 2], pieces.height]).astype(np.float32),
        "polygon_id": np.arange(len(counts), dtype=np.uint32),
        "track_id": np.pad(users.track, (0, len(pieces.source))).astype(np.uint32),
        "class_id": np.concatenate([users.results.class_id, frame.results.class_id[pieces.source]]).astype(np.uint8),
    }
    columns = dict(zip("xyz", corners.T.astype(frame.scan.points.dtype), strict=True))
    columns |= {name: np.repeat(values, counts) for name, values in of_each_polygon.items()}
    return encode_cloud(wire.header(frame.scan.stamp, frame.scan.frame_id), columns)


def _untracked(results: Results) -> Tracks:
    """The road users among clusters that were each judged alone."""
    rows = np.flatnonzero(results.is_road_user)
    return Tracks(
        track=np.zeros(len(rows), np.int64),
        results=results.take(rows),
        velocity=np.zeros((len(rows), 3)),
        velocity_sigma=np.zeros(len(rows)),
        links=np.stack([np.arange(len(rows)), rows], axis=1),
    )


def _levelled(results: Results, up: np.ndarray) -> Results:
    """With level boxes round the true ones. A planner reads length and width alone, even of a car on its side."""
    forward = results.rotation[:, :, 0]
    rotation = frame_with_up(forward, up)
    size = np.einsum("nij,nj->ni", np.abs(rotation.transpose(0, 2, 1) @ results.rotation), results.size)
    trust = np.where(np.abs(forward @ up) > _STEEPEST, Trust.NONE, results.trust).astype(np.uint8)
    return results.with_columns(rotation=rotation, size=size, trust=trust)


def _outside_boxes(clusters: Clusters, users: Tracks) -> np.ndarray:
    """(points,): whether each is left over by the road users that its cluster belongs to."""
    outside = np.ones(clusters.xyz.shape[1], bool)
    boxes = users.results.boxes
    for row, cluster_rows in enumerate(users.cluster_rows):
        index = clusters.index(np.array(cluster_rows, np.intp))
        local = boxes.rotation[row].T @ (clusters.xyz.take(index, axis=1) - boxes.center[row, :, None])
        outside[index] &= (np.abs(local) > boxes.size[row, :, None] / 2 + _BOX_MARGIN).any(0)
    return outside
