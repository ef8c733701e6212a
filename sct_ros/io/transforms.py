"""Poses from TF messages. Bag replay has no tf2, so it and the node share this buffer."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.io import wire

TOPICS = {"/tf": False, "/tf_static": True}  # whether each is static

# Times are in nanoseconds.
TOLERANCE = 250_000_000  # how far a moving transform is carried on beyond its samples
_LONGEST_GAP = 1_000_000_000  # between two samples that are interpolated
_JUMP = 1_000_000_000  # a sample so much older than the newest means that time has started again
_HISTORY = 2000  # samples of each moving transform
_MOST_FRAMES = 1000


class Lookup(NamedTuple):
    pose: np.ndarray  # (4, 4)
    final: bool  # false if a transform was carried on past its newest sample, so that a later one may improve it


class _Sample(NamedTuple):
    translation: tuple[float, ...]  # x, y, z in metres
    quaternion: tuple[float, ...]  # x, y, z, w, of unit length


class _Link:
    """The pose of one frame in its parent, over time."""

    def __init__(self, parent: str, static: bool) -> None:
        self.parent = parent
        self.static = static
        self.stamps: list[int] = []  # rising
        self.samples: list[_Sample] = []

    def add(self, stamp: int, sample: _Sample) -> None:
        if self.static or (self.stamps and stamp < self.stamps[-1] - _JUMP):
            self.stamps.clear()
            self.samples.clear()
        same_stamp = slice(bisect_left(self.stamps, stamp), bisect_right(self.stamps, stamp))
        self.stamps[same_stamp] = [stamp]
        self.samples[same_stamp] = [sample]
        del self.stamps[:-_HISTORY]
        del self.samples[:-_HISTORY]

    def at(self, stamp: int) -> Lookup | None:
        """A stamp of 0 asks for the newest sample, as in tf2."""
        if self.static or not stamp:
            return Lookup(_matrix(self.samples[-1]), final=True)
        after = bisect_left(self.stamps, stamp)
        if after == len(self.stamps):
            return self._extrapolated(stamp)
        if after and self.stamps[after] - self.stamps[after - 1] <= _LONGEST_GAP:
            return Lookup(self._between(after - 1, after, stamp), final=True)
        nearest = min({max(after - 1, 0), after}, key=lambda index: abs(self.stamps[index] - stamp))
        if abs(self.stamps[nearest] - stamp) > TOLERANCE:
            return None
        return Lookup(_matrix(self.samples[nearest]), final=True)

    def _extrapolated(self, stamp: int) -> Lookup | None:
        """At constant velocity, measured over at least as long a time as it is carried on for."""
        ahead = stamp - self.stamps[-1]
        if ahead > TOLERANCE:
            return None
        earlier = bisect_right(self.stamps, self.stamps[-1] - ahead) - 1
        if earlier < 0 or self.stamps[-1] - self.stamps[earlier] > _LONGEST_GAP:
            return Lookup(_matrix(self.samples[-1]), final=False)
        return Lookup(self._between(earlier, -1, stamp), final=False)

    def _between(self, first: int, second: int, stamp: int) -> np.ndarray:
        share = (stamp - self.stamps[first]) / (self.stamps[second] - self.stamps[first])
        return _matrix(_interpolate(self.samples[first], self.samples[second], share))


class PoseBuffer:
    """The TF tree, with the recent history of each transform that moves."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child frame, the one that was updated last at the end

    def add(self, raw: bytes, static: bool) -> None:
        """Take a serialised TFMessage. A transform that is not finite, or has no unit quaternion, is passed over."""
        try:
            transforms = wire.decode(raw, wire.TRANSFORMS).transforms
        except Exception as error:  # damaged bytes can fail anywhere in the generated parser
            raise CloudError(f"a TF message is not readable ({type(error).__name__})") from error
        for stamped in transforms:
            shift = stamped.transform.translation
            turn = stamped.transform.rotation
            length = math.hypot(turn.x, turn.y, turn.z, turn.w)
            if not (0.95 < length < 1.05 and math.isfinite(shift.x + shift.y + shift.z)):
                continue
            quaternion = (turn.x / length, turn.y / length, turn.z / length, turn.w / length)
            link = self._link(stamped.child_frame_id.lstrip("/"), stamped.header.frame_id.lstrip("/"), static)
            link.add(wire.nanoseconds(stamped.header), _Sample((shift.x, shift.y, shift.z), quaternion))

    def connects(self, source: str, target: str) -> bool:
        """Whether TF has ever joined the two frames."""
        return self._path(source, target) is not None

    def lookup(self, source: str, target: str, stamp: int) -> Lookup | None:
        """The pose that takes points from `source` to `target` at a time in nanoseconds, if it is known."""
        path = self._path(source, target)
        if path is None:
            return None
        from_source, from_target = (_compose(links, stamp) for links in path)
        if from_source is None or from_target is None:
            return None
        pose = np.linalg.solve(from_target.pose, from_source.pose) if path[1] else from_source.pose
        return Lookup(pose, from_source.final and from_target.final)

    def _link(self, child: str, parent: str, static: bool) -> _Link:
        link = self._links.pop(child, None)
        if link is None or (link.parent, link.static) != (parent, static):
            link = _Link(parent, static)
        self._links[child] = link
        if len(self._links) > _MOST_FRAMES:  # some nodes make a frame for each thing that they detect
            del self._links[next((name for name, old in self._links.items() if not old.static), child)]
        return link

    def _path(self, source: str, target: str) -> tuple[list[_Link], list[_Link]] | None:
        """The links from each of two frames up to their nearest common ancestor."""
        above_source = self._ancestors(source.lstrip("/"))
        above_target = self._ancestors(target.lstrip("/"))
        common = next((frame for frame in above_source if frame in above_target), None)
        return None if common is None else (above_source[common], above_target[common])

    def _ancestors(self, frame: str) -> dict[str, list[_Link]]:
        """`frame` and each frame above it, with the links that lead there."""
        found = {frame: list[_Link]()}
        while (link := self._links.get(frame)) and link.parent not in found:
            found[link.parent] = [*found[frame], link]
            frame = link.parent
        return found


def _compose(links: list[_Link], stamp: int) -> Lookup | None:
    total = Lookup(np.eye(4), final=True)
    for link in links:
        step = link.at(stamp)
        if step is None:
            return None
        total = Lookup(step.pose @ total.pose, step.final and total.final)
    return total


def _interpolate(first: _Sample, second: _Sample, share: float) -> _Sample:
    """Along a straight line and the shorter arc. A `share` over 1 goes on beyond `second`."""
    translation = tuple(a + share * (b - a) for a, b in zip(first.translation, second.translation, strict=True))
    pairs = list(zip(first.quaternion, second.quaternion, strict=True))
    cosine = sum(a * b for a, b in pairs)
    angle = max(math.acos(min(abs(cosine), 1)), 1e-9)
    first_weight = math.sin((1 - share) * angle) / math.sin(angle)
    second_weight = math.sin(share * angle) / math.sin(angle) * math.copysign(1, cosine)
    return _Sample(translation, tuple(first_weight * a + second_weight * b for a, b in pairs))


def _matrix(sample: _Sample) -> np.ndarray:
    """(4, 4). It is written out, since SciPy takes ten times as long for one rotation."""
    x, y, z, w = sample.quaternion
    shift_x, shift_y, shift_z = sample.translation
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w), shift_x],
            [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w), shift_y],
            [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y), shift_z],
            [0, 0, 0, 1],
        ]
    )
