"""From tracked objects back to a result for each cluster."""

from dataclasses import replace

import numpy as np

from sct_ros.bundle.manifest import Architecture
from sct_ros.compiled import Floats2D, Integers, Integers2D, Record, kernel, subroutine
from sct_ros.geometry.boxes import enclose
from sct_ros.geometry.clusters import Clusters, Summaries
from sct_ros.geometry.vectors import vector
from sct_ros.results import (
    UNKNOWN_ID,
    ResultRecords,
    Results,
    copy_result,
    forget_pose,
    is_road_user,
    road_user_probability,
    scale_odds,
)
from sct_ros.scene.overlap import covers, grown, holds, region_of
from sct_ros.tracks import Tracks


def relabelled(results: Results, clusters: Clusters, tracks: Tracks, architecture: Architecture) -> Results:
    """The clusters' own `results`, brought into line with the objects.

    An object's largest cluster gets its whole result. A lesser fragment gets its class, in a box round its own points.
    A cluster that was taken for a road user but belongs to none becomes background.
    """
    results = results.copy()
    objects = tracks.results
    owner = _owners(
        results.records, results.background_id, clusters.xyz, clusters.summaries, objects.records, tracks.links
    )
    _relabel(
        results.records,
        results.probabilities,
        results.background_id,
        clusters.xyz,
        clusters.summaries,
        owner,
        objects.records,
        objects.probabilities,
    )
    if results.parts is None:
        return results
    class_id = clusters.spread(np.minimum(results.class_id, len(results.labels) - 1))
    return replace(results, parts=results.parts * np.array(architecture.part_table())[class_id, results.parts])


@kernel
def _owners(
    results: ResultRecords,
    background_id: int,
    xyz: Floats2D,
    clusters: Summaries,
    objects: ResultRecords,
    links: Integers2D,
) -> np.ndarray:
    """(clusters,): the object's row, or -1. A wall from which a person's points were taken stays a wall."""
    owner = np.full(len(results), -1)
    for link in range(len(links)):
        box = objects[links[link, 0]]
        row = links[link, 1]
        was_named = is_road_user(results[row].class_id, background_id)
        is_near = holds(region_of(box, (0.5, 0.5, 0.5)), vector(results[row].center))
        if (was_named and is_near) or covers(grown(box), xyz, clusters[row]):
            owner[row] = max(owner[row], links[link, 0])
    return owner


@kernel
def _relabel(
    results: ResultRecords,
    probabilities: Floats2D,
    background_id: int,
    xyz: Floats2D,
    clusters: Summaries,
    owner: Integers,
    objects: ResultRecords,
    object_probabilities: Floats2D,
) -> None:
    """Background gets its box anew too, since its result may be remembered from an earlier scan."""
    largest = np.full(len(objects), -1)
    for row, own in enumerate(owner):
        if own >= 0 and (largest[own] < 0 or clusters[row].count > clusters[largest[own]].count):
            largest[own] = row
    for row, own in enumerate(owner):
        if own >= 0:
            copy_result(results, probabilities, row, objects[own], object_probabilities[own])
        elif is_road_user(results[row].class_id, background_id):
            _make_background(results[row], probabilities[row], background_id)
        if own < 0 or largest[own] != row:
            enclose(results[row], xyz, clusters[row])
            forget_pose(results[row])


@subroutine
def _make_background(result: Record, probabilities: np.ndarray, background_id: int) -> None:
    """Where the scene has overruled the model, the odds of a road user are cut to under even."""
    if background_id < 0:
        result.class_id = UNKNOWN_ID
        return
    result.class_id = background_id
    probability = min(road_user_probability(probabilities, background_id), 1 - 1e-6)
    scale_odds(result, probabilities, background_id, 1 - probability if probability > 0.5 else 1.0)
