"""Street furniture, plants and buildings. Lengths are metres, and long things run along x."""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Mesh, Surface, log_uniform
from sct_ros.simulation.people import bicycle
from sct_ros.simulation.world import Kinds


def leaves(rng: Generator) -> Surface:
    return Surface(clear=rng.uniform(0.05, 0.7), dark=rng.uniform(0, 0.2), depth=rng.uniform(0.03, 0.25))


def pole(rng: Generator) -> Mesh:
    """Bare, or with a lamp, signs, a signal or a bin."""
    mesh = Mesh()
    kind = rng.random()
    height = rng.uniform(4, 10) if kind < 0.35 else rng.uniform(1.8, 4.2)
    top = np.array([*rng.normal(0, 0.015 * height, 2), height])
    mesh.rod((0, 0, 0), top, log_uniform(rng, 0.03, 0.17), taper=rng.uniform(0.6, 1))
    if kind < 0.25:  # a lamp
        lamp = top + np.array([rng.uniform(0, 2.5), 0, rng.uniform(0, 0.5)])
        mesh.rod(top, lamp, 0.05)
        mesh.ball(lamp, rng.uniform(0.12, 0.4, 3))
    elif 0.35 < kind < 0.75:  # signs
        for below in range(rng.integers(1, 4)):
            size = (0.04, rng.uniform(0.3, 0.9), rng.uniform(0.25, 0.8))
            mesh.box(top - (-0.06, rng.normal(0, 0.1), 0.2 + 0.6 * below), size)
    elif 0.75 < kind < 0.88:  # a signal
        mesh.box(top - (0.15, 0, 0.4), (0.3, 0.3, rng.uniform(0.6, 1.1)))
    if rng.random() < 0.15:  # a bin
        mesh.box((0.2, 0, rng.uniform(0.7, 1.2)), rng.uniform(0.25, 0.55, 3))
    return mesh


def post(rng: Generator) -> Mesh:
    """Bollards, cones, bins, hydrants and pillars."""
    mesh = Mesh()
    height = log_uniform(rng, 0.5, 3)
    radius = log_uniform(rng, 0.05, 0.45)
    if rng.random() < 0.6:
        mesh.rod((0, 0, 0), (0, 0, height), radius, taper=0.2 if height < 1 and rng.random() < 0.3 else 1)
    else:
        mesh.box((0, 0, height / 2), (2 * radius, 2 * radius * rng.uniform(0.5, 1.5), height))
    if rng.random() < 0.2:  # a cap
        mesh.box((0, 0, height), (2.5 * radius, 2.5 * radius, 0.2))
    return mesh


def tree(rng: Generator) -> Mesh:
    mesh = Mesh()
    trunk_height = rng.uniform(1.2, 4.5)
    crown_size = log_uniform(rng, 0.6, 4)
    foliage = leaves(rng)
    fork = np.array([*rng.normal(0, 0.15, 2), trunk_height])
    radius = log_uniform(rng, 0.05, 0.4)
    mesh.rod((0, 0, 0), fork, radius, Surface(depth=0.01), taper=rng.uniform(0.65, 0.95))
    for _ in range(rng.integers(2, 7)):
        tip = fork + crown_size * np.array([*rng.normal(0, 0.45, 2), rng.uniform(0.3, 1.4)])
        mesh.rod(fork, tip, radius * 0.5, taper=0.3)
        mesh.ball(tip, crown_size * rng.uniform(0.3, 0.7, 3), foliage)
    return mesh


def bush(rng: Generator) -> Mesh:
    mesh = Mesh()
    width = log_uniform(rng, 0.25, 1.6)
    height = log_uniform(rng, 0.5, 3.5)
    foliage = leaves(rng)
    if rng.random() < 0.2:  # a conifer
        mesh.rod((0, 0, 0.1), (0, 0, height * 1.5), width, foliage, taper=rng.uniform(0.05, 0.6))
        return mesh
    for _ in range(rng.integers(1, 7)):
        radii = np.array([width, width, height / 2]) * rng.uniform(0.45, 1, 3)
        mesh.ball((*rng.normal(0, width * 0.5, 2), radii[2] * rng.uniform(0.6, 1.4)), radii, foliage)
    return mesh


def hedge(rng: Generator) -> Mesh:
    mesh = Mesh()
    length = log_uniform(rng, 1.5, 14)
    height = rng.uniform(0.5, 2.6)
    width = rng.uniform(0.5, 1.6)
    foliage = leaves(rng)
    mesh.box((0, 0, height / 2), (length, width, height), foliage)
    for x in rng.uniform(-length / 2, length / 2, rng.integers(0, 6)):
        mesh.ball((x, 0, height * rng.uniform(0.4, 0.9)), rng.uniform(0.3, 0.9, 3), foliage)
    return mesh


def fence(rng: Generator) -> Mesh:
    """Walls, wire, railings and crash barriers."""
    mesh = Mesh()
    length = log_uniform(rng, 1.5, 18)
    height = rng.uniform(0.5, 2.4)
    kind = rng.random()
    if kind < 0.65:  # wire or a wall
        surface = Surface(clear=rng.uniform(0.3, 0.9) if kind < 0.3 else 0)
        mesh.box((0, 0, height / 2), (length, 0.03 if surface.clear else rng.uniform(0.05, 0.5), height), surface)
        if rng.random() < 0.3:
            corner = rng.uniform(0.5, 3)
            mesh.box((length / 2, corner / 2, height / 2), (0.1, corner, height), surface)
    else:  # rails
        height = rng.uniform(0.6, 1.3)
        thickness = log_uniform(rng, 0.04, 0.35)
        for z in np.linspace(height, 0.3, rng.integers(1, 4)):
            mesh.box((0, 0, z), (length, 0.06, thickness))
    if not 0.45 < kind < 0.65:  # posts
        thickness = log_uniform(rng, 0.05, 0.35)
        for x in np.linspace(-length / 2, length / 2, 2 + int(length / rng.uniform(1.5, 3))):
            mesh.box((x, 0, height / 2), (thickness, thickness, height + 0.1))
    return mesh


def cabinet(rng: Generator) -> Mesh:
    """Switch boxes, planters, pallets and kiosks, alone or in a row."""
    mesh = Mesh()
    size = np.array([log_uniform(rng, 0.4, 2.5), log_uniform(rng, 0.3, 1.5), log_uniform(rng, 0.4, 2.3)])
    for index in range(rng.integers(2, 5) if size[0] < 1 and rng.random() < 0.4 else 1):
        mesh.box((index * (size[0] + 0.1), rng.normal(0, 0.08), size[2] / 2), size)
    if size[2] < 0.9 and rng.random() < 0.5:
        mesh.ball((0, 0, size[2] + 0.2), (size[0] / 2, size[1] / 2, rng.uniform(0.2, 0.7)), leaves(rng))
    return mesh


# The ranges of a panel's length, of its lower edge and of its height; and the depth of its seat or roof.
_STANDS = {
    "bench": ((1.2, 2.2), (0.5, 0.6), (0.3, 0.4), 0.45),
    "hoarding": ((0.6, 4), (0.2, 2.2), (0.7, 2.4), 0.0),
    "shelter": ((2, 5), (0.1, 0.4), (2, 2.3), 1.5),
}


def stand(rng: Generator) -> Mesh:
    """Benches, hoardings and shelters: panels on legs."""
    mesh = Mesh()
    kind = list(_STANDS)[rng.integers(3)]
    lengths, lower_edges, heights, depth = _STANDS[kind]
    length = rng.uniform(*lengths)
    bottom = rng.uniform(*lower_edges)
    top = bottom + rng.uniform(*heights)
    surface = Surface(clear=rng.uniform(0, 0.9) * (kind == "shelter"))
    mesh.box((0, 0, (bottom + top) / 2), (length, 0.06, top - bottom), surface)
    shelf_height = 0.45 if kind == "bench" else top
    if depth:
        mesh.box((0, depth / 2, shelf_height), (length, depth, 0.08))
    for x in (-length / 2, length / 2):
        mesh.rod((x, 0, 0), (x, 0, top), 0.05)
        mesh.rod((x, depth, 0), (x, depth, shelf_height), 0.04)
    return mesh


def heap(rng: Generator) -> Mesh:
    """Rocks, earth and long grass."""
    mesh = Mesh()
    surface = leaves(rng) if rng.random() < 0.6 else Surface(depth=0.02)
    for _ in range(rng.integers(1, 5)):
        mesh.ball((*rng.normal(0, 0.7, 2), 0), (*rng.uniform(0.3, 2, 2), log_uniform(rng, 0.2, 1.2)), surface)
    return mesh


def building(rng: Generator) -> Mesh:
    """A facade on both long sides, with windows that give no return, pillars and balconies."""
    mesh = Mesh()
    length = log_uniform(rng, 4, 25)
    depth = rng.uniform(4, 10)
    height = log_uniform(rng, 2.5, 14)
    mesh.box((0, 0, height / 2), (length, depth, height))
    window_width, window_height = rng.uniform(0.8, 2, 2)
    spacing = rng.uniform(2.2, 4.5)
    glass = Surface(dark=rng.uniform(0.5, 1), depth=rng.uniform(0, 1))
    has_pillars = rng.random() < 0.3
    for x in np.arange(-length / 2 + spacing / 2, length / 2 - 1, spacing):
        if has_pillars:
            mesh.box((x + spacing / 2, 0, height / 2), (0.4, depth + 0.6, height))
        for z in np.arange(1.7, min(height - 1, 8), 3):
            mesh.box((x, 0, z), (window_width, depth + 0.02, window_height), glass)
            if z > 3 and rng.random() < 0.12:  # a balcony
                mesh.box((x, 0, z - 0.8), (2.2, depth + 2.2, 1))
    if rng.random() < 0.5:  # eaves or a canopy
        mesh.box((0, 0, min(height, rng.uniform(2.6, 6))), (length + 0.4, depth + rng.uniform(0.4, 2.5), 0.2))
    return mesh


KERBSIDE: Kinds = {pole: 6, post: 3, tree: 4, bush: 2, cabinet: 2, stand: 1, bicycle: 0.7, fence: 0.7}
ROADSIDE: Kinds = {bush: 6, tree: 4, hedge: 3, fence: 4, heap: 2, cabinet: 1, pole: 1, post: 1, stand: 0.5}
