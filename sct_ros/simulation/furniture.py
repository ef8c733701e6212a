"""Everything in a street that is not a road user. Long things run along x."""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Maker, Mesh, Surface
from sct_ros.simulation.people import bicycle


def _leaves(rng: Generator) -> Surface:
    return Surface(clear=rng.uniform(0.05, 0.7), dark=rng.uniform(0, 0.2), depth=rng.uniform(0.03, 0.25))


def _between(rng: Generator, low: float, high: float) -> float:
    """Log-uniform, so that small things are as varied as large ones."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pole(rng: Generator) -> Mesh:
    """Bare, or with a lamp, signs, a signal or a bin."""
    mesh, kind = Mesh(), rng.random()
    height = rng.uniform(4, 10) if kind < 0.35 else rng.uniform(1.8, 4.2)
    top = np.array([*rng.normal(0, 0.015 * height, 2), height])
    mesh.rod((0, 0, 0), top, _between(rng, 0.03, 0.17), taper=rng.uniform(0.6, 1))
    if kind < 0.25:
        lamp = top + np.array([rng.uniform(0, 2.5), 0, rng.uniform(0, 0.5)])
        mesh.rod(top, lamp, 0.05)
        mesh.ball(lamp, rng.uniform(0.12, 0.4, 3))
    elif 0.35 < kind < 0.75:
        for below in range(rng.integers(1, 4)):
            size = (0.04, rng.uniform(0.3, 0.9), rng.uniform(0.25, 0.8))
            mesh.box(top - (-0.06, rng.normal(0, 0.1), 0.2 + 0.6 * below), size)
    elif 0.75 < kind < 0.88:
        mesh.box(top - (0.15, 0, 0.4), (0.3, 0.3, rng.uniform(0.6, 1.1)))
    if rng.random() < 0.15:
        mesh.box((0.2, 0, rng.uniform(0.7, 1.2)), rng.uniform(0.25, 0.55, 3))
    return mesh


def post(rng: Generator) -> Mesh:
    """Bollards, cones, bins, hydrants and pillars."""
    mesh, height, radius = Mesh(), _between(rng, 0.5, 3), _between(rng, 0.05, 0.45)
    if rng.random() < 0.6:
        mesh.rod((0, 0, 0), (0, 0, height), radius, taper=0.2 if height < 1 and rng.random() < 0.3 else 1)
    else:
        mesh.box((0, 0, height / 2), (2 * radius, 2 * radius * rng.uniform(0.5, 1.5), height))
    if rng.random() < 0.2:
        mesh.box((0, 0, height), (2.5 * radius, 2.5 * radius, 0.2))
    return mesh


def tree(rng: Generator) -> Mesh:
    mesh, trunk, crown, leaves = Mesh(), rng.uniform(1.2, 4.5), _between(rng, 0.6, 4), _leaves(rng)
    fork, radius = np.array([*rng.normal(0, 0.15, 2), trunk]), _between(rng, 0.05, 0.4)
    mesh.rod((0, 0, 0), fork, radius, Surface(depth=0.01), taper=rng.uniform(0.65, 0.95))
    for _ in range(rng.integers(2, 7)):
        tip = fork + crown * np.array([*rng.normal(0, 0.45, 2), rng.uniform(0.3, 1.4)])
        mesh.rod(fork, tip, radius * 0.5, taper=0.3)
        mesh.ball(tip, crown * rng.uniform(0.3, 0.7, 3), leaves)
    return mesh


def bush(rng: Generator) -> Mesh:
    mesh, width, height, leaves = Mesh(), _between(rng, 0.25, 1.6), _between(rng, 0.5, 3.5), _leaves(rng)
    if rng.random() < 0.2:  # a conifer
        mesh.rod((0, 0, 0.1), (0, 0, height * 1.5), width, leaves, taper=rng.uniform(0.05, 0.6))
        return mesh
    for _ in range(rng.integers(1, 7)):
        radii = np.array([width, width, height / 2]) * rng.uniform(0.45, 1, 3)
        mesh.ball((*rng.normal(0, width * 0.5, 2), radii[2] * rng.uniform(0.6, 1.4)), radii, leaves)
    return mesh


def hedge(rng: Generator) -> Mesh:
    mesh, length, height, width = Mesh(), _between(rng, 1.5, 14), rng.uniform(0.5, 2.6), rng.uniform(0.5, 1.6)
    leaves = _leaves(rng)
    mesh.box((0, 0, height / 2), (length, width, height), leaves)
    for x in rng.uniform(-length / 2, length / 2, rng.integers(0, 6)):
        mesh.ball((x, 0, height * rng.uniform(0.4, 0.9)), rng.uniform(0.3, 0.9, 3), leaves)
    return mesh


def fence(rng: Generator) -> Mesh:
    """Walls, wire, railings and crash barriers."""
    mesh, length, height, kind = Mesh(), _between(rng, 1.5, 18), rng.uniform(0.5, 2.4), rng.random()
    if kind < 0.65:
        wire = Surface(clear=rng.uniform(0.3, 0.9) if kind < 0.3 else 0)
        mesh.box((0, 0, height / 2), (length, 0.03 if wire.clear else rng.uniform(0.05, 0.5), height), wire)
        if rng.random() < 0.3:
            corner = rng.uniform(0.5, 3)
            mesh.box((length / 2, corner / 2, height / 2), (0.1, corner, height), wire)
    else:
        height, thick = rng.uniform(0.6, 1.3), _between(rng, 0.04, 0.35)
        for z in np.linspace(height, 0.3, rng.integers(1, 4)):
            mesh.box((0, 0, z), (length, 0.06, thick))
    if not 0.45 < kind < 0.65:
        thick = _between(rng, 0.05, 0.35)
        for x in np.linspace(-length / 2, length / 2, 2 + int(length / rng.uniform(1.5, 3))):
            mesh.box((x, 0, height / 2), (thick, thick, height + 0.1))
    return mesh


def cabinet(rng: Generator) -> Mesh:
    """Switch boxes, wheelie bins, planters, pallets and kiosks, alone or in a row."""
    mesh = Mesh()
    size = np.array([_between(rng, 0.4, 2.5), _between(rng, 0.3, 1.5), _between(rng, 0.4, 2.3)])
    for index in range(rng.integers(2, 5) if size[0] < 1 and rng.random() < 0.4 else 1):
        mesh.box((index * (size[0] + 0.1), rng.normal(0, 0.08), size[2] / 2), size)
    if size[2] < 0.9 and rng.random() < 0.5:
        mesh.ball((0, 0, size[2] + 0.2), (size[0] / 2, size[1] / 2, rng.uniform(0.2, 0.7)), _leaves(rng))
    return mesh


def stand(rng: Generator) -> Mesh:
    """Benches, hoardings and shelters: panels on legs."""
    mesh, kind = Mesh(), rng.integers(3)
    length = rng.uniform(*((1.2, 2.2), (0.6, 4), (2, 5))[kind])
    low, high = (
        rng.uniform(*((0.5, 0.6), (0.2, 2.2), (0.1, 0.4))[kind]),
        rng.uniform(*((0.3, 0.4), (0.7, 2.4), (2, 2.3))[kind]),
    )
    mesh.box((0, 0, low + high / 2), (length, 0.06, high), Surface(clear=rng.uniform(0, 0.9) * (kind == 2)))
    depth = (0.45, 0, 1.5)[kind]
    if depth:
        mesh.box((0, depth / 2, low + high if kind else 0.45), (length, depth, 0.08))
    for x in (-length / 2, length / 2):
        mesh.rod((x, 0, 0), (x, 0, low + high), 0.05)
        mesh.rod((x, depth, 0), (x, depth, low + high if kind else 0.45), 0.04)
    return mesh


def heap(rng: Generator) -> Mesh:
    """Rocks, earth and long grass."""
    mesh, surface = Mesh(), _leaves(rng) if rng.random() < 0.6 else Surface(depth=0.02)
    for _ in range(rng.integers(1, 5)):
        mesh.ball((*rng.normal(0, 0.7, 2), 0), (*rng.uniform(0.3, 2, 2), _between(rng, 0.2, 1.2)), surface)
    return mesh


def building(rng: Generator) -> Mesh:
    """A facade on both long sides, with windows that give no return, pillars and balconies."""
    mesh, length, depth, height = Mesh(), _between(rng, 4, 25), rng.uniform(4, 10), _between(rng, 2.5, 14)
    mesh.box((0, 0, height / 2), (length, depth, height))
    window, pitch = rng.uniform(0.8, 2, 2), rng.uniform(2.2, 4.5)
    glass, pillars = Surface(dark=rng.uniform(0.5, 1), depth=rng.uniform(0, 1)), rng.random() < 0.3
    for x in np.arange(-length / 2 + pitch / 2, length / 2 - 1, pitch):
        if pillars:
            mesh.box((x + pitch / 2, 0, height / 2), (0.4, depth + 0.6, height))
        for z in np.arange(1.7, min(height - 1, 8), 3):
            mesh.box((x, 0, z), (window[0], depth + 0.02, window[1]), glass)
            if z > 3 and rng.random() < 0.12:
                mesh.box((x, 0, z - 0.8), (2.2, depth + 2.2, 1))
    if rng.random() < 0.5:
        mesh.box((0, 0, min(height, rng.uniform(2.6, 6))), (length + 0.4, depth + rng.uniform(0.4, 2.5), 0.2))
    return mesh


KERBSIDE: dict[Maker, float] = {pole: 6, post: 3, tree: 4, bush: 2, cabinet: 2, stand: 1, bicycle: 0.7, fence: 0.7}
ROADSIDE: dict[Maker, float] = {bush: 6, tree: 4, hedge: 3, fence: 4, heap: 2, cabinet: 1, pole: 1, post: 1, stand: 0.5}
