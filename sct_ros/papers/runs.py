"""Training and testing the models of a table. Tables share their runs, and an interrupted one resumes."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch

from sct_ros.bundle.archive import SUFFIX
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.shapes import BENCHMARKS, PART_NAMES, PART_OWNERS, load_benchmark
from sct_ros.errors import FileError
from sct_ros.geometry.rotations import Turning
from sct_ros.papers.measures import measure
from sct_ros.papers.tables import Budget, Column, Keys, Row, Table, cell, line
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.loop import train
from sct_ros.training.recipe import Recipe, read_recipe

# The papers scale and jitter. Nothing is cut away, as it is from LiDAR clusters.
_AUGMENTATION = dict.fromkeys(("strip_ground", "thin_beams", "cut", "drop", "stray", "mirror", "tilt"), 0)


class Runs:
    def __init__(self, table: Table, budget: Budget, data: Path, out: Path) -> None:
        self._table, self._budget, self._data, self._out, self.processes = table, budget, data, out, ProcessGroup()
        self._sets: dict[str, tuple[Path, dict[str, ObjectSet]]] = {}

    def lines(self, rows: dict[str, Row]) -> Iterator[str]:
        """A Markdown table, row by row. A row whose data is missing says so, unless all are."""
        table, missing = self._table, {}
        for name in (wanted := {row.data or table.data for row in rows.values()}):
            try:
                self._sets[name] = self._prepared(name)
            except FileError as error:
                missing[name] = error
                if len(missing) == len(wanted):
                    raise
        yield f"{table.title}. The paper's figures are in brackets."
        if not all(row.bundle for row in rows.values()):
            yield f"Budget: {self._budget}."
        yield from ("", line(["", *table.columns]), "|---" * (1 + len(table.columns)) + "|")
        for name, row in rows.items():
            if (row.data or table.data) in missing:
                yield line([name, *(f"not run ({row.paper.get(key, '-')})" for key in table.columns)])
            else:
                yield line(
                    [name, *(cell(c, self._figures(row, c), row.paper.get(key)) for key, c in table.columns.items())]
                )
        yield from (f"\n{error}" for error in missing.values())

    def _prepared(self, name: str) -> tuple[Path, dict[str, ObjectSet]]:
        """Part models are tested on every point, whatever their sample. The folder is named by what it holds."""
        sets = load_benchmark(name, self._data, None if name.startswith("shapenet") else self._budget.points)
        folder = self._out / f"{name}-{_digest(*(objects.clusters.xyz.tobytes() for objects in sets.values()))}"
        for split in ("train", "val"):
            if not (folder / f"{split}.npz").exists():
                sets[split].save(folder / f"{split}.npz")
        return folder, sets

    def _recipe(self, row: Row, turning: Turning) -> Recipe:
        name, budget = row.data or self._table.data, self._budget
        sets = self._sets[name][1]
        labels = np.unique(np.concatenate([objects.label for objects in sets.values()])).tolist()
        architecture = {"labels": labels, "screen": False, "unit_sphere": True, "width": budget.width}
        architecture |= {"sizes": [budget.points or BENCHMARKS[name].points]}
        if sets["train"].parts is not None:
            owned = list(zip(PART_NAMES, PART_OWNERS, strict=True))
            architecture["parts"] = {label: [part for part, owner in owned if owner == label] for label in labels}
        for keys in (self._table.architecture, budget.architecture, row.architecture):
            architecture |= {
                key: architecture.get(key, {}) | value if key == "rtn" else value for key, value in keys.items()
            }
        steps = max(1, budget.epochs * len(sets["train"]) // budget.batch)
        schedule = {"steps": steps, "batch": budget.batch, "validate_every": min(steps, 3000), "label_smoothing": 0.2}
        described: Keys = {"name": name, "licence": f"Research only: trained on {name}", "architecture": architecture}
        described |= {"train": [{"path": "train.npz", "balance": 0}], "validate": ["val.npz"]}
        described |= {"augmentation": _AUGMENTATION | {"scale": 0.1, "rotation": turning}}
        recipe = read_recipe(described | {"schedule": schedule | row.schedule}, "the table")
        # Protocols that come to the same training share one run.
        return msgspec.structs.replace(
            recipe, augmentation=msgspec.structs.replace(recipe.augmentation, rotation=recipe.turning)
        )

    def _figures(self, row: Row, column: Column) -> dict[str, float]:
        folder, sets = self._sets[row.data or self._table.data]
        model = row.bundle or self._trained(self._recipe(row, column.train), folder)
        return self.processes.on_leader(partial(_tested, model, sets["test"], column))

    def _trained(self, recipe: Recipe, folder: Path) -> Path:
        architecture = recipe.architecture
        run = folder / f"{architecture.canonicalizer}-{architecture.backbone}-{_digest(msgspec.json.encode(recipe))}"
        path = run / f"{recipe.name}{SUFFIX}"
        return path if self.processes.on_leader(path.exists) else train(recipe, folder, run, sys.stderr)


def _tested(model: str | Path, objects: ObjectSet, column: Column) -> dict[str, float]:
    with closing(Recognizer.load(model, "torch" if torch.cuda.is_available() else "onnxruntime")) as recognizer:
        return measure(recognizer, objects, column.test, column.points, "chamfer_after" in column.figures)


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:8]
