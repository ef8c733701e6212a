"""A drive through a street with moving traffic, with the truth about every road user."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import about_z
from sct_ros.labels import BACKGROUND
from sct_ros.simulation import furniture, people, vehicles
from sct_ros.simulation.lidar import Scanner, Sensor, roof_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.street import line_with_buildings
from sct_ros.simulation.world import GROUND, Body, Kinds, Terrain, World, choose

__all__ = ["EGO", "GROUND", "DriveScan", "RoadUser", "simulate_drive"]

EGO = -1  # the instance of points on the vehicle that carries the sensor

# Metres from the road's middle. Traffic keeps to the right.
_CAR_LANE = 1.75
_CYCLE_LANE = 4.1
_PARKING = 6.1
_KERB = 7.3
_WALKWAYS = (9.2, 10.3)
_VERGE = 11.2

_MOVING: Kinds = {vehicles.car: 7, vehicles.van: 2, vehicles.truck: 1}
_PARKED: Kinds = {vehicles.car: 4, vehicles.van: 1}
_STRIDE = 0.35  # radians that a leg swings each way
_STEP_CYCLE = 1.4  # metres that a person covers in two steps


class RoadUser(NamedTuple):
    """The truth about one road user in one scan, in the sensor's frame."""

    track: int  # the same in every scan, and the instance of its points
    label: str
    box: Box
    velocity: np.ndarray  # (3,), metres a second over the ground
    point_count: int  # 0 while it is hidden


class DriveScan(NamedTuple):
    points: np.ndarray  # (n, 3) float32, metres, in the sensor's frame
    stamp: float  # seconds
    pose: np.ndarray  # (4, 4), from the sensor's frame to the fixed frame, whose z is up
    instances: np.ndarray  # (n,): GROUND, EGO, a road user's track, or another number for each other object
    road_users: list[RoadUser]


class _Mover(NamedTuple):
    """A road user that follows its lane. All in one lane have one speed, so none catches up with another."""

    mesh: Mesh
    start: np.ndarray  # (2,), its position when the drive begins
    speed: float  # metres a second along x; negative for oncoming traffic
    seed: int  # makes the same mesh again

    def position(self, time: float) -> np.ndarray:
        return self.start + np.array([self.speed * time, 0])

    def body(self, world: World, time: float) -> Body:
        """Where it stands at `time`. A pedestrian's limbs swing, inside a box that keeps its size."""
        position = self.position(time)
        yaw = np.pi * (self.speed < 0)
        if self.mesh.label != "pedestrian":
            return world.stand(self.mesh, position, yaw)

        def striding(stride: float) -> Body:
            mesh = people.pedestrian(np.random.default_rng(self.seed), people.Posture(stride))
            return world.stand(mesh, position, yaw)

        phase = 2 * np.pi * position[0] / _STEP_CYCLE
        return striding(_STRIDE * np.sin(phase))._replace(box=striding(_STRIDE).box)


def simulate_drive(
    seed: int,
    scans: int,
    rate: float = 10.0,
    *,
    speed: float = 6.0,
    reach: float = 40.0,
    sensor: Callable[[Generator], Sensor] = roof_sensor,
    grade: float = 0.0,
    own_body: bool = False,
    start: float = 1.7e9,
) -> Iterator[DriveScan]:
    """The scans of a vehicle that drives along a street, weaving a little in its lane.

    Cars and cyclists follow their lanes, people walk on the pavements, and other cars are parked.

    Args:
        seed: chooses the street and its traffic.
        scans: how many scans to make.
        rate: scans a second.
        speed: of the vehicle, in metres a second; 0 stands still.
        reach: there are objects this many metres ahead and behind.
        sensor: makes the sensor, such as `lambda rng: spinning_sensor(rng, BEAMS_16).tilted(pitch=20)`.
        grade: the road's rise for each metre.
        own_body: whether the sensor sees the roof and bonnet of the car below it.
        start: the first stamp, in seconds.

    Example:
        for scan in simulate_drive(seed=0, scans=30):
            frame = scene(scan.points, stamp=scan.stamp, pose=scan.pose)
    """
    rng = np.random.default_rng(seed)
    duration = scans / rate
    ego_start = -speed * duration / 2
    street = _standing_objects(rng, reach + abs(ego_start), grade)
    movers = _traffic(rng, ego_start, speed, duration, reach)
    mounted = sensor(rng)
    ego_mesh = _ego_mesh(rng, mounted.height)

    for index in range(scans):
        time = index / rate
        position, heading = _ego_pose(ego_start + speed * time)
        world = street.copy()
        tracks = list(range(len(street.bodies)))  # for each body of this scan's world
        speeds = [0.0] * len(tracks)
        for track, mover in enumerate(movers, len(street.bodies)):
            if abs(mover.position(time)[0] - position[0]) <= reach:
                world.add(mover.body(world, time))
                tracks.append(track)
                speeds.append(mover.speed)
        if own_body:
            world.add(world.stand(ego_mesh, position, heading))
            tracks.append(EGO)
            speeds.append(speed)

        nose_up = np.degrees(np.arctan(_slope(street.terrain, position)))
        aimed = mounted.tilted(pitch=-nose_up, yaw=np.degrees(heading))
        returns = Scanner(world).scan_from(rng, aimed, position)
        pose = np.eye(4)
        pose[:3, :3] = aimed.rotation
        pose[:3, 3] = returns.origin
        points = (returns.points @ aimed.rotation).astype(np.float32)
        road_users = _road_users(world, tracks, speeds, returns.instances, pose)
        yield DriveScan(points, start + time, pose, np.array(tracks)[returns.instances], road_users)


def _standing_objects(rng: Generator, reach: float, grade: float) -> World:
    """The street without its moving traffic, whose lanes are kept clear."""
    waves = (rng.uniform(0, 0.3), rng.uniform(30, 70), rng.uniform(0, 6.3))
    world = World(Terrain(_KERB, 0.12, waves, grade, _VERGE), np.zeros((1, 2)), reach + 110)
    lanes = [(-_CYCLE_LANE - 0.6, _CYCLE_LANE + 0.6), (_WALKWAYS[0] - 0.6, _VERGE), (-_VERGE, 0.6 - _WALKWAYS[0])]
    world.reserve(np.array([(-np.inf, right, np.inf, left) for right, left in lanes]))
    world.scatter(rng, _PARKED, 0.14 * reach, reach, (_PARKING - 0.1, _PARKING + 0.1), 0.02)
    world.scatter(rng, furniture.KERBSIDE, 0.5 * reach, reach, (_KERB + 0.4, _KERB + 0.8), 0.1)
    line_with_buildings(rng, world, reach)
    return world


def _traffic(rng: Generator, ego_start: float, ego_speed: float, duration: float, reach: float) -> list[_Mover]:
    """All who come within `reach` of the vehicle during the drive."""
    lanes: list[tuple[Kinds, float, float, tuple[float, float]]] = [  # kinds, y, speed, and the range of gaps
        (_MOVING, -_CAR_LANE, ego_speed, (8, 25)),
        (_MOVING, _CAR_LANE, -rng.uniform(6, 12), (10, 30)),
    ]
    for side in (-1, 1):
        lanes.append(({people.cyclist: 1}, side * _CYCLE_LANE, -side * rng.uniform(3, 5.5), (15, 45)))
        for direction, walkway in zip((side, -side), _WALKWAYS, strict=True):
            lanes.append(({people.pedestrian: 1}, side * walkway, direction * rng.uniform(1, 1.6), (8, 45)))

    movers = []
    for kinds, y, speed, gaps in lanes:
        gained = (ego_speed - speed) * duration  # by the vehicle on this lane's traffic
        free_from = ego_start - reach + min(gained, 0) - gaps[0]
        while free_from < ego_start + reach + max(gained, 0):
            seed = int(rng.integers(1 << 32))
            mesh = choose(rng, kinds, 1)[0](np.random.default_rng(seed))
            half_length = np.abs(mesh.arrays()[0][..., 0]).max()
            x = free_from + rng.uniform(*gaps) + half_length
            if y == -_CAR_LANE and abs(x - ego_start) < half_length + 7:
                x = ego_start + half_length + rng.uniform(7, 14)  # ahead of the vehicle, not in its place
            movers.append(_Mover(mesh, np.array([x, y]), speed, seed))
            free_from = x + half_length
    return movers


def _ego_pose(x: float) -> tuple[np.ndarray, float]:
    """The vehicle's (x, y) position and heading, once it has come to `x`."""
    amplitude = 0.3
    length = 6.0
    position = np.array([x, -_CAR_LANE + amplitude * np.sin(x / length)])
    return position, float(np.arctan(amplitude / length * np.cos(x / length)))


def _ego_mesh(rng: Generator, sensor_height: float) -> Mesh:
    """A car whose roof is 25 cm below the sensor. Under a low sensor it shrinks to a robot."""
    car = vehicles.car(rng)
    scale = min(max(sensor_height - 0.25, 0.05) / car.arrays()[0][..., 2].max(), 1.1)
    mesh = Mesh()
    mesh.attach(car, linear=scale * np.eye(3))
    return mesh


def _slope(terrain: Terrain, position: np.ndarray) -> float:
    """The ground's rise for each metre along x."""
    half_metre = np.array([0.5, 0])
    return float(terrain.relief(position + half_metre) - terrain.relief(position - half_metre))


def _road_users(
    world: World, tracks: list[int], speeds: list[float], instances: np.ndarray, pose: np.ndarray
) -> list[RoadUser]:
    """The world's road users in the sensor's frame. `instances` says which body each point has hit."""
    to_sensor = pose[:3, :3].T
    counts = np.bincount(instances, minlength=len(tracks))
    road_users = []
    for body, track, speed, count in zip(world.bodies, tracks, speeds, counts.tolist(), strict=True):
        if body.label != BACKGROUND:
            box = Box(to_sensor @ (body.box[:3] - pose[:3, 3]), to_sensor @ about_z(body.box[6]), body.box[3:6])
            velocity = speed * np.array([1, 0, _slope(world.terrain, body.position)])
            road_users.append(RoadUser(track, body.label, box, to_sensor @ velocity, count))
    return road_users
