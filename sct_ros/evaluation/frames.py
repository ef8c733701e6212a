"""A bag's frames, for commands that show or export them."""

import logging
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from sct_ros.errors import CloudError, FileError
from sct_ros.io.bags import Bag
from sct_ros.io.playback import input_topic, recorded_scans
from sct_ros.scan import Scan
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import BagSettings
from sct_ros.tracks import Frame

_MAP_COORDINATES = 300.0  # metres from the origin

_log = logging.getLogger("sct_ros")


def recorded_frames(bag: Bag, pipeline: Pipeline, settings: BagSettings) -> Iterator[Frame]:
    """A frame for each scan. With a scene, a burst of one-cluster messages gives one. Warnings are logged at the end.

    Raises:
        FileError: no cloud could be used.
    """
    topic, _ = input_topic(bag, settings.topic)
    scans = recorded_scans(bag, topic, pipeline.intake)
    warnings: dict[str, None] = {}  # in order, and each once
    refused = 0
    first_refusal = ""
    used = 0
    for scan in tqdm(scans, total=bag.counts[topic], unit="scan", disable=None):
        if settings.scene and not isinstance(scan, CloudError) and not scan.whole:
            continue
        (frame,) = [scan] if isinstance(scan, CloudError) else pipeline.judge([scan])
        if isinstance(frame, CloudError):
            refused += 1
            first_refusal = first_refusal or str(frame)
            continue
        used += 1
        warnings |= dict.fromkeys([*frame.scan.warnings, *frame.warnings])
        yield frame

    if not used:
        raise FileError(" ".join([f"{bag.path}: no usable cloud on {topic}.", first_refusal, *bag.warnings()]).strip())
    if refused:
        _log.warning("%s: %d clouds were refused: %s", bag.path, refused, first_refusal)
    for warning in [*bag.warnings(), *warnings][:20]:
        _log.warning("%s: %s", bag.path, warning)


def near_origin(scan: Scan) -> np.ndarray:
    """(3,): the frame's origin, or for a scan in map coordinates its middle. Other tools keep points in float32."""
    middle = np.median(scan.points, axis=0).astype(float)
    return middle if np.linalg.norm(middle) > _MAP_COORDINATES else np.zeros(3)
