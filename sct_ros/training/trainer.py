"""A model with its optimisers, and one step of training."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import MAIN
from sct_ros.errors import SctError
from sct_ros.networks.model import Main, build
from sct_ros.networks.precision import MixedPrecision
from sct_ros.training.batches import Batches
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.finetune import inherit_weights
from sct_ros.training.loss import aligner_loss, total_loss
from sct_ros.training.optimizers import has_bfloat16, make_optimizers
from sct_ros.training.recipe import Recipe, Schedule

_MAX_GRADIENT_NORM = 5.0


class Trainer:
    """Starts from random weights, or from those of the bundle `parent`, and keeps a moving average of them."""

    def __init__(self, recipe: Recipe, batches: Batches, processes: ProcessGroup, parent: Bundle | None) -> None:
        schedule = recipe.schedule
        self._schedule = schedule
        self._batches = batches
        self._processes = processes
        self.step = 0  # how many have been taken

        torch.manual_seed(schedule.seed)
        self.model = processes.place(build(recipe.architecture))
        if parent:
            inherit_weights(self.model, recipe.architecture, parent)
        self._first_weights = _copied(self.model) if schedule.keep_parent else {}
        for module in self.model.modules():
            if isinstance(module, MixedPrecision):
                module.use_bfloat16 = schedule.mixed_precision and has_bfloat16(processes.device)

        horizon = max(1, min(500, schedule.steps // 20))  # steps
        update_average = get_ema_multi_avg_fn(1 - 1 / horizon)  # type: ignore[no-untyped-call]
        self._average = AveragedModel(self.model, multi_avg_fn=update_average, use_buffers=True)
        self._optimizers = make_optimizers(self.model, schedule.weight_decay, processes.device)

    def advance(self) -> float:
        """Take one step, and return the mean loss of its clusters."""
        schedule = self._schedule
        processes = self._processes
        torch.manual_seed((schedule.seed * schedule.steps + self.step) * processes.size + processes.rank)
        self.model.zero_grad()
        if 0 < schedule.aligner_steps <= self.step:
            cast(Main, self.model[MAIN]).aligner.requires_grad_(False).eval()
        loss_of = aligner_loss if self.step < schedule.aligner_steps else total_loss
        mean_loss = 0.0
        for group in self._batches(self.step, processes.rank, processes.size):
            loss = loss_of(self.model, group.to(processes.device), schedule) / schedule.batch
            loss.backward()  # type: ignore[no-untyped-call]
            mean_loss += loss.item() * processes.size
        processes.sum_gradients(self.model)
        if not nn.utils.clip_grad_norm_(self.model.parameters(), _MAX_GRADIENT_NORM).isfinite():
            raise SctError(f"training diverged at step {self.step}. Lower schedule.learning_rate.")
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = _learning_rate(schedule, self.step)
            optimizer.step()
        self._average.update_parameters(self.model)
        self.step += 1
        return mean_loss

    def averaged_weights(self) -> dict[str, Tensor]:
        """A copy, on the CPU.

        Weights between a parent's and those that were tuned from it keep much of what each does well.
        """
        weights = _copied(self._average.module)
        for name, first in self._first_weights.items():
            if first.is_floating_point():
                weights[name].lerp_(first, self._schedule.keep_parent)
        return weights

    def states(self) -> list[dict[str, Any]]:
        """The state dicts of the model, its average and the optimisers."""
        return [part.state_dict() for part in self._stateful()]

    def resume(self, step: int, states: list[dict[str, Any]]) -> None:
        self.step = step
        for part, state in zip(self._stateful(), states, strict=True):
            part.load_state_dict(state)

    def _stateful(self) -> list[Any]:
        return [self.model, self._average, *self._optimizers]


def _copied(model: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}


def _learning_rate(schedule: Schedule, step: int) -> float:
    """It rises for up to 100 steps, stays for the first 30% of the run, and falls in a line to 2%.

    With `aligner_steps`, it does so in each of the two stages.
    """
    if step < schedule.aligner_steps:
        steps = schedule.aligner_steps
    else:
        steps = schedule.steps - schedule.aligner_steps
        step -= schedule.aligner_steps
    warm_up = min(1, (step + 1) / min(100, steps / 10))
    decay = min(1, 0.02 + 1.4 * (1 - step / steps))
    return schedule.learning_rate * warm_up * decay
