"""Varied and difficult worlds for training: crowded streets on slopes, and rooms. Lengths are metres."""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation import clutter, furniture, heavy, people, vehicles
from sct_ros.simulation.mesh import Mesh, log_uniform
from sct_ros.simulation.relief import with_relief
from sct_ros.simulation.street import line_with_buildings
from sct_ros.simulation.world import Kinds, Terrain, World, choose

_CAR = with_relief(vehicles.varied_car)
_VAN = with_relief(vehicles.varied_van)
_TRUCK = with_relief(vehicles.varied_truck)
_HEAVY: Kinds = {with_relief(heavy.city_bus): 0.5, with_relief(heavy.semi_trailer): 0.4}
_PARKED: Kinds = {_CAR: 8, _VAN: 1.6, _TRUCK: 0.5}
_QUEUEING: Kinds = {_CAR: 6, _VAN: 1.2, _TRUCK: 1.2, **_HEAVY}
_TRAFFIC: Kinds = {_CAR: 6, _VAN: 1.6, _TRUCK: 1.2, **_HEAVY, people.cyclist: 2.5, people.motorcyclist: 0.3}
_PEOPLE: Kinds = {
    people.pedestrian: 2,
    people.walking_person: 5,
    people.standing_person: 3,
    people.running_person: 0.4,
    people.sitting_person: 0.5,
    people.pushing_person: 0.7,
}
_CLOSE = (0.1, 0.4)  # the gap between a person and what they stand beside


def busy_street(rng: Generator, spots: int = 1, reach: float = 60) -> World:
    """A street that may slope, with a car park, clutter, and people close to walls, poles, cars and each other.

    Its `spots`, the places for a sensor, lie on the road and on the pavements.
    """
    kerb = rng.uniform(3, 10)  # this and `verge` are distances from the road's middle
    verge = kerb + rng.uniform(1.5, 5)
    waves = (rng.uniform(0, 0.5), rng.uniform(25, 70), rng.uniform(0, 6.3))
    grade = rng.uniform(-0.1, 0.1) * (rng.random() < 0.2)
    right, left = rng.uniform(-0.15, 0.3, 2) * (rng.random(2) < 0.3)
    aside = np.where(rng.random(spots) < 0.85, kerb - 2, verge) * rng.uniform(-1, 1, spots)
    places = np.c_[rng.uniform(-0.6, 0.6, spots) * reach, aside]
    world = World(Terrain(kerb, rng.uniform(0.03, 0.2), waves, grade, verge, (right, left)), places)
    world.reserve(np.c_[places - (1.5, 1), places + np.array([1.5, 1])])

    length = 2 * reach
    if rng.random() < 0.4:  # houses right at the pavement
        world.scatter(rng, {furniture.building: 1}, length * 0.15, reach, (verge + 3, verge + 5), 0.01)
    if rng.random() < 0.35:
        _car_park(rng, world, np.array([rng.uniform(-reach, reach / 2), rng.choice([-1, 1]) * (verge + 3)]))
    for spot in places[np.abs(aside) < kerb - 1]:
        if rng.random() < 0.4:  # in the sensor's lane, or the next
            _queue(rng, world, _QUEUEING, spot + np.array([0, rng.choice([0, 0, -3.2, 3.2])]), gaps=(1.5, 20))
    for side in (-1, 1):
        if rng.random() < 0.3:
            _queue(rng, world, _PARKED, np.array([rng.uniform(-reach, reach) / 2, side * (kerb - 0.9)]), gaps=(0.5, 3))
    world.scatter(rng, _TRAFFIC, length * rng.uniform(0.04, 0.2), reach, (0, kerb - 1), 0.06)
    world.scatter(rng, _PARKED, length * rng.uniform(0, 0.3), reach, (kerb - 1.1, kerb - 0.6), 0.04)
    world.scatter(rng, {**_PEOPLE, people.cyclist: 3}, length * rng.uniform(0.05, 0.2), reach, (kerb / 3, verge), np.pi)
    world.scatter(rng, furniture.KERBSIDE, length * rng.uniform(0.15, 0.45), reach, (kerb + 0.3, verge), 0.5)
    world.scatter(rng, {**_PARKED, **_TRAFFIC}, length * rng.uniform(0.03, 0.12), reach, (0, kerb + 25), np.pi)
    world.scatter(rng, clutter.OUTDOORS, length * rng.uniform(0.2, 0.6), reach, (kerb + 0.5, verge + 12), 0.4)
    line_with_buildings(rng, world, reach)
    _people_beside(rng, world, count=int(rng.integers(4, 20)))
    _near_spots(rng, world, {clutter.small_thing: 6, people.pedestrian: 1, people.standing_person: 1}, count=2)
    return world


def room(rng: Generator, spots: int = 1) -> World:
    """An office or a warehouse, with a ceiling at least 2.6 m up, furniture and people."""
    half_length = rng.uniform(4, 16)
    half_width = rng.uniform(3, 9)
    height = rng.uniform(2.6, 6)
    places = rng.uniform(-0.7, 0.7, (spots, 2)) * (half_length, half_width)
    world = World(Terrain(), places)
    for along, across, yaw in ((half_length, half_width, 0.0), (half_width, half_length, np.pi / 2)):
        wall = Mesh()
        wall.box((0, 0, height / 2), (2 * along, 0.2, height))
        for side in (-1, 1):
            world.add(world.stand(wall, side * across * np.array([np.sin(yaw), np.cos(yaw)]), yaw))
    world.reserve(np.c_[places - 0.4, places + 0.4])

    area = 4 * half_length * half_width
    inside = (0, half_width - 0.5)
    world.scatter(rng, {**clutter.INDOORS, furniture.cabinet: 3}, min(area / 5, 60), half_length - 0.5, inside, 0.3)
    world.scatter(rng, _PEOPLE, rng.uniform(2, 10), half_length - 0.5, inside, np.pi)
    _people_beside(rng, world, count=8)
    ceiling = Mesh()
    ceiling.box((0, 0, height + 0.1), (2 * half_length, 2 * half_width, 0.2))
    world.add(world.stand(ceiling, np.zeros(2), 0))
    return world


def _car_park(rng: Generator, world: World, corner: np.ndarray) -> None:
    """Two rows of cars side by side, which hide most of each other."""
    bay_width = rng.uniform(2.4, 3)
    for row in range(2):
        for bay, maker in enumerate(choose(rng, _PARKED, int(rng.integers(4, 12)))):
            if rng.random() < 0.8:
                position = corner + np.array([bay * bay_width, np.sign(corner[1]) * row * 6])
                world.place(maker(rng), position, rng.choice([-1, 1]) * np.pi / 2 + rng.normal(0, 0.03))


def _queue(rng: Generator, world: World, kinds: Kinds, start: np.ndarray, gaps: tuple[float, float]) -> None:
    """Vehicles one behind another, from an (x, y) position along the road. Each hides most of the next."""
    direction = rng.choice([-1, 1])
    yaw = np.pi * rng.integers(2)
    along = 1.0
    for maker in choose(rng, kinds, int(rng.integers(1, 7))):
        mesh = maker(rng)
        x = mesh.arrays()[0][..., 0] * np.cos(yaw) * direction
        along += log_uniform(rng, *gaps) - x.min()
        world.place(mesh, start + np.array([direction * along, rng.normal(0, 0.3)]), yaw + rng.normal(0, 0.02))
        along += x.max()


def _people_beside(rng: Generator, world: World, count: int) -> None:
    """Try to set people close to other objects. Some of them get company, and so become groups."""
    for maker in choose(rng, _PEOPLE, count):
        host = int(rng.integers(1, len(world.bodies)))
        placed = world.place_beside(rng, maker(rng), host, rng.uniform(*_CLOSE))
        while placed is not None and rng.random() < 0.4:
            placed = world.place_beside(rng, people.walking_person(rng), placed, rng.uniform(*_CLOSE))


def _near_spots(rng: Generator, world: World, kinds: Kinds, count: int) -> None:
    """Try `count` objects within a few metres of each spot, where a sensor sees them densely."""
    for spot in world.spots:
        for maker in choose(rng, kinds, count):
            world.place(maker(rng), spot + rng.normal(0, (5, 2.5)), rng.uniform(-np.pi, np.pi))
