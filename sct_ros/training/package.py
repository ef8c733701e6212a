"""From trained weights to a bundle."""

from pathlib import Path

import msgspec
import numpy as np
import yaml
from torch import Tensor

from sct_ros.bundle.archive import FORMAT_VERSION, Bundle, Tensors
from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN, Architecture, Calibration, Manifest
from sct_ros.bundle.migration import upgrade_calibration
from sct_ros.datasets.objects import ObjectSet
from sct_ros.labels import BACKGROUND
from sct_ros.networks.export import load_weights, save_weights, to_onnx
from sct_ros.networks.model import build
from sct_ros.runtime.samples import STREET
from sct_ros.runtime.torch_backend import TorchBackend
from sct_ros.storage import convert, reading
from sct_ros.training.checkpoint import load_checkpoint
from sct_ros.training.recipe import Recipe, read_recipe


def manifest_of(recipe: Recipe, calibration: Calibration) -> Manifest:
    return Manifest(FORMAT_VERSION, recipe.name, recipe.licence, recipe.architecture, calibration)


def package(recipe: Recipe, state: dict[str, Tensor], calibration: Calibration) -> Bundle:
    model = build(recipe.architecture)
    model.load_state_dict(state)
    weights = save_weights(model)
    model.load_state_dict(load_weights(weights))
    backend, inputs = TorchBackend(model, "cpu"), _sample_inputs(recipe.architecture)
    graphs, reference = {}, Tensors()
    for name, network in model.items():
        graphs[name] = to_onnx(network, inputs[name])
        outputs = backend.run(name, inputs[name])
        for side, tensors in (("in", inputs[name]), ("out", outputs)):
            reference |= {f"{name}/{side}/{key}": value for key, value in tensors.items()}
        if "code" in outputs:
            inputs[PARTS] = {"points": inputs[MAIN]["points"][:8], "code": outputs["code"][:8]}
    text = yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(recipe)), sort_keys=False)
    return Bundle(manifest_of(recipe, calibration), graphs, weights, text, reference)


def package_checkpoint(path: Path) -> Bundle:
    """The bundle of a checkpoint's best weights so far."""
    state = load_checkpoint(path)
    with reading(path, "checkpoint"):
        recipe, best = read_recipe(state["recipe"], path), state["best"]
        weights, calibration = best["weights"], convert(upgrade_calibration(best["calibration"]), Calibration, path)
    return package(recipe, weights, calibration)


def _sample_inputs(architecture: Architecture) -> dict[str, Tensors]:
    """Simulated road users, so that a bundle passes on nothing of its training data."""
    street = ObjectSet.load(STREET)
    least, most = architecture.sizes[0], architecture.sizes[-1]
    rows = np.flatnonzero((street.label != BACKGROUND) & (street.clusters.counts > 30))[: np.clip(4096 // most, 8, 32)]
    canonical = architecture.canonicalize(street.clusters)
    return {SCREEN: canonical.inputs(rows, least), MAIN: canonical.inputs(rows, most, architecture.centres)}
