"""Cars, vans, trucks and buses."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.geometry.rotations import cross, unit
from sct_ros.simulation.mesh import PARTS, Mesh, Surface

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
    wheel: Range  # radius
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
_PEOPLE_CARRIER = _SMALL_VAN._replace(
    length=(4.4, 5.1), height=(1.7, 1.92), belt=(1, 1.15), screen=(0.85, 1.2), back=(0.15, 0.35), glazed=1
)
_COUPE = _SALOON._replace(length=(3.9, 4.7), height=(1.2, 1.4), belt=(0.8, 0.92), back=(0.8, 1.3), boot=(0.15, 0.5))
_LIFTBACK = _SALOON._replace(length=(4.2, 4.8), bonnet=(0.8, 1.1), screen=(0.9, 1.15), back=(1, 1.4), boot=(0.1, 0.25))
_BUS = Style(
    length=(8, 13), width=(2.4, 2.55), height=(2.9, 3.6), belt=(1.2, 1.7),
    bonnet=(0.03, 0.08), screen=(0.15, 0.4), back=(0.05, 0.2), boot=(0.02, 0.05), wheel=(0.45, 0.52),
)  # fmt: skip
_CAB = Style(
    length=(1.8, 2.4), width=(2.1, 2.5), height=(2.4, 3.5), belt=(1.5, 2),
    bonnet=(0.04, 0.15), screen=(0.15, 0.4), back=(0.03, 0.06), boot=(0.02, 0.04), wheel=(0.42, 0.53), glazed=0,
)  # fmt: skip

_LIGHT_CAB = _CAB._replace(width=(1.95, 2.2), height=(2.1, 2.6), belt=(1.3, 1.5), bonnet=(0.1, 0.8), wheel=(0.35, 0.42))
_CARS = {_HATCH: 0.25, _SALOON: 0.25, _ESTATE: 0.12, _SUV: 0.22, _LARGE_SUV: 0.09, _CITY: 0.04, _PICKUP: 0.03}

_WHEEL = Surface("wheel", dark=0.15)
_DARK_BODY = Surface("body", dark=0.2)
_SEAT = Surface("cabin", dark=0.3)


class _Shape(NamedTuple):
    """One vehicle's lengths, drawn from a `Style`."""

    length: float
    width: float
    height: float
    belt: float
    bonnet: float
    screen: float
    back: float
    boot: float
    wheel: float

    @property
    def roof_start(self) -> float:
        """Metres behind the nose."""
        return self.bonnet + self.screen

    @property
    def roof_end(self) -> float:
        return max(self.length - self.boot - self.back, self.roof_start + 0.1)


def car(rng: Generator) -> Mesh:
    style = list(_CARS)[rng.choice(len(_CARS), p=list(_CARS.values()))]
    return _shell(rng, "car", style)[0]


def van(rng: Generator) -> Mesh:
    return _shell(rng, "van", _SMALL_VAN if rng.random() < 0.55 else _HIGH_VAN)[0]


def truck(rng: Generator) -> Mesh:
    """A bus, or a cab ahead of a box, an open bed or a tank."""
    if rng.random() < 0.15:
        return _shell(rng, "truck", _BUS)[0]
    light = rng.random() < 0.3
    mesh, cab = _shell(rng, "truck", _LIGHT_CAB if light else _CAB, cab_only=True)
    length = rng.uniform(3.2, 5) if light else rng.uniform(4.5, 9) if rng.random() < 0.7 else rng.uniform(11, 13.6)
    front = -cab.length / 2 - rng.uniform(0.1, 0.5)
    middle = front - length / 2
    rear = front - length
    floor = 2 * cab.wheel + rng.uniform(0.05, 0.25)
    width = min(cab.width + rng.uniform(0, 0.25), 2.6)
    paint = Surface("body", dark=rng.uniform(0, 0.15))
    kind = rng.random()
    if kind < 0.9:
        top = min(max(cab.height + rng.uniform(0, 1), 2.8), 4) if kind < 0.7 else floor + rng.uniform(0.5, 1.6)
        mesh.box((middle, 0, (floor + top) / 2), (length, width, top - floor), paint)
    else:
        mesh.rod((front, 0, floor + width * 0.45), (rear, 0, floor + width * 0.45), width * 0.48, paint)
    # The chassis, the rear bumper and the fuel tanks.
    mesh.box((middle + 0.3, 0, floor - 0.25), (length + 0.4, 0.9, 0.45), _DARK_BODY)
    mesh.box((rear + 0.1, 0, rng.uniform(0.45, 0.7)), (0.1, width * 0.92, rng.uniform(0.1, 0.3)), paint)
    mesh.box((front - length * 0.25, 0, floor - 0.4), (length * 0.3, width * rng.uniform(0.7, 1), 0.45), _DARK_BODY)
    for axle in range(1 if length < 6 else rng.integers(1, 4)):
        add_wheels(mesh, rear + length * 0.22 + axle * 2.5 * cab.wheel, width, cab.wheel, 0.5)
    return mesh


def varied_car(rng: Generator) -> Mesh:
    """As `car`, with rarer styles, bodywork and fittings."""
    if rng.random() < 0.8:
        return _customised(rng, car(rng))
    return _customised(rng, _shell(rng, "car", (_COUPE, _LIFTBACK, _HATCH)[rng.integers(3)])[0])


def varied_van(rng: Generator) -> Mesh:
    """As `van`, with people carriers, bodywork and fittings."""
    return _customised(rng, van(rng) if rng.random() < 0.85 else _shell(rng, "van", _PEOPLE_CARRIER)[0])


def varied_truck(rng: Generator) -> Mesh:
    """As `truck`, with more buses, and articulated ones."""
    if rng.random() < 0.85:
        return truck(rng)
    return _shell(rng, "truck", _BUS._replace(length=(10, 18)))[0]


def tractor_cab(rng: Generator) -> tuple[Mesh, float, float]:
    """A heavy truck's cab on its front wheels, with its length and its height."""
    mesh, shape = _shell(rng, "truck", _CAB._replace(width=(2.4, 2.5), height=(3, 3.65)), cab_only=True)
    return mesh, shape.length, shape.height


def _customised(rng: Generator, plain: Mesh) -> Mesh:
    """A vehicle with curved and uneven panels, and at times rails, a roof load or a spare wheel."""
    triangles, surfaces = plain.arrays()
    half_length, half_width, height = triangles.max((0, 1))
    x, y, z = np.moveaxis(triangles / (half_length, half_width, height), 2, 0)
    bent = triangles.copy()
    bent[..., 0] -= np.sign(x) * x**4 * y**2 * rng.uniform(0, 0.25)  # rounded corners
    bent[..., 0] -= np.sign(x) * x**4 * (z - 0.35) ** 2 * rng.uniform(0, 0.5)  # bumpers that stand out
    bent[..., 1] *= 1 - x**2 * rng.uniform(0, 0.06)
    bent[..., 2] -= z * (x * rng.uniform(-0.02, 0.07) + z * x**2 * rng.uniform(0, 0.1))  # a wedge, and a domed roof
    surfaces = surfaces.copy()
    painted = surfaces[:, 1] == 0
    # Paint mirrors a beam away, the more so on a level panel, which the beam only grazes.
    normals = cross(bent[:, 1] - bent[:, 0], bent[:, 2] - bent[:, 0])
    surfaces[painted, 2] += rng.uniform(0, 0.9) * unit(normals[painted])[:, 2] ** 2
    if rng.random() < 0.15:  # black paint returns little, but the wheels, lamps and number plates still do
        panels = painted & (surfaces[:, 0] != PARTS.index("wheel")) & (np.abs(x).min(1) < 0.9)
        surfaces[panels, 2] += rng.uniform(0.4, 1.2)
    surfaces[:, 3] = rng.exponential(0.012)
    surfaces[surfaces[:, 0] == PARTS.index("wheel"), 3] = rng.uniform(0, 0.06)

    mesh = Mesh(plain.label)
    mesh.add(bent, surfaces)
    fitting = Surface("cabin", dark=0.2)
    kind = rng.random()
    if kind < 0.12:
        for side in (-0.5, 0.5):
            mesh.box((-0.25 * half_length, side, height), (0.8 * half_length, 0.05, 0.08), fitting)
    elif kind < 0.17:
        mesh.ball((-0.2 * half_length, 0, height + 0.1), rng.uniform((0.15, 0.15, 0.1), (1, 0.45, 0.2)), fitting)
    elif kind < 0.2:
        mesh.rod((-half_length - 0.15, 0, 0.9), (0.1 - half_length, 0, 0.9), 0.35, _DARK_BODY)
    return mesh


def add_wheels(mesh: Mesh, x: float, width: float, radius: float, tread: float) -> None:
    """Those of the axle at `x`, on a vehicle of this `width`."""
    for side in (-1, 1):
        mesh.rod((x, side * (width / 2 - tread), radius), (x, side * (width / 2 - 0.01), radius), radius, _WHEEL)


def _shell(rng: Generator, label: str, style: Style, cab_only: bool = False) -> tuple[Mesh, _Shape]:
    """A body lofted from nose to tail, with wheels, mirrors and seats."""
    shape = _Shape(*(rng.uniform(*span) for span in style[:-1]))
    length = shape.length
    clearance = shape.wheel * rng.uniform(0.55, 0.9)
    nose_height = shape.belt * rng.uniform(0.68, 0.85)
    # Axles, the pillar behind the driver and the stations of the cross sections are in metres behind the nose.
    if cab_only:
        axles = [length * 0.55]
    else:
        axles = [min(length * rng.uniform(0.17, 0.21), 2.4), length * rng.uniform(0.77, 0.83)]
    knots, knot_heights = _side_view(rng, shape, nose_height)
    arches = np.add.outer(axles, shape.wheel * np.array([-1.15, -0.7, 0.7, 1.15])).ravel()
    pillar = min(shape.roof_start + rng.uniform(0.5, 0.8), shape.roof_end)
    stations = np.unique(np.r_[knots, arches, 0.05, 0.35, length - 0.3, pillar, pillar + 0.12].clip(0, length))

    top = np.interp(stations, np.maximum.accumulate(knots), knot_heights)
    over_wheel = np.abs(stations[:, None] - axles).min(1) < shape.wheel
    bottom = np.where(over_wheel, 2 * shape.wheel, clearance + 0.12 * (stations > axles[-1] + shape.wheel))
    is_boxy = style.belt[0] > 1.19 and style.bonnet[0] < 0.5
    rings = _cross_sections(rng, shape, stations, np.minimum(bottom, top - 0.08), top, 0.35 if is_boxy else 1.0)

    dark = rng.uniform(0, 0.1) if rng.random() < 0.7 else rng.uniform(0.1, 0.65)
    mesh = Mesh(label)
    mesh.loft(rings, Surface("body", dark=dark), _panels(rng, shape, stations, pillar, dark, style.glazed))
    for axle in axles:
        add_wheels(mesh, length / 2 - axle, shape.width, shape.wheel, 0.22)
    for side in (-1, 1):
        mirror = (length / 2 - shape.bonnet - shape.screen / 2, side * (shape.width / 2 + 0.05), shape.belt + 0.08)
        mesh.box(mirror, (0.08, 0.18, 0.12), Surface("cabin", dark=dark))
        for seat in np.arange(shape.roof_start + 0.45, shape.roof_end + 0.2, 0.9)[:3]:
            mesh.box((length / 2 - seat, side * shape.width * 0.21, shape.belt + 0.02), (0.15, 0.34, 0.55), _SEAT)
    # What a ray meets through the glass.
    mesh.box((0, 0, shape.belt - 0.25), (length * 0.8, shape.width * 0.7, 0.1), _DARK_BODY)
    return mesh, shape


def _side_view(rng: Generator, shape: _Shape, nose_height: float) -> tuple[np.ndarray, np.ndarray]:
    """The upper outline: distances behind the nose, and the height at each."""
    roof_edge = shape.height - rng.uniform(0.02, 0.08)
    outline = [
        (0, nose_height * 0.8),
        (min(0.14, shape.bonnet / 2), nose_height),
        (shape.bonnet, shape.belt),
        (shape.roof_start, roof_edge),
        ((shape.roof_start + shape.roof_end) / 2, shape.height),
        (shape.roof_end, roof_edge),
        (shape.length - shape.boot, shape.belt + 0.03),
        (shape.length - min(0.08, shape.boot / 2), shape.belt),
        (shape.length, shape.belt * rng.uniform(0.6, 0.8)),
    ]
    distances, heights = np.array(outline).T
    return distances, heights


def _cross_sections(
    rng: Generator, shape: _Shape, stations: np.ndarray, bottom: np.ndarray, top: np.ndarray, roundness: float
) -> np.ndarray:
    """(stations, 10 corners, 3): up the left side and down the right."""
    narrowing = rng.uniform(0.25, 0.45) * np.exp(-stations / 0.22) * roundness
    narrowing += rng.uniform(0.12, 0.3) * np.exp((stations - shape.length) / 0.18) * min(1, shape.back * 4)
    half_width = shape.width / 2 * (1 - narrowing)
    waist = np.clip(top - 0.06, bottom + 0.01, max(shape.belt, 2 * shape.wheel + 0.03))
    inward = np.minimum((top - waist) * rng.uniform(0.25, 0.45), rng.uniform(0.15, 0.27)) * roundness
    window_top = np.maximum(waist, np.minimum(top - 0.07, shape.belt + 0.75))
    corners = [
        (half_width * 0.95, bottom),
        (half_width, (bottom + waist) / 2),
        (half_width * 0.97, waist),
        (half_width * 0.97 - inward * 0.85, window_top),
        (half_width * 0.85 - inward, top),
    ]
    left = np.stack([np.stack([shape.length / 2 - stations, y, z], axis=1) for y, z in corners], axis=1)
    return np.concatenate([left, left[:, ::-1] * (1, -1, 1)], axis=1)


def _panels(
    rng: Generator, shape: _Shape, stations: np.ndarray, pillar: float, dark: float, glazed_chance: float
) -> np.ndarray:
    """The surface of each quad between the cross sections, (stations - 1, 10, 4). Quad 4 is the top one."""
    glass = Surface("cabin", clear=rng.uniform(0.55, 1), dark=rng.uniform(0, 0.6))
    glazed = rng.random() < glazed_chance
    middle = (stations[1:] + stations[:-1]) / 2
    cabin = (middle > shape.bonnet) & (middle < shape.length - shape.boot)
    side_window = cabin & ((middle < pillar) | (glazed & (middle > pillar + 0.12) & (middle < shape.roof_end)))
    windscreen = cabin & ((middle < shape.roof_start) | (glazed & (middle > shape.roof_end)))
    panels = np.tile(Surface("body", dark=dark).row(), (len(middle), 10, 1))
    panels[cabin, 2:7] = Surface("cabin", dark=dark).row()
    panels[side_window, 2] = glass.row()
    panels[side_window, 6] = glass.row()
    panels[windscreen, 4] = glass.row()
    return panels
