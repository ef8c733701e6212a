"""City buses and semi-trailers. Lengths are metres.

From the side, either is a plane as large as a house front. What tells it from one is small: wheels, a gap above the
road, and the seats behind its windows.
"""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation import vehicles
from sct_ros.simulation.mesh import Mesh, Surface

_SIDES = (-1, 1)  # right and left
_WHEEL_RADIUS = 0.5
_CHASSIS = Surface("body", dark=0.2)


def city_bus(rng: Generator) -> Mesh:
    """With a low floor and large windows. Some are articulated."""
    is_articulated = rng.random() < 0.3
    length = rng.uniform(17.5, 18.7) if is_articulated else rng.uniform(9.5, 13.5)
    width = rng.uniform(2.45, 2.55)
    clearance = rng.uniform(0.25, 0.4)
    sill = rng.uniform(1.1, 1.6)  # the lower edge of the windows
    lintel = rng.uniform(2.3, 2.65)  # their upper edge
    roof = rng.uniform(2.8, 3.1)
    paint = Surface("body", dark=rng.uniform(0, 0.25))
    glass = Surface("cabin", clear=rng.uniform(0.6, 1), dark=rng.uniform(0, 0.9))

    mesh = Mesh("truck")
    for bottom, top, surface in ((clearance, sill, paint), (sill, lintel, glass), (lintel, roof, paint)):
        mesh.box((0, 0, (bottom + top) / 2), (length, width, top - bottom), surface)
    _fit_out(rng, mesh, length, width, sill, lintel, paint)
    for _ in range(rng.integers(3)):  # air conditioners or batteries
        mesh.box((rng.uniform(-0.3, 0.3) * length, 0, roof + 0.15), (rng.uniform(1.5, 3), 1.8, 0.3), paint)

    front_axle = length / 2 - rng.uniform(2.4, 2.9)
    rear_axle = rng.uniform(2.9, 3.5) - length / 2
    for axle in np.linspace(front_axle, rear_axle, 3 if is_articulated else 2):
        vehicles.add_wheels(mesh, axle, width + 0.04, _WHEEL_RADIUS, tread=0.4)
    if is_articulated:
        bellows = Surface("body", dark=rng.uniform(0.1, 0.6), depth=0.05)
        mesh.box((-1.5, 0, (clearance + roof) / 2), (1.5, width + 0.02, roof - clearance), bellows)
    for side in _SIDES:
        mesh.box((length / 2 + 0.1, side * (width / 2 + 0.12), 2.3), (0.15, 0.2, 0.4), paint)  # a mirror
    return mesh


def _fit_out(
    rng: Generator, mesh: Mesh, length: float, width: float, sill: float, lintel: float, paint: Surface
) -> None:
    """What a beam meets at the height of a bus's windows: pillars, seats, partitions and the engine's tower."""
    middle = (sill + lintel) / 2
    height = lintel - sill
    inside = Surface("cabin", dark=rng.uniform(0.1, 0.6))
    pillar = rng.uniform(0.08, 0.25)
    for x in np.linspace(-1, 1, round(length / rng.uniform(1.3, 1.8)) + 1) * (length - pillar) / 2:
        for side in _SIDES:
            mesh.box((x, side * (width / 2 - 0.03), middle), (pillar, 0.08, height), paint)
    for x in np.arange(1 - length / 2, length / 2 - 1, 0.8):
        if rng.random() < 0.8:
            rise = rng.uniform(0.1, 0.7)
            mesh.box((x, rng.choice(_SIDES) * 0.72, sill + rise / 2), (0.15, 0.85, rise), inside)
    mesh.box((length / 2 - 1.6, 0.7, middle), (0.1, 0.9, height), inside)  # behind the driver
    tower = width if rng.random() < 0.5 else rng.uniform(0.5, 1.2)
    mesh.box((0.4 - length / 2, (width - tower) / 2, middle), (0.82, tower, height), paint)


def semi_trailer(rng: Generator) -> Mesh:
    """A tractor, close ahead of a box or curtain-sided trailer."""
    mesh, cab_length, cab_height = vehicles.tractor_cab(rng)
    length = 13.6 if rng.random() < 0.7 else rng.uniform(9, 16)
    width = 2.55
    floor = rng.uniform(0.95, 1.3)
    roof = rng.uniform(3.7, 4.05)
    front = -cab_length / 2 - rng.uniform(0.1, 0.8)
    rear = front - length
    paint = Surface("body", dark=rng.uniform(0, 0.2), depth=rng.exponential(0.01))
    mesh.box((front - length / 2, 0, (floor + roof) / 2), (length, width, roof - floor), paint)
    mesh.box((front - length / 2, 0, floor - 0.15), (length, 1.2, 0.3), _CHASSIS)
    mesh.box((rear + 0.05, 0, rng.uniform(0.45, 0.6)), (0.1, 2.4, rng.uniform(0.1, 0.25)), paint)  # the bumper
    if rng.random() < 0.7:  # a deflector on the cab's roof
        mesh.box((-cab_length / 4, 0, (cab_height + roof) / 2), (cab_length / 2, 2.2, roof - cab_height), paint)

    # The tractor's tanks or side panels, and its driven axle.
    mesh.box((front - 0.4, 0, 0.65), (2.4, rng.uniform(2, 2.5), rng.uniform(0.5, 0.8)), paint)
    vehicles.add_wheels(mesh, front - 2.1, width, _WHEEL_RADIUS, tread=0.6)
    last_axle = rear + rng.uniform(1.5, 3.2)
    axles = last_axle + 1.31 * np.arange(rng.integers(2, 4))
    for axle in axles:
        vehicles.add_wheels(mesh, axle, width, _WHEEL_RADIUS, tread=0.4)

    # Between the axles: landing legs, and a guard rail, a pallet box or a skirt.
    start = axles[-1] + 0.7
    end = max(front - 3.5, start + 0.5)
    guard = rng.uniform(0.08, 0.2) if rng.random() < 0.6 else floor - 0.35
    for side in _SIDES:
        mesh.box((end, side * 0.7, 0.7), (0.15, 0.15, 0.8), _CHASSIS)
        mesh.box(((start + end) / 2, side * 1.22, 0.68), (end - start, 0.05, guard), paint)
    return mesh
