"""LiDAR sensors, their mountings, and their scans of a world."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from sct_ros.geometry.rotations import cross
from sct_ros.simulation.raycast import cast
from sct_ros.simulation.world import World

MIN_RANGE = 0.3  # metres
MAX_RANGE = 100.0


class Spinning(NamedTuple):
    """The beams of a spinning sensor. Angles are degrees."""

    beams: int
    lowest: float
    highest: float
    azimuth_step: float
    crowding: float = 0.0  # from 0 to 1: how far the beams crowd towards the horizon


BEAMS_64 = Spinning(64, -24.5, 2.5, 0.175, 0.25)
BEAMS_32 = Spinning(32, -30.7, 10.7, 0.33)
BEAMS_16 = Spinning(16, -15, 15, 0.2)
_SHARES = {
    BEAMS_64: 0.24,
    BEAMS_32: 0.11,
    Spinning(32, -30.7, 10.7, 0.17): 0.08,
    Spinning(32, -25, 15, 0.2, 0.75): 0.09,
    Spinning(32, -16, 15, 0.18): 0.04,
    BEAMS_16: 0.2,
    Spinning(64, -25, 15, 0.2, 0.72): 0.07,
    Spinning(64, -22.5, 22.5, 0.35): 0.06,
    Spinning(128, -22.5, 22.5, 0.35): 0.04,
}  # of random sensors; the rest are solid-state


class Sensor(NamedTuple):
    """A sensor on its mount. The level frame has its origin at the sensor, and the world's axes."""

    rays: np.ndarray  # (n, 3) unit vectors in the level frame
    lasers: int  # each has an equal run of `rays`
    height: float  # metres above the ground
    noise: float  # standard deviation of range, in metres
    dropout: float  # share of returns that are lost at random
    spacing: float  # radians between neighbouring beams
    rotation: np.ndarray = np.eye(3)  # from the sensor's own frame to the level frame
    miscalibration: float = 0.022  # metres: the most that the lasers' range biases have as a standard deviation

    def turned(self, rotation: np.ndarray) -> Sensor:
        """The same sensor, turned on its mount by a 3x3 rotation of the level frame. Its beams turn with it."""
        return self._replace(rays=self.rays @ rotation.T, rotation=rotation @ self.rotation)

    def tilted(self, roll: float = 0.0, pitch: float = 0.0, yaw: float = 0.0) -> Sensor:
        """`turned`, by angles in degrees. A positive pitch looks down, and a roll of 180 hangs it upside down."""
        return self.turned(Rotation.from_euler("xyz", (roll, pitch, yaw), degrees=True).as_matrix())

    def narrowed(self, degrees: float) -> Sensor:
        """The same sensor with a view this wide about its own x axis."""
        forward, left, _ = (self.rays @ self.rotation).T
        return self._replace(rays=self.rays[np.abs(np.arctan2(left, forward)) <= np.radians(degrees / 2)])


class Returns(NamedTuple):
    """One scan, with what each point has hit."""

    points: np.ndarray  # (n, 3), metres, in the level frame; `points @ sensor.rotation` is in the sensor's own
    instances: np.ndarray  # (n,), indices into the world's bodies
    parts: np.ndarray  # (n,), indices into `mesh.PARTS`
    origin: np.ndarray  # (3,), the sensor's position in the world


def merge(scans: Sequence[Returns]) -> Returns:
    """Several sensors' scans of one world as one cloud, in the first sensor's level frame."""
    origin = scans[0].origin
    points = np.concatenate([scan.points + (scan.origin - origin) for scan in scans])
    instances = np.concatenate([scan.instances for scan in scans])
    return Returns(points, instances, np.concatenate([scan.parts for scan in scans]), origin)


def spinning_sensor(rng: Generator, pattern: Spinning, height: float = 1.73) -> Sensor:
    """A level spinning sensor, `height` metres above the ground."""
    beams, lowest, highest, step, crowding = pattern
    even = np.linspace(lowest, highest, beams)
    outward = even / np.where(even < 0, lowest, highest)  # 0 at the horizon, 1 at the outermost beams
    elevation = even * (1 - crowding + crowding * outward**2) + rng.normal(0, 0.03, beams)
    stagger = rng.uniform(0, step, (beams, 1)) * (rng.random() < 0.7)
    rays = _rays(np.arange(0, 360, step) + stagger, elevation[:, None])
    spacing = float(np.radians((highest - lowest) / beams))
    return Sensor(rays, beams, height, noise=0.015, dropout=0.03, spacing=spacing)


def roof_sensor(rng: Generator) -> Sensor:
    """64 beams, on the roof of a car."""
    return spinning_sensor(rng, BEAMS_64)


def rosette_sensor(rng: Generator, height: float = 1.73) -> Sensor:
    """A solid-state sensor whose two turning prisms draw a rosette, 72 degrees wide."""
    time = np.linspace(0, rng.uniform(250, 700), 40_000)
    petal = np.exp(1j * time) + np.exp(-1j * time * rng.uniform(0.6, 0.66))
    rays = _rays(18 * petal.real, rng.uniform(7, 18) * petal.imag)
    return Sensor(rays, 1, height, noise=0.015, dropout=0.03, spacing=float(np.radians(0.3)))


def raster_sensor(height: float = 1.73) -> Sensor:
    """A solid-state sensor whose swinging mirror draws a raster, 120 degrees wide."""
    rays = _rays(np.arange(-60, 60, 0.2), np.arange(-12.5, 12.5, 0.2)[:, None])
    return Sensor(rays, 1, height, noise=0.015, dropout=0.03, spacing=float(np.radians(0.2)))


def random_sensor(rng: Generator) -> Sensor:
    """Any kind on any mount: mostly level on a car's roof, but also low, on a mast, tilted or upside down."""
    shares = list(_SHARES.values())
    choice = rng.choice(len(shares) + 1, p=[*shares, 1 - sum(shares)])
    if choice < len(shares):
        pattern = list(_SHARES)[choice]
        sensor = spinning_sensor(rng, pattern._replace(azimuth_step=pattern.azimuth_step * rng.uniform(0.9, 1.15)))
    else:
        sensor = rosette_sensor(rng) if rng.random() < 0.5 else raster_sensor()

    heights = [(1.6, 2.15), (0.3, 1.6), (2.15, 6.0)]
    height = rng.uniform(*heights[rng.choice(3, p=(0.75, 0.17, 0.08))])
    sensor = sensor._replace(height=height, noise=rng.uniform(0.005, 0.025), dropout=rng.uniform(0, 0.1))
    if rng.random() < 0.4:  # an old or badly calibrated one
        sensor = sensor._replace(noise=rng.uniform(0.015, 0.045), miscalibration=0.06)
    roll, pitch = rng.normal(0, 0.8 if rng.random() < 0.88 else 12, 2)
    if height > 3:
        pitch += rng.uniform(0, 25)
    if rng.random() < 0.03:
        roll += 180
    return sensor.tilted(roll, pitch, yaw=180 * int(rng.integers(2)))


def _rays(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    """(n, 3) unit vectors from angles in degrees, which are broadcast together."""
    azimuth, elevation = (np.radians(angles).ravel() for angles in np.broadcast_arrays(azimuth, elevation))
    return np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], 1)


class Scanner:
    """Scans a world as it is when the scanner is made.

    Example:
        street = Street(rng)
        points = Scanner(street).scan(rng, roof_sensor(rng)).points
    """

    def __init__(self, world: World) -> None:
        self._world = world
        self._triangles = np.concatenate([body.triangles for body in world.bodies])
        self._surfaces = np.concatenate([body.surfaces for body in world.bodies])
        self._instances = np.repeat(np.arange(len(world.bodies)), [len(body.triangles) for body in world.bodies])

    def scan(self, rng: Generator, sensor: Sensor, spot: int = 0) -> Returns:
        """A scan from one of the world's spots."""
        return self.scan_from(rng, sensor, self._world.spots[spot])

    def scan_from(self, rng: Generator, sensor: Sensor, position: np.ndarray) -> Returns:
        """A scan from above an (x, y) position in the world."""
        origin = np.r_[position, self._world.terrain.height(position) + sensor.height]
        # A beam has a width, and returns from anywhere in it; the sensor reports the beam's middle.
        blur = rng.uniform(0, 4e-3) * (rng.random(sensor.rays.shape) - 0.5)
        rays = sensor.rays + blur
        rays /= np.sqrt(np.einsum("ri,ri->r", rays, rays))[:, None]
        hits = cast(rng, origin, rays, self._triangles, self._surfaces[:, 1], MAX_RANGE)

        darkness = np.minimum(self._surfaces[hits.triangle, 2] * (0.6 + hits.distance / 50), 1)
        returned = rng.random(len(rays)) < (1 - sensor.dropout) * (1 - darkness)
        seen = np.flatnonzero((hits.triangle >= 0) & (hits.distance > MIN_RANGE) & returned)
        triangle = hits.triangle[seen]
        distance = hits.distance[seen] + rng.exponential(1, len(seen)) * self._surfaces[triangle, 3]
        points = _measure(rng, sensor, seen, distance)
        return Returns(points, self._instances[triangle], self._surfaces[triangle, 0].astype(np.uint8), origin)


def _measure(rng: Generator, sensor: Sensor, seen: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """The (n, 3) points that a sensor reports for its rays `seen`, whose true ranges are `distance`."""
    # Each laser is a little out of calibration, in range and in azimuth.
    laser = seen * sensor.lasers // len(sensor.rays)
    range_bias = rng.normal(0, rng.uniform(0, sensor.miscalibration), sensor.lasers)
    azimuth_bias = rng.normal(0, rng.uniform(0, 1e-3), sensor.lasers)
    rays = sensor.rays[seen]
    rays += azimuth_bias[laser, None] * cross(sensor.rotation[:, 2], rays)
    rays += rng.uniform(0, 9e-4) * (rng.random(rays.shape) - 0.5)  # pointing error
    return rays * (distance + range_bias[laser] + rng.normal(0, sensor.noise, len(seen)))[:, None]
