"""`sct view`."""

import logging
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sct_ros.cli.options import read_settings
from sct_ros.cli.predict import judge_file
from sct_ros.errors import CloudError, FileError, needs
from sct_ros.evaluation.frames import recorded_frames
from sct_ros.io.bags import Bag
from sct_ros.io.files import READERS
from sct_ros.io.true_boxes import BoxTopic
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import BagSettings

with needs("view"):
    from sct_ros.evaluation import viewer

_log = logging.getLogger("sct_ros")


def view(arguments: Namespace) -> int:
    if arguments.save is None:
        viewer.check_screen()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sct.rrd")
            _record(arguments, path)
            return viewer.show(path)
    if arguments.save.suffix.lower() != ".rrd":
        raise FileError("--save takes a name that ends in .rrd")
    if arguments.save.exists() and not arguments.overwrite:
        raise FileError(f"{arguments.save} exists. Give another name, or --overwrite.")
    count = _record(arguments, arguments.save)
    print(f"{arguments.save}: {count:,} scans")
    return 0


def _record(arguments: Namespace, path: Path) -> int:
    """Returns the number of scans."""
    settings = read_settings(arguments, BagSettings)
    are_files = all(source.suffix.lower() in READERS and not source.is_dir() for source in arguments.inputs)
    if not are_files and len(arguments.inputs) > 1:
        raise FileError("give one bag, or any number of point files")
    if are_files and settings.truth_topic:
        raise FileError("--truth-topic names a topic of a bag, which point files do not have")
    with closing(Pipeline(settings)) as pipeline:
        if are_files:
            steps = _steps_of_files(arguments.inputs, pipeline, arguments.columns)
        else:
            steps = _steps_of_bag(Bag(arguments.inputs[0]), pipeline, settings)
        return viewer.save(steps, pipeline.scene.labels, path)


def _steps_of_bag(bag: Bag, pipeline: Pipeline, settings: BagSettings) -> Iterator[viewer.Shown]:
    truth = BoxTopic(bag, settings.truth_topic) if settings.truth_topic else None
    for frame in recorded_frames(bag, pipeline, settings):
        yield viewer.Shown(frame, truth.at(frame.scan) if truth else None)


def _steps_of_files(paths: Sequence[Path], pipeline: Pipeline, columns: Sequence[str]) -> Iterator[viewer.Shown]:
    for path in paths:
        try:
            frame = judge_file(pipeline, path, columns)
        except CloudError as error:
            raise FileError(f"{path}: {error}") from error
        for warning in (*frame.scan.warnings, *frame.warnings):
            _log.warning("%s: %s", path, warning)
        yield viewer.Shown(frame, title=path.name)
