"""Cars, vans, trucks and buses."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.simulation.mesh import Mesh, Surface

Range = tuple[float, float]


class Style(NamedTuple):
    """Ranges in metres; `bonnet`, `screen`, `back` and `boot` are lengths along the vehicle, from front to rear."""

    length: Range
    width: Range
    height: Range
    belt: Range  # height of the windows' lower edge
    bonnet: Range
    screen: Range
    back: Range
    boot: Range
    wheel: Range
    glazed: float = 1.0  # chance of windows behind the driver


_HATCH = Style(
    length=(3.4, 4.4), width=(1.58, 1.82), height=(1.38, 1.6), belt=(0.88, 1),
    bonnet=(0.65, 1), screen=(0.65, 0.9), back=(0.3, 0.6), boot=(0.05, 0.14), wheel=(0.28, 0.32),
)  # fmt: skip
_SALOON = Style(
    length=(4.2, 5.1), width=(1.68, 1.9), height=(1.33, 1.52), belt=(0.88, 1.02),
    bonnet=(1, 1.35), screen=(0.7, 0.9), back=(0.6, 0.95), boot=(0.4, 0.8), wheel=(0.3, 0.34),
)  # fmt: skip
_ESTATE = _SALOON._replace(length=(4.2, 4.9), height=(1.42, 1.6), back=(0.35, 0.6), boot=(0.05, 0.14))
_SUV = Style(
    length=(4.1, 5), width=(1.76, 1.98), height=(1.58, 1.8), belt=(1.02, 1.18),
    bonnet=(1, 1.3), screen=(0.55, 0.8), back=(0.25, 0.6), boot=(0.05, 0.14), wheel=(0.34, 0.39),
)  # fmt: skip
_CITY = _HATCH._replace(length=(2.6, 3.5), width=(1.5, 1.66), bonnet=(0.35, 0.6), screen=(0.5, 0.7), back=(0.15, 0.35))
_LARGE_SUV = _SUV._replace(
    length=(4.8, 5.6), width=(1.92, 2.05), height=(1.7, 1.93), belt=(1.12, 1.28), bonnet=(1.2, 1.5)
)
_PICKUP = _SUV._replace(length=(5, 5.7), height=(1.72, 1.92), back=(0.1, 0.2), boot=(1.4, 1.8))
_SMALL_VAN = Style(
    length=(4.2, 5.3), width=(1.74, 1.95), height=(1.8, 2.08), belt=(1.05, 1.25),
    bonnet=(0.6, 0.95), screen=(0.6, 0.85), back=(0.08, 0.25), boot=(0.03, 0.07), wheel=(0.3, 0.35), glazed=0.55,
)  # fmt: skip
_HIGH_VAN = Style(
    length=(5, 6.9), width=(1.92, 2.08), height=(2.2, 2.8), belt=(1.25, 1.45),
    bonnet=(0.6, 0.95), screen=(0.7, 1.2), back=(0.04, 0.12), boot=(0.02, 0.05), wheel=(0.33, 0.37), glazed=0.25,
)  # fmt: skip
_BUS = Style(
    length=(8, 13), width=(2.4, 2.55), height=(2.9, 3.6), belt=(1.2, 1.7),
    bonnet=(0.03, 0.08), screen=(0.15, 0.4), back=(0.05, 0.2), boot=(0.02, 0.05), wheel=(0.45, 0.52),
)  # fmt: skip
_CAB = Style(
    length=(1.8, 2.4), width=(2.1, 2.5), height=(2.4, 3.5), belt=(1.5, 2),
    bonnet=(0.04, 0.15), screen=(0.15, 0.4), back=(0.03, 0.06), boot=(0.02, 0.04), wheel=(0.42, 0.53), glazed=0,
)  # fmt: skip

_WHEEL, _DARK_BODY = Surface("wheel", dark=0.15), Surface("body", dark=0.2)


def car(rng: Generator) -> Mesh:
    styles = (_HATCH, _SALOON, _ESTATE, _SUV, _LARGE_SUV, _CITY, _PICKUP)
    return _shell(rng, styles[rng.choice(7, p=(0.25, 0.25, 0.12, 0.22, 0.09, 0.04, 0.03))])[0]


def van(rng: Generator) -> Mesh:
    return _shell(rng, _SMALL_VAN if rng.random() < 0.55 else _HIGH_VAN)[0]


def truck(rng: Generator) -> Mesh:
    """A bus, or a cab ahead of a box, an open bed or a tank."""
    if rng.random() < 0.15:
        return _shell(rng, _BUS)[0]
    light = rng.random() < 0.3
    cab = _CAB._replace(width=(1.95, 2.2), height=(2.1, 2.6), belt=(1.3, 1.5), bonnet=(0.1, 0.8), wheel=(0.35, 0.42))
    mesh, (cab_length, width, cab_height), radius = _shell(rng, cab if light else _CAB, cab_only=True)
    length = rng.uniform(3.2, 5) if light else rng.uniform(4.5, 9) if rng.random() < 0.7 else rng.uniform(11, 13.6)
    front, floor = -cab_length / 2 - rng.uniform(0.1, 0.5), 2 * radius + rng.uniform(0.05, 0.25)
    middle, rear, width = front - length / 2, front - length, min(width + rng.uniform(0, 0.25), 2.6)
    paint, kind = Surface("body", dark=rng.uniform(0, 0.15)), rng.random()
    if kind < 0.9:
        top = min(max(cab_height + rng.uniform(0, 1), 2.8), 4) if kind < 0.7 else floor + rng.uniform(0.5, 1.6)
        mesh.box((middle, 0, (floor + top) / 2), (length, width, top - floor), paint)
    else:
        mesh.rod((front, 0, floor + width * 0.45), (rear, 0, floor + width * 0.45), width * 0.48, paint)
    mesh.box((middle + 0.3, 0, floor - 0.25), (length + 0.4, 0.9, 0.45), _DARK_BODY)  # chassis
    mesh.box((rear + 0.1, 0, rng.uniform(0.45, 0.7)), (0.1, width * 0.92, rng.uniform(0.1, 0.3)), paint)
    mesh.box((front - length * 0.25, 0, floor - 0.4), (length * 0.3, width * rng.uniform(0.7, 1), 0.45), _DARK_BODY)
    for axle in range(1 if length < 6 else rng.integers(1, 4)):
        _wheels(mesh, rear + length * 0.22 + axle * 2.5 * radius, width, radius, 0.5)
    return mesh


def _wheels(mesh: Mesh, x: float, width: float, radius: float, tread: float) -> None:
    for side in (-1, 1):
        mesh.rod((x, side * (width / 2 - tread), radius), (x, side * (width / 2 - 0.01), radius), radius, _WHEEL)


def _shell(rng: Generator, style: Style, cab_only: bool = False) -> tuple[Mesh, tuple[float, float, float], float]:
    """A body lofted from nose to tail, with its length, width and height, and the wheels' radius."""
    length, width, height, belt, bonnet, screen, back, boot, radius = (rng.uniform(*span) for span in style[:-1])
    clearance, nose = radius * rng.uniform(0.55, 0.9), belt * rng.uniform(0.68, 0.85)
    roof_start, roof_end = bonnet + screen, max(length - boot - back, bonnet + screen + 0.1)
    axles = (
        [length * 0.55] if cab_only else [min(length * rng.uniform(0.17, 0.21), 2.4), length * rng.uniform(0.77, 0.83)]
    )
    knots = [0, min(0.14, bonnet / 2), bonnet, roof_start, (roof_start + roof_end) / 2, roof_end, length - boot]
    knots += [length - min(0.08, boot / 2), length]
    arch = rng.uniform(0.02, 0.08)
    tops = [
        nose * 0.8,
        nose,
        belt,
        height - arch,
        height,
        height - arch,
        belt + 0.03,
        belt,
        belt * rng.uniform(0.6, 0.8),
    ]
    arches = np.add.outer(axles, radius * np.array([-1.15, -0.7, 0.7, 1.15])).ravel()
    pillar = min(roof_start + rng.uniform(0.5, 0.8), roof_end)
    back_of = np.unique(np.r_[knots, arches, 0.05, 0.35, length - 0.3, pillar, pillar + 0.12].clip(0, length))

    top = np.interp(back_of, np.maximum.accumulate(knots), tops)
    over_wheel = np.abs(back_of[:, None] - axles).min(1) < radius
    bottom = np.where(over_wheel, 2 * radius, clearance + 0.12 * (back_of > axles[-1] + radius))
    bottom = np.minimum(bottom, top - 0.08)
    boxy = 0.35 if style.belt[0] > 1.19 and style.bonnet[0] < 0.5 else 1.0
    rounding = rng.uniform(0.25, 0.45) * np.exp(-back_of / 0.22) * boxy
    rounding += rng.uniform(0.12, 0.3) * np.exp((back_of - length) / 0.18) * min(1, back * 4)
    half = width / 2 * (1 - rounding)
    waist = np.clip(top - 0.06, bottom + 0.01, max(belt, 2 * radius + 0.03))
    lean = np.minimum((top - waist) * rng.uniform(0.25, 0.45), rng.uniform(0.15, 0.27)) * boxy
    levels = [(half * 0.95, bottom), (half, (bottom + waist) / 2), (half * 0.97, waist)]
    levels += [
        (half * 0.97 - lean * 0.85, np.maximum(waist, np.minimum(top - 0.07, belt + 0.75))),
        (half * 0.85 - lean, top),
    ]
    side = np.stack([np.stack([length / 2 - back_of, y, z], axis=1) for y, z in levels], axis=1)
    rings = np.concatenate([side, side[:, ::-1] * (1, -1, 1)], axis=1)

    dark = rng.uniform(0, 0.1) if rng.random() < 0.7 else rng.uniform(0.1, 0.65)
    paint, roof = Surface("body", dark=dark), Surface("cabin", dark=dark)
    glass = Surface("cabin", clear=rng.uniform(0.55, 1), dark=rng.uniform(0, 0.6))
    middle = (back_of[1:] + back_of[:-1]) / 2
    cabin, glazed = (middle > bonnet) & (middle < length - boot), rng.random() < style.glazed
    window = cabin & ((middle < pillar) | (glazed & (middle > pillar + 0.12) & (middle < roof_end)))
    faces = np.tile(paint.row(), (len(middle), 10, 1))
    faces[cabin, 2:7] = roof.row()
    faces[window, 2] = faces[window, 6] = glass.row()
    faces[cabin & ((middle < roof_start) | (glazed & (middle > roof_end))), 4] = glass.row()

    mesh = Mesh()
    mesh.loft(rings, paint, faces)
    for axle in axles:
        _wheels(mesh, length / 2 - axle, width, radius, 0.22)
    for left in (-1, 1):
        mesh.box((length / 2 - bonnet - screen * 0.5, left * (width / 2 + 0.05), belt + 0.08), (0.08, 0.18, 0.12), roof)
        for seat in np.arange(roof_start + 0.45, roof_end + 0.2, 0.9)[:3]:
            mesh.box(
                (length / 2 - seat, left * width * 0.21, belt + 0.02), (0.15, 0.34, 0.55), Surface("cabin", dark=0.3)
            )
    mesh.box((0, 0, belt - 0.25), (length * 0.8, width * 0.7, 0.1), _DARK_BODY)  # what a ray meets through the glass
    return mesh, (length, width, height), radius
