"""A procedural street along x: ground, kerbs, traffic, furniture and facades."""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation import furniture, people, vehicles
from sct_ros.simulation.world import GROUND, Kinds, Terrain, World

__all__ = ["GROUND", "Street"]

TRAFFIC: Kinds = {vehicles.car: 5, vehicles.van: 2.5, vehicles.truck: 1.6, people.cyclist: 2}
PARKED: Kinds = {vehicles.car: 6, vehicles.van: 2.5, vehicles.truck: 0.6}
_ON_FOOT: Kinds = {people.pedestrian: 3, people.cyclist: 1}


class Street(World):
    """A street in which nothing moves.

    Args:
        reach: objects stand within this many metres of the origin, along the road.
        spots: how many places on the road are kept clear for a sensor. The first is the origin.
        grade: the road's rise for each metre along x.
        verge_grades: the land's rise for each metre beyond the pavements, on the right and on the left.
    """

    def __init__(
        self,
        rng: Generator,
        reach: float = 65,
        spots: int = 1,
        grade: float = 0.0,
        verge_grades: tuple[float, float] = (0.0, 0.0),
    ) -> None:
        kerb = rng.uniform(3.5, 10)  # this and `verge` are distances from the road's middle
        verge = kerb + rng.uniform(1.5, 5)
        places = np.c_[rng.uniform(-0.6, 0.6, spots) * reach, rng.uniform(-1, 1, spots) * (kerb - 2)]
        places[0] = 0
        waves = (rng.uniform(0, 0.35), rng.uniform(25, 70), rng.uniform(0, 6.3))
        super().__init__(Terrain(kerb, rng.uniform(0.03, 0.18), waves, grade, verge, verge_grades), places)
        self.reserve(np.c_[places - (2.5, 1.5), places + np.array([2.5, 1.5])])

        length = 2 * reach
        self.scatter(rng, TRAFFIC, length * rng.uniform(0.1, 0.22), reach, (0, kerb - 1), 0.06)
        self.scatter(rng, PARKED, length * rng.uniform(0, 0.2), reach, (kerb - 1.1, kerb - 0.6), 0.04)
        self.scatter(rng, _ON_FOOT, length * rng.uniform(0.1, 0.25), reach, (kerb / 2, verge), np.pi)
        self.scatter(rng, furniture.KERBSIDE, length * rng.uniform(0.15, 0.45), reach, (kerb + 0.3, verge), 0.5)
        self.scatter(rng, {**PARKED, **TRAFFIC}, length * rng.uniform(0.03, 0.12), reach, (0, kerb + 25), np.pi)
        line_with_buildings(rng, self, reach)


def line_with_buildings(rng: Generator, world: World, reach: float) -> None:
    """Add houses, hedges and trees beyond the pavements."""
    verge = world.terrain.verge
    length = 2 * reach
    setback = verge + rng.uniform(4, 18)
    world.scatter(rng, {furniture.building: 1}, length * rng.uniform(0.02, 0.15), reach, (setback, setback + 8), 0.05)
    world.scatter(rng, furniture.ROADSIDE, length * rng.uniform(0.2, 0.6), reach, (verge, verge + 20), 0.3)
