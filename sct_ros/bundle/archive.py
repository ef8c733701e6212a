"""A bundle is one zip file: manifest, ONNX graphs, weights, recipe and reference outputs. Nothing is pickled."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from sct_ros.bundle.manifest import Manifest, upgraded
from sct_ros.errors import FileError, suggest
from sct_ros.storage import atomic, check_version, convert, reading

FORMAT_VERSION = 2
SUFFIX = ".sct"
SHIPPED = Path(__file__).parents[1] / "models"
MAX_BYTES = 1 << 30

Tensors = dict[str, np.ndarray]


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graphs: dict[str, bytes]
    weights: bytes  # safetensors
    recipe: str
    reference: Tensors  # GRAPH/in/NAME and GRAPH/out/NAME, for checking a back end

    @classmethod
    def load(cls, model: str | Path) -> Bundle:
        """By a shipped name or a path."""
        path = SHIPPED / f"{model}{SUFFIX}" if model in shipped_names() else Path(model).expanduser()
        if not path.exists():
            raise FileError(
                f"{str(model)!r} is neither a file nor a shipped model. {suggest(str(model), shipped_names())}"
            )
        with reading(path, "model bundle"), zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to over 1 GiB")
            described = json.loads(archive.read("manifest.json"))
            check_version(path, described["format_version"], FORMAT_VERSION)
            manifest = convert(upgraded(described) | {"format_version": FORMAT_VERSION}, Manifest, path)
            graphs = {name: archive.read(f"{name}.onnx") for name in manifest.architecture.graphs}
            reference = dict(np.load(io.BytesIO(archive.read("reference.npz")), allow_pickle=False))
            return cls(
                manifest, graphs, archive.read("weights.safetensors"), archive.read("recipe.yaml").decode(), reference
            )

    def save(self, path: Path) -> None:
        reference = io.BytesIO()
        np.savez(reference, **self.reference)  # type: ignore[arg-type]
        members = {
            "manifest.json": msgspec.json.format(msgspec.json.encode(self.manifest)),
            "recipe.yaml": self.recipe.encode(),
            "weights.safetensors": self.weights,
            "reference.npz": reference.getvalue(),
        } | {f"{name}.onnx": graph for name, graph in self.graphs.items()}
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    def samples(self, graph: str, side: str) -> Tensors:
        """The reference inputs (`in`) or outputs (`out`) of a graph."""
        prefix = f"{graph}/{side}/"
        return {key.removeprefix(prefix): value for key, value in self.reference.items() if key.startswith(prefix)}
