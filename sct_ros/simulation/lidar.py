"""LiDAR sensors, ray-cast against a street with Embree."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.errors import needs
from sct_ros.geometry.rotations import about_z
from sct_ros.simulation.street import Street

# Beams, lowest and highest elevation, azimuth step (degrees), and how far the beams crowd towards the horizon.
_SPINNING = {
    (64, -24.5, 2.5, 0.175, 0.25): 0.3,
    (32, -30.7, 10.7, 0.33, 0): 0.1,
    (32, -30.7, 10.7, 0.17, 0): 0.12,
    (32, -25, 15, 0.2, 0.75): 0.1,
    (32, -16, 15, 0.18, 0): 0.05,
    (16, -15, 15, 0.2, 0): 0.06,
    (64, -25, 15, 0.2, 0.72): 0.08,
    (64, -22.5, 22.5, 0.35, 0): 0.06,
    (128, -22.5, 22.5, 0.35, 0): 0.05,
}  # the remaining share is solid-state


class Sensor(NamedTuple):
    rays: np.ndarray  # unit vectors in a level frame, so the mount's tilt is part of them
    lasers: int  # each has an equal run of `rays`
    height: float
    noise: float  # standard deviation of range, in metres
    dropout: float
    spacing: float  # radians between neighbouring beams


class Returns(NamedTuple):
    """Points in a level frame at the sensor, with what each has hit."""

    points: np.ndarray
    instances: np.ndarray
    parts: np.ndarray
    origin: np.ndarray


def spinning(rng: Generator, beams: int, low: float, high: float, step: float, crowd: float) -> np.ndarray:
    even = np.linspace(low, high, beams)
    elevation = even * (1 - crowd + crowd * (even / np.where(even < 0, low, high)) ** 2) + rng.normal(0, 0.03, beams)
    stagger = rng.uniform(0, step, (beams, 1)) * (rng.random() < 0.7)
    return _rays(np.arange(0, 360, step) + stagger, elevation[:, None])


def roof_sensor(rng: Generator) -> Sensor:
    """64 beams, on the roof of a car."""
    return Sensor(spinning(rng, *next(iter(_SPINNING))), 64, height=1.73, noise=0.015, dropout=0.03, spacing=0.007)


def random_sensor(rng: Generator) -> Sensor:
    shares, beams = list(_SPINNING.values()), 1
    choice = rng.choice(len(shares) + 1, p=[*shares, 1 - sum(shares)])
    if choice < len(shares):
        beams, low, high, step, crowd = list(_SPINNING)[choice]
        rays, spacing = spinning(rng, beams, low, high, step * rng.uniform(0.9, 1.15), crowd), (high - low) / beams
    elif rng.random() < 0.5:  # a rosette, from two turning prisms
        time = np.linspace(0, rng.uniform(250, 700), 40_000)
        petal = np.exp(1j * time) + np.exp(-1j * time * rng.uniform(0.6, 0.66))
        rays, spacing = _rays(18 * petal.real, rng.uniform(7, 18) * petal.imag), 0.3
    else:  # a raster, from a swinging mirror
        rays, spacing = _rays(np.arange(-60, 60, 0.2), np.arange(-12.5, 12.5, 0.2)[:, None]), 0.2
    pitch = about_z(np.array(rng.normal(0, 0.015 if rng.random() < 0.85 else 0.15)))[[1, 2, 0]][:, [1, 2, 0]]
    height = rng.uniform(1.6, 2.1) if rng.random() < 0.8 else rng.uniform(0.5, 3)
    return Sensor(
        rays @ pitch, beams, height, rng.uniform(0.005, 0.025), rng.uniform(0, 0.1), float(np.radians(spacing))
    )


def _rays(azimuth: np.ndarray, elevation: np.ndarray) -> np.ndarray:
    azimuth, elevation = (np.radians(angles).ravel() for angles in np.broadcast_arrays(azimuth, elevation))
    return np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], 1)


class Scanner:
    def __init__(self, street: Street) -> None:
        self._street = street
        with needs("simulate"):
            from embreex import mesh_construction, rtcore_scene
        self._scene = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self._scene, street.triangles.astype(np.float32))

    def scan(self, rng: Generator, sensor: Sensor, spot: int = 0) -> Returns:
        street = self._street
        origin = np.r_[street.spots[spot], street.elevation(street.spots[spot, 0]) + sensor.height]
        # A beam has a width, and returns from anywhere in it; the sensor reports the beam's middle.
        blur = rng.uniform(0, 2e-3) * (rng.random(sensor.rays.shape) - 0.5) * 2
        rays = (sensor.rays + blur).astype(np.float32)
        distance, face, flying = np.zeros(len(rays)), np.full(len(rays), -1), np.arange(len(rays))
        for _ in range(5):  # each round follows the rays that passed through glass or leaves
            starts = origin + rays[flying] * distance[flying, None]
            hit = self._scene.run(starts.astype(np.float32), rays[flying], output=1)
            struck = hit["primID"] >= 0
            flying, faces = flying[struck], hit["primID"][struck]
            distance[flying] += hit["tfar"][struck] + 1e-3
            through = rng.random(len(flying)) < street.surfaces[faces, 1]
            face[flying[~through]] = faces[~through]
            flying = flying[through]
        part, _, dark, depth = street.surfaces[face].T
        lost = 1 - (1 - sensor.dropout) * (1 - np.minimum(dark * (0.6 + distance / 50), 1))
        seen = (face >= 0) & (distance > 1) & (distance < 100) & (rng.random(len(rays)) > lost)
        distance += rng.exponential(1, len(rays)) * depth + rng.normal(0, sensor.noise, len(rays))
        # Each laser is a little out of calibration, in range and in azimuth.
        laser = np.arange(len(rays)) * sensor.lasers // len(rays)
        distance += rng.normal(0, rng.uniform(0, 0.022), sensor.lasers)[laser]
        skew = rng.normal(0, rng.uniform(0, 1e-3), sensor.lasers)[laser[seen], None]
        points = sensor.rays[seen] * distance[seen, None]
        points += skew * points[:, [1, 0, 2]] * (-1, 1, 0)
        points += rng.normal(0, rng.uniform(0, 2.5e-4), points.shape) * distance[seen, None]  # pointing error
        return Returns(points, street.instances[face[seen]], part[seen].astype(np.uint8), origin)
