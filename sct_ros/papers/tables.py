"""What each table asks for, and how it is printed."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml

from sct_ros.errors import FileError, SctError, suggest
from sct_ros.geometry.rotations import Turning
from sct_ros.storage import Settings, convert

Keys = dict[str, Any]  # some keys of a recipe, as plain data
Choice = TypeVar("Choice")


class MissingDataError(FileError):
    """No row of a table has its benchmark."""


class Column(Settings, frozen=True):
    """A protocol: how the shapes are turned in training and in the test, and what is reported."""

    train: Turning = "none"
    test: Turning = "any"
    points: int | None = None  # kept of each test shape
    figures: tuple[str, ...] = ("accuracy",)  # names from `measures.measure`


class Row(Settings, frozen=True):
    """A model."""

    architecture: Keys = {}
    schedule: Keys = {}
    augmentation: Keys = {}  # over the column's turning
    aligner_alone: bool = False  # whether it trains on the aligner's loss alone, and so learns no classes
    augment: bool = True  # whether the training shapes are stretched and jittered
    data: str | None = None  # in place of the table's
    bundle: str | None = None  # a shipped model, in place of training one
    paper: dict[str, str] = {}  # the published figures, by column


class Budget(Settings, frozen=True):
    """How large a table's models are, and how long they train."""

    epochs: int
    width: int
    points: int | None = None  # in a sample; otherwise all that the papers use
    batch: int = 32
    learning_rate: float = 3e-3
    rtn_epochs: int | None = None  # for which RTN trains alone, before its backbone; otherwise `epochs`
    architecture: Keys = {}  # over the table's, and under a row's

    def __str__(self) -> str:
        sample = f"{self.points} points" if self.points else "the papers' points"
        changes = yaml.safe_dump(self.architecture, default_flow_style=True).strip()[1:-1]
        epochs = f"{self.epochs} epochs" + (f" (after {self.rtn_epochs} for an RTN)" if self.rtn_epochs else "")
        return ", ".join([epochs, f"width {self.width}", sample, changes]).rstrip(", ")


class Table(Settings, frozen=True):
    """One entry of `tables.yaml`."""

    title: str
    data: str  # a key of `datasets.shapes.BENCHMARKS`
    budgets: dict[str, Budget]
    columns: dict[str, Column]
    rows: dict[str, Row]
    architecture: Keys = {}


def every_table() -> dict[str, Table]:
    path = Path(__file__).with_name("tables.yaml")
    described = yaml.safe_load(path.read_bytes())["tables"]
    return {name: convert(table, Table, path) for name, table in described.items()}


def named(name: str, choices: Mapping[str, Choice], kind: str) -> Choice:
    """The choice of that name, in any letter case. `kind` says in an error what was looked for."""
    for key, choice in choices.items():
        if key.lower() == name.lower():
            return choice
    raise SctError(f"there is no {kind} {name!r}. {suggest(name, choices)}")


def markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cell(column: Column, figures: Mapping[str, float], paper: str | None) -> str:
    """Our figures for a column, with the paper's in brackets."""
    decimals = {name: 3 if name.startswith("chamfer") else 1 for name in column.figures}
    ours = " / ".join(f"{figures[name]:.{decimals[name]}f}" for name in column.figures)
    return f"{ours} ({paper})" if paper else ours
