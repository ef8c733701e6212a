"""Where the networks may use 16-bit numbers: bfloat16 in training, and float16 in TensorRT engines."""

from typing import TypeVar

import torch
from torch import Tensor, nn

Layer = TypeVar("Layer", bound=nn.Module)

_FP16_MARK = "allows_fp16"


def allow_fp16(layer: Layer) -> Layer:
    """Mark a layer, with all inside it but layer normalisation, as fit to run in float16. It is returned.

    Mark wide layers, where the time goes. Leave distances, rotations and outputs unmarked: they need float32.
    """
    setattr(layer, _FP16_MARK, True)
    return layer


def allows_fp16(layer: nn.Module) -> bool:
    return hasattr(layer, _FP16_MARK)


class MixedPrecision(nn.Module):
    """A module whose wide layers train in bfloat16 once `use_bfloat16` is set."""

    use_bfloat16 = False

    def autocast(self, like: Tensor) -> torch.autocast:
        """The context in which to run the wide layers, on the device of `like`."""
        return torch.autocast(like.device.type, torch.bfloat16, enabled=self.use_bfloat16 and self.training)


def full_precision(like: Tensor) -> torch.autocast:
    """A context that keeps float32 inside `MixedPrecision.autocast`."""
    return torch.autocast(like.device.type, enabled=False)
