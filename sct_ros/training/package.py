"""From trained weights to a bundle."""

from pathlib import Path

import msgspec
import numpy as np
import yaml
from torch import Tensor

from sct_ros.bundle.archive import FORMAT_VERSION, Bundle, Tensors
from sct_ros.bundle.manifest import MAIN, PARTS, SCREEN, Architecture, Calibration, Manifest
from sct_ros.datasets.objects import ObjectSet
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.labels import BACKGROUND
from sct_ros.networks.export import load_weights, save_weights, to_onnx
from sct_ros.networks.model import build
from sct_ros.runtime.samples import STREET
from sct_ros.runtime.torch_backend import TorchBackend
from sct_ros.training.checkpoint import load_checkpoint
from sct_ros.training.recipe import Recipe

_ROOF_SENSOR = Viewpoint(sensor=np.zeros(3), ground=np.array([[0, 0, -1.73]]))  # as it saw the sample street


def manifest_of(recipe: Recipe, calibration: Calibration) -> Manifest:
    return Manifest(FORMAT_VERSION, recipe.name, recipe.licence, recipe.architecture, calibration)


def package(recipe: Recipe, state: dict[str, Tensor], calibration: Calibration) -> Bundle:
    """The bundle of a model's state dict, with its ONNX graphs and their reference outputs."""
    model = build(recipe.architecture)
    model.load_state_dict(state)
    weights = save_weights(model)
    model.load_state_dict(load_weights(weights))  # as they were rounded for the bundle

    backend = TorchBackend(model, "cpu")
    inputs = _reference_inputs(recipe.architecture)
    graphs = {}
    reference: Tensors = {}
    for name, network in model.items():
        graphs[name] = to_onnx(network, inputs[name])
        outputs = backend.run(name, inputs[name])
        reference |= {f"{name}/in/{key}": value for key, value in inputs[name].items()}
        reference |= {f"{name}/out/{key}": value for key, value in outputs.items()}
        if "code" in outputs:
            inputs[PARTS] = {"points": inputs[MAIN]["points"][:8], "code": outputs["code"][:8]}
    recipe_text = yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(recipe)), sort_keys=False)
    return Bundle(manifest_of(recipe, calibration), graphs, weights, recipe_text, reference)


def package_checkpoint(path: Path) -> Bundle:
    """The bundle of a checkpoint's best weights so far."""
    checkpoint = load_checkpoint(path)
    return package(checkpoint.recipe, checkpoint.best.weights, checkpoint.best.calibration)


def _reference_inputs(architecture: Architecture) -> dict[str, Tensors]:
    """By graph. They are simulated road users, so that a bundle passes on nothing of its training data."""
    street = ObjectSet.load(STREET)
    smallest = architecture.sizes[0]
    largest = architecture.sizes[-1]
    count = np.clip(4096 // largest, 8, 32)
    rows = np.flatnonzero((street.label != BACKGROUND) & (street.clusters.counts > 30))[:count]
    canonical = architecture.canonicalize(street.clusters, viewpoint=_ROOF_SENSOR)
    return {SCREEN: canonical.inputs(rows, smallest), MAIN: canonical.inputs(rows, largest, architecture.centres)}
