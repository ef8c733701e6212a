"""A bundle is one zip file: manifest, ONNX graphs, weights, recipe and reference outputs. Nothing is pickled."""

from __future__ import annotations

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from sct_ros.bundle.manifest import Manifest
from sct_ros.bundle.migration import upgrade_manifest
from sct_ros.errors import FileError, suggest
from sct_ros.storage import atomic, check_version, convert, reading

FORMAT_VERSION = 3
SUFFIX = ".sct"
SHIPPED = Path(__file__).parents[1] / "models"
MAX_BYTES = 1 << 30
FP16_NODES = "fp16_nodes"  # a graph's metadata entry: a JSON list of the nodes that may run in float16

Tensors = dict[str, np.ndarray]  # the inputs or outputs of a graph, by name


def shipped_names() -> list[str]:
    """The models that come with the package."""
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


@dataclass(frozen=True)
class Bundle:
    """A trained model, with all that is needed to run it, check it and train it further."""

    manifest: Manifest
    graphs: dict[str, bytes]  # serialised ONNX, by the names in `Architecture.graphs`
    weights: bytes  # safetensors
    recipe: str  # YAML
    reference: Tensors  # GRAPH/in/NAME and GRAPH/out/NAME, for checking a back end

    @classmethod
    def load(cls, model: str | Path) -> Bundle:
        """`model` is a shipped name, such as "lidar", or the path of a `.sct` file of this or an earlier format."""
        path = SHIPPED / f"{model}{SUFFIX}" if model in shipped_names() else Path(model).expanduser()
        if not path.exists():
            raise FileError(
                f"{str(model)!r} is neither a file nor a shipped model. {suggest(str(model), shipped_names())}"
            )
        with reading(path, "model bundle"), zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to over 1 GiB")
            stored = json.loads(archive.read("manifest.json"))
            check_version(path, stored["format_version"], FORMAT_VERSION)
            manifest = convert(upgrade_manifest(stored) | {"format_version": FORMAT_VERSION}, Manifest, path)
            return cls(
                manifest,
                graphs={name: archive.read(f"{name}.onnx") for name in manifest.architecture.graphs},
                weights=archive.read("weights.safetensors"),
                recipe=archive.read("recipe.yaml").decode(),
                reference=dict(np.load(io.BytesIO(archive.read("reference.npz")), allow_pickle=False)),
            )

    def save(self, path: Path) -> None:
        """Write the file whole, or leave what was there."""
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
