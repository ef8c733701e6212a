"""The weights of bundles and checkpoints of earlier versions, under today's names.

A checkpoint's optimiser state goes by the order of the parameters, so layers may be renamed but never reordered.
"""

import re
from typing import TypeVar

Value = TypeVar("Value")

# Applied in this order. No name of today matches a pattern, so renaming twice does no harm.
_RENAMED = (
    (r"screen\.look\.", "screen.network."),
    (r"main\.coder\.", "main.backbone.part_encoder."),
    (r"\.heads\.nudge\.", ".heads.residual."),
    (r"\.body\.encoder\.", ".embed."),  # patches
    (r"\.body\.field\.", ".widen."),
    (r"\.body\.(blocks\.\d+)\.encoder\.", r".\1.qkv."),
    (r"\.body\.(blocks\.\d+)\.field\.", r".\1.feed_forward."),
    (r"\.body\.(layers\.\d+)\.field\.", r".\1.linear."),  # spidercnn
    (r"\.body\.", "."),
    (r"main\.partner\.", "main.partners.0."),
)
_LIGHT_LAYERS = r"main\.backbone\.(?=(encoder|trunk|heads)\.)"


def upgrade_weights(weights: dict[str, Value]) -> dict[str, Value]:
    """A state dict of any format, with today's keys."""
    renames = list(_RENAMED)
    if any("main.backbone.encoder." in name for name in weights):
        renames.append((_LIGHT_LAYERS, "main.backbone.network."))

    def rename(name: str) -> str:
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): value for name, value in weights.items()}
