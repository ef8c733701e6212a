"""Labelled clusters from simulated scans, and the ways in which other segmenters than ours cut a scan."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.labels import BACKGROUND
from sct_ros.simulation.lidar import Returns, Scanner, roof_sensor
from sct_ros.simulation.street import Street
from sct_ros.simulation.world import GROUND, World

PURITY = 0.8  # share of a cluster that must be one road user, or not be any, for it to get a label


class Simulated(NamedTuple):
    """One cluster with its truth, in the sensor's level frame."""

    points: np.ndarray  # (n, 3), metres
    label: str
    box: np.ndarray  # centre, length, width, height and yaw of the whole object; NaN for background
    parts: np.ndarray  # (n,), indices into `mesh.PARTS`
    members: np.ndarray  # (n,), the rows of its points in the scan


def segmented_street(seed: int, reach: float) -> list[Simulated]:
    """One scan of a street by a 64-beam sensor on a car's roof, after ground removal and clustering."""
    rng = np.random.default_rng(seed)
    street = Street(rng, reach)
    returns = Scanner(street).scan(rng, roof_sensor(rng))
    clusters = cut_by_distance(returns.points + returns.origin, heights(street, returns) > 0.15)
    return list(labelled(street, returns, clusters))


def labelled(world: World, returns: Returns, clusters: Iterable[np.ndarray]) -> Iterator[Simulated]:
    """The `clusters` of a scan, each the rows of its points, but for those that mix a road user with something else.

    Several people in one cluster are a pedestrian, with the box of the one who has the most points.
    """
    labels = np.array(world.labels)
    boxes = world.boxes - np.r_[returns.origin, 0, 0, 0, 0]
    for members in clusters:
        instances = returns.instances[members]
        shares = np.bincount(instances, minlength=len(labels)) / len(members) * (labels != BACKGROUND)
        points = returns.points[members]
        parts = returns.parts[members]
        if shares.max() >= PURITY:
            owner = shares.argmax()
            yield Simulated(points, str(labels[owner]), boxes[owner], parts * (instances == owner), members)
        elif shares[labels == "pedestrian"].sum() >= PURITY:
            yield Simulated(points, "pedestrian", boxes[shares.argmax()], parts, members)
        elif shares.sum() <= 1 - PURITY:
            yield Simulated(points, BACKGROUND, boxes[GROUND], np.zeros_like(parts), members)


def heights(world: World, returns: Returns) -> np.ndarray:
    """(n,): each point's true height above the ground, in metres."""
    places = returns.points + returns.origin
    return places[:, 2] - world.terrain.height(places)


def cut_by_distance(points: np.ndarray, standing: np.ndarray, tolerance: float = 0.5) -> list[np.ndarray]:
    """The rows of each Euclidean cluster of the `standing` (n, 3) points: steps under `tolerance` metres link them."""
    cells = np.floor(points[standing] / (0.45 * tolerance)).astype(np.int64)
    _, first, voxel = np.unique(cells @ (1 << 40, 1 << 20, 1), return_index=True, return_inverse=True)
    links = cKDTree(points[standing][first], balanced_tree=False).query_pairs(tolerance, output_type="ndarray")
    graph = coo_matrix((np.ones(len(links), bool), tuple(links.T)), shape=(len(first), len(first)))
    ids = np.full(len(points), -1)
    ids[standing] = connected_components(graph, directed=False)[1][voxel]
    return members_by_id(ids)


def cut_as_users_do(rng: Generator, points: np.ndarray, height: np.ndarray) -> list[np.ndarray]:
    """As a common segmenter cuts: Euclidean clustering, after a ground filter that leaves patches of ground."""
    waves = np.sin(points[:, :2] / rng.uniform(1, 5, 2) + rng.uniform(0, 6.3, 2)).prod(1)
    ground_band = rng.uniform(0.1, 0.25) + rng.uniform(0, 0.22) * waves
    return cut_by_distance(points, height > ground_band, tolerance=rng.uniform(0.35, 0.8))


def cut_by_object(rng: Generator, world: World, returns: Returns) -> list[np.ndarray]:
    """Each object in one piece, as a learned segmenter or a labelled box cuts it; some with the ground under them."""
    ids = np.where(returns.instances == GROUND, -1, returns.instances)
    ground = np.flatnonzero(ids < 0)
    places = returns.points[ground] + returns.origin
    ground_x = np.ascontiguousarray(places[:, 0])
    for instance in np.flatnonzero(np.bincount(returns.instances)[1:] >= MIN_POINTS) + 1:
        if rng.random() < 0.35:
            box = world.bodies[instance].box
            if np.isnan(box[0]):
                own = returns.points[returns.instances == instance] + returns.origin
                box = np.r_[(own.min(0) + own.max(0)) / 2, np.ptp(own, axis=0) + 0.2, 0]
            near = np.flatnonzero(np.abs(ground_x - box[0]) < box[3] + box[4])
            inside = Box.from_yaw(box).contains(places[near], margin=np.array([0, 0, np.inf]))
            ids[ground[near[inside]]] = instance
    return members_by_id(ids)


def members_by_id(ids: np.ndarray) -> list[np.ndarray]:
    """The rows of each cluster that is large enough to judge. Points with the id -1 are in none."""
    clustered = np.flatnonzero(ids >= 0)
    clustered = clustered[np.argsort(ids[clustered], kind="stable")]
    clusters = np.split(clustered, np.flatnonzero(np.diff(ids[clustered])) + 1)
    return [members for members in clusters if len(members) >= MIN_POINTS]
