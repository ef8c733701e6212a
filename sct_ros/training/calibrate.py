"""Fitting scores, the screen's threshold, expected errors and trust on validation data."""

from collections.abc import Collection, Mapping

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from sct_ros.bundle.manifest import Calibration, Manifest, PoseCalibration
from sct_ros.evaluation.metrics import NOT_VEHICLES
from sct_ros.evaluation.scoring import Truth
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import axis_angles
from sct_ros.labels import BACKGROUND
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.stages import PoseOutputs, run_main, run_screen
from sct_ros.training.data import ClassSummary
from sct_ros.training.finetune import kept_classes
from sct_ros.training.recipe import Tuning
from sct_ros.training.validation import ValidationSet

ENOUGH_BOXES = 100  # in validation, for a fit to be relied on


def calibrate(
    recognizer: Recognizer,
    sets: Collection[ValidationSet],
    tuning: Tuning,
    classes: Mapping[str, ClassSummary],
    parent: Manifest | None = None,
) -> Calibration:
    """The calibration of the recognizer's weights.

    Args:
        classes: what the training data holds of each class.
        parent: the manifest of the model that training started from, if any.
    """
    architecture = recognizer.manifest.architecture
    labels = architecture.labels
    clusters, truth = _joined(sets)
    rows = np.arange(len(clusters))
    canonical = architecture.canonicalize(clusters)
    outputs = run_main(recognizer.backend, architecture, canonical, rows)

    prior = np.array([tuning.prior.get(label, 0.0) for label in labels])
    temperature = _fit_temperature(outputs.logits, prior, np.array([labels.index(name) for name in truth.label]))
    calibration = Calibration(temperature=temperature, prior=tuning.prior)

    if BACKGROUND in labels:
        calibration = replace(calibration, max_extent=_max_extents(labels, classes, parent))
    if architecture.screen:
        logit = run_screen(recognizer.backend, architecture, canonical, rows).astype(float)
        named = (outputs.logits / temperature + prior).argmax(1) != labels.index(BACKGROUND)
        calibration = _with_screen(calibration, logit, truth.label != BACKGROUND, named, tuning.screen_loss)
    if outputs.pose:
        calibration = _with_box_sources(calibration, labels, classes, kept_classes(architecture, parent), truth)
        heading_error = axis_angles(canonical.frame @ outputs.pose.rotation, truth.rotation)[:, 0]
        calibration = _with_heading_fit(calibration, outputs.pose, heading_error, truth.label, tuning.flips)
        calibration = with_center_fit(calibration, recognizer, sets)
    return calibration


def _joined(sets: Collection[ValidationSet]) -> ValidationSet:
    """All sets as one, without their parts."""
    truths = [objects.truth for objects in sets]
    truth = Truth(
        label=np.concatenate([each.label for each in truths]),
        rotation=np.concatenate([each.rotation for each in truths]),
        center=np.concatenate([each.center for each in truths]),
        size=np.concatenate([each.size for each in truths]),
    )
    return ValidationSet(Clusters.join([objects.clusters for objects in sets]), truth)


def _fit_temperature(logits: np.ndarray, prior: np.ndarray, class_id: np.ndarray) -> float:
    """The one that makes the true classes likeliest."""

    def cross_entropy(temperature: float) -> float:
        return -log_softmax(logits / temperature + prior, axis=1)[np.arange(len(logits)), class_id].mean()

    return float(minimize_scalar(cross_entropy, bounds=(0.5, 4)).x)


def _max_extents(
    labels: tuple[str, ...], classes: Mapping[str, ClassSummary], parent: Manifest | None
) -> dict[str, tuple[float, float]]:
    """Each class's largest training object with a margin, and no less than the parent model allows."""
    inherited = parent.calibration.max_extent if parent else {}
    extents = {}
    for label in labels:
        if label != BACKGROUND:
            largest = classes[label].largest if label in classes else np.zeros(2)
            longest, second = np.maximum((1.2 * largest + 0.3).round(1), inherited.get(label, 0)).tolist()
            extents[label] = (longest, second)
    return extents


def _with_screen(
    calibration: Calibration, logit: np.ndarray, foreground: np.ndarray, named: np.ndarray, allowed_loss: float
) -> Calibration:
    """With a threshold that loses the share `allowed_loss` of the `foreground` that the main network has `named`."""
    recognised = foreground & named
    if not recognised.any():
        return calibration
    threshold = min(float(np.quantile(logit[recognised], allowed_loss)), 0.0)
    low = logit < threshold + 1  # the scores matter only where the screen has the last word
    sign = np.where(foreground[low], -1, 1)

    def regularised_log_loss(parameters: np.ndarray) -> float:
        scale, shift = parameters
        return np.logaddexp(0, sign * (scale * logit[low] + shift)).sum() + (scale - 1) ** 2 + shift**2

    scale, shift = minimize(regularised_log_loss, [1, 0]).x.tolist()
    return replace(calibration, screen_threshold=threshold, screen_scale=scale, screen_shift=shift)


def _with_box_sources(
    calibration: Calibration,
    labels: tuple[str, ...],
    classes: Mapping[str, ClassSummary],
    kept: Mapping[str, PoseCalibration],
    truth: Truth,
) -> Calibration:
    """With the classes that no box has ever trained, and those `kept` that have too few boxes for a new fit."""
    trained = {label for label, summary in classes.items() if summary.has_boxes}
    unboxed = tuple(label for label in labels if label not in {BACKGROUND, *trained, *kept})
    boxed_labels = truth.label[np.isfinite(truth.rotation).all((1, 2))]
    inherited = {label: fit for label, fit in kept.items() if (boxed_labels == label).sum() < ENOUGH_BOXES}
    return replace(calibration, unboxed=unboxed, inherited=inherited)


def _takes_new_fit(calibration: Calibration, label: np.ndarray) -> np.ndarray:
    """Which objects are of a class whose poses are calibrated here."""
    return ~np.isin(label, [BACKGROUND, *calibration.unboxed, *calibration.inherited])


def _with_heading_fit(
    calibration: Calibration, pose: PoseOutputs, error: np.ndarray, label: np.ndarray, allowed_flips: float
) -> Calibration:
    """With `full_trust` and `spread_scale`, from each heading's `error` in degrees, which is NaN where not known.

    Vehicles alone count if there are any: the labelled headings of people are loose.
    """
    known = np.isfinite(error) & _takes_new_fit(calibration, label)
    vehicles = known & ~np.isin(label, NOT_VEHICLES)
    used = vehicles if vehicles.any() else known
    if not used.any():
        return calibration
    axis_error = np.radians(np.minimum(error, 180 - error))
    scale = np.percentile((axis_error / pose.heading_error)[used], 68.3)  # one standard deviation
    full_trust = _full_trust(pose.heading_probability[used], error[used] > 90, allowed_flips)
    return replace(calibration, full_trust=full_trust, spread_scale=float(scale))


def _full_trust(probability: np.ndarray, flipped: np.ndarray, allowed: float) -> float:
    """The lowest probability above which the share of flipped headings is `allowed`; over 1 if there is none."""
    order = np.argsort(-probability, kind="stable")
    flips = np.cumsum(flipped[order]) + 1  # one more, so that few objects prove nothing
    rate = flips / np.arange(1, len(order) + 1)
    last_of_ties = np.diff(probability[order], append=-1) < 0
    acceptable = probability[order][(rate <= allowed) & last_of_ties]
    return max(0.8, float(acceptable[-1])) if len(acceptable) else 2.0


def with_center_fit(calibration: Calibration, recognizer: Recognizer, sets: Collection[ValidationSet]) -> Calibration:
    """With the `center_scale` at which the centres' errors along each axis, over their sigmas, have a variance of 1.

    The errors are those of the final boxes, which the rest of `calibration` decides. Sets with enough boxes count
    alike: a large one of clean crops would otherwise hide the errors on a segmenter's clusters.
    """
    unscaled = replace(recognizer.manifest, calibration=replace(calibration, center_scale=1.0))
    recognizer = Recognizer(unscaled, recognizer.backend)
    variances = []
    weights = []
    for clusters, truth in sets:
        results = recognizer.recognize(clusters)
        known = np.isfinite(truth.center).all(1) & _takes_new_fit(calibration, truth.label)
        used = known & results.is_road_user & _takes_new_fit(calibration, results.label)
        if used.any():
            normalised = (results.center - truth.center)[used] / results.center_sigma[used, None]
            variances.append(np.mean(normalised**2))
            weights.append(min(used.sum(), ENOUGH_BOXES))
    if not variances:
        return calibration
    return replace(calibration, center_scale=float(np.sqrt(np.average(variances, weights=weights))))
