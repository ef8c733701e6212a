"""`sct view`: frames in 3D over time, as a recording for the Rerun viewer."""

import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rerun as rr  # type: ignore[import-not-found]
import rerun.blueprint as layout  # type: ignore[import-not-found]

from sct_ros.errors import SctError
from sct_ros.evaluation.frames import near_origin
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import level_frame, quaternions
from sct_ros.io.markers import colour
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.results import Trust
from sct_ros.storage import atomic
from sct_ros.tracks import Frame

# Points that belong to no road user. The model's own class ids are below these.
_CLUSTER = 300
_UNCLUSTERED = 301
_GREYS = {_CLUSTER: ("other cluster", (170, 174, 180)), _UNCLUSTERED: ("ground or no cluster", (75, 79, 86))}
_TRUTH_COLOUR = (255, 255, 255)

_TRAIL = 50  # scans for which the path of a track is drawn
_ARROW = 1.0  # metres by which a heading sticks out of its box
_LINE = rr.Radius.ui_points(1.0)


class Shown(NamedTuple):
    """One step of the recording."""

    frame: Frame
    truth: LabelledBoxes | None = None
    title: str = ""  # the name of a file; it has nothing to do with the step before


def save(steps: Iterable[Shown], labels: tuple[str, ...], path: Path) -> int:
    """Write an .rrd file, whole or not at all, and return the number of steps. `labels` are the model's classes."""
    _turn_off_analytics()
    count = 0
    with atomic(path) as scratch:
        recording = rr.RecordingStream("sct_ros")
        view = layout.Spatial3DView(origin="/", name="scene", background=(18, 20, 24), line_grid=False)
        recording.save(scratch, default_blueprint=layout.Blueprint(view))
        try:
            classes = [(index, label, colour(index)) for index, label in enumerate(labels)]
            classes += [(index, label, grey) for index, (label, grey) in _GREYS.items()]
            recording.log("/", rr.AnnotationContext(classes), rr.ViewCoordinates.RIGHT_HAND_Z_UP, static=True)
            sensors: dict[str, _Sensor] = {}
            for count, step in enumerate(steps, 1):
                scan = step.frame.scan
                recording.set_time("scan", sequence=count - 1)
                if not step.title:
                    recording.set_time("recorded", timestamp=np.datetime64(scan.arrival, "ns"))
                if step.title or scan.frame_id not in sensors:
                    sensors[scan.frame_id] = _Sensor(recording, scan.frame_id.strip("/") or "cloud")
                sensors[scan.frame_id].log(step)
            recording.flush()
        finally:
            recording.disconnect()
    return count


def check_screen() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise SctError(
            "there is no screen. Give --save FILE.rrd, and open that with `rerun FILE.rrd` where there is one."
        )


def show(path: Path) -> int:
    """Open a recording in the viewer, which listens on loopback only. Returns its exit code once it is closed."""
    _turn_off_analytics()
    options = ["--bind", "127.0.0.1", "--port", "auto", "--hide-welcome-screen"]  # that screen downloads examples
    return subprocess.call([sys.executable, "-m", "rerun_cli", *options, str(path)])


def _turn_off_analytics() -> None:
    """For this process and its children. Rerun's only other switch would change the user's own settings."""
    os.environ["CI"] = "1"
    os.environ.pop("FORCE_RERUN_ANALYTICS", None)


class _Sensor:
    """Logs the frames of one frame id, levelled and about the sensor, so that the view travels with the vehicle."""

    def __init__(self, recording: rr.RecordingStream, name: str) -> None:
        self._recording = recording
        self._name = name
        self._origin: np.ndarray | None = None  # (3,), in the cloud's frame
        self._paths: dict[int, list[np.ndarray]] = {}  # by track: its last centres, in the fixed frame if there is one
        self._relative = True  # whether those are in the cloud's frame

    def log(self, step: Shown) -> None:
        frame = step.frame
        if self._origin is None and len(frame.scan.points):
            self._origin = near_origin(frame.scan)
        self._recording.log([self._name], rr.Transform3D(mat3x3=level_frame(frame.up).T))
        points = self._moved(frame.scan.points)
        self._log("points", rr.Points3D(points, class_ids=_point_classes(frame), show_labels=False, radii=_LINE))
        self._log_objects(frame)
        if frame.tracks is not None:
            self._log_motion(frame)
        if step.truth is None:
            self._log("truth", rr.Clear(recursive=False))
        else:
            truth = step.truth.objects()
            names = [f"{label} {track}".strip() for _, label, track in truth.rows()]
            self._log("truth", self._boxes(truth.box, names, colors=_TRUTH_COLOUR, show_labels=False))
        if step.title:
            self._log("file", rr.Points3D([[0, 0, 0]], labels=[step.title], colors=_TRUTH_COLOUR))

    def _log_objects(self, frame: Frame) -> None:
        """The tracked objects; without a scene, the clusters that are road users."""
        if frame.tracks is None:
            results = frame.results.take(np.flatnonzero(frame.results.is_road_user))
            names = results.label.tolist()
        else:
            results = frame.tracks.results
            names = [f"{item.label} #{item.track}" for item in frame.objects]
        self._log("objects", self._boxes(results.boxes, names, class_ids=results.class_id, show_labels=True))

        # A heading whose front and back are in doubt gets an arrow each way.
        one_way = np.flatnonzero(results.trust != Trust.NONE)
        other_way = np.flatnonzero(results.trust == Trust.AXIS)
        ahead = results.rotation[:, :, 0] * (results.size[:, :1] / 2 + _ARROW)
        rows = np.concatenate([one_way, other_way])
        vectors = np.concatenate([ahead[one_way], -ahead[other_way]])
        origins = self._moved(results.center[rows])
        arrows = rr.Arrows3D(vectors=vectors, origins=origins, class_ids=results.class_id[rows], show_labels=False)
        self._log("headings", arrows)

    def _log_motion(self, frame: Frame) -> None:
        """Each velocity as the way that the object makes in a second, and the path that it has come."""
        assert frame.tracks is not None
        results = frame.tracks.results
        speeds = [f"{speed:.1f} m/s" for speed in np.linalg.norm(frame.tracks.velocity, axis=1)]
        origins = self._moved(results.center)
        arrows = rr.Arrows3D(
            vectors=frame.tracks.velocity, origins=origins, labels=speeds, show_labels=False, colors=(255, 214, 10)
        )
        self._log("velocities", arrows)

        pose = np.eye(4) if frame.scan.pose is None else frame.scan.pose
        earlier = self._paths if self._relative == (frame.scan.pose is None) else {}
        self._relative = frame.scan.pose is None
        self._paths = {
            item.track: [*earlier.get(item.track, [])[-_TRAIL:], pose[:3, :3] @ item.center + pose[:3, 3]]
            for item in frame.objects
        }
        strips = [self._moved((np.array(path) - pose[:3, 3]) @ pose[:3, :3]) for path in self._paths.values()]
        self._log("tracks", rr.LineStrips3D(strips, class_ids=results.class_id, show_labels=False, radii=_LINE))

    def _boxes(self, box: Box, names: list[str], **style: object) -> rr.Boxes3D:
        turns = quaternions(box.rotation)
        centers = self._moved(box.center)
        return rr.Boxes3D(centers=centers, sizes=box.size, quaternions=turns, labels=names, radii=_LINE, **style)  # type: ignore[arg-type]

    def _moved(self, points: np.ndarray) -> np.ndarray:
        return points if self._origin is None else points - self._origin

    def _log(self, entity: str, content: rr.AsComponents) -> None:
        self._recording.log([self._name, entity], content)


def _point_classes(frame: Frame) -> np.ndarray:
    """(n,) uint16, for the scan's points."""
    classes = np.where(frame.results.is_road_user, frame.results.class_id.astype(np.uint16), np.uint16(_CLUSTER))
    return frame.grouping.scattered(frame.grouping.clusters.spread(classes), _UNCLUSTERED)
