"""Checkpoints: tensors and plain data, read without unrestricted unpickling."""

import zipfile
from pathlib import Path
from typing import Any

import torch

from sct_ros.storage import atomic, check_version, reading

FORMAT_VERSION = 2


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        torch.save(state | {"format_version": FORMAT_VERSION}, file)


def load_checkpoint(path: Path) -> dict[str, Any]:
    with reading(path, "checkpoint"):
        with zipfile.ZipFile(path) as archive:
            if damaged := archive.testzip():  # PyTorch itself ignores the checksums
                raise ValueError(f"{damaged} is damaged")
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        check_version(path, state["format_version"], FORMAT_VERSION)
        return state
