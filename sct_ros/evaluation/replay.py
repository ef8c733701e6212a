"""Scoring one input, a bag or an object set, into a folder of its own."""

import json
import time
from contextlib import ExitStack, closing
from pathlib import Path

from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import CloudError, FileError
from sct_ros.evaluation.object_metrics import ObjectScorer
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.evaluation.summary import SCANS_SHOWN, Summary
from sct_ros.evaluation.tables import OBJECT_COLUMNS, TRACK_COLUMNS, object_rows, table, track_rows
from sct_ros.evaluation.truth import TopicTruth, truth_source
from sct_ros.evaluation.views import History, view_of_frame
from sct_ros.geometry.coordinates import check_clusters
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.outputs import outputs
from sct_ros.io.playback import input_topic, recorded_scans
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.scan import Scan
from sct_ros.scene.pipeline import Pipeline
from sct_ros.scene.scene import Scene
from sct_ros.scene.threshold import thresholded
from sct_ros.scene.up import Z_UP
from sct_ros.settings import EvalSettings
from sct_ros.tracks import Frame

SUMMARY = "summary.json"
_REFUSALS_SHOWN = 3


def write_results(source: Path, folder: Path, settings: EvalSettings, progress: bool = False) -> None:
    """Write the results of one input into an empty folder, or raise `SctError`."""
    with closing(Pipeline(settings)) as pipeline:
        if source.suffix.lower() == ".npz":
            summary = _score_object_set(source, folder, pipeline.scene, settings)
        else:
            summary = _replay_bag(Bag(source), folder, pipeline, settings, progress)
    (folder / SUMMARY).write_text(json.dumps(summary.state()), encoding="utf-8")


def _score_object_set(path: Path, folder: Path, scene: Scene, settings: EvalSettings) -> Summary:
    """The objects of a set come from many scans, so each is judged alone."""
    objects = ObjectSet.load(path)
    recognizer = scene.recognizer
    architecture = recognizer.manifest.architecture
    if recognizer.needs_metres:
        check_clusters(objects.clusters)
    turns = Rotation.random(len(objects), 7).as_matrix() if settings.rotate else None
    clusters, truth = posed(objects, architecture, turns)
    results = thresholded(recognizer.recognize(clusters), clusters, scene.min_score)
    seen = observe(clusters, results, truth, architecture)

    summary = Summary()
    summary.add(path.name, objects.clusters, results, seen, Z_UP)
    if settings.rotate and recognizer.upright:
        summary.warn("an upright model is not told how --rotate has turned each object, so it is bound to fail")
    with table(folder / "objects.csv", OBJECT_COLUMNS) as writer:
        writer.writerows(object_rows(0, 0, map(str, range(len(objects))), results, seen))
    return summary


def _replay_bag(bag: Bag, folder: Path, pipeline: Pipeline, settings: EvalSettings, progress: bool) -> Summary:
    if settings.rotate:
        raise FileError(f"{bag.path}: --rotate turns the objects of an object set, not a bag")
    topic, _ = input_topic(bag, settings.topic)
    bar = tqdm(total=bag.counts.get(topic), unit="scan", disable=None if progress else True)
    with ExitStack() as files, bar:
        replay = _BagReplay(bag, folder, pipeline, settings, files)
        for scan in recorded_scans(bag, topic, pipeline.intake):
            replay.take(scan)
            bar.update(replay.inputs - bar.n)

    summary = replay.summary
    for warning in [*bag.warnings(), *replay.truth.warnings(), *replay.object_scorer.finish()]:
        summary.warn(warning)
    if not summary.counts["scans"]:
        reasons = " ".join(dict.fromkeys(summary.warnings[:1] + bag.warnings()))
        raise FileError(f"{bag.path}: no usable cloud on {topic}. {reasons}".strip())
    return summary


class _BagReplay:
    """Judges a bag's scans one by one, and records each frame in the result bag, the tables and the summary."""

    def __init__(self, bag: Bag, folder: Path, pipeline: Pipeline, settings: EvalSettings, files: ExitStack) -> None:
        self._pipeline = pipeline
        self._architecture = pipeline.scene.recognizer.manifest.architecture
        self._has_scene = settings.scene
        self._name = bag.path.name
        self._expected_inputs = bag.counts.get(input_topic(bag, settings.topic)[0]) or 30
        self.summary = Summary()
        self.truth = truth_source(bag, settings, self._architecture.labels)
        self.object_scorer = ObjectScorer(self.summary.objects, self._architecture.labels, settings.truth_range)
        self.inputs = 0  # how many have been taken, refused ones too
        self._recorded = 0  # when the last input was recorded, in nanoseconds
        self._last_of_frame: dict[str, int] = {}  # by frame id: the number of the last input, which ends a burst

        self._objects = files.enter_context(table(folder / "objects.csv", OBJECT_COLUMNS))
        if settings.scene:
            self._tracks = files.enter_context(table(folder / "tracks.csv", TRACK_COLUMNS))
        self._bag = files.enter_context(Writer(folder / "results", version=8, storage_plugin=StoragePlugin.MCAP))
        self._channels = [
            (output, self._bag.add_connection(f"/sct/{output.topic}", output.message_type, typestore=wire.ros2()))
            for output in outputs(settings)
            if output.recorded
        ]

    def take(self, scan: Scan | CloudError) -> None:
        if isinstance(scan, CloudError):
            self._refuse(scan)
            return
        started = time.perf_counter()
        (frame,) = self._pipeline.judge([scan])
        seconds = time.perf_counter() - started
        if isinstance(frame, Frame):
            self._record(frame, seconds)
        elif scan.assembled:
            self.summary.warn(f"a burst was not tracked: {frame}")
        else:
            self._refuse(frame)

    def _refuse(self, error: CloudError) -> None:
        self.inputs += 1
        self.summary.counts["refused"] += 1
        if self.summary.counts["refused"] <= _REFUSALS_SHOWN:
            self.summary.warn(f"refused: {error}")

    def _record(self, frame: Frame, seconds: float) -> None:
        scan = frame.scan
        if not scan.assembled:
            self._score(frame)
            self.summary.timed(seconds)
            self._recorded = scan.arrival
            self._last_of_frame[scan.frame_id] = self.inputs
            self.inputs += 1
        if frame.tracks is not None:
            self._tracks.writerows(track_rows(self._last_of_frame.get(scan.frame_id, 0), frame))
            self._score_objects(frame)
        if scan.whole or not self._has_scene:
            self._keep_view(frame)
        for warning in (*scan.warnings, *frame.warnings):
            self.summary.warn(warning)
        for output, connection in self._channels:
            if output.applies_to(frame):
                self._bag.write(connection, self._recorded, output.encode(frame))

    def _score(self, frame: Frame) -> None:
        clusters = frame.grouping.clusters
        seen = observe(clusters, frame.results, self.truth(frame.scan, frame.grouping), self._architecture)
        self.summary.counts["scans"] += 1
        self.summary.add(f"scan {self.inputs}", clusters, frame.results, seen, frame.up)
        self._objects.writerows(object_rows(self.inputs, frame.scan.stamp, frame.grouping.names(), frame.results, seen))

    def _score_objects(self, frame: Frame) -> None:
        if (boxes := self._true_boxes(frame)) is not None:
            self.object_scorer.add(frame, boxes)
        histories = self.summary.histories
        if not histories and frame.objects:
            histories.append(History.starting_at(self._name, frame))
        if histories:
            histories[0].add(frame)

    def _keep_view(self, frame: Frame) -> None:
        """Keep a few scans for the report, spread over the bag."""
        number = self._last_of_frame.get(frame.scan.frame_id, 0)
        shown = len(self.summary.scans)
        if len(frame.results) and shown < SCANS_SHOWN and number >= shown * self._expected_inputs / SCANS_SHOWN:
            self.summary.scans.append(view_of_frame(f"{self._name}, scan {number}", frame, self._true_boxes(frame)))

    def _true_boxes(self, frame: Frame) -> LabelledBoxes | None:
        return self.truth.topic.at(frame.scan) if isinstance(self.truth, TopicTruth) else None
