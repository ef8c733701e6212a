"""Object sets from the simulator."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from sct_ros.datasets.objects import ObjectSet
from sct_ros.datasets.segmented import Cut, Example, Segment, ground_under, object_set
from sct_ros.labels import BACKGROUND
from sct_ros.simulation.lidar import Returns, Scanner, merge, random_sensor
from sct_ros.simulation.mesh import PARTS
from sct_ros.simulation.objects import Simulated, cut_as_users_do, cut_by_object, heights, labelled
from sct_ros.simulation.places import busy_street, room
from sct_ros.simulation.world import World

_SCANS_PER_WORLD = 6
_ROOM_SHARE = 0.06  # of the worlds
_MOST_POINTS = 2048  # larger clusters are thinned at random, to keep the set small
_FRAGMENT_SHARE = 0.2  # that is kept of a road user's lesser fragments, which would outnumber whole objects
_MOST_BACKGROUND = 70  # clusters of one scan


def simulated_set(seed: int, scans: int, segment: Segment | None = None) -> ObjectSet:
    """Labelled clusters of random worlds, as random sensors see them.

    Four scans in ten are cut by `segment`, if it is given. The others are cut as users' segmenters do:
    by Euclidean clustering, or into whole objects.
    """
    rng = np.random.default_rng(seed)
    examples = []
    parts = []
    progress = tqdm(simulated_scans(seed, scans), total=scans, unit="scan", disable=None)
    for index, (world, returns) in enumerate(progress):
        cut = _cut(rng, world, returns, segment)
        group = f"street-{seed}-{index // _SCANS_PER_WORLD}"
        for item in _worth_keeping(rng, list(labelled(world, returns, cut.clusters))):
            kept = rng.permutation(len(item.points))[:_MOST_POINTS]
            ground = ground_under(item.points, cut.height[item.members])
            examples.append(Example(item.points[kept].astype(np.float32), item.label, item.box, group, ground))
            parts.append(item.parts[kept])
    return replace(object_set(examples), parts=np.concatenate(parts), part_names=PARTS)


def simulated_scans(seed: int, count: int) -> Iterator[tuple[World, Returns]]:
    """Random worlds, each with a scan by a random sensor."""
    for first in range(0, count, _SCANS_PER_WORLD):
        rng = np.random.default_rng([seed, first])
        indoors = rng.random() < _ROOM_SHARE
        world = (room if indoors else busy_street)(rng, _SCANS_PER_WORLD)
        scanner = Scanner(world)
        for spot in world.spots[: count - first]:
            sensor = random_sensor(rng)
            if indoors:
                sensor = sensor._replace(height=rng.uniform(0.25, 2))
            returns = scanner.scan_from(rng, sensor, spot)
            if not indoors and rng.random() < 0.08:  # a second LiDAR on the same vehicle
                second = scanner.scan_from(rng, random_sensor(rng), spot + rng.uniform(-0.9, 0.9, 2))
                misplaced = second.origin + rng.normal(0, 0.03, 3)  # its calibration is a little off
                returns = merge([returns, second._replace(origin=misplaced)])
            yield world, returns


def _cut(rng: Generator, world: World, returns: Returns, segment: Segment | None) -> Cut:
    if segment is not None and rng.random() < 0.42:
        return segment(returns.points)
    height = heights(world, returns)
    if rng.random() < 0.5:
        return Cut(cut_by_object(rng, world, returns), height)
    return Cut(cut_as_users_do(rng, returns.points, height), height)


def _worth_keeping(rng: Generator, clusters: list[Simulated]) -> list[Simulated]:
    """Each road user's largest cluster, a few of its others, and background, of which the larger is favoured."""
    background = [item for item in clusters if item.label == BACKGROUND]
    background.sort(key=lambda item: rng.exponential() / min(len(item.points), 100))
    road_users = sorted((item for item in clusters if item.label != BACKGROUND), key=lambda item: len(item.points))
    largest = {item.box.tobytes(): item for item in road_users}
    kept = [item for item in road_users if largest[item.box.tobytes()] is item or rng.random() < _FRAGMENT_SHARE]
    return kept + background[:_MOST_BACKGROUND]
