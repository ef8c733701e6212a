"""The training loop."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm import tqdm

from sct_ros.bundle.archive import SUFFIX, Bundle
from sct_ros.bundle.manifest import Calibration
from sct_ros.errors import FileError, SctError
from sct_ros.evaluation.metrics import Tally
from sct_ros.evaluation.scoring import Truth, observe, posed
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import random_turns
from sct_ros.labels import BACKGROUND
from sct_ros.networks.export import load_weights
from sct_ros.networks.layers import Mixable
from sct_ros.networks.model import build
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.runtime.torch_backend import TorchBackend
from sct_ros.training.batches import Batches, load_usable
from sct_ros.training.calibrate import calibrate
from sct_ros.training.checkpoint import load_checkpoint, save_checkpoint
from sct_ros.training.loss import total_loss
from sct_ros.training.package import manifest_of, package
from sct_ros.training.recipe import Recipe, read_recipe
from sct_ros.training.team import Team


def train(recipe: Recipe, data: Path, out: Path, aside: bool = False) -> Path:
    """Train, or resume from the checkpoint in `out`, and return the path of the bundle that is written there.

    With `aside`, the validation figures go to standard error.
    """
    run, schedule = Run(recipe, data, out / "checkpoint.pt"), recipe.schedule
    leads, path = run.team.leads, out / f"{recipe.name}{SUFFIX}"
    steps = range(run.step, schedule.steps)
    for _ in (bar := tqdm(steps, total=schedule.steps, initial=run.step, unit="step", disable=None if leads else True)):
        bar.set_postfix(loss=f"{run.advance():.2f}", refresh=False)
        if leads and (run.step % schedule.validate_every == 0 or run.step == schedule.steps):
            tqdm.write(f"step {run.step}: {json.dumps(run.validate())}", sys.stderr if aside else None)
    run.team.from_leader(lambda: run.bundle().save(path))
    return path


class Run:
    def __init__(self, recipe: Recipe, data: Path, checkpoint: Path) -> None:
        self._recipe, self._checkpoint, self.team = recipe, checkpoint, Team()
        saved = self.team.from_leader(lambda: load_checkpoint(checkpoint) if checkpoint.exists() else None)
        if saved and _essence(read_recipe(saved["recipe"], checkpoint)) != _essence(recipe):
            raise FileError(f"{checkpoint} was made by another recipe. Give another --out, or delete that folder.")
        self._validation, rng = {}, np.random.default_rng(0)
        for name in recipe.validate:
            objects = load_usable(data / name, recipe.architecture)
            self._validation[name] = posed(
                objects, recipe.architecture, random_turns(rng, len(objects), recipe.turning)
            )
        self._batches = Batches(recipe, data)
        torch.manual_seed(recipe.schedule.seed)
        self._model = self.team.place(build(recipe.architecture))
        if recipe.start_from and not saved:
            _inherit(self._model, Bundle.load(recipe.start_from), recipe)
        for module in self._model.modules():
            if isinstance(module, Mixable):
                module.mixed = recipe.schedule.mixed_precision and _has_bfloat16(self.team.device)
        horizon = max(1, min(500, recipe.schedule.steps // 20))
        average = get_ema_multi_avg_fn(1 - 1 / horizon)  # type: ignore[no-untyped-call]
        self._average = AveragedModel(self._model, multi_avg_fn=average, use_buffers=True)
        self._optimizers = _optimizers(self._model, recipe.schedule.weight_decay)
        self.step = 0
        self.best: dict[str, Any] = {"merit": -np.inf}
        if saved:
            self.step, self.best = saved["step"], saved["best"]
            for part, state in zip(self._stateful(), saved["states"], strict=True):
                part.load_state_dict(state)

    def _stateful(self) -> list[Any]:
        return [self._model, self._average, *self._optimizers]

    def advance(self) -> float:
        schedule, team = self._recipe.schedule, self.team
        warm_up = min(1, (self.step + 1) / min(100, schedule.steps / 10))
        rate = schedule.learning_rate * warm_up * min(1, 0.02 + 1.4 * (1 - self.step / schedule.steps))
        torch.manual_seed((schedule.seed * schedule.steps + self.step) * team.size + team.rank)
        self._model.zero_grad()
        total = 0.0
        for group in self._batches(self.step, team.rank, team.size):
            batch = {name: torch.from_numpy(array).to(team.device) for name, array in group.items()}
            loss = total_loss(self._model, batch, schedule) / schedule.batch
            loss.backward()  # type: ignore[no-untyped-call]
            total += loss.item() * team.size
        team.add_gradients(self._model)
        if not nn.utils.clip_grad_norm_(self._model.parameters(), 5.0).isfinite():
            raise SctError(f"training diverged at step {self.step}. Lower schedule.learning_rate.")
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
        self._average.update_parameters(self._model)
        self.step += 1
        return total

    def validate(self) -> dict[str, dict[str, float]]:
        """Score the averaged weights, keep them if they are the best yet, and write the checkpoint."""
        weights = {name: tensor.cpu().clone() for name, tensor in self._average.module.state_dict().items()}
        recognizer = self._recognizer(weights)
        figures = {name: _score(recognizer, *objects) for name, objects in self._validation.items()}
        naming = "macro_f1" if BACKGROUND in recognizer.labels else "accuracy"  # background would swamp an accuracy
        keys = (naming, "heading_within_10", "part_miou")
        merits = [sum(row.get(key, 0) for key in keys) for row in figures.values()]
        merit = float(np.average(merits, weights=[len(clusters) for clusters, _ in self._validation.values()]))
        if merit >= self.best["merit"]:
            self.best = {"merit": merit, "weights": weights, "step": self.step}
            self.best["calibration"] = self.calibrated()
        state = {"recipe": msgspec.to_builtins(self._recipe), "step": self.step, "best": self.best}
        save_checkpoint(self._checkpoint, state | {"states": [part.state_dict() for part in self._stateful()]})
        shown = (
            "accuracy",
            "macro_f1",
            *keys,
            "axis_error_mean",
            "up_error_median",
            "false_alarms",
            "road_users_missed",
        )
        return {name: {key: row[key] for key in shown if key in row} for name, row in figures.items()}

    def bundle(self) -> Bundle:
        return package(self._recipe, self.best["weights"], msgspec.convert(self.calibrated(), Calibration))

    def calibrated(self) -> dict[str, Any]:
        """The calibration of the best weights, as plain data."""
        sets, recognizer = list(self._validation.values()), self._recognizer(self.best["weights"])
        return msgspec.structs.asdict(calibrate(recognizer, sets, self._recipe.tuning, self._batches.largest))

    def _recognizer(self, weights: dict[str, torch.Tensor]) -> Recognizer:
        model = build(self._recipe.architecture)
        model.load_state_dict(weights)
        return Recognizer(manifest_of(self._recipe, Calibration()), TorchBackend(model, self.team.device))


def _essence(recipe: Recipe) -> Sequence[object]:
    return recipe.architecture, recipe.train, recipe.validate, recipe.start_from, recipe.augmentation, recipe.schedule


def _score(recognizer: Recognizer, clusters: Clusters, truth: Truth) -> dict[str, float]:
    architecture, tally = recognizer.manifest.architecture, Tally()
    tally.add(observe(clusters, recognizer.recognize(clusters), truth, architecture))
    return tally.figures()


def _has_bfloat16(device: str) -> bool:
    """Without instructions for it, bfloat16 is slower than float32."""
    return torch.cuda.is_bf16_supported() if device == "cuda" else bool(torch.cpu._is_avx512_bf16_supported())


def _optimizers(model: nn.Module, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Muon for the hidden matrices, which lets the networks do without batch normalisation; AdamW for the rest."""
    hidden, others = list[nn.Parameter](), list[nn.Parameter]()
    for name, parameter in model.named_parameters():
        is_hidden = parameter.ndim == 2 and min(parameter.shape) >= 16 and ".heads." not in name
        (hidden if is_hidden else others).append(parameter)
    return [
        torch.optim.Muon([{"params": hidden}], weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw", ns_steps=4),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.99), fused=True),
    ]


def _inherit(model: nn.ModuleDict, parent: Bundle, recipe: Recipe) -> None:
    """Take over every weight that fits. Classes keep their outputs by name, wherever the new labels put them."""
    theirs, ours = parent.manifest.architecture, recipe.architecture
    needed = {key: getattr(theirs, key) for key in ("canonicalizer", "backbone", "width", "unit_sphere")}
    if wrong := [f"{key}: {str(value).lower()}" for key, value in needed.items() if getattr(ours, key) != value]:
        raise FileError(f"to start from {parent.manifest.name}, the architecture needs {', '.join(wrong)}")
    own = model.state_dict()
    for name, tensor in load_weights(parent.weights).items():
        if ".heads.logits." in name:
            for row, label in enumerate(ours.labels):
                if label in theirs.labels:
                    own[name][row] = tensor[theirs.labels.index(label)]
        elif name in own and own[name].shape == tensor.shape:
            own[name].copy_(tensor)
