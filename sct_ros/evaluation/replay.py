"""Scoring one input, a bag or an object set, into a folder of its own."""

import csv
import json
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation
from tqdm import tqdm

from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import CloudError, FileError, SctError
from sct_ros.evaluation.metrics import Observed
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.evaluation.summary import SCANS_SHOWN, Summary
from sct_ros.evaluation.truth import FieldTruth, TopicTruth
from sct_ros.evaluation.views import view_of
from sct_ros.geometry.rotations import quaternions
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.outputs import builders
from sct_ros.labels import NO_TRUTH
from sct_ros.results import Results, Trust
from sct_ros.runtime.pipeline import Pipeline
from sct_ros.runtime.playback import clouds
from sct_ros.settings import EvalSettings

SUMMARY = "summary.json"
COLUMNS = "scan stamp id label score x y z length width height qx qy qz qw trust points truth heading_error".split()  # noqa: SIM905

Table = Callable[[int, int, list[str], Results, Observed], None]


def replay(source: Path, folder: Path, settings: EvalSettings, progress: bool = False) -> str:
    """Returns what went wrong, or nothing. The folder appears only once it is whole."""
    scratch = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        pipeline, summary = Pipeline(settings), Summary()
        try:
            with _table(scratch / "objects.csv") as table:
                if source.suffix.lower() == ".npz":
                    _object_set(source, pipeline, settings, summary, table)
                else:
                    _bag(Bag(source), scratch / "results", pipeline, settings, summary, table, progress)
        finally:
            pipeline.recognizer.close()
        (scratch / SUMMARY).write_text(json.dumps(summary.state()), encoding="utf-8")
        scratch.rename(folder)
    except (SctError, OSError) as error:
        return str(error)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return ""


def _object_set(path: Path, pipeline: Pipeline, settings: EvalSettings, summary: Summary, table: Table) -> None:
    objects, recognizer = ObjectSet.load(path), pipeline.recognizer
    architecture = recognizer.manifest.architecture
    turns = Rotation.random(len(objects), 7).as_matrix() if settings.rotate else None
    clusters, truth = posed(objects, architecture, turns)
    results = pipeline.doubted(clusters, recognizer.recognize(clusters))
    seen = observe(clusters, results, truth, architecture)
    summary.add(path.name, objects.clusters, results, seen)
    table(0, 0, list(map(str, range(len(objects)))), results, seen)
    if settings.rotate and recognizer.upright:
        summary.warn("an upright model is not told how --rotate has turned each object, so it is bound to fail")


def _bag(
    bag: Bag, out: Path, pipeline: Pipeline, settings: EvalSettings, summary: Summary, table: Table, progress: bool
) -> None:
    if settings.rotate:
        raise FileError(f"{bag.path}: --rotate turns the objects of an object set, not a bag")
    topic, architecture = bag.topic(wire.CLOUD, settings.topic, "--topic"), pipeline.recognizer.manifest.architecture
    field_truth = FieldTruth(settings.truth_field, settings.truth_labels or architecture.labels)
    boxes = settings.truth_topic and bag.topic(wire.DETECTIONS, settings.truth_topic, "--truth-topic")
    topic_truth = TopicTruth(bag.messages([boxes])) if boxes else None
    if not boxes and wire.DETECTIONS in bag.topics.values():
        summary.warn("the bag has detections, which are not taken for the truth unless --truth-topic names them")
    total = bag.counts.get(topic)
    with Writer(out, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        channels = [
            (writer.add_connection(f"/sct/{name}", kind, typestore=wire.ros2()), build)
            for name, (kind, build) in builders().items()
        ]
        messages = tqdm(
            clouds(bag, topic, pipeline.transforms), total=total, unit="scan", disable=None if progress else True
        )
        for index, (recorded, read) in enumerate(messages):
            started = time.perf_counter()
            try:
                scan, results = pipeline(read())
            except CloudError as error:
                summary.counts["refused"] += 1
                summary.warn(f"refused: {error}" if summary.counts["refused"] <= 3 else "")
                continue
            summary.timed(time.perf_counter() - started)
            summary.warn(scan.warning if not summary.counts["warned"] else "")
            summary.counts.update(scans=1, warned=bool(scan.warning))
            for channel, build in channels:
                writer.write(channel, recorded, build(scan, results))
            truth = (
                topic_truth(scan, recorded) if topic_truth else field_truth(scan, pipeline.reader.id_field(scan.cloud))
            )
            seen = observe(scan.clusters, results, truth, architecture)
            summary.add(f"scan {index}", scan.clusters, results, seen)
            table(index, wire.nanoseconds(scan.cloud.header), scan.names(), results, seen)
            if (
                len(scan.ids)
                and len(summary.scans) < SCANS_SHOWN
                and index >= len(summary.scans) * (total or 30) / SCANS_SHOWN
            ):
                summary.scans.append(view_of(f"{bag.path.name}, scan {index}", scan.clusters, results))

    for warning in bag.warnings():
        summary.warn(warning)
    if field_truth.strange:
        summary.warn("the truth field has values that name no class, so its numbering may differ: see --truth-labels")
    if topic_truth and topic_truth.unmatched:
        summary.warn(f"{topic_truth.unmatched} scans have no truth within 50 ms of their stamp, and are not scored")
    if not summary.counts["scans"]:
        raise FileError(
            f"{bag.path}: no usable cloud on {topic}. {' '.join(summary.warnings[:1] + bag.warnings())}".strip()
        )


@contextmanager
def _table(path: Path) -> Iterator[Table]:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)

        def write(scan: int, stamp: int, ids: list[str], results: Results, seen: Observed) -> None:
            numbers = (
                np.c_[results.score, results.center, results.size, quaternions(results.rotation)].round(4).tolist()
            )
            errors = np.where(np.isnan(seen.heading_error), None, seen.heading_error.round(1))  # type: ignore[call-overload]
            rows = zip(ids, seen.label, numbers, results.trust, seen.points, seen.truth, errors, strict=True)
            seconds = f"{stamp // 10**9}.{stamp % 10**9:09}"
            writer.writerows(
                [scan, seconds, name, _text(label), *values, Trust(trust).name.lower(), points, _text(truth), error]
                for name, label, values, trust, points, truth, error in rows
            )

        yield write


def _text(cell: Any) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell != NO_TRUTH and cell.lstrip()[:1] in "=+-@" else str(cell)
