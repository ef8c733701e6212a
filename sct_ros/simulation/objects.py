"""Labelled clusters from simulated scans."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.segmentation import Segmenter
from sct_ros.simulation.lidar import Returns, Scanner, Sensor, random_sensor, roof_sensor
from sct_ros.simulation.street import GROUND, Street

PURITY = 0.8  # share of a cluster that must be one road user, or not be any, for it to get a label
SCANS_PER_STREET = 4


class Simulated(NamedTuple):
    points: np.ndarray
    label: str
    box: np.ndarray
    parts: np.ndarray


def labelled(street: Street, returns: Returns, ids: np.ndarray) -> Iterator[Simulated]:
    """The clusters that `ids` makes of a scan, but for those that mix a road user with something else."""
    road_user = np.array(street.labels) != "background"
    order = np.argsort(ids, kind="stable")
    order = order[ids[order] >= 0]
    for members in np.split(order, np.flatnonzero(np.diff(ids[order])) + 1):
        if len(members) < MIN_POINTS:
            continue
        shares = np.bincount(returns.instances[members], minlength=len(road_user)) / len(members) * road_user
        owner = shares.argmax() if shares.max() >= PURITY else GROUND
        if owner != GROUND or shares.sum() <= 1 - PURITY:
            parts = np.where(returns.instances[members] == owner, returns.parts[members], 0).astype(np.uint8)
            box = street.boxes[owner] - np.r_[returns.origin, 0, 0, 0, 0]
            yield Simulated(returns.points[members], street.labels[owner], box, parts)


def simulate(seed: int, scans: int) -> Iterator[list[Simulated]]:
    """The labelled clusters of one scan after another."""
    for index in range(scans):
        spot = index % SCANS_PER_STREET
        if not spot:
            rng = np.random.default_rng([seed, index])
            street = Street(rng, spots=SCANS_PER_STREET)
            scanner = Scanner(street)
        sensor = random_sensor(rng)
        returns = scanner.scan(rng, sensor, spot)
        ids = _whole(rng, street, returns) if rng.random() < 0.45 else _segmented(rng, sensor, returns)
        yield list(labelled(street, returns, ids))


def segmented_street(seed: int, reach: float) -> list[Simulated]:
    """One scan of a street by a 64-beam sensor on a car's roof, after ground removal and clustering."""
    rng = np.random.default_rng(seed)
    street = Street(rng, reach)
    returns = Scanner(street).scan(rng, roof_sensor(rng))
    return list(labelled(street, returns, Segmenter()(returns.points)))


def _segmented(rng: Generator, sensor: Sensor, returns: Returns) -> np.ndarray:
    tolerance = rng.uniform(0.35, 0.7) if sensor.spacing < 0.015 else rng.uniform(0.45, 1.0)
    return Segmenter(sensor.height, tolerance)(returns.points)


def _whole(rng: Generator, street: Street, returns: Returns) -> np.ndarray:
    """Each object in one piece, as a learned segmenter or a labelled box cuts it, at times with ground."""
    ids = np.where(returns.instances == GROUND, -1, returns.instances)
    ground = np.flatnonzero(ids < 0)
    places = returns.points[ground] + returns.origin
    for instance in np.flatnonzero(np.bincount(returns.instances)[1:] >= MIN_POINTS) + 1:
        if rng.random() < 0.25:
            box = street.boxes[instance]
            if np.isnan(box[0]):
                own = returns.points[ids == instance] + returns.origin
                box = np.r_[(own.min(0) + own.max(0)) / 2, np.ptp(own, axis=0) + 0.2, 0]
            near = np.flatnonzero(np.abs(places[:, 0] - box[0]) < box[3] + box[4])
            inside = Box.from_yaw(box).contains(places[near], margin=np.array([0, 0, np.inf]))
            ids[ground[near[inside]]] = instance
    return ids
