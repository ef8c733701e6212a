"""The typed YAML recipe of `sct train`."""

from pathlib import Path
from typing import Annotated, Any

import yaml
from msgspec import Meta

from sct_ros.bundle.archive import SHIPPED, Bundle
from sct_ros.bundle.manifest import Architecture, Name, Positive
from sct_ros.bundle.migration import upgrade_architecture
from sct_ros.errors import FileError, suggest
from sct_ros.geometry.rotations import Turning
from sct_ros.storage import Settings, convert, reading
from sct_ros.training.finetune import inherit_architecture

Share = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0)]


class Source(Settings, frozen=True):
    """One training set."""

    path: str  # an object set, relative to the data folder
    share: Annotated[float, Meta(gt=0)] = 1.0  # of each batch, relative to the other sources
    balance: Share = 0.5  # 0 draws objects alike, 1 draws classes alike
    augment: Share = 1.0  # scales the chance of each augmentation that removes points


class Augmentation(Settings, frozen=True):
    """The chance of each change, and the standard deviation of scale (a share) and tilt (degrees)."""

    strip_ground: Share = 0.4
    thin_beams: Share = 0.3
    recede: Share = 0.0
    cut: Share = 0.2
    drop: Share = 0.3
    stray: Share = 0.1
    mirror: Share = 0.5
    scale: Amount = 0.035
    background_scale: Amount = 0.15
    tilt: Amount = 0.7
    rotation: Turning = "any"  # matters only where the canonicalizer is not invariant


class Schedule(Settings, frozen=True):
    """How long and how fast to train, and the weights of the losses."""

    steps: Positive = 2000
    batch: Positive = 256
    learning_rate: Annotated[float, Meta(gt=0)] = 3e-3
    weight_decay: Amount = 0.05
    validate_every: Positive = 1000
    seed: Annotated[int, Meta(ge=0)] = 0
    heading_weights: dict[str, Amount] = {}  # for classes whose labelled headings are loose
    alignment_weight: Amount | None = None  # of the aligner's loss; each has its own default
    aligner_steps: Annotated[int, Meta(ge=0)] = 0  # the first of `steps`, which train the aligner alone; it then stays
    keep_parent: Share = 0.0  # the weights are drawn back by this share towards those that training started from
    label_smoothing: Share = 0.01
    mixed_precision: bool = True  # bfloat16, where the hardware has it


class Tuning(Settings, frozen=True):
    """Applied after the last step; changing it needs no new training."""

    prior: dict[str, float] = {}  # added to the logits of these classes
    screen_loss: Share = 0.003  # share of recognised validation objects that the screen may settle as background
    flips: Share = 0.012  # share of fully trusted validation headings that may be flipped


class Recipe(Settings, frozen=True):
    """All that decides a model, beside its data."""

    name: Name
    licence: str
    architecture: Architecture
    train: Annotated[tuple[Source, ...], Meta(min_length=1)]
    validate: Annotated[tuple[str, ...], Meta(min_length=1)]  # object sets, to choose and calibrate the weights
    start_from: str | None = None  # a shipped name or a bundle, to fine-tune
    augmentation: Augmentation = Augmentation()
    schedule: Schedule = Schedule()
    tuning: Tuning = Tuning()

    @property
    def turning(self) -> Turning:
        """How training and validation turn the objects. RTN has nothing to learn from but the turns."""
        architecture = self.architecture
        if architecture.invariant:
            return "none"
        wanted = "any" if architecture.canonicalizer == "rtn" else self.augmentation.rotation
        return "z" if architecture.upright and wanted == "any" else wanted

    def __post_init__(self) -> None:
        if self.architecture.partner and not self.start_from:
            raise ValueError("a partner is not trained, so it needs start_from: a model that has that backbone")
        if self.schedule.keep_parent and not self.start_from:
            raise ValueError("keep_parent needs start_from")
        if self.schedule.aligner_steps and not self.architecture.oriented:
            raise ValueError("aligner_steps needs a canonicalizer that learns an orientation")
        if self.schedule.aligner_steps > self.schedule.steps:
            raise ValueError("aligner_steps are the first of steps, so they cannot be more")
        labels = self.architecture.labels
        for label in {*self.schedule.heading_weights, *self.tuning.prior} - set(labels):
            raise ValueError(f"{label!r} is not among the labels. {suggest(label, labels)}")


def read_recipe(stored: Any, source: object) -> Recipe:
    """A recipe from plain data; `source` names it in errors. With `start_from`, it inherits the architecture."""
    stored = upgrade_architecture(stored)
    if isinstance(stored, dict) and isinstance(stored.get("start_from"), str):
        given = stored.get("architecture") or {}
        if isinstance(given, dict):  # anything else is refused below
            parent = Bundle.load(stored["start_from"]).manifest.architecture
            stored = stored | {"architecture": inherit_architecture(given, parent)}
    return convert(stored, Recipe, source)


def load_recipe(recipe: str | Path) -> Recipe:
    """`recipe` is a shipped name, such as "lidar", or the path of a YAML file."""
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    path = shipped.get(str(recipe), Path(recipe))
    if not path.exists():
        raise FileError(f"{str(recipe)!r} is neither a file nor a shipped recipe. {suggest(str(recipe), shipped)}")
    with reading(path, "recipe"):
        return read_recipe(yaml.safe_load(path.read_bytes()), path)
