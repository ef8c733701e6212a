"""The processes that train one model together, as `torchrun` starts them. Without it there is one."""

import atexit
import datetime
import os
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from sct_ros.errors import SctError

T = TypeVar("T")

_TIMEOUT = datetime.timedelta(hours=2)  # the others wait while the leader validates


class ProcessGroup:
    """Each process takes its share of the same batch, so their number changes the speed and not the recipe."""

    def __init__(self) -> None:
        self.rank = int(os.environ.get("RANK", "0"))
        self.size = int(os.environ.get("WORLD_SIZE", "1"))
        self.is_leader = self.rank == 0
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        if self.device == "cuda":
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
        if self.size > 1 and not distributed.is_initialized():
            distributed.init_process_group("nccl" if self.device == "cuda" else "gloo", timeout=_TIMEOUT)
            atexit.register(distributed.destroy_process_group)

    def place(self, model: nn.ModuleDict) -> nn.ModuleDict:
        """The model on this process's device. On GPUs, its batch normalisation sees the whole batch."""
        if self.size > 1 and self.device == "cuda":  # PyTorch has no such layer for CPUs
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)  # type: ignore[no-untyped-call]
        return model.to(self.device)

    def on_leader(self, work: Callable[[], T]) -> T:
        """The leader alone does `work`, so only its machine needs the files. All get the result, or the error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.is_leader:
            try:
                outcome = [work()]
            except SctError as error:
                outcome = [error]
        distributed.broadcast_object_list(outcome)
        if isinstance(outcome[0], SctError):
            raise outcome[0]
        return outcome[0]

    def sum_gradients(self, model: nn.Module) -> None:
        """Give every process the sum of all their gradients."""
        if self.size > 1:
            gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
            flat = parameters_to_vector(gradients)
            distributed.all_reduce(flat)
            vector_to_parameters(flat, gradients)
