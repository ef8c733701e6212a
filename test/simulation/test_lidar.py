import numpy as np
import pytest

from sct_ros.geometry.rotations import unit
from sct_ros.simulation.lidar import BEAMS_16, Scanner, merge, spinning_sensor
from sct_ros.simulation.raycast import cast
from sct_ros.simulation.world import Terrain, World


def every_pair(rays, triangles):
    """The distance along each ray to each triangle, by solving for it; infinite where the ray misses."""
    edges = np.broadcast_to(triangles[:, :1] - triangles[:, 1:], (len(rays), len(triangles), 2, 3))
    along = np.broadcast_to(rays[:, None, None], (len(rays), len(triangles), 1, 3))
    system = np.concatenate([along, edges], axis=2).swapaxes(2, 3)
    distance, u, v = np.linalg.solve(system, triangles[None, :, 0, :, None])[..., 0].transpose(2, 0, 1)
    return np.where((distance > 0) & (u >= 0) & (v >= 0) & (u + v <= 1), distance, np.inf)


@pytest.mark.parametrize("size", [0.5, 3, 20])
def test_rays_stop_at_the_nearest_triangle_in_any_direction(size):
    rng = np.random.default_rng(0)
    rays = unit(np.r_[rng.normal(size=(3000, 3)), np.eye(3), -np.eye(3)])
    triangles = rng.normal(0, 3, (40, 1, 3)) + rng.normal(0, size, (40, 3, 3))
    origin = np.array([5.0, -2.0, 1.0])
    hits = cast(rng, origin, rays, triangles + origin, np.zeros(40), 1e3)
    expected = every_pair(rays, triangles)
    assert np.array_equal(hits.triangle, np.where(expected.min(1) < 1e3, expected.argmin(1), -1))
    assert hits.distance == pytest.approx(expected.min(1).clip(max=1e3))
    assert (hits.triangle >= 0).sum() > 30


def test_glass_lets_its_share_of_rays_through():
    rng = np.random.default_rng(0)
    rays = unit(rng.normal((0, 0, 10), 1, (4000, 3)))
    panes = np.array([[(-50, -50, z), (50, -50, z), (0, 50, z)] for z in (2.0, 1.0)])
    hits = cast(rng, np.zeros(3), rays, panes, np.array([0, 0.7]), 100)
    assert np.bincount(hits.triangle) / 4000 == pytest.approx([0.7, 0.3], abs=0.03)


@pytest.mark.parametrize(("roll", "pitch", "height"), [(0, 0, 0.3), (180, 0, 1.7), (10, 30, 5)])
def test_beams_circle_the_sensors_own_axis_on_any_mount(roll, pitch, height):
    rng = np.random.default_rng(0)
    sensor = spinning_sensor(rng, BEAMS_16, height).tilted(roll, pitch).narrowed(120)
    level = Scanner(World(Terrain(), np.zeros((1, 2)))).scan(rng, sensor).points
    assert np.median(level[:, 2]) == pytest.approx(-height, abs=0.02)
    forward, left, up = unit(level @ sensor.rotation).T
    assert np.degrees(np.arcsin(up)) % 2 == pytest.approx(1, abs=0.2)  # the beams lie at odd degrees
    assert np.degrees(np.abs(np.arctan2(left, forward)).max()) == pytest.approx(60, abs=0.5)


def test_merged_sensors_agree_on_a_sloping_road_with_kerbs():
    rng = np.random.default_rng(0)
    terrain = Terrain(kerb=0.15, grade=0.1, verge_grades=(0.2, -0.1))
    scanner = Scanner(World(terrain, np.array([(0.0, 0.0), (3.0, 1.0)])))
    scans = [scanner.scan(rng, spinning_sensor(rng, BEAMS_16, 1 + spot), spot) for spot in range(2)]
    cloud = merge(scans)
    places = cloud.points + cloud.origin
    assert len(places) == sum(len(scan.points) for scan in scans)
    assert np.percentile(np.abs(places[:, 2] - terrain.height(places)), 95) < 0.08
