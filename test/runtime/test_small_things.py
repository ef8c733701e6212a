import numpy as np
import pytest

from sct_ros import Recognizer
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint
from sct_ros.simulation.lidar import Scanner, roof_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.world import Terrain, World


@pytest.fixture(scope="module")
def boxes():
    """Cubes of 25 cm on a road, 4 to 10 m from a 64-beam sensor, with and without their lowest 10 cm."""
    rng = np.random.default_rng(0)
    cube = Mesh()
    cube.box((0, 0, 0.125), (0.25, 0.25, 0.25))
    world = World(Terrain(), np.zeros((1, 2)))
    for bearing in np.radians(np.arange(0, 360, 3)):
        world.place(cube, rng.uniform(4, 10) * np.array([np.cos(bearing), np.sin(bearing)]), rng.uniform(0, np.pi))
    returns = Scanner(world).scan(rng, roof_sensor(rng))
    whole = [returns.points[returns.instances == instance] for instance in range(1, len(world.bodies))]
    clusters = whole + [points[points[:, 2] > -1.63] for points in whole]
    return Clusters.pack([points for points in clusters if len(points) >= 15])


MODELS = ["lidar", "lidar-upright", "lidar-open", "lidar-open-upright", "lidar-parts"]


@pytest.mark.parametrize("model", MODELS)
def test_a_small_box_on_the_road_stays_small(model, boxes):
    assert len(boxes) > 150
    recognizer = Recognizer.load(model)
    for viewpoint in (None, Viewpoint(sensor=np.zeros(3), ground=np.array([[0, 0, -1.73]]))):
        results = recognizer.recognize(boxes, viewpoint=viewpoint)
        assert np.mean(results.size.max(1) > 1) <= 0.01
