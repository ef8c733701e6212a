"""Pedestrians, cyclists and bicycles. Lengths are metres, and angles radians."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Mesh, Surface

_SIDES = (-1, 1)  # right and left


class Posture(NamedTuple):
    """How far each limb is swung forward from hanging straight down."""

    stride: float | None = None  # the left leg forward and the right one back; None is any phase of a walk
    thighs: float = 0.0
    shins: float = 0.0
    arms: float = 0.0
    lean: float = 0.0  # of the upper body, forward from upright


WALKING = Posture()


def pedestrian(rng: Generator, posture: Posture = WALKING) -> Mesh:
    """An adult or a child, who may have a coat, a rucksack or a bag."""
    mesh = Mesh("pedestrian")
    scale = (rng.normal(1.72, 0.09) if rng.random() < 0.94 else rng.uniform(1.1, 1.5)) / 1.75
    build = scale * rng.uniform(0.85, 1.45)
    dark = rng.uniform(0, 0.25)
    any_stride = rng.uniform(-0.45, 0.45) if rng.random() < 0.75 else rng.normal(0, 0.04)
    stride = any_stride if posture.stride is None else posture.stride
    legs = Surface("legs", dark=dark)
    torso = Surface("torso", dark=dark)

    leg_height = 0.43 * np.cos(stride) * (np.cos(posture.thighs) + np.cos(posture.shins))
    hip = np.array([0, 0, scale * (0.05 + leg_height)])
    sway = np.array([rng.normal(0.03, 0.04), rng.normal(0, 0.02), 0])
    neck = hip + scale * (sway - _hang(-posture.lean, 0.58))
    _upper_body(mesh, hip, neck, build, torso, Surface("head", dark=dark))
    for side in _SIDES:
        top = hip + np.array([0, side * 0.09 * build, 0])
        knee = top + _hang(posture.thighs + side * stride + 0.08, 0.44 * scale)
        foot = knee + _hang(posture.shins + side * stride - rng.uniform(0, 0.2 + abs(stride)), 0.43 * scale)
        _limb(mesh, top, knee, foot, 0.09 * build, legs)
        mesh.ball(foot + np.array([0.05, 0, 0]), (0.13, 0.05, 0.05), legs)

        shoulder = neck + np.array([0, side * 0.21 * build, -0.06])
        swing = posture.arms - side * stride * rng.uniform(0, 1)
        elbow = shoulder + _hang(swing, 0.3 * scale) + np.array([0, side * 0.04, 0])
        hand = elbow + _hang(swing + rng.exponential(0.5), 0.33 * scale)
        _limb(mesh, shoulder, elbow, hand, 0.052 * build, torso)

    if rng.random() < 0.2:  # a coat or a skirt
        mesh.column([hip - (0, 0, rng.uniform(0.2, 0.5)), hip], build * np.array([(0.18, 0.22), (0.13, 0.18)]), legs)
    if rng.random() < 0.25:  # a rucksack
        mesh.ball(neck - (0.2 * build, 0, 0.27), (0.12, 0.16, 0.24), torso)
    if rng.random() < 0.2:  # a bag
        mesh.box(hip + np.array([0, rng.choice([-0.3, 0.3]), rng.uniform(-0.4, 0.1)]), (0.35, 0.13, 0.3), torso)
    return mesh


def walking_person(rng: Generator) -> Mesh:
    """As `pedestrian`, with any gait, and in loose clothes."""
    bend = rng.exponential(0.12)
    plain = pedestrian(rng, Posture(None, bend, -bend, arms=rng.normal(0, 0.2), lean=rng.normal(0.04, 0.08)))
    triangles, surfaces = plain.arrays()
    mesh = Mesh(plain.label)
    loose = surfaces + np.array([0, 0, 0, rng.uniform(0, 0.035)])
    mesh.add(triangles * (rng.uniform(0.95, 1.3), rng.uniform(0.9, 1.1), 1), loose)
    return mesh


def standing_person(rng: Generator) -> Mesh:
    """Waiting, stooping, pointing, or under an umbrella."""
    lean = rng.uniform(0.2, 0.9) if rng.random() < 0.12 else rng.normal(0, 0.05)
    arms = rng.uniform(0.3, 2) if rng.random() < 0.15 else rng.normal(0, 0.1)
    mesh = pedestrian(rng, Posture(rng.normal(0, 0.07), arms=arms, lean=lean))
    if rng.random() < 0.08:
        top = mesh.arrays()[0][..., 2].max()
        mesh.rod((0.1, 0, top + 0.03), (0.05, 0, top + 0.25), rng.uniform(0.4, 0.55), Surface(dark=0.3), taper=0.2)
    return mesh


def running_person(rng: Generator) -> Mesh:
    return pedestrian(rng, Posture(rng.uniform(-0.65, 0.65), thighs=0.25, shins=-0.4, lean=rng.uniform(0.05, 0.3)))


def sitting_person(rng: Generator) -> Mesh:
    """On a chair, in a wheelchair, or crouching."""
    if rng.random() < 0.25:
        return pedestrian(rng, Posture(0, thighs=1.5, shins=-0.8, arms=0.5, lean=rng.uniform(0.2, 0.7)))
    mesh = pedestrian(rng, Posture(0, thighs=1.4, shins=rng.normal(0, 0.2), arms=0.3, lean=rng.normal(0, 0.15)))
    mesh.box((0.1, 0, 0.42), (0.45, 0.48, 0.05))
    mesh.box((-0.18, 0, 0.65), (0.04, 0.45, 0.45))
    if rng.random() < 0.4:
        for side in _SIDES:
            mesh.rod((0, side * 0.28, 0.3), (0, side * 0.32, 0.3), 0.3, Surface(clear=0.6))
    return mesh


def pushing_person(rng: Generator) -> Mesh:
    """With a pram, a trolley, a suitcase or a bicycle, which lies outside the person's box."""
    mesh = pedestrian(rng, Posture(arms=rng.uniform(0.1, 0.6), lean=rng.uniform(0, 0.2)))
    kind = rng.random()
    if kind < 0.5:
        size = np.array([rng.uniform(0.5, 0.9), rng.uniform(0.4, 0.6), rng.uniform(0.3, 0.6)])
        middle = 0.6 + size[0] / 2
        mesh.box((middle, 0, 0.65), size, Surface(clear=rng.uniform(0, 0.6)))
        for side in _SIDES:
            mesh.rod((0.45, side * 0.22, 1), (middle + 0.3, side * 0.22, 0.05), 0.025)
            mesh.rod((0.65, side * 0.22, 0.12), (0.65, side * 0.27, 0.12), 0.12)
    elif kind < 0.75:
        mesh.box((-0.55, rng.choice(_SIDES) * 0.25, 0.35), (0.3, 0.4, rng.uniform(0.5, 0.7)))
    else:
        mesh.attach(bicycle(rng), (0.15, rng.choice(_SIDES) * 0.45, 0))
    return mesh


def bicycle(rng: Generator, part: str = "background") -> Mesh:
    """Without a rider."""
    mesh = Mesh()
    frame = Surface(part, dark=0.15)
    radius = rng.uniform(0.3, 0.36)
    axle = rng.uniform(0.5, 0.58)  # from the middle
    for x in (-axle, axle):
        mesh.rod((x, -0.025, radius), (x, 0.025, radius), radius, Surface(part, clear=rng.uniform(0.6, 0.85)))
    crank = (-0.1, 0, 0.3)
    saddle = (-0.26, 0, 0.92)
    stem = (axle - 0.18, 0, 1.0)
    handlebar = ((axle - 0.18, -0.29, 1.02), (axle - 0.18, 0.29, 1.02))
    tubes = [(crank, saddle), (crank, stem), (saddle, (-axle, 0, radius)), (stem, (axle, 0, radius)), (saddle, stem)]
    for start, end in [*tubes, handlebar]:
        mesh.rod(start, end, 0.028, frame)
    if rng.random() < 0.35:  # panniers or a basket
        mesh.box((-axle, 0, rng.uniform(0.6, 0.85)), (0.36, rng.uniform(0.2, 0.5), 0.28), frame)
    return mesh


def motorcycle(rng: Generator, part: str = "background") -> Mesh:
    """Or a moped; without a rider."""
    mesh = Mesh()
    paint = Surface(part, dark=rng.uniform(0, 0.4))
    radius = rng.uniform(0.22, 0.33)
    axle = rng.uniform(0.6, 0.75)
    for x in (-axle, axle):
        mesh.rod((x, -0.06, radius), (x, 0.06, radius), radius, paint)
    mesh.ball((-0.25, 0, 0.55), (0.65, rng.uniform(0.15, 0.25), 0.27), paint)
    mesh.ball((axle - 0.2, 0, 0.75), (0.2, rng.uniform(0.12, 0.28), rng.uniform(0.25, 0.45)), paint)
    mesh.rod((0.4, -0.35, 1.02), (0.4, 0.35, 1.02), 0.03, paint)
    if rng.random() < 0.3:  # a top case
        mesh.box((-axle - 0.1, 0, 0.98), (0.38, 0.42, 0.3), paint)
    return mesh


def cyclist(rng: Generator) -> Mesh:
    return _with_rider(rng, bicycle(rng, "bicycle"), saddle_heights=(0.9, 1.05))


def motorcyclist(rng: Generator) -> Mesh:
    """Labelled as a cyclist."""
    return _with_rider(rng, motorcycle(rng, "bicycle"), saddle_heights=(0.8, 0.9))


def _with_rider(rng: Generator, cycle: Mesh, saddle_heights: tuple[float, float]) -> Mesh:
    mesh = Mesh("cyclist")
    mesh.attach(cycle)
    rider = Surface("rider", dark=rng.uniform(0, 0.2))
    build = rng.uniform(0.9, 1.25)
    lean = rng.uniform(0.1, 0.85)
    pedal_angle = rng.uniform(0, 2 * np.pi)
    hip = np.array([-0.25, 0, rng.uniform(*saddle_heights)])
    neck = hip - _hang(-lean, rng.uniform(0.52, 0.62))
    _upper_body(mesh, hip, neck, build, rider, rider)
    for side in _SIDES:
        top = hip + np.array([0, side * 0.1, 0])
        foot = np.array([-0.1, side * 0.15, 0.33]) + side * _hang(pedal_angle, 0.17)
        bend = np.sqrt(max(0.45**2 - ((top - foot) ** 2).sum() / 4, 0))
        knee = (top + foot) / 2 + bend * np.array([0.95, 0, 0.3])
        _limb(mesh, top, knee, foot, 0.085 * build, rider)

        shoulder = neck + np.array([0, side * 0.2, -0.05])
        hand = np.array([0.36, side * 0.26, 1.04])
        elbow = (shoulder + hand) / 2 + (-0.03, side * 0.04, -0.05)
        _limb(mesh, shoulder, elbow, hand, 0.05 * build, rider)
    if rng.random() < 0.3:  # a rucksack
        mesh.ball((hip + 2 * neck) / 3 + (-0.17, 0, 0.05), (0.14, 0.16, 0.2), rider)
    return mesh


def _hang(angle: float, length: float) -> np.ndarray:
    """A vector that points straight down, swung forward by `angle`."""
    return length * np.array([np.sin(angle), 0, -np.cos(angle)])


def _limb(mesh: Mesh, top: np.ndarray, joint: np.ndarray, end: np.ndarray, radius: float, surface: Surface) -> None:
    mesh.rod(top, joint, radius, surface, taper=0.75)
    mesh.rod(joint, end, radius * 0.75, surface, taper=0.75)


def _upper_body(mesh: Mesh, hip: np.ndarray, neck: np.ndarray, build: float, torso: Surface, head: Surface) -> None:
    spine = hip + np.outer([0, 0.35, 0.7, 0.92, 1.02], neck - hip)
    mesh.column(spine, build * np.array([(0.12, 0.18), (0.12, 0.17), (0.13, 0.19), (0.1, 0.21), (0.06, 0.07)]), torso)
    mesh.ball(neck + np.array([0.03, 0, 0.14]), (0.105, 0.088, 0.135), head)
