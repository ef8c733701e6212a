"""Relief on a vehicle's front and back: bowed panels, bumpers, grilles and number plates. Lengths are metres.

A sensor with few beams often sees nothing else of a vehicle. Without relief, that could as well be a wall.
"""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Maker, Mesh

_BOWED = 2.0  # from each end, over which the bow fades; it takes in the rear window or the bonnet
_STEPPED = 0.45  # the same for the finer relief
_WIDE = 0.7  # a triangle that spans more, across the vehicle, is divided so that it can bend
_BAND = 0.14  # the height of the bands that stand out or recede
_OPAQUE_SHARE = 0.3  # of the backs, whose window is so dirty or tinted that it returns the beam


def with_relief(make_vehicle: Maker) -> Maker:
    """A maker of the same vehicles, whose ends are bowed and stepped."""

    def make(rng: Generator) -> Mesh:
        plain = make_vehicle(rng)
        front = _shaped_end(rng, *plain.arrays(), direction=1, opaque=False)
        mesh = Mesh(plain.label)
        mesh.add(*_shaped_end(rng, *front, direction=-1, opaque=rng.random() < _OPAQUE_SHARE))
        return mesh

    return make


def _shaped_end(
    rng: Generator, triangles: np.ndarray, surfaces: np.ndarray, direction: int, opaque: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A mesh's arrays, with relief on the end that lies in this `direction` along x."""
    tip = (direction * triangles[..., 0]).max()
    for reach in (_BOWED / 2, _STEPPED / 2):
        is_near = (direction * triangles[..., 0]).min(1) > tip - reach
        divided = is_near & (np.ptp(triangles[..., 1], axis=1) > _WIDE * min(2 * reach, 1))
        triangles = np.concatenate([triangles[~divided], _quartered(triangles[divided])])
        surfaces = np.concatenate([surfaces[~divided], np.tile(surfaces[divided], (4, 1))])

    x, y, z = np.moveaxis(triangles, 2, 0)
    depth = tip - direction * x
    aside = np.abs(y) / np.abs(y).max()
    bow = rng.uniform(0, 0.3) * aside ** rng.uniform(2, 3.5) * np.maximum(1 - (depth / _BOWED) ** 2, 0)
    steps = _steps(rng, np.abs(y), z) * np.maximum(1 - depth / _STEPPED, 0)
    triangles[..., 0] -= direction * (bow + steps)
    if opaque:
        surfaces[depth.max(1) < _BOWED / 2, 1:3] *= rng.uniform(0, 0.4)
    return triangles, surfaces


def _quartered(triangles: np.ndarray) -> np.ndarray:
    """From (n, 3 corners, 3) to (4 n, 3 corners, 3): the first quarter of each, then the second, and so on."""
    middles = (triangles + np.roll(triangles, -1, axis=1)) / 2
    corners = [np.stack([triangles[:, at], middles[:, at], middles[:, at - 1]], axis=1) for at in range(3)]
    return np.concatenate([*corners, middles])


def _steps(rng: Generator, aside: np.ndarray, z: np.ndarray) -> np.ndarray:
    """How far behind the bumper an end lies, at places that are `aside` from its middle and `z` high."""
    bumper_top = rng.uniform(0.5, 0.75)
    step = rng.uniform(0, 0.12) * np.clip((z - bumper_top) / 0.1, 0, 1)
    levels = np.arange(0, z.max() + _BAND, _BAND)
    bands = np.interp(z, levels, rng.exponential(rng.uniform(0.003, 0.03), len(levels)))
    is_plate = (aside < rng.uniform(0.2, 0.5)) & (np.abs(z - rng.uniform(0.4, 0.95)) < rng.uniform(0.08, 0.2))
    return step + bands + is_plate * rng.uniform(-0.02, 0.07)
