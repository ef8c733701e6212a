"""The one or two recognizers of a scene, and what each is asked."""

import math

import numpy as np
from msgspec.structs import replace

from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.labels import BACKGROUND
from sct_ros.results import Results
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.scene.levelling import levelled
from sct_ros.scene.up import Z_UP
from sct_ros.settings import PipelineSettings

# Log odds by which the upright model is made to name more. A doubtful cluster then has a class and a whole box, with
# its true probability, and its surroundings and later scans decide.
_LENIENCE = 3.0


class Models:
    """An any-pose model finds up and what is overturned; an upright one is the better judge of all that stands level.

    The shipped models come as such twins. Any other model does both jobs as well as it can.
    """

    def __init__(self, settings: PipelineSettings) -> None:
        self.all = [
            Recognizer.load(model, settings.backend, precision=settings.precision, engines=settings.engines)
            for model in settings.models
        ]
        self.chosen = self.all[0]  # judges clusters alone
        self.any_pose = next((model for model in self.all if not model.upright), None)
        self.upright = next((model for model in self.all if model.upright), None)
        self._level_judge = _lenient(self.upright) if self.upright else self.chosen
        self._likely_judge = _unscreened(self._level_judge)

    def blank(self) -> Results:
        """Results for no clusters."""
        return Results.blank(self.chosen.labels, 0, 0 if self.chosen.part_names else None)

    def judge_level(
        self, clusters: Clusters, up: np.ndarray, viewpoint: Viewpoint | None = None, likely: bool = False
    ) -> Results:
        """The clusters as road users that stand level.

        A few clusters that are `likely` road users are judged sooner without the screen.
        """
        results = (self._likely_judge if likely else self._level_judge).recognize_valid(clusters, up, viewpoint)
        return results.with_odds(math.exp(-_LENIENCE)) if self.upright else levelled(results, clusters, up)

    def judge_in_any_pose(self, clusters: Clusters) -> Results:
        return (self.any_pose or self.chosen).recognize_valid(clusters, Z_UP)

    def judge_both_ways_up(self, clusters: Clusters, axis: np.ndarray) -> Results:
        """From an upright model alone: it finds more road users with the right end of `axis` up."""
        return Results.join([self.chosen.recognize_valid(clusters, sign * axis) for sign in (1, -1)])


def _lenient(model: Recognizer) -> Recognizer:
    """The same networks, with a lower prior for background."""
    calibration = model.manifest.calibration
    prior = calibration.prior | {BACKGROUND: calibration.prior.get(BACKGROUND, 0.0) - _LENIENCE}
    return Recognizer(replace(model.manifest, calibration=replace(calibration, prior=prior)), model.backend)


def _unscreened(model: Recognizer) -> Recognizer:
    """The main graph alone, at one sample size: a single run of the back end."""
    architecture = model.manifest.architecture
    architecture = replace(architecture, screen=False, sizes=architecture.sizes[-1:])
    return Recognizer(replace(model.manifest, architecture=architecture), model.backend)
