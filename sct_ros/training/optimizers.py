"""Muon for the hidden matrices, which lets our networks do without batch normalisation, and AdamW for the rest."""

import math
from typing import Any

import torch
from torch import Tensor, nn


def has_bfloat16(device: str) -> bool:
    """Without instructions for it, bfloat16 is many times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported()
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def make_optimizers(model: nn.Module, weight_decay: float, device: str) -> list[torch.optim.Optimizer]:
    """Checkpoints hold their states in this order, and by the order of the model's parameters."""
    hidden: list[nn.Parameter] = []
    others: list[nn.Parameter] = []
    for name, parameter in model.named_parameters():
        is_hidden = parameter.ndim == 2 and min(parameter.shape) >= 16 and ".heads." not in name
        (hidden if is_hidden else others).append(parameter)
    muon = torch.optim.Muon if has_bfloat16(device) else Float32Muon
    return [
        muon([{"params": hidden}], weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw", ns_steps=4),
        torch.optim.AdamW(others, weight_decay=0, betas=(0.9, 0.99), fused=True),
    ]


class Float32Muon(torch.optim.Muon):
    """PyTorch's Muon always works in bfloat16. This one takes the same step in float32, and keeps the same state.

    It has only the variant that `make_optimizers` asks for: Nesterov momentum, and steps as large as AdamW's.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)

    def _update(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        momentum = self.state[parameter].setdefault("momentum_buffer", torch.zeros_like(gradient))
        momentum.lerp_(gradient, 1 - group["momentum"])
        direction = _orthogonalised(gradient.lerp(momentum, group["momentum"]), group)
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.add_(direction, alpha=-group["lr"] * 0.2 * math.sqrt(max(parameter.shape)))


def _orthogonalised(matrix: Tensor, group: dict[str, Any]) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:  # the Gram matrix of the shorter side is cheaper
        return _orthogonalised(matrix.T, group).T
    linear, cubic, quintic = group["ns_coefficients"]
    matrix = matrix / matrix.norm().clamp_min(group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
