"""The up direction from TF messages. Bag replay has no tf2, so the node and it share this."""

from collections import defaultdict, deque
from typing import Any, NamedTuple

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire

TOPICS = {"/tf": False, "/tf_static": True}  # whether each is static
TOLERANCE = 0.25  # seconds between a cloud and the nearest moving transform
_HISTORY = 1000


class _Link(NamedTuple):
    stamp: int | None  # None if static
    parent: str
    quaternion: tuple[float, ...]


class Transforms:
    def __init__(self, gravity_frame: str) -> None:
        self._gravity = gravity_frame.lstrip("/")
        self._links: defaultdict[str, deque[_Link]] = defaultdict(lambda: deque(maxlen=_HISTORY))

    def add(self, raw: bytes, static: bool) -> None:
        try:
            transforms = wire.decode(raw, wire.TRANSFORMS).transforms
        except Exception as error:
            raise CloudError(f"a TF message is not readable ({type(error).__name__})") from error
        for transform in transforms:
            turn, history = transform.transform.rotation, self._links[transform.child_frame_id.lstrip("/")]
            quaternion = (turn.x, turn.y, turn.z, turn.w)
            if 0.9 < sum(value * value for value in quaternion) < 1.1:
                if static or (history and history[-1].stamp is None):
                    history.clear()
                stamp = None if static else wire.nanoseconds(transform.header)
                history.append(_Link(stamp, transform.header.frame_id.lstrip("/"), quaternion))

    def up(self, header: Any) -> np.ndarray:
        """The gravity frame's z in a cloud's frame, at the cloud's time."""
        stamp = wire.nanoseconds(header)
        from_cloud, from_gravity = (
            self._ancestors(frame, stamp) for frame in (header.frame_id.lstrip("/"), self._gravity)
        )
        for frame, rotation in from_cloud.items():
            if frame in from_gravity:
                return rotation.T @ from_gravity[frame][:, 2]
        raise CloudError(
            f"no transform from {header.frame_id!r} to the gravity frame {self._gravity!r} "
            f"within {TOLERANCE} s of the cloud's stamp. Publish one, or set up instead."
        )

    def _ancestors(self, frame: str, stamp: int) -> dict[str, np.ndarray]:
        """The rotation of `frame` in itself and in each frame above it."""

        def gap(link: _Link) -> float:
            return 0 if link.stamp is None else abs(link.stamp - stamp) * 1e-9

        found, rotation = {}, np.eye(3)
        while frame not in found:
            found[frame] = rotation
            link = min(reversed(self._links.get(frame, ())), key=gap, default=None)
            if link and gap(link) <= TOLERANCE:
                frame, rotation = link.parent, matrices(link.quaternion) @ rotation
        return found
