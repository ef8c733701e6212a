"""What a bundle says about its model: the architecture, and the calibration of its outputs."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import force_setattr

from sct_ros.geometry.cat import ANY_EXTENT, Anchors, Canonical, canonicalize
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.labels import BACKGROUND, UNKNOWN
from sct_ros.storage import Settings

# The graphs that a bundle may hold.
SCREEN = "screen"
MAIN = "main"
PARTS = "parts"

Name = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]  # it becomes part of file names
Positive = Annotated[int, Meta(gt=0)]
SampleSize = Annotated[int, Meta(ge=8, le=2048)]
Width = Annotated[int, Meta(ge=8, multiple_of=4)]
Canonicalizer = Literal["none", "tnet", "dr", "cat", "cat-fa-paper", "cat-fa", "rtn"]
# See `networks.backbones`.
Backbone = Literal["light", "patches", "views", "profiles", "pointnet", "pointnet2", "dgcnn", "spidercnn"]

UP = np.array([0.0, 0.0, 1.0])
PUBLISHED_WIDTH = 64  # the `width` at which the papers' networks have their published sizes

# By backbone: how many points at the start of a sample it wants to be a farthest point sample.
_CENTRES = {"pointnet2": 512, "patches": 128, "views": 128, "profiles": 128}


class Rtn(Settings, frozen=True):
    """The settings of the canonicalizer `rtn`."""

    interval: Annotated[int, Meta(ge=10, le=90)] = 30  # degrees between the cells of the grid
    branches: Literal["both", "global", "local"] = "both"
    width: Width | None = None  # in place of the architecture's
    # The defaults of these two are as published. The alternatives learn in fewer and cheaper steps.
    key_points: Literal["curvature", "uniform"] = "curvature"  # how the global branch draws its points
    label_spread: Annotated[float, Meta(ge=0, le=90)] = 0  # degrees: the deviation of a soft label over the cells

    def __post_init__(self) -> None:
        if 180 % self.interval:
            raise ValueError("the interval must divide 180 degrees")


class Architecture(Settings, frozen=True):
    """Pre-processing and network: all that is needed to rebuild a model around its weights."""

    labels: Annotated[tuple[str, ...], Meta(min_length=1, max_length=250)]
    parts: dict[str, tuple[str, ...]] = {}  # the parts that each class has
    upright: bool = False  # whether the model is told which way is up
    viewpoint: bool = False  # whether it reads the ground's height and the sensor's position, where they are known
    canonicalizer: Canonicalizer = "cat-fa"
    anchors: Anchors | None = None  # CAT's; the default is the paper's for `cat` and `cat-fa-paper`, else `moments`
    rtn: Rtn = Rtn()
    backbone: Backbone = "light"
    partner: Backbone | tuple[Backbone, ...] | None = None  # already trained; their class logits are averaged in
    unit_sphere: bool = False  # whether the networks are kept from knowing a cluster's size
    sizes: Annotated[tuple[SampleSize, ...], Meta(min_length=1)] = (32, 96)  # points in a sample, rising
    width: Width = PUBLISHED_WIDTH  # the scale of the layers
    screen: bool = True  # whether a small first network rejects plain background

    def __post_init__(self) -> None:
        if self.anchors is None:
            force_setattr(self, "anchors", "extremes" if self.canonicalizer in ("cat", "cat-fa-paper") else "moments")
        if len(set(self.labels)) < len(self.labels) or UNKNOWN in self.labels:
            raise ValueError(f"labels must differ from each other and from {UNKNOWN!r}")
        if list(self.sizes) != sorted(set(self.sizes)):
            raise ValueError("sizes must rise")
        if self.viewpoint and not (self.upright and self.backbone == "light" and self.canonicalizer == "cat-fa"):
            raise ValueError("viewpoint needs upright: true, the canonicalizer cat-fa and the backbone light")
        if len({self.backbone, *self.partners}) <= len(self.partners):
            raise ValueError("a partner must differ from the backbone and from the other partners")
        if self.partners and self.canonicalizer not in ("none", "dr", "cat"):
            raise ValueError("a partner needs the canonicalizer none, dr or cat")
        if self.screen and BACKGROUND not in self.labels:
            raise ValueError(f"the screen settles {BACKGROUND!r}: add that label, or set screen to false")
        if self.parts and set(self.parts) != set(self.labels) - {BACKGROUND}:
            raise ValueError(f"parts needs an entry for each label but {BACKGROUND!r}")
        if len(self.part_names) > 255:
            raise ValueError("a model can have 254 parts at most")

    @property
    def partners(self) -> tuple[Backbone, ...]:
        """`partner`, whether it names none, one or several."""
        return (self.partner,) if isinstance(self.partner, str) else self.partner or ()

    @property
    def invariant(self) -> bool:
        """Whether turning a cluster cannot change what the networks see."""
        return self.canonicalizer not in ("none", "tnet", "rtn")

    @property
    def oriented(self) -> bool:
        """Whether the model finds an object's own frame and box."""
        return self.canonicalizer in ("cat-fa-paper", "cat-fa", "rtn")

    @property
    def graphs(self) -> list[str]:
        """The names of the bundle's graphs. Backbones other than `light` give parts in the main graph."""
        wanted = {SCREEN: self.screen, MAIN: True, PARTS: self.parts and self.backbone == "light"}
        return [name for name, present in wanted.items() if present]

    @property
    def centres(self) -> int:
        """How many points at the start of each sample are a farthest point sample."""
        wanted = max(_CENTRES.get(name, 0) for name in (self.backbone, *self.partners))
        return min(wanted, self.sizes[0] // 2)

    def scaled(self, *published: int) -> list[int]:
        """The widths that layers of these published widths have in this model."""
        return [max(4, width * self.width // PUBLISHED_WIDTH) for width in published]

    def canonicalize(
        self,
        clusters: Clusters,
        up: np.ndarray = UP,
        viewpoint: Viewpoint | None = None,
        largest_extent: np.ndarray = ANY_EXTENT,
    ) -> Canonical:
        """The clusters in the frames that this model's networks take. `up` is a (3,) unit vector in their frame."""
        anchors = self.anchors if self.invariant else None
        canonical = canonicalize(clusters, anchors, up if self.upright else None, self.unit_sphere, largest_extent)
        if not self.viewpoint:
            return canonical
        return canonical.with_features((viewpoint or Viewpoint()).features(canonical))

    @property
    def part_names(self) -> tuple[str, ...]:
        """Part 0 is the background. A model without parts has no names."""
        names = [name for label in self.labels for name in self.parts.get(label, ())]
        return tuple(dict.fromkeys([BACKGROUND, *names])) if self.parts else ()

    def part_table(self) -> list[list[bool]]:
        """(labels, parts): whether each label has each part."""
        return [[name in self.parts.get(label, (BACKGROUND,)) for name in self.part_names] for label in self.labels]


class PoseCalibration(Settings, frozen=True):
    """How far one class's poses can be trusted. The fields are those of `Calibration`."""

    full_trust: float
    spread_scale: float
    center_scale: float


class Calibration(Settings, frozen=True):
    """Fitted on validation data after training. With the defaults, no orientation is trusted."""

    temperature: float = 1.0  # divides the class logits
    prior: dict[str, float] = {}  # added to the logits of these classes
    screen_threshold: float = -1e9  # a screen logit under this settles a cluster as background
    screen_scale: float = 1.0  # with the shift, turns the screen's logit into a probability
    screen_shift: float = 0.0
    full_trust: float = 2.0  # the heading's probability from which front and back are trusted
    spread_scale: float = 100.0  # from the predicted errors of heading and tilt to their standard deviations
    center_scale: float = 100.0  # from the predicted error of the centre to its standard deviation along each axis
    # Metres: a cluster whose longest or second longest side passes these is never given the class.
    max_extent: dict[str, tuple[float, float]] = {}
    # The classes that were never trained with boxes. They get a box round their points, and no trusted orientation.
    unboxed: tuple[str, ...] = ()
    # In a fine-tuned model: the classes that keep the calibration of the model that it started from.
    inherited: dict[str, PoseCalibration] = {}

    def of_pose(self, label: str) -> PoseCalibration:
        return self.inherited.get(label, PoseCalibration(self.full_trust, self.spread_scale, self.center_scale))


class Manifest(Settings, frozen=True):
    """A bundle's `manifest.json`."""

    format_version: int
    name: Name
    licence: str
    architecture: Architecture
    calibration: Calibration
