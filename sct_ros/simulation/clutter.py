"""Background that is easily taken for a road user, and small things that lie about. Lengths are metres."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from sct_ros.geometry.rotations import about_z
from sct_ros.simulation import people
from sct_ros.simulation.furniture import leaves
from sct_ros.simulation.mesh import Mesh, Surface, log_uniform
from sct_ros.simulation.world import Kinds


def _any_surface(rng: Generator) -> Surface:
    if rng.random() < 0.3:
        return leaves(rng)
    return Surface(clear=rng.uniform(0, 0.8) * (rng.random() < 0.15), dark=rng.uniform(0, 0.4) ** 2)


def small_thing(rng: Generator) -> Mesh:
    """A box, a bag, a tyre, a cone or a plank, from 10 to 70 cm."""
    mesh = Mesh()
    size = log_uniform(rng, 0.12, 0.6) * rng.uniform(0.8, 1.2, 3)
    kind = rng.random()
    if kind < 0.5:
        mesh.box((0, 0, size[2] / 2), size)
    elif kind < 0.65:
        mesh.ball((0, 0, size[2] / 2), size / 2)
    elif kind < 0.75:
        mesh.rod((0, 0, 0), (0, 0, 0.22), 0.32, Surface(dark=0.3))
    elif kind < 0.9:
        mesh.rod((0, 0, 0), (0, 0, rng.uniform(0.3, 0.75)), 0.15, taper=0.2)
    else:
        mesh.box((0, 0, size[2] / 4), size * (4, 0.7, 0.5))
    return mesh


def pillar(rng: Generator) -> Mesh:
    """As tall as a person: parking meters, letter boxes, pumps, gateposts and signs on a stand."""
    mesh = Mesh()
    height = rng.uniform(0.9, 2.3)
    levels = np.r_[0, np.sort(rng.uniform(0.1, 0.95, rng.integers(0, 3))), 1] * height
    for bottom, top in zip(levels, levels[1:], strict=False):
        if rng.random() < 0.4:
            mesh.rod((0, 0, bottom), (0, 0, top), log_uniform(rng, 0.03, 0.3))
        else:
            size = (log_uniform(rng, 0.05, 0.6), log_uniform(rng, 0.12, 0.8), top - bottom)
            mesh.box((0, 0, (bottom + top) / 2), size)
    return mesh


def shrub(rng: Generator) -> Mesh:
    """Saplings, clipped cones and tall weeds, about as large as a person or a cyclist."""
    mesh = Mesh()
    height = rng.uniform(0.8, 2.6)
    foliage = leaves(rng)
    for _ in range(rng.integers(1, 5)):
        tip = np.array([*rng.normal(0, 0.2, 2), height * rng.uniform(0.45, 0.85)])
        mesh.rod((0, 0, 0), tip, rng.uniform(0.015, 0.06))
        mesh.ball(tip, (*rng.uniform(0.12, 0.45, 2), height * rng.uniform(0.12, 0.45)), foliage)
    return mesh


def container(rng: Generator) -> Mesh:
    """As large as a vehicle: skips, bottle banks, sheds, kiosks and garages."""
    mesh = Mesh()
    length = log_uniform(rng, 1.2, 7)
    width = rng.uniform(1, 3.2)
    height = rng.uniform(1, 3.2)
    outline = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length / 2, width / 2)
    foot = rng.uniform(0.65, 1) if height < 1.8 else 1
    rings = [np.c_[outline * (foot, 1), np.zeros(4)], np.c_[outline, np.full(4, height)]]
    if rng.random() < 0.5:  # a lid or a roof
        rings.append(np.c_[outline * rng.uniform(1, 1.2), np.full(4, height + 0.02)])
        rings.append(np.c_[outline * (1, 0.05), np.full(4, height + rng.uniform(0.1, 0.4) * width)])
    mesh.loft(np.array(rings), Surface(dark=rng.uniform(0, 0.2), depth=rng.uniform(0, 0.02)))
    return mesh


def wheelie_bins(rng: Generator) -> Mesh:
    mesh = Mesh()
    size = np.array([0.58, 0.72, 1.07] if rng.random() < 0.7 else [1.35, 1.05, 1.3]) * rng.uniform(0.85, 1.1)
    for index in range(rng.integers(1, 5)):
        one = Mesh()
        one.column([(0, 0, 0.08), (0, 0, size[2])], [size[:2] * 0.45, size[:2] * 0.58])
        one.box((0, 0, size[2]), size * (1, 1, 0.06))
        mesh.attach(one, (index * (size[0] + 0.08), rng.normal(0, 0.08), 0), about_z(np.array(rng.normal(0, 0.15))))
    return mesh


def garden_wall(rng: Generator) -> Mesh:
    """A low wall that turns a corner, as a car's sides do, with railings or plants on top."""
    mesh = Mesh()
    length = rng.uniform(1.5, 8)
    depth = rng.uniform(0.5, 3)
    height = rng.uniform(0.3, 1.6)
    mesh.box((0, 0, height / 2), (length, 0.25, height))
    mesh.box((length / 2, depth / 2, height / 2), (0.25, depth, height))
    if rng.random() < 0.5:
        mesh.box((0, 0, height + 0.4), (length, 0.03, 0.8), Surface(clear=rng.uniform(0.4, 0.9)))
    foliage = leaves(rng)
    for x in rng.uniform(-length / 2, length / 2, rng.integers(0, 4)):
        mesh.ball((x, rng.uniform(0.3, 1), height), rng.uniform(0.3, 1, 3), foliage)
    return mesh


def clipped_hedge(rng: Generator) -> Mesh:
    """Dense and rounded, and as large as a car."""
    mesh = Mesh()
    radii = np.array([rng.uniform(0.8, 2.8), rng.uniform(0.5, 1.3), rng.uniform(0.6, 1.5)])
    foliage = Surface(clear=rng.uniform(0, 0.2), dark=rng.uniform(0, 0.2), depth=rng.uniform(0.05, 0.15))
    mesh.ball((0, 0, radii[2] * rng.uniform(0.2, 0.8)), radii, foliage)
    return mesh


def bank(rng: Generator) -> Mesh:
    """An embankment or a flight of steps, which a ground filter leaves in strips."""
    mesh = Mesh()
    length = log_uniform(rng, 2, 25)
    if rng.random() < 0.25:
        for step in range(rng.integers(2, 9)):
            mesh.box((0, 0.3 * step, 0.085 * (step + 1)), (min(length, 4), 0.3, 0.17 * (step + 1)))
        return mesh
    height = log_uniform(rng, 0.3, 2.5)
    width = height * rng.uniform(1, 3)
    section = np.array([(0, -width, 0), (0, -0.2 * width, height), (0, 0.2 * width, height), (0, width, 0)])
    scales = np.r_[0.05, rng.uniform(0.7, 1.1, 4), 0.05]
    rings = [section * scale + (x, 0, 0) for x, scale in zip(np.linspace(-length, length, 6) / 2, scales, strict=True)]
    mesh.loft(np.array(rings), Surface(depth=log_uniform(rng, 0.01, 0.3)))
    return mesh


def parked_cycles(rng: Generator) -> Mesh:
    """Bicycles and motorcycles without riders, side by side."""
    mesh = Mesh()
    for index in range(rng.integers(1, 5)):
        cycle = people.bicycle(rng) if rng.random() < 0.75 else people.motorcycle(rng)
        leaning = Rotation.from_euler("xz", rng.normal(0, 0.12, 2)).as_matrix()
        mesh.attach(cycle, (rng.normal(0, 0.1), 0.65 * index, 0), leaning)
    return mesh


def table(rng: Generator) -> Mesh:
    """With chairs, and at times a screen or a parasol."""
    mesh = Mesh()
    length = rng.uniform(0.6, 2)
    mesh.box((0, 0, 0.73), (length, 0.75, 0.04))
    for x in (-0.45 * length, 0.45 * length):
        mesh.box((x, 0, 0.36), (0.04, 0.65, 0.72), Surface(clear=0.7))
    for y in rng.choice([-0.7, 0.7], rng.integers(0, 4)):
        x = rng.uniform(-length, length) / 2
        mesh.box((x, y, 0.45), (0.45, 0.45, 0.06))
        mesh.box((x, 1.3 * y, 0.75), (0.43, 0.05, rng.uniform(0.3, 0.7)))
        mesh.rod((x, y, 0), (x, y, 0.45), 0.04)
    if rng.random() < 0.25:
        mesh.rod((0, 0, 0), (0, 0, 2.3), 0.03)
        mesh.rod((0, 0, 2 - rng.random()), (0, 0, 2.4), log_uniform(rng, 0.12, 1.4), taper=0.1)
    elif rng.random() < 0.4:
        mesh.box((0, 0, 1.05), (0.55, 0.05, 0.4))
    return mesh


def shelves(rng: Generator) -> Mesh:
    """Racks and pallets, with boxes on them."""
    mesh = Mesh()
    length = rng.uniform(0.8, 4)
    depth = rng.uniform(0.35, 1.1)
    height = rng.uniform(0.6, 2.4)
    for x in (-length / 2, length / 2):
        mesh.box((x, 0, height / 2), (0.05, depth, height), Surface(clear=rng.uniform(0, 0.9)))
    for z in np.arange(0.1, height, rng.uniform(0.4, 1)):
        mesh.box((0, 0, z), (length, depth, 0.05))
        for x in rng.uniform(-0.4, 0.4, rng.integers(0, 4)) * length:
            size = rng.uniform(0.2, 0.45, 3)
            mesh.box((x, 0, z + size[2] / 2), size)
    return mesh


def random_shape(rng: Generator) -> Mesh:
    """A few boxes, balls and rods, of any size: it stands in for all that has no maker of its own."""
    mesh = Mesh()
    extent = np.array([log_uniform(rng, 0.4, 5), log_uniform(rng, 0.3, 2.5), rng.uniform(0.5, 3)])
    surface = _any_surface(rng)
    for _ in range(rng.integers(2, 9)):
        centre, end = rng.uniform((-0.5, -0.5, 0), (0.5, 0.5, 0.9), (2, 3)) * extent
        size = extent * rng.uniform(0.2, 0.9, 3) ** 1.5
        kind = rng.random()
        if kind < 0.45:
            mesh.box(centre, size, surface)
        elif kind < 0.65:
            mesh.ball(centre, size / 2, surface)
        else:
            mesh.rod(centre, end if kind < 0.8 else centre * (1, 1, 0), log_uniform(rng, 0.02, 0.15), surface)
    return mesh


def rough_grass(rng: Generator) -> Mesh:
    """Tufts over a patch of ground."""
    mesh = Mesh()
    height = log_uniform(rng, 0.2, 0.9)
    foliage = leaves(rng)
    for x, y in rng.normal(0, (2, 0.7), (rng.integers(2, 10), 2)):
        mesh.ball((x, y, 0), (*rng.uniform(0.15, 0.8, 2), height * rng.uniform(0.5, 1.3)), foliage)
    return mesh


OUTDOORS: Kinds = {
    pillar: 3,
    shrub: 2,
    container: 1.2,
    wheelie_bins: 1.5,
    garden_wall: 3,
    clipped_hedge: 1.2,
    bank: 1.5,
    parked_cycles: 1,
    table: 0.5,
    shelves: 0.3,
    random_shape: 3,
    rough_grass: 2,
    small_thing: 1,
}
INDOORS: Kinds = {table: 4, shelves: 3, pillar: 2, shrub: 1, random_shape: 2, small_thing: 3, wheelie_bins: 0.3}
