"""Training and testing the models of a table. Tables share their runs, and an interrupted one resumes."""

import hashlib
import json
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from sct_ros.bundle.archive import SUFFIX
from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.shapes import BENCHMARKS, PART_NAMES, PART_OWNERS, load_benchmark
from sct_ros.errors import FileError
from sct_ros.geometry.rotations import Turning
from sct_ros.papers.measures import measure
from sct_ros.papers.tables import Budget, Column, Keys, MissingDataError, Row, Table, cell, markdown_row
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.storage import atomic, reading
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.loop import train
from sct_ros.training.recipe import Recipe, read_recipe

# The papers scale and jitter. Nothing is cut away, as it is from LiDAR clusters.
_AUGMENTATION = dict.fromkeys(("strip_ground", "thin_beams", "cut", "drop", "stray", "mirror", "tilt"), 0)


class Prepared(NamedTuple):
    """A benchmark, ready for training."""

    name: str
    sets: dict[str, ObjectSet]  # by split
    folder: Path  # holds `train.npz`, `val.npz` and the runs on them; it is named by a hash of the points


class Runs:
    """The models of one table at one budget. `data` holds the downloads, and `out` gets the runs.

    Training that passes the `deadline` raises `OutOfTimeError`; see `train`.
    """

    def __init__(self, table: Table, budget: Budget, data: Path, out: Path, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._table = table
        self._budget = budget
        self._data = data
        self._out = out
        self.processes = ProcessGroup()

    def lines(self, rows: dict[str, Row]) -> Iterator[str]:
        """A Markdown table, whose rows come as they are trained. A row without its data says so, unless all are."""
        table = self._table
        prepared: dict[str, Prepared] = {}
        errors: list[FileError] = []
        for name in dict.fromkeys(row.data or table.data for row in rows.values()):
            try:
                prepared[name] = self._prepare(name)
            except FileError as error:
                errors.append(error)
        if not prepared:
            raise MissingDataError(str(errors[0])) from errors[0]

        yield f"{table.title}. The paper's figures are in brackets."
        if not all(row.bundle for row in rows.values()):
            yield f"Budget: {self._budget}."
        yield ""
        yield markdown_row(["", *table.columns])
        yield "|---" * (1 + len(table.columns)) + "|"
        for name, row in rows.items():
            yield markdown_row([name, *self._cells(row, prepared.get(row.data or table.data))])
        yield from (f"\n{error}" for error in errors)

    def _prepare(self, name: str) -> Prepared:
        has_parts = name.startswith("shapenet")  # part models are tested on every point, whatever their sample
        sets = load_benchmark(name, self._data, None if has_parts else self._budget.points)
        folder = self._out / f"{name}-{_digest(*(objects.clusters.xyz.tobytes() for objects in sets.values()))}"
        for split in ("train", "val"):
            if not (folder / f"{split}.npz").exists():
                sets[split].save(folder / f"{split}.npz")
        return Prepared(name, sets, folder)

    def _cells(self, row: Row, data: Prepared | None) -> Iterator[str]:
        for heading, column in self._table.columns.items():
            if data is None:
                yield f"not run ({row.paper.get(heading, '-')})"
                continue
            model = row.bundle or self._trained(self._recipe(row, data, column.train), data.folder)
            figures = self.processes.on_leader(partial(_figures, model, data, column))
            yield cell(column, figures, row.paper.get(heading))

    def _recipe(self, row: Row, data: Prepared, turning: Turning) -> Recipe:
        budget = self._budget
        architecture = self._architecture(row, data)

        def steps_of(epochs: int) -> int:
            return max(1, epochs * len(data.sets["train"]) // budget.batch)

        aligner_steps = steps_of(budget.rtn_epochs or budget.epochs) if architecture["canonicalizer"] == "rtn" else 0
        steps = aligner_steps + steps_of(budget.epochs)
        schedule = {
            "steps": steps,
            "aligner_steps": steps if row.aligner_alone else aligner_steps,
            "batch": budget.batch,
            "learning_rate": budget.learning_rate,
            "validate_every": 3000,
            "label_smoothing": 0.2,
        }
        described = {
            "name": data.name,
            "licence": f"Research only: trained on {data.name}",
            "architecture": architecture,
            "train": [{"path": "train.npz", "balance": 0, "augment": float(row.augment)}],
            "validate": ["val.npz"],
            "augmentation": _AUGMENTATION | {"scale": 0.1 * row.augment, "rotation": turning} | row.augmentation,
            "schedule": schedule | row.schedule,
        }
        recipe = read_recipe(described, "the table")
        # With the turning that takes effect, protocols that come to the same training share one run.
        return replace(recipe, augmentation=replace(recipe.augmentation, rotation=recipe.turning))

    def _architecture(self, row: Row, data: Prepared) -> Keys:
        """The keys that follow from the data and the budget, under those of the table, the budget and the row."""
        labels = np.unique(np.concatenate([objects.label for objects in data.sets.values()])).tolist()
        architecture: Keys = {
            "labels": labels,
            "screen": False,
            "unit_sphere": True,
            "width": self._budget.width,
            "sizes": [self._budget.points or BENCHMARKS[data.name].points],
        }
        if data.sets["train"].parts is not None:
            owners = dict(zip(PART_NAMES, PART_OWNERS, strict=True))
            architecture["parts"] = {label: [part for part in owners if owners[part] == label] for label in labels}
        rtn: Keys = {}
        for overrides in (self._table.architecture, self._budget.architecture, row.architecture):
            architecture |= overrides
            rtn |= overrides.get("rtn", {})
        return architecture | {"rtn": rtn}

    def _trained(self, recipe: Recipe, folder: Path) -> Path:
        """The path of the recipe's bundle, which is trained now if it does not exist."""
        architecture = recipe.architecture
        run = folder / f"{architecture.canonicalizer}-{architecture.backbone}-{_digest(msgspec.json.encode(recipe))}"
        path = run / f"{recipe.name}{SUFFIX}"
        if self.processes.on_leader(path.exists):
            return path
        return train(recipe, folder, run, sys.stderr, self._deadline)  # standard output is for the table


def _figures(model: str | Path, data: Prepared, column: Column) -> dict[str, float]:
    """Those of a trained model are kept beside it, so that a table which is resumed does not test its rows again."""
    if isinstance(model, str):
        return _tested(model, data.sets["test"], column)
    path = model.with_name(f"test-{_digest(model.read_bytes(), msgspec.json.encode(column))}.json")
    if not path.exists():
        figures = _tested(model, data.sets["test"], column)
        with atomic(path) as scratch:
            scratch.write_text(json.dumps(figures))
    with reading(path, "file of figures"):
        return dict(json.loads(path.read_bytes()))


def _tested(model: str | Path, objects: ObjectSet, column: Column) -> dict[str, float]:
    backend = "torch" if torch.cuda.is_available() else "onnxruntime"
    with closing(Recognizer.load(model, backend)) as recognizer:
        return measure(recognizer, objects, column.test, column.points, with_chamfer="chamfer_after" in column.figures)


def _digest(*contents: bytes) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:8]
