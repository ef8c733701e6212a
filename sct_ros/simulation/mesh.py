"""Triangle meshes from a few primitives, each face with a part and a surface."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sct_ros.geometry.rotations import cross
from sct_ros.labels import BACKGROUND

PARTS = ("background", "body", "wheel", "cabin", "head", "torso", "legs", "rider", "bicycle")


class Surface(NamedTuple):
    """How a face answers a laser. Arrays of surfaces have these four columns, with the part's index."""

    part: str = BACKGROUND
    clear: float = 0.0  # share of rays that pass through: glass, leaves, wire, spokes
    dark: float = 0.0  # share of returns that are lost
    depth: float = 0.0  # mean distance that a ray sinks in before it returns, in metres

    def row(self) -> tuple[float, ...]:
        return (PARTS.index(self.part), self.clear, self.dark, self.depth)


PLAIN = Surface()

_ANGLES = (np.arange(10) + 0.5) * 2 * np.pi / 10
_CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)  # (10, 2)
# The unit cube and the unit sphere, as rings for `Mesh.loft`.
_CUBE = np.array([[[x, y, z] for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))] for z in (-1, 1)]) / 2
_SPHERE = np.array([np.c_[_CIRCLE * np.cos(a), np.full(10, np.sin(a))] for a in np.linspace(-1.3, 1.3, 6)])


class Mesh:
    """One object in its own frame, in metres: x forward, y left, z up, standing on z = 0."""

    def __init__(self, label: str = BACKGROUND) -> None:
        self.label = label
        self._triangles: list[np.ndarray] = []
        self._surfaces: list[np.ndarray] = []

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Triangles (n, 3 corners, 3), and the surface of each (n, 4)."""
        if len(self._triangles) > 1:
            self._triangles = [np.concatenate(self._triangles)]
            self._surfaces = [np.concatenate(self._surfaces)]
        return self._triangles[0], self._surfaces[0]

    def add(self, triangles: np.ndarray, surfaces: ArrayLike) -> None:
        self._triangles.append(triangles)
        self._surfaces.append(np.full((len(triangles), 4), surfaces, float))

    def attach(self, other: "Mesh", offset: ArrayLike = (0, 0, 0), linear: np.ndarray | None = None) -> None:
        """Add another mesh, first turned or stretched by the 3x3 matrix `linear`, then moved by `offset`."""
        triangles, surfaces = other.arrays()
        self.add((triangles if linear is None else triangles @ linear.T) + offset, surfaces)

    def loft(self, rings: np.ndarray, surface: Surface, faces: np.ndarray | None = None) -> None:
        """A skin over closed rings (rings, corners, 3), capped at both ends.

        `faces`, (rings - 1, corners, 4), gives each quad of the skin a surface of its own.
        """
        skin, caps = _loft_indices(*rings.shape[:2])
        vertices = rings.reshape(-1, 3)
        self.add(vertices[skin], surface.row() if faces is None else faces.reshape(-1, 4).repeat(2, 0))
        self.add(vertices[caps], surface.row())

    def box(self, centre: ArrayLike, size: ArrayLike, surface: Surface = PLAIN) -> None:
        self.loft(_CUBE * size + centre, surface)

    def ball(self, centre: ArrayLike, radii: ArrayLike, surface: Surface = PLAIN) -> None:
        self.loft(_SPHERE * radii + centre, surface)

    def rod(self, start: ArrayLike, end: ArrayLike, radius: float, surface: Surface = PLAIN, taper: float = 1) -> None:
        """A cylinder, whose radius at `end` is `taper` times that at `start`."""
        along = np.subtract(end, start)
        along = along / (np.linalg.norm(along) + 1e-9)
        helper = np.eye(3)[np.abs(along).argmin()]
        side = helper - along * (helper @ along)
        side /= np.linalg.norm(side)
        ring = radius * _CIRCLE @ np.array([side, cross(along, side)])
        self.loft(np.array([ring + start, ring * taper + end]), surface)

    def column(self, centres: ArrayLike, radii: ArrayLike, surface: Surface = PLAIN) -> None:
        """Level ellipses, one above another, with (n, 3) centres and (n, 2) radii along x and y."""
        rings = np.pad(_CIRCLE * np.asarray(radii)[:, None], ((0, 0), (0, 0), (0, 1)))
        self.loft(rings + np.asarray(centres)[:, None], surface)


@cache
def _loft_indices(rings: int, corners: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of the skin's triangles and of the caps', (n, 3) each."""
    here = np.arange((rings - 1) * corners)
    beside = here - here % corners + (here + 1) % corners
    quads = np.stack([here, beside, here + corners, beside, beside + corners, here + corners], axis=1)
    fan = np.stack([np.zeros(corners - 2, int), np.arange(1, corners - 1), np.arange(2, corners)], axis=1)
    return quads.reshape(-1, 3), np.concatenate([fan, fan + (rings - 1) * corners])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A random size, such that small things are as varied as large ones."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


Maker = Callable[[np.random.Generator], Mesh]  # makes a random object of one kind
