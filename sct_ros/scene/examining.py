"""From a surveyed scan to the best verdict on each of its clusters, with the road users cut out that share one."""

import math
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np

from sct_ros.geometry.cat import FULL_COUNT
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.results import Results
from sct_ros.scene import lifetimes
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.ego_motion import Step
from sct_ros.scene.levelling import could_be_overturned, is_overturned, levelled
from sct_ros.scene.memory import Memory, Recalled
from sct_ros.scene.merging import Judge
from sct_ros.scene.models import Models
from sct_ros.scene.overlap import thinned
from sct_ros.scene.proposals import Proposals, propose
from sct_ros.scene.splitting import split, worth_judging
from sct_ros.scene.survey import Survey
from sct_ros.scene.up import UpEstimate, elect, flat_axis

_SAME_UP = math.cos(math.radians(10))  # if up jumps by more, what was judged by the old one is forgotten


class Examined(NamedTuple):
    clusters: Candidates  # as the scan's grouping has them
    pieces: Candidates  # after splitting; the same object if nothing was split
    votes: UpEstimate | None  # of the road users
    judge_likely: Judge  # for further points of this scan that are likely road users


class Examiner:
    """For one sensor. A `worker` seeks pieces, while the caller's thread looks for what is overturned."""

    def __init__(self, models: Models, worker: Executor) -> None:
        self._models = models
        self._worker = worker
        self._poses = Memory(models.blank(), lifetimes.SAME_POSE if models.upright else lifetimes.SAME_CLASS)
        self._classes = Memory(models.blank(), lifetimes.SAME_CLASS)
        self._pieces = Memory(models.blank(), lifetimes.SAME_CLASS)
        self._last_up: np.ndarray | None = None

    def examine(self, survey: Survey, step: Step | None) -> Examined:
        """Without a `step`, nothing is remembered of earlier scans."""
        up = survey.up
        clusters = survey.grouped.grouping.clusters
        height = survey.grouped.height
        if up is None or self._last_up is None or up @ self._last_up < _SAME_UP:
            step = None
        self._last_up = up
        if up is None:
            return self._without_up(clusters)

        for memory in (self._poses, self._classes, self._pieces):
            memory.advance(step)
        proposing = self._worker.submit(_proposals, clusters, up, height)
        viewpoint = None if height is None else Viewpoint.from_heights(clusters, height, up, survey.grouped.sensor)
        judge = partial(self._models.judge_level, up=up, viewpoint=viewpoint)
        any_pose = self._in_any_pose(clusters, up)
        votes = self._votes(clusters, any_pose)
        if any_pose is None or self._models.upright:
            recalled = self._classes.recall(clusters)
        else:  # the one model has done both jobs
            recalled = Recalled(clusters, levelled(any_pose, clusters, up), novel=np.empty(0, np.intp))

        # The worker may not have started, and in a forked process it never will.
        proposals = _proposals(clusters, up, height) if proposing.cancel() else proposing.result()
        level, verdicts = self._judged_together(recalled, proposals, judge)
        whole = _unless_overturned(clusters, level, any_pose, up)
        judge_likely = partial(judge, likely=True)
        pieces = split(whole, proposals, verdicts, height is not None, partial(_judged, self._classes, judge_likely))
        return Examined(whole, pieces, votes, judge_likely)

    def _without_up(self, clusters: Clusters) -> Examined:
        """Each cluster is judged alone, however it lies."""
        results = self._models.judge_in_any_pose(clusters)
        alone = Candidates(clusters, results, overturned=np.zeros(len(clusters), bool))
        votes = self._votes(clusters, results if self._models.any_pose else None)
        return Examined(alone, alone, votes, self._models.judge_in_any_pose)

    def _in_any_pose(self, clusters: Clusters, up: np.ndarray) -> Results | None:
        """Beside an upright twin, the results are blank for the clusters that could not be shown to be overturned."""
        if not self._models.any_pose:
            return None
        if not self._models.upright:
            return _judged(self._poses, self._models.judge_in_any_pose, clusters)
        recalled = self._poses.recall(clusters)
        recalled = recalled._replace(novel=could_be_overturned(clusters, recalled.novel, up))
        fresh = self._models.judge_in_any_pose(thinned(clusters, recalled.novel, FULL_COUNT))
        self._poses.learn(recalled, fresh, lifetimes.of_poses(fresh, up))
        return recalled.results.with_rows(recalled.novel, fresh)

    def _votes(self, clusters: Clusters, any_pose: Results | None) -> UpEstimate | None:
        axis = flat_axis(clusters.summaries["centroid"])
        if any_pose is not None:
            return elect(any_pose, axis)
        return None if axis is None else elect(self._models.judge_both_ways_up(clusters, axis), axis)

    def _judged_together(self, clusters: Recalled, proposals: Proposals, judge: Judge) -> tuple[Results, Results]:
        """The results of all clusters, and of all pieces. Those that are not remembered make one batch."""
        pieces = self._pieces.recall(proposals.pieces.clusters)
        novel = [clusters.novel_clusters(), pieces.novel_clusters()]
        of_clusters, of_pieces = judge(Clusters.join(novel)).split(novel)
        self._classes.learn(clusters, of_clusters, lifetimes.of_classes(of_clusters, novel[0].counts))
        self._pieces.learn(pieces, of_pieces, lifetimes.of_pieces(of_pieces, proposals.person_sized[pieces.novel]))
        return clusters.completed(of_clusters), pieces.completed(of_pieces)


def _proposals(clusters: Clusters, up: np.ndarray, height: np.ndarray | None) -> Proposals:
    return worth_judging(propose(clusters, up, height))


def _judged(memory: Memory, judge: Judge, clusters: Clusters) -> Results:
    """The results of all the clusters, of which `judge` gets only those that are not remembered."""
    recalled = memory.recall(clusters)
    novel = recalled.novel_clusters()
    fresh = judge(novel)
    memory.learn(recalled, fresh, lifetimes.of_classes(fresh, novel.counts))
    return recalled.completed(fresh)


def _unless_overturned(clusters: Clusters, level: Results, any_pose: Results | None, up: np.ndarray) -> Candidates:
    """Each cluster has its `level` result, unless the any-pose model is sure that it lies otherwise."""
    if any_pose is None:
        return Candidates(clusters, level, overturned=np.zeros(len(clusters), bool))
    overturned = is_overturned(any_pose, clusters.counts, up)
    results = level.with_rows(overturned, any_pose.take(overturned)) if overturned.any() else level
    return Candidates(clusters, results, overturned)
