"""Training the scene's verifier, on what `lidar-open` sights in simulated scans."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sct_ros.labels import BACKGROUND, PEOPLE
from sct_ros.results import Results
from sct_ros.scene.detections import Detections
from sct_ros.scene.range_image import RangeImage
from sct_ros.scene.scene import Scene
from sct_ros.scene.verifier import FEATURES, Verifier, features, is_verifiable
from sct_ros.simulation.lidar import Returns
from sct_ros.simulation.world import World

_WIDTHS = (64, 32)
_BATCH = 256
_EPOCHS = 25
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.3
_LOG_ODDS_SCALE = 3.0  # the first feature is divided by this in training, to be as large as the others
_MISPLACED_SHARE = 0.1  # of the scans, whose sensor is put where it is not, as a scene may
_MISPLACED_SIGMA = 0.5  # metres


class Sightings(NamedTuple):
    features: np.ndarray  # (rows, FEATURES)
    is_true: np.ndarray  # (rows,) bool: whether a road user of its kind is there


def collect_sightings(scans: Iterable[tuple[World, Returns]], model: str = "lidar-open") -> Sightings:
    """All that a scene would ask its verifier about, with each scan taken alone."""
    rng = np.random.default_rng(0)
    asked: list[tuple[Detections, RangeImage]] = []

    def record(detections: Detections, image: RangeImage) -> Detections:
        asked.append((detections, image))
        return detections

    scene = Scene.load(model=model, segment=True, up=(0, 0, 1))
    scene.verifier = record
    described = []
    truths = []
    for world, returns in scans:
        scene.reset()
        scene(returns.points)
        while asked:
            detections, image = asked.pop()
            if rng.random() < _MISPLACED_SHARE:
                image = RangeImage.of(returns.points, rng.normal(image.sensor, _MISPLACED_SIGMA), image.axes[:, 2])
            rows = is_verifiable(detections)
            described.append(features(detections, image)[rows])
            truths.append(_is_true(detections.results, world, returns.origin)[rows])
    return Sightings(np.concatenate(described), np.concatenate(truths))


def _is_true(results: Results, world: World, origin: np.ndarray) -> np.ndarray:
    """(rows,): a person within 1 m, or a vehicle within 2 m or a third of its length, as seen from above."""
    labels = np.array(world.labels)
    boxes = world.boxes[labels != BACKGROUND]
    is_person = np.isin(labels[labels != BACKGROUND], PEOPLE)
    reach = np.where(is_person, 1, np.maximum(2, boxes[:, 3] / 3))
    gaps = np.linalg.norm((results.center + origin)[:, None, :2] - boxes[:, :2], axis=2)  # (rows, boxes)
    same_kind = np.isin(results.label, PEOPLE)[:, None] == is_person
    return (same_kind & (gaps <= reach)).any(1)


def fit_verifier(sightings: Sightings) -> Verifier:
    """It learns what to add to the model's log odds, so that their sum says whether a sighting is true."""
    torch.manual_seed(0)
    described = torch.from_numpy(sightings.features)
    truth = torch.from_numpy(sightings.is_true).float()
    scale = torch.ones(FEATURES)
    scale[0] = 1 / _LOG_ODDS_SCALE
    first, second = _WIDTHS
    layers = [nn.Linear(FEATURES, first), nn.Linear(first, second), nn.Linear(second, 1)]
    network = nn.Sequential(layers[0], nn.ReLU(), nn.Dropout(0.15), layers[1], nn.ReLU(), layers[2])

    steps = max(_EPOCHS * len(truth) // _BATCH, 200)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        rows = torch.randint(len(truth), (_BATCH,))
        log_odds = described[rows, 0] + network(described[rows] * scale)[:, 0]
        optimizer.zero_grad()
        functional.binary_cross_entropy_with_logits(log_odds, truth[rows]).backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        schedule.step()

    weights = [layer.weight.detach().numpy().T.copy() for layer in layers]
    weights[0] *= scale.numpy()[:, None]
    return Verifier(weights, [layer.bias.detach().numpy() for layer in layers])
