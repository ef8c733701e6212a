"""The training loop: steps, validation, checkpoints and the bundle."""

import hashlib
import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TextIO

import msgspec
from torch import Tensor

from sct_ros.bundle.archive import SUFFIX, Bundle
from sct_ros.bundle.manifest import Calibration
from sct_ros.errors import FileError, SctError
from sct_ros.networks.model import build
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.torch_backend import TorchBackend
from sct_ros.storage import locked
from sct_ros.training.batches import Batches
from sct_ros.training.calibrate import calibrate
from sct_ros.training.checkpoint import Best, Checkpoint, load_checkpoint, save_checkpoint
from sct_ros.training.data import fingerprint, load_sets, summarise_classes
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.finetune import with_parent_boxes
from sct_ros.training.package import manifest_of, package
from sct_ros.training.progress import Progress
from sct_ros.training.recipe import Recipe
from sct_ros.training.trainer import Trainer
from sct_ros.training.validation import Figures, merit, score, validation_sets

CHECKPOINT = "checkpoint.pt"

_WEIGHTS_DEPEND_ON = ("architecture", "train", "validate", "start_from", "augmentation", "schedule")  # of a recipe
_START_ANEW = "To train anew, give another --out, or delete that file."

_log = logging.getLogger("sct_ros")


class OutOfTimeError(SctError):
    """A run has stopped at its deadline, with a checkpoint from which it can go on."""


def train(recipe: Recipe, data: Path, out: Path, stream: TextIO | None = None, deadline: float | None = None) -> Path:
    """Train a model, or resume from the checkpoint in `out`, and return the path of the bundle that is written there.

    Args:
        recipe: what to train.
        data: the folder in which the recipe's object sets lie.
        out: the run's folder. No other run can use it meanwhile.
        stream: for progress and validation figures; by default, standard output.
        deadline: the `time.monotonic()` after which to stop. At least one step is taken.

    Raises:
        FileError: if the checkpoint in `out` comes from another recipe, other data or other `start_from` weights.
        OutOfTimeError: at the deadline.

    Example:
        bundle = train(load_recipe("site.yaml"), Path("."), Path("runs/site"))
    """
    processes = ProcessGroup()
    schedule = recipe.schedule
    path = out / f"{recipe.name}{SUFFIX}"
    with ExitStack() as stack:
        processes.on_leader(lambda: stack.enter_context(locked(out)))
        run = Run(recipe, data, out / CHECKPOINT, processes)
        trainer = run.trainer
        progress = Progress(trainer.step, schedule.steps, stream or sys.stdout, silent=not processes.is_leader)
        stack.enter_context(closing(progress))
        if trainer.step:
            progress.say(f"{out / CHECKPOINT} has {trainer.step} of {schedule.steps} steps done")
        while trainer.step < schedule.steps:
            loss = trainer.advance()
            progress.stepped(trainer.step, loss)
            if trainer.step % schedule.validate_every == 0 or trainer.step == schedule.steps:
                progress.validated(trainer.step, processes.on_leader(run.validate))
            if deadline and trainer.step < schedule.steps and processes.on_leader(lambda: time.monotonic() > deadline):
                processes.on_leader(run.save)
                raise OutOfTimeError(f"out of time at step {trainer.step} of {schedule.steps}. Run it again to go on.")
        processes.on_leader(lambda: run.write_bundle(path))
    return path


class Run:
    """A recipe with its data, its trainer and its best weights. It resumes from `checkpoint` if that exists."""

    def __init__(self, recipe: Recipe, data: Path, checkpoint: Path, processes: ProcessGroup) -> None:
        self._recipe = recipe
        self._checkpoint = checkpoint
        self._device = processes.device
        saved = processes.on_leader(lambda: load_checkpoint(checkpoint) if checkpoint.exists() else None)
        if saved:
            self._check_recipe(saved)

        sets = load_sets(recipe, data)
        self._parent = Bundle.load(recipe.start_from) if recipe.start_from else None
        self._inputs = {path: fingerprint(objects) for path, objects in sets.items()}
        if self._parent:
            self._inputs[f"the model {recipe.start_from}"] = hashlib.sha256(self._parent.weights).hexdigest()
        if saved:
            self._check_inputs(saved)

        self._validation = validation_sets(recipe, sets)
        training = {source.path: sets[source.path] for source in recipe.train}
        self._classes = summarise_classes(list(training.values()))
        if self._parent:
            training = {
                path: with_parent_boxes(objects, recipe.architecture, self._parent)
                for path, objects in training.items()
            }
        self.trainer = Trainer(recipe, Batches(recipe, training), processes, self._parent)
        self._best = saved.best if saved else None
        if saved:
            self.trainer.resume(saved.step, saved.states)

    def _check_recipe(self, saved: Checkpoint) -> None:
        for section in _WEIGHTS_DEPEND_ON:
            ours = msgspec.to_builtins(getattr(self._recipe, section))
            theirs = msgspec.to_builtins(getattr(saved.recipe, section))
            if ours != theirs:
                if isinstance(ours, dict):
                    theirs = {key: value for key, value in theirs.items() if value != ours[key]}
                difference = f"{section}: {msgspec.json.encode(theirs).decode()}"
                raise FileError(f"{self._checkpoint} was made by another recipe, with {difference}. {_START_ANEW}")

    def _check_inputs(self, saved: Checkpoint) -> None:
        if not saved.inputs:
            _log.warning(
                "%s is too old to record its data, which is taken to be unchanged. %s", self._checkpoint, _START_ANEW
            )
        changed = [name for name, digest in saved.inputs.items() if self._inputs.get(name) != digest]
        if changed:
            raise FileError(f"{self._checkpoint} was made before {' and '.join(changed)} changed. {_START_ANEW}")

    def validate(self) -> Figures:
        """Score the averaged weights, keep them if they are the best yet, and write the checkpoint."""
        trainer = self.trainer
        weights = trainer.averaged_weights()
        figures = score(self._recognizer(weights), self._validation)
        achieved = merit(figures, self._validation, self._recipe.architecture.labels)
        # While the aligner trains alone, the classes are noise, so each result replaces the one before.
        if self._best is None or self._best.step <= self._recipe.schedule.aligner_steps or achieved >= self._best.merit:
            self._best = Best(trainer.step, achieved, weights, self._calibrate(weights))
        self.save()
        return figures

    def save(self) -> None:
        """Write the checkpoint. Before the first validation, its best weights are the present ones, of no merit."""
        trainer = self.trainer
        best = self._best or Best(trainer.step, -math.inf, trainer.averaged_weights(), Calibration())
        checkpoint = Checkpoint(self._recipe, self._inputs, trainer.step, trainer.states(), best)
        with _writing(self._checkpoint):
            save_checkpoint(self._checkpoint, checkpoint)

    def write_bundle(self, path: Path) -> None:
        """Of the best weights. They are calibrated again, since the recipe's `tuning` may have changed."""
        assert self._best is not None
        bundle = package(self._recipe, self._best.weights, self._calibrate(self._best.weights))
        with _writing(path):
            bundle.save(path)

    def _calibrate(self, weights: dict[str, Tensor]) -> Calibration:
        parent = self._parent.manifest if self._parent else None
        sets = self._validation.values()
        return calibrate(self._recognizer(weights), sets, self._recipe.tuning, self._classes, parent)

    def _recognizer(self, weights: dict[str, Tensor]) -> Recognizer:
        """Without calibration."""
        model = build(self._recipe.architecture)
        model.load_state_dict(weights)
        return Recognizer(manifest_of(self._recipe, Calibration()), TorchBackend(model, self._device))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"could not write {path}: {error.strerror}. The files that were there are unchanged; "
            "once that is put right, the same command goes on from the last checkpoint."
        ) from error
