"""Pedestrians, cyclists and bicycles."""

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Mesh, Surface


def pedestrian(rng: Generator) -> Mesh:
    mesh = Mesh()
    scale = (rng.normal(1.72, 0.09) if rng.random() < 0.94 else rng.uniform(1.1, 1.5)) / 1.75
    build, dark = scale * rng.uniform(0.85, 1.45), rng.uniform(0, 0.25)
    stride = rng.uniform(-0.45, 0.45) if rng.random() < 0.75 else rng.normal(0, 0.04)
    legs, torso = Surface("legs", dark=dark), Surface("torso", dark=dark)
    hip = np.array([0, 0, scale * (0.05 + 0.86 * np.cos(stride))])
    neck = hip + scale * np.array([rng.normal(0.03, 0.04), rng.normal(0, 0.02), 0.58])
    _upper_body(mesh, hip, neck, build, torso, Surface("head", dark=dark))
    for side in (-1, 1):
        top = hip + np.array([0, side * 0.09 * build, 0])
        knee = top + _hang(side * stride + 0.08, 0.44 * scale)
        foot = knee + _hang(side * stride - rng.uniform(0, 0.2 + abs(stride)), 0.43 * scale)
        _limb(mesh, top, knee, foot, 0.09 * build, legs)
        mesh.ball(foot + np.array([0.05, 0, 0]), (0.13, 0.05, 0.05), legs)
        shoulder, swing = neck + np.array([0, side * 0.21 * build, -0.06]), -side * stride * rng.uniform(0, 1)
        elbow = shoulder + _hang(swing, 0.3 * scale) + np.array([0, side * 0.04, 0])
        _limb(mesh, shoulder, elbow, elbow + _hang(swing + rng.exponential(0.5), 0.33 * scale), 0.052 * build, torso)
    if rng.random() < 0.2:  # a coat or a skirt
        mesh.column([hip - (0, 0, rng.uniform(0.2, 0.5)), hip], build * np.array([(0.18, 0.22), (0.13, 0.18)]), legs)
    if rng.random() < 0.25:  # a rucksack
        mesh.ball(neck - (0.2 * build, 0, 0.27), (0.12, 0.16, 0.24), torso)
    if rng.random() < 0.2:  # a bag
        mesh.box(hip + np.array([0, rng.choice([-0.3, 0.3]), rng.uniform(-0.4, 0.1)]), (0.35, 0.13, 0.3), torso)
    return mesh


def bicycle(rng: Generator, part: str = "background") -> Mesh:
    mesh, frame = Mesh(), Surface(part, dark=0.15)
    radius, base = rng.uniform(0.3, 0.36), rng.uniform(0.5, 0.58)
    for x in (-base, base):
        mesh.rod((x, -0.025, radius), (x, 0.025, radius), radius, Surface(part, clear=rng.uniform(0.6, 0.85)))
    crank, saddle, stem = (-0.1, 0, 0.3), (-0.26, 0, 0.92), (base - 0.18, 0, 1.0)
    tubes = [(crank, saddle), (crank, stem), (saddle, (-base, 0, radius)), (stem, (base, 0, radius)), (saddle, stem)]
    for start, end in [*tubes, ((base - 0.18, -0.29, 1.02), (base - 0.18, 0.29, 1.02))]:
        mesh.rod(start, end, 0.028, frame)
    if rng.random() < 0.35:  # panniers or a basket
        mesh.box((-base, 0, rng.uniform(0.6, 0.85)), (0.36, rng.uniform(0.2, 0.5), 0.28), frame)
    return mesh


def cyclist(rng: Generator) -> Mesh:
    mesh, rider = bicycle(rng, "bicycle"), Surface("rider", dark=rng.uniform(0, 0.2))
    build, lean, pedal = rng.uniform(0.9, 1.25), rng.uniform(0.1, 0.85), rng.uniform(0, 2 * np.pi)
    hip = np.array([-0.25, 0, rng.uniform(0.9, 1.05)])
    neck = hip - _hang(-lean, rng.uniform(0.52, 0.62))
    _upper_body(mesh, hip, neck, build, rider, rider)
    for side in (-1, 1):
        top = hip + np.array([0, side * 0.1, 0])
        foot = np.array([-0.1, side * 0.15, 0.33]) + side * _hang(pedal, 0.17)
        bend = np.sqrt(max(0.45**2 - ((top - foot) ** 2).sum() / 4, 0))
        _limb(mesh, top, (top + foot) / 2 + bend * np.array([0.95, 0, 0.3]), foot, 0.085 * build, rider)
        shoulder, hand = neck + np.array([0, side * 0.2, -0.05]), np.array([0.36, side * 0.26, 1.04])
        _limb(mesh, shoulder, (shoulder + hand) / 2 + (-0.03, side * 0.04, -0.05), hand, 0.05 * build, rider)
    if rng.random() < 0.3:
        mesh.ball((hip + 2 * neck) / 3 + (-0.17, 0, 0.05), (0.14, 0.16, 0.2), rider)
    return mesh


def _hang(angle: float, length: float) -> np.ndarray:
    """Straight down, swung forward by `angle`."""
    return length * np.array([np.sin(angle), 0, -np.cos(angle)])


def _limb(mesh: Mesh, top: np.ndarray, joint: np.ndarray, end: np.ndarray, radius: float, surface: Surface) -> None:
    mesh.rod(top, joint, radius, surface, taper=0.75)
    mesh.rod(joint, end, radius * 0.75, surface, taper=0.75)


def _upper_body(mesh: Mesh, hip: np.ndarray, neck: np.ndarray, build: float, torso: Surface, head: Surface) -> None:
    spine = hip + np.outer([0, 0.35, 0.7, 0.92, 1.02], neck - hip)
    mesh.column(spine, build * np.array([(0.12, 0.18), (0.12, 0.17), (0.13, 0.19), (0.1, 0.21), (0.06, 0.07)]), torso)
    mesh.ball(neck + np.array([0.03, 0, 0.14]), (0.105, 0.088, 0.135), head)
