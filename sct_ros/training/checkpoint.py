"""Checkpoints: tensors and plain data, read without unrestricted unpickling."""

import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from sct_ros.bundle.manifest import Calibration
from sct_ros.bundle.migration import upgrade_architecture, upgrade_calibration
from sct_ros.networks.migration import upgrade_weights
from sct_ros.storage import atomic, check_version, convert, reading
from sct_ros.training.recipe import Recipe

FORMAT_VERSION = 3


class Best(NamedTuple):
    """The averaged weights that have done best in validation."""

    step: int
    merit: float
    weights: dict[str, Tensor]
    calibration: Calibration


class Checkpoint(NamedTuple):
    recipe: Recipe
    inputs: dict[str, str]  # a hash of each object set and of the `start_from` weights; formats 1 and 2 have none
    step: int
    states: list[dict[str, Any]]  # see `Trainer.states`
    best: Best


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write the file whole, or leave what was there and raise `OSError`."""
    stored = checkpoint._asdict() | {
        "format_version": FORMAT_VERSION,
        "recipe": msgspec.to_builtins(checkpoint.recipe),
        "best": checkpoint.best._asdict() | {"calibration": msgspec.to_builtins(checkpoint.best.calibration)},
    }
    content = io.BytesIO()
    torch.save(stored, content)  # not straight to the file: PyTorch hides the cause of a failed write
    with atomic(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def load_checkpoint(path: Path) -> Checkpoint:
    """A checkpoint of this or an earlier format."""
    with reading(path, "checkpoint"):
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():  # PyTorch itself ignores the checksums
                raise ValueError(f"{damaged} is damaged")
        stored = torch.load(path, map_location="cpu", weights_only=True)
        check_version(path, stored["format_version"], FORMAT_VERSION)
        model, average, *optimizers = stored["states"]
        best = stored["best"]
        calibration = convert(upgrade_calibration(best["calibration"]), Calibration, path)
        return Checkpoint(
            recipe=convert(upgrade_architecture(stored["recipe"]), Recipe, path),
            inputs=stored.get("inputs", {}),
            step=stored["step"],
            states=[upgrade_weights(model), upgrade_weights(average), *optimizers],
            best=Best(best["step"], best["merit"], upgrade_weights(best["weights"]), calibration),
        )
