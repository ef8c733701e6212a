"""The MarkerArray that shows road users in RViz and Foxglove."""

import colorsys
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.rotations import frame_from, quaternions
from sct_ros.io import wire
from sct_ros.results import Results
from sct_ros.tracks import Frame, Tracks

ARROW_OPACITY = (0.15, 0.45, 1.0)  # of a heading, for each level of trust

# The constants of visualization_msgs/Marker.
_ARROW = 0
_CUBE = 1
_TEXT = 9
_ADD = 0
_DELETE = 2
_DELETE_ALL = 3

_ID_RANGE = 1 << 31
_MOST_FRAMES = 64
_SLOWEST = 0.3  # metres a second; a slower object gets no velocity arrow
_COLOUR = struct.Struct("<4f")
_FOREVER = wire.integers(0, 0)
_UNMOVED = struct.pack("<10d", 0, 0, 0, 0, 0, 0, 1, 1, 1, 1)
_NO_TEXT = wire.text("")
_ZERO = wire.integers(0)
_NO_TEXTURE = 3 * _ZERO + _NO_TEXT + 2 * _ZERO + 2 * _NO_TEXT + 2 * _ZERO  # from frame_locked to uv_coordinates
_NO_MESH = 2 * _NO_TEXT + 2 * _ZERO  # from mesh_resource to the end


class _Marker(NamedTuple):
    group: str  # its namespace, after the frame id
    number: int
    shape: int = _ARROW
    placement: bytes = _UNMOVED  # position, orientation and scale, packed
    rgba: Sequence[float] = (0, 0, 0, 0)
    text: str = ""
    action: int = _ADD


def colour(class_id: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb((0.58 + 0.382 * (class_id - 1)) % 1, 0.8, 0.85)


class MarkerWriter:
    """A whole scan replaces the markers of its frame id. Those of a one-cluster message join the others, and expire."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = wire.integers(*divmod(round(lifetime * 1e9), 10**9))
        self._next_numbers = itertools.count(_ID_RANGE // 2)  # apart from the numbers of a whole scan's markers
        self._shown: dict[str, set[tuple[str, int]]] = {}  # by frame id: the markers of its last whole scan

    def __call__(self, frame: Frame) -> bytes:
        markers = list(self._of_clusters(frame) if frame.tracks is None else _of_tracks(frame.tracks, frame.up))
        shown_before = self._shown.pop(frame.scan.frame_id, set())
        if not frame.scan.whole:  # the markers of an earlier whole scan would never expire
            self._remember(frame.scan.frame_id, set())
            return _encode(frame, _deletions(shown_before) + markers, self._lifetime)
        shown = {(marker.group, marker.number) for marker in markers}
        # DELETEALL also makes up for a lost message, but it would take the markers of another LiDAR with it.
        deletions = _deletions(shown_before - shown) if self._shown else [_Marker("", 0, action=_DELETE_ALL)]
        self._remember(frame.scan.frame_id, shown)
        return _encode(frame, deletions + markers, _FOREVER)

    def _remember(self, frame_id: str, shown: set[tuple[str, int]]) -> None:
        self._shown[frame_id] = shown
        if len(self._shown) > _MOST_FRAMES:
            del self._shown[next(iter(self._shown))]

    def _of_clusters(self, frame: Frame) -> Iterator[_Marker]:
        (rows,) = frame.results.is_road_user.nonzero()
        if not len(rows):
            return
        results = frame.results.take(rows)
        numbers = rows.tolist() if frame.scan.whole else [next(self._next_numbers) % _ID_RANGE for _ in rows]
        texts = [f"{label} {score:.2f}" for label, score in zip(results.label, results.score, strict=True)]
        yield from _of_boxes(results, numbers, texts)


def _of_tracks(tracks: Tracks, up: np.ndarray) -> Iterator[_Marker]:
    """Boxes that are named by their track, and an arrow to where each moving object will be in a second."""
    results = tracks.results
    numbers = (tracks.track % _ID_RANGE).tolist()
    speeds = np.linalg.norm(tracks.velocity, axis=1)
    captions = zip(results.label.tolist(), tracks.track.tolist(), speeds.tolist(), strict=True)
    yield from _of_boxes(results, numbers, [f"{label} #{track} {speed:.1f} m/s" for label, track, speed in captions])

    moving = np.flatnonzero(speeds >= _SLOWEST)
    along_velocity = quaternions(frame_from(tracks.velocity[moving], np.tile(up, (len(moving), 1))))
    scale = speeds[moving, None] * (1, 0, 0) + (0, 0.1, 0.1)
    arrows = wire.doubles(np.hstack([results.center[moving], along_velocity, scale]))
    for row, arrow in zip(moving.tolist(), arrows, strict=True):
        yield _Marker("velocities", numbers[row], _ARROW, arrow, (1, 0.85, 0.1, 1))


def _of_boxes(results: Results, numbers: list[int], texts: list[str]) -> Iterator[_Marker]:
    """A box, a heading arrow and a caption for each row."""
    center = results.center
    size = results.size
    orientation = quaternions(results.rotation)
    above = center + results.rotation[:, :, 2] * (size[:, 2:] / 2 + 0.4)
    boxes = wire.doubles(np.hstack([center, orientation, size.clip(0.01)]))
    arrows = wire.doubles(np.hstack([center, orientation, size * (0.5, 0, 0) + (0.8, 0.15, 0.15)]))
    captions = wire.doubles(np.hstack([above, orientation, np.broadcast_to((0, 0, 0.6), size.shape)]))
    for row, number in enumerate(numbers):
        rgb = colour(int(results.class_id[row]))
        yield _Marker("boxes", number, _CUBE, boxes[row], (*rgb, 0.35))
        yield _Marker("headings", number, _ARROW, arrows[row], (*rgb, ARROW_OPACITY[results.trust[row]]))
        yield _Marker("names", number, _TEXT, captions[row], (1, 1, 1, 1), texts[row])


def _deletions(gone: set[tuple[str, int]]) -> list[_Marker]:
    return [_Marker(group, number, action=_DELETE) for group, number in sorted(gone)]


def _encode(frame: Frame, markers: list[_Marker], lifetime: bytes) -> bytes:
    frame_id = frame.scan.frame_id
    header = wire.packed_header(wire.header(frame.scan.stamp, frame_id))
    starts = {group: header + wire.text(group and f"{frame_id}/{group}") for group in {m.group for m in markers}}
    message = wire.Message(wire.integers(len(markers)))
    for marker in markers:
        identity = starts[marker.group] + wire.integers(marker.number, marker.shape, marker.action)
        appearance = _COLOUR.pack(*marker.rgba) + lifetime + _NO_TEXTURE + wire.text(marker.text) + _NO_MESH
        message.add(identity, marker.placement + appearance)
    return bytes(message)
