"""A procedural street along x: ground, kerbs, traffic, furniture and facades."""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from sct_ros.geometry.rotations import about_z
from sct_ros.simulation import furniture, people, vehicles
from sct_ros.simulation.mesh import PARTS, PLAIN, Maker, Mesh

GROUND = 0  # the instance that the road and the pavements belong to
_ROAD_USERS = (vehicles.car, vehicles.van, vehicles.truck, people.pedestrian, people.cyclist)
_TRAFFIC: dict[Maker, float] = {vehicles.car: 5, vehicles.van: 2.5, vehicles.truck: 1.6, people.cyclist: 2}
_PARKED: dict[Maker, float] = {vehicles.car: 6, vehicles.van: 2.5, vehicles.truck: 0.6}
_ON_FOOT: dict[Maker, float] = {people.pedestrian: 3, people.cyclist: 1}


class Street:
    """Triangles with their surfaces and instances; a label and a box for each instance.

    The origin, and the `spots` along the road, are kept clear for a sensor.
    """

    def __init__(self, rng: Generator, reach: float = 65, spots: int = 1) -> None:
        self._rng, self._reach = rng, reach
        self._meshes: list[tuple[np.ndarray, np.ndarray]] = []
        self.labels: list[str] = []
        self._boxes: list[np.ndarray] = []
        road, pavement = rng.uniform(3.5, 10), rng.uniform(1.5, 5)
        self.spots = np.c_[rng.uniform(-0.6, 0.6, spots) * reach, rng.uniform(-1, 1, spots) * (road - 2)]
        self.spots[0] = 0
        self._taken = np.c_[self.spots - (2.5, 1.5), self.spots + np.array([2.5, 1.5])]
        self._waves = rng.uniform(0, 0.35), rng.uniform(25, 70), rng.uniform(0, 6.3)

        self._ground(road, rng.uniform(0.03, 0.18))
        self._scatter(_TRAFFIC, rng.uniform(0.1, 0.22), (0, road - 1), 0.06)
        self._scatter(_PARKED, rng.uniform(0, 0.2), (road - 1.1, road - 0.6), 0.04)
        self._scatter(_ON_FOOT, rng.uniform(0.1, 0.25), (road * 0.5, road + pavement), np.pi)
        self._scatter(furniture.KERBSIDE, rng.uniform(0.15, 0.45), (road + 0.3, road + pavement), 0.5)
        self._scatter(_PARKED | _TRAFFIC, rng.uniform(0.03, 0.12), (0, road + 25), np.pi)
        setback = road + pavement + rng.uniform(4, 18)
        self._scatter({furniture.building: 1}, rng.uniform(0.02, 0.15), (setback, setback + 8), 0.05)
        self._scatter(furniture.ROADSIDE, rng.uniform(0.2, 0.6), (road + pavement, road + pavement + 20), 0.3)

        self.boxes = np.array(self._boxes)
        self.triangles, self.surfaces = (np.concatenate(column) for column in zip(*self._meshes, strict=True))
        self.instances = np.repeat(np.arange(len(self._meshes)), [len(mesh[0]) for mesh in self._meshes])

    def elevation(self, x: np.ndarray) -> np.ndarray:
        height, length, phase = self._waves
        return height * np.sin(x / length + phase)

    def _ground(self, road: float, kerb: float) -> None:
        across = np.array([(-90, kerb), (-road - 0.02, kerb), (-road, 0), (road, 0), (road + 0.02, kerb), (90, kerb)])
        across = np.r_[across, [(0, -20)]]
        rings = [np.c_[np.full(7, x), across + np.array([0, self.elevation(x)])] for x in np.linspace(-150, 150, 31)]
        mesh = Mesh()
        mesh.loft(np.array(rings), PLAIN)
        self._kerb = road, kerb
        self._record(*mesh.arrays(), "background", np.full(7, np.nan))

    def _scatter(self, kinds: Mapping[Maker, float], per_metre: float, aside: tuple[float, float], turn: float) -> None:
        rng, makers, weights = self._rng, list(kinds), np.array(list(kinds.values()))
        for kind in rng.choice(len(makers), int(2 * self._reach * per_metre), p=weights / weights.sum()):
            position = np.array([rng.uniform(-1, 1) * self._reach, rng.choice([-1, 1]) * rng.uniform(*aside)])
            self._place(makers[kind], position, rng.normal(0, turn) + np.pi * rng.integers(2))

    def _place(self, maker: Maker, position: np.ndarray, yaw: float) -> None:
        triangles, surfaces = maker(self._rng).arrays()
        corners, turn = triangles.reshape(-1, 3), about_z(np.array(yaw))
        low, high = corners.min(0), corners.max(0)
        sides = triangles[surfaces[:, 0] != PARTS.index("cabin"), :, 1]  # a box leaves out the wing mirrors
        low[1], high[1] = sides.min(), sides.max()
        road, kerb = self._kerb
        shift = np.r_[position, self.elevation(position[0]) + kerb * (abs(position[1]) > road)]
        placed = corners @ turn.T + shift
        foot = placed[corners[:, 2] < 2, :2]  # crowns and lamps may overhang
        area = np.r_[foot.min(0) - 0.1, foot.max(0) + 0.1]
        if ((area[:2] < self._taken[:, 2:]) & (area[2:] > self._taken[:, :2])).all(1).any():
            return
        self._taken = np.r_[self._taken, [area]]
        box = np.r_[turn @ (low + high) / 2 + shift, high - low, yaw]
        label = maker.__name__ if maker in _ROAD_USERS else "background"
        self._record(placed.reshape(-1, 3, 3), surfaces, label, box if maker in _ROAD_USERS else np.full(7, np.nan))

    def _record(self, triangles: np.ndarray, surfaces: np.ndarray, label: str, box: np.ndarray) -> None:
        self._meshes.append((triangles, surfaces))
        self.labels.append(label)
        self._boxes.append(box)
