"""The processes that train one model together, as `torchrun` starts them. Without it there is one."""

import atexit
import datetime
import os
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import distributed, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from sct_ros.errors import SctError

T = TypeVar("T")


class Team:
    """Each process takes its share of the same batch, so their number changes the speed and not the recipe."""

    def __init__(self) -> None:
        self.rank, self.size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
        self.leads, self.device = self.rank == 0, "cpu"
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")))
            self.device = "cuda"
        if self.size > 1 and not distributed.is_initialized():
            patience = datetime.timedelta(hours=2)  # the others wait while the leader validates
            distributed.init_process_group("nccl" if self.device == "cuda" else "gloo", timeout=patience)
            atexit.register(distributed.destroy_process_group)

    def place(self, model: nn.ModuleDict) -> nn.ModuleDict:
        if self.size > 1 and self.device == "cuda":  # PyTorch has no such layer for CPUs
            model = nn.SyncBatchNorm.convert_sync_batchnorm(model)  # type: ignore[no-untyped-call]
        return model.to(self.device)

    def from_leader(self, work: Callable[[], T]) -> T:
        """The leader alone does it, so only its machine needs the files. All get the result, or the error."""
        if self.size == 1:
            return work()
        try:
            parcel: list[T | SctError | None] = [work() if self.leads else None]
        except SctError as error:
            parcel = [error]
        distributed.broadcast_object_list(parcel)
        if isinstance(parcel[0], SctError):
            raise parcel[0]
        return parcel[0]  # type: ignore[return-value]

    def add_gradients(self, model: nn.Module) -> None:
        if self.size > 1:
            gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
            flat = parameters_to_vector(gradients)
            distributed.all_reduce(flat)
            vector_to_parameters(flat, gradients)
