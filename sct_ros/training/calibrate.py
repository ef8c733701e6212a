"""Fitting scores, the screen's threshold and the trust levels on validation data."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from sct_ros.bundle.manifest import Calibration
from sct_ros.evaluation.metrics import NOT_VEHICLES
from sct_ros.evaluation.scoring import Truth
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import axis_angles
from sct_ros.labels import BACKGROUND
from sct_ros.runtime import stages
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.training.recipe import Tuning


def calibrate(
    recognizer: Recognizer, sets: Sequence[tuple[Clusters, Truth]], tuning: Tuning, largest: Mapping[str, np.ndarray]
) -> Calibration:
    """`largest` holds the diagonals of the largest training object of each class."""
    architecture, labels = recognizer.manifest.architecture, recognizer.labels
    clusters = Clusters.join([clusters for clusters, _ in sets])
    names, rotation = np.concatenate([t.label for _, t in sets]), np.concatenate([t.rotation for _, t in sets])
    truth, rows = np.array([labels.index(name) for name in names]), np.arange(len(names))
    canonical = architecture.canonicalize(clusters)
    outputs = stages.main(recognizer.backend, architecture, canonical, rows)

    prior = np.array([tuning.prior.get(label, 0.0) for label in labels])
    fit = minimize_scalar(
        lambda temperature: -log_softmax(outputs["logits"] / temperature + prior, axis=1)[rows, truth].mean(),
        bounds=(0.5, 4),
    )
    calibration = Calibration(temperature=float(fit.x), prior=tuning.prior)

    posed = np.isfinite(rotation).all((1, 2)) & (names != BACKGROUND)
    vehicles = posed & ~np.isin(names, NOT_VEHICLES)
    posed = vehicles if vehicles.any() else posed
    if architecture.oriented and posed.any():
        error = axis_angles(canonical.frame @ outputs["rotation"], rotation)[posed, 0]
        ahead, spread = outputs["confidence"][posed, 0], outputs["confidence"][posed, 3]
        scale = np.percentile(np.radians(np.minimum(error, 180 - error)) / spread, 68.3)  # one standard deviation
        calibration = replace(
            calibration, full_trust=_full_trust(ahead, error > 90, tuning.flips), spread_scale=float(scale)
        )

    if BACKGROUND in labels:
        limits = {label: (1.2 * largest.get(label, np.zeros(2)) + 0.3).round(1).tolist() for label in labels}
        extents = {label: (length, width) for label, (length, width) in limits.items() if label != BACKGROUND}
        calibration = replace(calibration, max_extent=extents)
    if architecture.screen:
        said = (outputs["logits"] / fit.x + prior).argmax(1)
        logit = stages.screen(recognizer.backend, architecture, canonical, rows).astype(float)
        calibration = _screen(calibration, logit, names != BACKGROUND, said != labels.index(BACKGROUND), tuning)
    return calibration


def _full_trust(chance: np.ndarray, flipped: np.ndarray, allowed: float) -> float:
    """The lowest probability above which few enough headings are flipped; over 1 if there is none."""
    order = np.argsort(-chance, kind="stable")
    rate = (np.cumsum(flipped[order]) + 1) / np.arange(1, len(order) + 1)  # one more, so that few objects prove nothing
    good = (rate <= allowed) & (np.diff(chance[order], append=-1) < 0)
    return max(0.8, float(chance[order][good][-1])) if good.any() else 2.0


def _screen(
    calibration: Calibration, logit: np.ndarray, real: np.ndarray, named: np.ndarray, tuning: Tuning
) -> Calibration:
    if not (real & named).any():
        return calibration
    threshold = min(float(np.quantile(logit[real & named], tuning.screen_loss)), 0.0)
    low = logit < threshold + 1  # the scores matter only where the screen has the last word
    sign = np.where(real[low], -1, 1)
    fit = minimize(
        lambda p: np.logaddexp(0, sign * (p[0] * logit[low] + p[1])).sum() + (p[0] - 1) ** 2 + p[1] ** 2, [1, 0]
    )
    return replace(calibration, screen_threshold=threshold, screen_scale=float(fit.x[0]), screen_shift=float(fit.x[1]))
