"""What a bundle says about its model."""

from typing import Annotated, Literal

from msgspec import Meta

from sct_ros.geometry.cat import Anchors
from sct_ros.storage import Settings

BACKGROUND, UNKNOWN = "background", "unknown"
SCREEN, MAIN, PARTS = "screen", "main", "parts"  # the graphs that a bundle may hold

Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # it becomes part of file names
Positive = Annotated[int, Meta(gt=0)]
SampleSize = Annotated[int, Meta(ge=8, le=2048)]


class Architecture(Settings, frozen=True):
    """Pre-processing and network: all that is needed to rebuild a model around its weights."""

    labels: Annotated[tuple[str, ...], Meta(min_length=2, max_length=250)]
    parts: dict[str, tuple[str, ...]] = {}  # the parts that each class has
    upright: bool = False
    anchors: Anchors = "moments"
    sizes: Annotated[tuple[SampleSize, ...], Meta(min_length=1)] = (32, 96)
    alignment: Literal["staged", "paper"] = "staged"
    width: Annotated[int, Meta(ge=8, multiple_of=4)] = 64
    screen: bool = True

    def __post_init__(self) -> None:
        if len(set(self.labels)) < len(self.labels) or UNKNOWN in self.labels:
            raise ValueError(f"labels must differ from each other and from {UNKNOWN!r}")
        if list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError("sizes must rise")
        if self.screen and BACKGROUND not in self.labels:
            raise ValueError(f"the screen settles {BACKGROUND!r}: add that label, or set screen to false")
        if self.parts and set(self.parts) != set(self.labels) - {BACKGROUND}:
            raise ValueError(f"parts needs an entry for each label but {BACKGROUND!r}")

    @property
    def part_names(self) -> tuple[str, ...]:
        """Part 0 is the background."""
        names = [name for label in self.labels for name in self.parts.get(label, ())]
        return tuple(dict.fromkeys([BACKGROUND, *names])) if self.parts else ()

    def part_table(self) -> list[list[bool]]:
        """For each label, whether it has each part."""
        return [[name in self.parts.get(label, (BACKGROUND,)) for name in self.part_names] for label in self.labels]


class Calibration(Settings, frozen=True):
    """Fitted on validation data after training."""

    temperature: float = 1.0
    prior: dict[str, float] = {}  # added to the logits of these classes
    screen_threshold: float = -1e9  # a screen logit under this settles a cluster as background
    screen_scale: float = 1.0  # these two turn the logit into a probability
    screen_shift: float = 0.0
    full_trust: float = 2.0  # the heading's probability from which front and back are trusted
    spread_scale: float = 100.0  # from predicted errors to those seen in validation; unproven, nothing is trusted
    # Metres: a cluster whose longest or second longest side passes these is never given the class.
    max_extent: dict[str, tuple[float, float]] = {}


class Manifest(Settings, frozen=True):
    format_version: int
    name: Name
    licence: str
    architecture: Architecture
    calibration: Calibration
