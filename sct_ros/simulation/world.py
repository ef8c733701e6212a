"""The ground, and the objects that stand on it. The world's frame has z up; all lengths are metres."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.geometry.rotations import about_z
from sct_ros.labels import BACKGROUND
from sct_ros.simulation.mesh import PARTS, PLAIN, Maker, Mesh

GROUND = 0  # the instance of the road, the pavements and the floor
_HEADROOM = 2.0  # what lies higher, such as a crown or a lamp, may overhang other objects
_SIDE = 90.0  # how far the ground reaches to each side of the road

Kinds = Mapping[Maker, float]  # kinds of object, each with how common it is


@dataclass(frozen=True)
class Terrain:
    """A road along x, between two kerbs."""

    half_width: float = 5.0
    kerb: float = 0.0  # its height
    waves: tuple[float, float, float] = (0.0, 50.0, 0.0)  # along the road: amplitude, metres a radian, and phase
    grade: float = 0.0  # rise for each metre along x
    verge: float = 10.0  # the distance from the road's middle at which the land starts to rise or fall
    verge_grades: tuple[float, float] = (0.0, 0.0)  # rise for each metre outward, on the right and on the left

    def relief(self, places: np.ndarray) -> np.ndarray:
        """The height of the ground at (..., 2) or (..., 3) places, leaving out the kerbs."""
        x, y = places[..., 0], places[..., 1]
        amplitude, length, phase = self.waves
        right, left = self.verge_grades
        across = np.maximum(np.abs(y) - self.verge, 0) * np.where(y < 0, right, left)
        return amplitude * np.sin(x / length + phase) + self.grade * x + across

    def height(self, places: np.ndarray) -> np.ndarray:
        """The height of the ground at (..., 2) or (..., 3) places."""
        return self.relief(places) + self.kerb * (np.abs(places[..., 1]) > self.half_width)

    def mesh(self, reach: float) -> Mesh:
        """The ground from -`reach` to `reach` along x."""
        outward = np.array([self.half_width, self.half_width + 0.02, max(self.verge, self.half_width + 1), _SIDE])
        along = np.linspace(-reach, reach, 1 + int(reach / 5))
        places = np.stack(np.meshgrid(along, np.r_[-outward[::-1], outward], indexing="ij"), axis=2)
        grid = np.dstack([places, self.height(places)])
        mesh = Mesh()
        for corner in (grid[1:, :-1], grid[:-1, 1:]):
            mesh.add(np.stack([grid[:-1, :-1], corner, grid[1:, 1:]], axis=2).reshape(-1, 3, 3), PLAIN.row())
        return mesh


class Body(NamedTuple):
    """An object that stands in the world."""

    label: str
    triangles: np.ndarray  # (n, 3 corners, 3), in the world's frame
    surfaces: np.ndarray  # (n, 4)
    box: np.ndarray  # centre, length, width, height and yaw; NaN for background
    footprint: np.ndarray  # least x, least y, greatest x and greatest y, with a margin
    position: np.ndarray  # (2,), of the mesh's origin
    yaw: float


class World:
    """Objects on a terrain. An object's index in `bodies` is its instance, and the ground comes first.

    `spots`, (n, 2), are places that are kept clear for a sensor.
    """

    def __init__(self, terrain: Terrain, spots: np.ndarray, reach: float = 150.0) -> None:
        self.terrain = terrain
        self.spots = spots
        triangles, surfaces = terrain.mesh(reach).arrays()
        nowhere = np.full(4, np.nan)
        self.bodies = [Body(BACKGROUND, triangles, surfaces, np.full(7, np.nan), nowhere, np.zeros(2), 0.0)]
        self._reserved = np.empty((0, 4))
        self._footprints = nowhere[None]

    @property
    def labels(self) -> list[str]:
        """The label of each instance."""
        return [body.label for body in self.bodies]

    @property
    def boxes(self) -> np.ndarray:
        """(instances, 7): centre, length, width, height and yaw; NaN for background."""
        return np.array([body.box for body in self.bodies])

    def copy(self) -> World:
        """A world to which objects can be added without changing this one."""
        other = copy.copy(self)
        other.bodies = list(self.bodies)
        return other

    def reserve(self, areas: np.ndarray) -> None:
        """Keep `place` out of (n, 4) areas: least x, least y, greatest x and greatest y."""
        self._reserved = np.r_[self._reserved, areas]

    def add(self, body: Body) -> int:
        """Add an object whatever else is there, and return its instance."""
        self.bodies.append(body)
        self._footprints = np.r_[self._footprints, [body.footprint]]
        return len(self.bodies) - 1

    def place(self, mesh: Mesh, position: np.ndarray, yaw: float, beside: int = GROUND) -> int | None:
        """Add an object if it has room, and return its instance. It may stand close to the instance `beside`."""
        body = self.stand(mesh, position, yaw)
        taken = np.r_[self._reserved, np.delete(self._footprints, beside, axis=0)]
        overlaps = (body.footprint[:2] < taken[:, 2:]) & (body.footprint[2:] > taken[:, :2])
        return None if overlaps.all(1).any() else self.add(body)

    def stand(self, mesh: Mesh, position: np.ndarray, yaw: float) -> Body:
        """A mesh, set on the ground at an (x, y) position. On a slope it is sheared, so that poles stay plumb."""
        triangles, surfaces = mesh.arrays()
        corners = triangles.reshape(-1, 3)
        rotation = about_z(np.array(yaw))
        shift = np.r_[position, self.terrain.height(position)]
        placed = corners @ rotation.T + shift
        placed[:, 2] += self.terrain.relief(placed) - self.terrain.relief(position)
        low_corners = placed[corners[:, 2] < max(_HEADROOM, corners[:, 2].min() + 0.01), :2]
        footprint = np.r_[low_corners.min(0) - 0.1, low_corners.max(0) + 0.1]
        box = np.full(7, np.nan)
        if mesh.label != BACKGROUND:
            low, high = _box_bounds(triangles, surfaces[:, 0])
            box = np.r_[rotation @ (low + high) / 2 + shift, high - low, yaw]
        return Body(mesh.label, placed.reshape(-1, 3, 3), surfaces, box, footprint, position, yaw)

    def place_beside(self, rng: Generator, mesh: Mesh, host: int, gap: float) -> int | None:
        """Add an object `gap` metres from a random side of the instance `host`, if it has room."""
        body = self.bodies[host]
        side = rng.integers(4) if rng.random() < 0.4 else rng.choice([1, 3])  # long things run along their x
        outward = about_z(np.array(body.yaw + side * np.pi / 2))[:2, :2]  # columns: away from the host, and along it
        corners = body.triangles.reshape(-1, 3)
        theirs = corners[corners[:, 2] < corners[:, 2].min() + _HEADROOM, :2] @ outward
        yaw = rng.uniform(-np.pi, np.pi)
        ours = (mesh.arrays()[0].reshape(-1, 3) @ about_z(np.array(yaw)).T)[:, :2] @ outward
        away = theirs[:, 0].max() + gap - ours[:, 0].min()
        along = rng.uniform(theirs[:, 1].min(), theirs[:, 1].max())
        return self.place(mesh, outward @ (away, along), yaw, beside=host)

    def scatter(
        self, rng: Generator, kinds: Kinds, count: float, reach: float, aside: tuple[float, float], yaw_spread: float
    ) -> None:
        """Try `count` random objects within `reach` along x, at a distance `aside` to either side of y = 0.

        They face along the road, either way, give or take `yaw_spread` radians.
        """
        for maker in choose(rng, kinds, int(count)):
            position = np.array([rng.uniform(-1, 1) * reach, rng.choice([-1, 1]) * rng.uniform(*aside)])
            yaw = rng.normal(0, yaw_spread) + np.pi * rng.integers(2)
            self.place(maker(rng), position, yaw)


def choose(rng: Generator, kinds: Kinds, count: int) -> list[Maker]:
    makers = list(kinds)
    weights = np.array(list(kinds.values()))
    return [makers[index] for index in rng.choice(len(makers), count, p=weights / weights.sum())]


def _box_bounds(triangles: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a road user's box. As in labelled data, it leaves out wing mirrors and what a person pushes."""
    own = part != PARTS.index(BACKGROUND)
    corners = triangles[own].reshape(-1, 3)
    low = corners.min(0)
    high = corners.max(0)
    sides = triangles[own & (part != PARTS.index("cabin")), :, 1]
    low[1] = sides.min()
    high[1] = sides.max()
    return low, high
