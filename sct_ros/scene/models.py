"""The one or two recognizers of a scene, and what each is asked."""

import numpy as np
from msgspec.structs import replace

from sct_ros.geometry.cat import FULL_COUNT
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.labels import BACKGROUND
from sct_ros.results import Results
from sct_ros.runtime.recognizer import Recognizer
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.levelling import MIN_OVERTURNED_POINTS, is_overturned, levelled
from sct_ros.scene.overlap import ClusterIndex
from sct_ros.scene.up import UpEstimate, Votes, elect, flat_axis
from sct_ros.settings import PipelineSettings

_LONGEST_OVERTURNED = 20.0  # metres
# Log odds by which the upright model is made to name more. A doubtful cluster then has a class and a whole box, with
# its true probability, and its surroundings and later scans decide.
_LENIENCE = 2.0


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
        self._lenient = _lenient(self.upright) if self.upright else None

    def survey(self, index: ClusterIndex, up_is_known: bool) -> tuple[Results | None, UpEstimate | None]:
        """The any-pose model's results, if there is one, and the up that the road users vote for.

        Once an upright twin can do the rest, only clusters that could be shown to be overturned are looked at.
        """
        clusters = index.clusters
        axis = flat_axis(index.centroids)
        if not self.any_pose:
            return None, None if axis is None else elect(self._votes_on_axis(clusters, axis), axis)
        if self.upright and up_is_known:
            possible_size = (index.high - index.low).max(1) < _LONGEST_OVERTURNED
            rows = np.flatnonzero(possible_size & (clusters.counts >= MIN_OVERTURNED_POINTS))
            some = self.any_pose.recognize(index.thinned(rows, FULL_COUNT))
            results = Results.blank(some.labels, len(clusters)).with_rows(rows, some)
        else:
            results = self.any_pose.recognize(clusters)
        return results, elect(Votes.of(results), axis)

    def judge(
        self, index: ClusterIndex, up: np.ndarray | None, any_pose: Results | None, viewpoint: Viewpoint | None = None
    ) -> Candidates:
        """The best result for each cluster, given the `any_pose` results of the survey."""
        clusters = index.clusters
        overturned = np.zeros(len(clusters), bool)
        if any_pose is None:
            results = self.judge_level(clusters, up, viewpoint)
        elif up is None:
            results = any_pose
        else:
            level = self.judge_level(clusters, up, viewpoint) if self.upright else levelled(any_pose, clusters, up)
            overturned = is_overturned(any_pose, clusters.counts, up)
            results = level.with_rows(overturned, any_pose.take(overturned))
        return Candidates(index, results, overturned, source=np.arange(len(clusters)))

    def judge_level(self, clusters: Clusters, up: np.ndarray | None, viewpoint: Viewpoint | None = None) -> Results:
        """The clusters as road users that stand level. While `up` is not known, they may lie in any way."""
        if up is None:
            return (self.any_pose or self.chosen).recognize(clusters)
        if self._lenient:
            results = self._lenient.recognize(clusters, up, viewpoint)
            return results.with_odds(np.full(len(results), np.exp(-_LENIENCE)))
        return levelled(self.chosen.recognize(clusters), clusters, up)

    def _votes_on_axis(self, clusters: Clusters, axis: np.ndarray) -> Votes:
        """From an upright model alone: it finds more road users with the right end of `axis` up."""
        return Votes.of(Results.join([self.chosen.recognize(clusters, sign * axis) for sign in (1, -1)]))


def _lenient(model: Recognizer) -> Recognizer:
    """The same networks, with a lower prior for background."""
    calibration = model.manifest.calibration
    prior = calibration.prior | {BACKGROUND: calibration.prior.get(BACKGROUND, 0.0) - _LENIENCE}
    return Recognizer(replace(model.manifest, calibration=replace(calibration, prior=prior)), model.backend)
