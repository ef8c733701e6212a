"""From the networks' outputs to calibrated classes, boxes and trust."""

import math
from typing import Annotated

import numpy as np

from sct_ros.bundle.manifest import Manifest
from sct_ros.compiled import Floats, Floats2D, Integers, Layout, Record, kernel, record_type, subroutine
from sct_ros.geometry.boxes import bounds_along, store_box
from sct_ros.geometry.cat import ANY_EXTENT, Canonical, CatFrames
from sct_ros.geometry.vectors import along, axes_of, composed, greatest, least, minus, plus, scaled, vector
from sct_ros.labels import BACKGROUND
from sct_ros.results import AXIS_TRUST, FULL_TRUST, ResultRecords, Results, forget_pose
from sct_ros.runtime.stages import MainOutputs, PoseRecords

# What an orientation needs to be trusted at all: this probability for its axis and for its up, and errors under this.
TRUSTED_PROBABILITY = 0.8
TRUSTED_SIGMA = math.radians(15)

# One class's share of the manifest's `Calibration`, which explains the fields.
_CLASS = record_type(
    prior=float, max_extent=(float, 2), full_trust=float, spread_scale=float, center_scale=float, has_box=bool
)
_Classes = Annotated[np.ndarray, Layout(_CLASS)]


class Interpreter:
    """A model's calibration, applied to what its graphs give."""

    def __init__(self, manifest: Manifest) -> None:
        self._labels = manifest.architecture.labels
        self._calibration = calibration = manifest.calibration
        self._has_parts = bool(manifest.architecture.parts)

        self._classes = np.zeros(len(self._labels), _CLASS)
        for label, entry in zip(self._labels, self._classes, strict=True):
            fit = calibration.of_pose(label)
            entry.prior = calibration.prior.get(label, 0.0)
            entry.max_extent = calibration.max_extent.get(label, ANY_EXTENT)
            entry.full_trust = fit.full_trust
            entry.spread_scale = fit.spread_scale
            entry.center_scale = fit.center_scale
            entry.has_box = label != BACKGROUND and label not in calibration.unboxed

        # (2,), metres: what passes this is background, and worth no network's time.
        self.largest_extent = ANY_EXTENT
        if BACKGROUND in self._labels and calibration.max_extent:
            self.largest_extent = np.max([*calibration.max_extent.values()], axis=0)

    def passes_screen(self, logit: np.ndarray) -> np.ndarray:
        return logit >= self._calibration.screen_threshold

    def as_background(self, canonical: Canonical, screened: np.ndarray, logit: np.ndarray) -> Results:
        """Every cluster as background, or as unknown, in the box that encloses it in CAT's frame.

        The rows `screened` take their score from the screen's `logit`; the other classes share the rest evenly.
        """
        point_count = len(canonical.order) if self._has_parts else None
        results = Results.blank(self._labels, len(canonical.records), point_count)
        log_odds = np.full(len(results), -np.inf)  # of anything but background
        log_odds[screened] = self._calibration.screen_scale * logit + self._calibration.screen_shift
        _as_background(results.records, results.probabilities, results.background_id, canonical.records, log_odds)
        return results

    def apply(self, results: Results, canonical: Canonical, rows: np.ndarray, outputs: MainOutputs) -> None:
        """Give the `results` of the clusters `rows`, in place, the classes and poses that the main graph has found."""
        logits = outputs.logits / self._calibration.temperature
        _classify(results.records, results.probabilities, canonical.records, rows, logits, self._classes)
        if outputs.pose:
            xyz = canonical.clusters.xyz
            _place(results.records, xyz, canonical.records, rows, outputs.pose.records, self._classes)


@kernel
def _as_background(
    results: ResultRecords, probabilities: Floats2D, background_id: int, frames: CatFrames, log_odds: Floats
) -> None:
    classes = probabilities.shape[1]
    for row in range(len(results)):
        result = results[row]
        cat = frames[row]
        store_box(result, vector(cat.origin), axes_of(cat.frame), vector(cat.low), vector(cat.high))
        forget_pose(result)
        if cat.judgeable and background_id >= 0:
            result.class_id = background_id
            result.score = 0.5 - 0.5 * math.tanh(log_odds[row] / 2)
            probabilities[row].fill((1 - result.score) / max(1, classes - 1))
            probabilities[row, background_id] = result.score


@kernel
def _classify(
    results: ResultRecords,
    probabilities: Floats2D,
    frames: CatFrames,
    rows: Integers,
    logits: Floats2D,
    classes: _Classes,
) -> None:
    """The softmax of (rows, classes) logits. A cluster's extent rules out the classes that are smaller."""
    for place, row in enumerate(rows):
        extent = frames[row].extent
        own = probabilities[row]
        best = 0
        for class_id, entry in enumerate(classes):
            too_large = extent[0] > entry.max_extent[0] or extent[1] > entry.max_extent[1]
            own[class_id] = -math.inf if too_large else logits[place, class_id] + entry.prior
            if own[class_id] > own[best]:
                best = class_id
        highest = own[best]
        total = 0.0
        for class_id in range(len(own)):
            own[class_id] = math.exp(own[class_id] - highest)
            total += own[class_id]
        for class_id in range(len(own)):
            own[class_id] /= total
        results[row].class_id = best
        results[row].score = own[best]


@kernel
def _place(
    results: ResultRecords, xyz: Floats2D, frames: CatFrames, rows: Integers, poses: PoseRecords, classes: _Classes
) -> None:
    """A road user gets its whole box, grown where need be to hold every point.

    Background, and a class that was never trained with boxes, keep to their points.
    """
    for place, row in enumerate(rows):
        result = results[row]
        cat = frames[row]
        pose = poses[place]
        entry = classes[result.class_id]
        axes = composed(axes_of(cat.frame), axes_of(pose.rotation))
        low, high = bounds_along(xyz, cat.start, cat.count, vector(cat.origin), axes)
        if entry.has_box:
            center = along(axes_of(pose.rotation), vector(pose.center))
            half_size = scaled(vector(pose.size), 0.5)
            low = least(low, minus(center, half_size))
            high = greatest(high, plus(center, half_size))
            _rate(result, pose, entry)
        store_box(result, vector(cat.origin), axes, low, high)


@subroutine
def _rate(result: Record, pose: Record, entry: Record) -> None:
    """Fill in the errors to expect of a learnt pose and box, and the trust that follows from them."""
    axis_probability = pose.heading_probability + pose.reverse_probability
    result.heading_sigma = min(pose.heading_error * entry.spread_scale, math.pi)
    result.tilt_sigma = min(pose.tilt_error * entry.spread_scale, math.pi)
    result.center_sigma = min(pose.center_error * entry.center_scale, math.pi)
    result.flip_probability = pose.reverse_probability / axis_probability
    result.up_probability = pose.up_probability
    likely = min(axis_probability, pose.up_probability) >= TRUSTED_PROBABILITY
    precise = max(result.heading_sigma, result.tilt_sigma) <= TRUSTED_SIGMA
    if likely and precise:
        result.trust = FULL_TRUST if pose.heading_probability >= entry.full_trust else AXIS_TRUST
