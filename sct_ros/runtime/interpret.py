"""From the networks' outputs to calibrated classes, boxes and trust."""

from dataclasses import replace

import numpy as np

from sct_ros.bundle.manifest import Manifest
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import Canonical
from sct_ros.labels import BACKGROUND
from sct_ros.results import UNKNOWN_ID, Results, Trust
from sct_ros.runtime.stages import PoseOutputs

# What an orientation needs to be trusted at all: this probability for its axis and for its up, and errors under this.
TRUSTED_PROBABILITY = 0.8
TRUSTED_SIGMA = np.radians(15)


class Interpreter:
    """A model's calibration, applied step by step. Each step returns new `Results`."""

    def __init__(self, manifest: Manifest) -> None:
        self._labels = manifest.architecture.labels
        self._calibration = manifest.calibration
        self._has_parts = bool(manifest.architecture.parts)
        self._background = self._labels.index(BACKGROUND) if BACKGROUND in self._labels else None
        self._prior = np.array([self._calibration.prior.get(label, 0.0) for label in self._labels])

        limits = self._calibration.max_extent
        unlimited = (np.inf, np.inf)
        self._max_extent = np.array([limits.get(label, unlimited) for label in self._labels])  # (classes, 2)
        self._largest_extent = np.max([*limits.values()] or [unlimited], axis=0)  # (2,), of any road user

        # One entry for each class.
        fits = [self._calibration.of_pose(label) for label in self._labels]
        self._full_trust = np.array([fit.full_trust for fit in fits])
        self._spread_scale = np.array([fit.spread_scale for fit in fits])
        self._center_scale = np.array([fit.center_scale for fit in fits])
        self._has_box = ~np.isin(self._labels, [BACKGROUND, *self._calibration.unboxed])

    def candidates(self, canonical: Canonical) -> np.ndarray:
        """The rows that are worth a network's time: with enough points, and not too large for every class."""
        if self._background is None:
            return np.flatnonzero(canonical.judgeable)
        return np.flatnonzero(canonical.judgeable & (canonical.extent <= self._largest_extent).all(1))

    def passes_screen(self, logit: np.ndarray) -> np.ndarray:
        return logit >= self._calibration.screen_threshold

    def as_background(self, canonical: Canonical, screened: np.ndarray, logit: np.ndarray) -> Results:
        """Every cluster as background, or as unknown, in the box that encloses it in CAT's frame.

        The rows `screened` take their score from the screen's `logit`; the other classes share the rest evenly.
        """
        point_count = canonical.local.xyz.shape[1] if self._has_parts else None
        box = Box.from_bounds(canonical.origin, canonical.frame, canonical.low, canonical.high)
        results = replace(
            Results.blank(self._labels, len(canonical.local), point_count),
            rotation=box.rotation,
            center=box.center,
            size=box.size,
            center_sigma=0.05 + canonical.extent[:, 0] / 4,  # what was seen may be a part of something
        )
        if self._background is None:
            return results

        calibrated = self._calibration.screen_scale * logit + self._calibration.screen_shift
        score = canonical.judgeable.astype(float)
        score[screened] = 0.5 - 0.5 * np.tanh(calibrated / 2)
        rest = (canonical.judgeable - score) / max(1, len(self._labels) - 1)
        probabilities = np.repeat(rest[:, None], len(self._labels), axis=1)
        probabilities[:, self._background] = score
        class_id = np.where(canonical.judgeable, self._background, UNKNOWN_ID).astype(np.uint8)
        return replace(results, class_id=class_id, score=score, probabilities=probabilities)

    def classified(self, results: Results, logits: np.ndarray, extent: np.ndarray) -> Results:
        """With classes from (rows, classes) logits. A cluster's (rows, 2) `extent` rules out smaller classes."""
        logits = logits / self._calibration.temperature + self._prior
        too_large = (extent[:, None] > self._max_extent).any(2)
        logits[too_large] = -np.inf
        odds = np.exp(logits - logits.max(1, keepdims=True))
        probabilities = odds / odds.sum(1, keepdims=True)
        class_id = logits.argmax(1).astype(np.uint8)
        return replace(results, class_id=class_id, score=probabilities.max(1), probabilities=probabilities)

    def posed(self, results: Results, pose: PoseOutputs, canonical: Canonical, rows: np.ndarray) -> Results:
        """With the poses of the clusters `rows`.

        A road user gets its whole box, grown where need be to hold every point. Background, and a class that was
        never trained with boxes, keep to their points.
        """
        low, high = canonical.local.take(rows).in_frames(pose.rotation).bounds()
        center = (pose.center[:, None] @ pose.rotation)[:, 0]  # along the object's own axes
        whole = self._has_box[results.class_id, None]
        low = np.where(whole, np.minimum(low, center - pose.size / 2), low)
        high = np.where(whole, np.maximum(high, center + pose.size / 2), high)
        box = Box.from_bounds(canonical.origin[rows], canonical.frame[rows] @ pose.rotation, low, high)
        return replace(results, rotation=box.rotation, center=box.center, size=box.size)

    def rated(self, results: Results, pose: PoseOutputs) -> Results:
        """With the errors to expect of each learnt pose and box, and the trust that follows from them."""
        scale = self._spread_scale[results.class_id]
        heading_sigma = np.minimum(pose.heading_error * scale, np.pi)
        tilt_sigma = np.minimum(pose.tilt_error * scale, np.pi)
        center_sigma = np.minimum(pose.center_error * self._center_scale[results.class_id], np.pi)
        axis_probability = pose.heading_probability + pose.reverse_probability

        boxed = self._has_box[results.class_id]
        likely = np.minimum(axis_probability, pose.up_probability) >= TRUSTED_PROBABILITY
        precise = np.maximum(heading_sigma, tilt_sigma) <= TRUSTED_SIGMA
        level = np.where(pose.heading_probability >= self._full_trust[results.class_id], Trust.FULL, Trust.AXIS)
        return replace(
            results,
            trust=np.where(boxed & likely & precise, level, Trust.NONE).astype(np.uint8),
            flip_probability=np.where(boxed, pose.reverse_probability / axis_probability, results.flip_probability),
            up_probability=np.where(boxed, pose.up_probability, results.up_probability),
            heading_sigma=np.where(boxed, heading_sigma, results.heading_sigma),
            tilt_sigma=np.where(boxed, tilt_sigma, results.tilt_sigma),
            center_sigma=np.where(boxed, center_sigma, results.center_sigma),
        )
