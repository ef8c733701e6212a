import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sct_ros.bundle.manifest import Architecture
from sct_ros.geometry.cat import FEATURES
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.viewpoint import Viewpoint

ARCHITECTURE = Architecture(("background", "car"), upright=True, viewpoint=True)
UP = np.array([0.0, 0.0, 1.0])


@pytest.fixture
def slope():
    """Clusters on a road that rises by 10%, every second one 3 m above it; and each point's height."""
    rng = np.random.default_rng(0)
    centres = [(6.0 * index, 4.0, 0.6 * index + 1 + 3 * (index % 2)) for index in range(6)]
    clusters = Clusters.pack([rng.uniform(-1, 1, (200, 3)) * (0.5, 0.2, 0.8) + centre for centre in centres])
    return clusters, clusters.xyz[2] - 0.1 * clusters.xyz[0]


def features(clusters, up=UP, viewpoint=None):
    return ARCHITECTURE.canonicalize(clusters, up, viewpoint).features[:, FEATURES:]


def test_each_piece_of_a_scan_gets_the_ground_under_it(slope):
    clusters, height = slope
    viewpoint = Viewpoint.from_heights(clusters, height, UP)
    pieces = Clusters.pack([points[:50] for points in clusters.split()[::-1]])
    bottom = np.sinh(features(pieces, UP, viewpoint)[:, 1]) / 3
    assert bottom == pytest.approx([3.2, 0.2] * 3, abs=0.15)


def test_features_do_not_depend_on_the_clouds_frame(slope):
    clusters, height = slope
    sensor = np.array([1.0, -2.0, 1.7])
    turn = Rotation.random(1, 3).as_matrix()[0]
    shift = np.array([4e5, -5e6, 300])
    moved = Clusters(turn @ clusters.xyz + shift[:, None], clusters.counts)
    before = features(clusters, UP, Viewpoint.from_heights(clusters, height, UP, sensor))
    after = features(moved, turn @ UP, Viewpoint.from_heights(moved, height, turn @ UP, turn @ sensor + shift))
    assert after == pytest.approx(before, abs=1e-4)


def test_what_is_unknown_is_zero(slope):
    clusters, height = slope
    assert not features(clusters).any()
    assert not features(clusters, UP, Viewpoint.from_heights(clusters, height * np.nan, UP)).any()
    sensor_alone = features(clusters, UP, Viewpoint(sensor=np.zeros(3)))
    assert not sensor_alone[:, :5].any()
    assert sensor_alone[:, 5].all()


def test_only_an_upright_model_can_have_a_viewpoint():
    with pytest.raises(ValueError, match="viewpoint needs upright"):
        Architecture(("background", "car"), viewpoint=True)
