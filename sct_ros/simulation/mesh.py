"""Triangle meshes from a few primitives, each face with a part and a surface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

PARTS = ("background", "body", "wheel", "cabin", "head", "torso", "legs", "rider", "bicycle")
CLASS_PARTS = {
    "background": ("background",),
    "car": ("body", "wheel", "cabin"),
    "van": ("body", "wheel", "cabin"),
    "truck": ("body", "wheel", "cabin"),
    "pedestrian": ("head", "torso", "legs"),
    "cyclist": ("rider", "bicycle"),
}


class Surface(NamedTuple):
    part: str = "background"
    clear: float = 0.0  # share of rays that pass through: glass, leaves, wire, spokes
    dark: float = 0.0  # share of returns that are lost
    depth: float = 0.0  # mean distance that a ray sinks in before it returns, in metres

    def row(self) -> tuple[float, ...]:
        return (PARTS.index(self.part), *self[1:])


PLAIN = Surface()


def _circle(count: int) -> np.ndarray:
    angle = (np.arange(count) + 0.5) * 2 * np.pi / count
    return np.stack([np.cos(angle), np.sin(angle)], axis=1)


_ROUND = _circle(10)
_CORNERS = np.array([[[x, y, z] for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))] for z in (-1, 1)]) / 2
_BALL = np.array([np.c_[_ROUND * np.cos(a), np.full(10, np.sin(a))] for a in np.linspace(-1.3, 1.3, 6)])


class Mesh:
    """One object: x forward, y left, z up, standing on z = 0."""

    def __init__(self) -> None:
        self._triangles: list[np.ndarray] = []
        self._surfaces: list[np.ndarray] = []

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Triangles (n, 3, 3), and for each the numbers of its surface (n, 4)."""
        return np.concatenate(self._triangles), np.concatenate(self._surfaces)

    def add(self, triangles: np.ndarray, surfaces: ArrayLike) -> None:
        self._triangles.append(triangles)
        self._surfaces.append(np.broadcast_to(surfaces, (len(triangles), 4)))

    def loft(self, rings: np.ndarray, surface: Surface, faces: np.ndarray | None = None) -> None:
        """A skin over closed rings (rings, corners, 3), capped at both ends. `faces` gives each quad a surface."""
        count, corners = rings.shape[:2]
        here = np.arange((count - 1) * corners)
        beside = here - here % corners + (here + 1) % corners
        quads = np.stack([here, beside, here + corners, beside, beside + corners, here + corners], axis=1)
        fan = np.stack([np.zeros(corners - 2, int), np.arange(1, corners - 1), np.arange(2, corners)], axis=1)
        vertices = rings.reshape(-1, 3)
        self.add(vertices[quads.reshape(-1, 3)], surface.row() if faces is None else faces.reshape(-1, 4).repeat(2, 0))
        self.add(vertices[np.concatenate([fan, fan + (count - 1) * corners])], surface.row())

    def box(self, centre: ArrayLike, size: ArrayLike, surface: Surface = PLAIN) -> None:
        self.loft(_CORNERS * size + centre, surface)

    def ball(self, centre: ArrayLike, radii: ArrayLike, surface: Surface = PLAIN) -> None:
        self.loft(_BALL * radii + centre, surface)

    def rod(self, start: ArrayLike, end: ArrayLike, radius: float, surface: Surface = PLAIN, taper: float = 1) -> None:
        along = np.subtract(end, start)
        along = along / (np.linalg.norm(along) + 1e-9)
        helper = np.eye(3)[np.abs(along).argmin()]
        side = helper - along * (helper @ along)
        side /= np.linalg.norm(side)
        ring = radius * _ROUND @ np.stack([side, np.cross(along, side)])
        self.loft(np.stack([ring + start, ring * taper + end]), surface)

    def column(self, centres: ArrayLike, radii: ArrayLike, surface: Surface = PLAIN) -> None:
        """Level ellipses with x and y radii, one above another."""
        rings = np.pad(_ROUND * np.asarray(radii)[:, None], ((0, 0), (0, 0), (0, 1)))
        self.loft(rings + np.asarray(centres)[:, None], surface)


Maker = Callable[[np.random.Generator], Mesh]
