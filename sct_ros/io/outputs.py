"""The result messages, serialised. The node publishes these bytes, and replay writes them to its bag.

To add an output, write a function from a `Frame` to a message's bytes and list it in `outputs`.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import quaternions
from sct_ros.io import autoware, wire
from sct_ros.io.cloud import encode_cloud
from sct_ros.io.covariance import covariances
from sct_ros.io.locator import DEFAULT_FIXED_FRAME
from sct_ros.io.markers import MarkerWriter
from sct_ros.io.obstacles import footprints_message, obstacles_message
from sct_ros.labels import UNKNOWN
from sct_ros.results import AXIS_TRUST, UNKNOWN_ID, Results
from sct_ros.settings import PipelineSettings
from sct_ros.tracks import Frame

# The class ids of a raw scan's points that are no obstacle.
GROUND_ID = 254
BODY_ID = 253

# Among the numbers of a hypothesis.
_SCORE = 0
_ORIENTATION = slice(4, 8)


class Output(NamedTuple):
    topic: str  # under the node's name
    message_type: str
    encode: Callable[[Frame], bytes]
    of_tracks: bool = False  # one message for each whole scan or burst, rather than one for each input
    recorded: bool = True  # whether replay writes it to its bag
    only_for: Callable[[Frame], bool] | None = None  # which frames get a message, if `of_tracks` does not say
    optional: bool = False  # most users lack its package, so that is not reported

    def applies_to(self, frame: Frame) -> bool:
        if self.only_for:
            return self.only_for(frame)
        return frame.tracks is not None if self.of_tracks else not frame.scan.assembled


def outputs(settings: PipelineSettings, marker_lifetime: float = 0.2) -> list[Output]:
    """Every output that these settings give. Markers remember what they showed, so a stream needs its own list."""
    for_planners = partial(Output, recorded=False, only_for=lambda frame: frame.scan.whole)
    tracked_objects = partial(autoware.tracked_objects, fixed_frame=settings.fixed_frame or DEFAULT_FIXED_FRAME)
    available = [
        Output("objects", wire.DETECTIONS, objects_message),
        Output("points", wire.CLOUD, points_message),
        Output("view", wire.CLOUD, view_message, recorded=False),
        Output("markers", wire.MARKERS, MarkerWriter(marker_lifetime)),
        Output("tracks", wire.DETECTIONS, tracks_message, of_tracks=True),
        Output("velocities", wire.CLOUD, velocities_message, of_tracks=True),
        for_planners("obstacles", wire.CLOUD, obstacles_message),
        for_planners("footprints", wire.CLOUD, footprints_message),
        for_planners("autoware/objects", wire.DETECTED_OBJECTS, autoware.detected_objects, optional=True),
        for_planners(
            "autoware/tracks",
            wire.TRACKED_OBJECTS,
            tracked_objects,
            of_tracks=True,
            only_for=autoware.has_ground_velocities,
            optional=True,
        ),
    ]
    return [output for output in available if settings.scene or not output.of_tracks]


def objects_message(frame: Frame) -> bytes:
    """A detection for each cluster, with the cluster's id."""
    return _detections(frame, frame.results, frame.grouping.names())


def tracks_message(frame: Frame) -> bytes:
    """A detection for each road user, with its track as the id."""
    assert frame.tracks is not None
    return _detections(frame, frame.tracks.results, map(str, frame.tracks.track.tolist()))


def points_message(frame: Frame) -> bytes:
    """The scan's valid points, each with its cluster, its class and, from a part model, its part."""
    grouping = frame.grouping
    columns = dict(zip("xyz", frame.scan.points.T, strict=True))
    columns["cluster_id"] = grouping.point_ids
    columns["class_id"] = _class_of_each_point(frame)
    if frame.results.parts is not None:
        columns["part_id"] = grouping.scattered(frame.results.parts, 0)
    return encode_cloud(wire.header(frame.scan.stamp, frame.scan.frame_id), columns)


def view_message(frame: Frame) -> bytes:
    """The points and their classes in float32, which is all that RViz draws."""
    columns = dict(zip("xyz", frame.scan.points.T.astype(np.float32), strict=True))
    columns["class_id"] = _class_of_each_point(frame)
    return encode_cloud(wire.header(frame.scan.stamp, frame.scan.frame_id), columns)


def velocities_message(frame: Frame) -> bytes:
    """A point at each road user's centre with its velocity, as radars publish them, in the order of `~/tracks`."""
    tracks = frame.tracks
    assert tracks is not None
    columns = dict(zip("xyz", tracks.results.center.T.astype(frame.scan.points.dtype), strict=True))
    columns |= dict(zip(("vx", "vy", "vz"), tracks.velocity.T.astype(np.float32), strict=True))
    columns["velocity_sigma"] = tracks.velocity_sigma.astype(np.float32)
    columns["track_id"] = tracks.track.astype(np.uint32)
    columns["class_id"] = tracks.results.class_id.astype(np.uint8)
    columns["relative"] = np.full(len(tracks), frame.relative_velocities, np.uint8)
    return encode_cloud(wire.header(frame.scan.stamp, frame.scan.frame_id), columns)


def _class_of_each_point(frame: Frame) -> np.ndarray:
    grouping = frame.grouping
    class_id = grouping.scattered(grouping.clusters.spread(frame.results.class_id), UNKNOWN_ID)
    if grouping.ground is not None:
        class_id[grouping.ground] = GROUND_ID
        class_id[grouping.body] = BODY_ID
    return class_id


@cache
def _packed_labels(labels: tuple[str, ...]) -> np.ndarray:
    """The bytes of each class's name, and last those of unknown."""
    return np.array([wire.text(label) for label in (*labels, UNKNOWN)], object)


def _detections(frame: Frame, results: Results, ids: Iterable[str]) -> bytes:
    """A Detection3DArray. Where front and back are in doubt, a second hypothesis is turned by 180° about its up."""
    orientation = quaternions(results.rotation)
    hypotheses = np.concatenate([results.score[:, None], results.center, orientation, covariances(results)], axis=1)
    turned_hypotheses = [b""] * len(results)
    (in_doubt,) = (results.trust == AXIS_TRUST).nonzero()
    if len(in_doubt):
        turned = hypotheses[in_doubt]
        turned[:, _SCORE] *= results.flip_probability[in_doubt]
        turned[:, _ORIENTATION] = turned[:, _ORIENTATION][:, [1, 0, 3, 2]] * (1, -1, 1, -1)
        for row, packed in zip(in_doubt.tolist(), wire.doubles(turned), strict=True):
            turned_hypotheses[row] = packed
    rows = zip(
        _packed_labels(results.labels).take(results.class_id, mode="clip").tolist(),
        wire.doubles(hypotheses),
        turned_hypotheses,
        wire.doubles(np.concatenate([results.center, orientation, results.size], axis=1)),
        map(wire.text, ids),
        strict=True,
    )

    header = wire.packed_header(wire.header(frame.scan.stamp, frame.scan.frame_id))
    with_one_hypothesis = header + wire.integers(1)
    with_two_hypotheses = header + wire.integers(2)
    message = wire.Message(header + wire.integers(len(results)))
    for label, hypothesis, turned_hypothesis, box, name in rows:
        if turned_hypothesis:
            message.add(with_two_hypotheses + label, hypothesis)
            message.add(label, turned_hypothesis + box + name)
        else:
            message.add(with_one_hypothesis + label, hypothesis + box + name)
    return bytes(message)
