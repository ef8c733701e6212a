"""Manifests and recipes of earlier formats, as plain data, brought to today's keys.

Format 2 replaced `architecture.alignment` by `canonicalizer`. Format 3 added `calibration.center_scale`.
"""

from typing import Any

_CANONICALIZERS = {"staged": "cat-fa", "paper": "cat-fa-paper"}  # by the `alignment` of format 1


def upgrade_architecture(stored: Any) -> Any:
    """`stored` is a manifest or a recipe. What is neither comes back unchanged, for validation to refuse."""
    architecture = stored.get("architecture") if isinstance(stored, dict) else None
    if not isinstance(architecture, dict) or "alignment" not in architecture or "canonicalizer" in architecture:
        return stored
    architecture = {"anchors": "moments"} | architecture
    alignment = architecture.pop("alignment")
    architecture["canonicalizer"] = _CANONICALIZERS.get(str(alignment), alignment)
    return stored | {"architecture": architecture}


def upgrade_calibration(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 have one scale for the errors of angles and of the centre."""
    return {"center_scale": stored["spread_scale"]} | stored


def upgrade_manifest(stored: dict[str, Any]) -> dict[str, Any]:
    return upgrade_architecture(stored) | {"calibration": upgrade_calibration(stored["calibration"])}
