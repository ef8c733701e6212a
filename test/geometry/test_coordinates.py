"""Coordinates that once gave a wrong result without a word: each is now judged rightly, or refused with the cause."""

import numpy as np
import pytest

from sct_ros import Recognizer, SctError
from sct_ros.datasets.objects import ObjectSet

UTM = np.array([690_000.0, 5_330_000, 500])


def assert_same(results, expected):
    assert [result.label for result in results] == [result.label for result in expected]
    for name in ("score", "center", "size"):
        found, wanted = ([getattr(result, name) for result in each] for each in (results, expected))
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_a_point_at_the_origin_is_no_return(lidar, clusters):
    assert_same(lidar([np.insert(points, 3, 0, axis=0) for points in clusters]), lidar(clusters))


@pytest.mark.parametrize("share", [0.3, 1, 2.5])
def test_repeated_returns_count_once(lidar, clusters, share):
    rng = np.random.default_rng(0)
    repeated = [np.r_[points, rng.choice(points, round(share * len(points)))] for points in clusters]
    assert_same(lidar(repeated), lidar(clusters))


def test_a_repeated_return_has_the_part_of_the_first(car):
    once, twice = Recognizer.load("lidar-parts")([car, np.repeat(car, 2, axis=0)])
    np.testing.assert_array_equal(twice.parts, np.repeat(once.parts, 2))


@pytest.mark.parametrize("factor", [100, 1000])
def test_other_units_are_refused(lidar, street, clusters, factor):
    road_users = [[item.points] for item in street if item.label != "background" and len(item.points) > 30]
    for given in [clusters, *road_users]:
        with pytest.raises(SctError, match="cannot be metres"):
            lidar([points * factor for points in given])


def test_a_model_of_shapes_takes_any_unit(car):
    small, large = (Recognizer.load("modelnet40")([points])[0] for points in (car, car * 1000))
    assert small.label == large.label


def test_map_coordinates_need_float64(lidar, car):
    assert lidar([car + UTM])[0].label == "car"
    for rounded in ((car + UTM).astype("f4"), (car + UTM).astype("f4").astype("f8")):
        with pytest.raises(SctError, match="steps of 0.5 m. Keep map coordinates in float64"):
            lidar([rounded])
    assert lidar([(car + 50_000).astype("f4")])[0].label == "car"


def test_no_real_cluster_is_refused_even_alone(data, lidar):
    for name in ("street_train", "street_val", "other_sensors_val"):
        clusters = ObjectSet.load(data / "lidar" / f"{name}.npz").clusters.split()
        for points in clusters:
            if np.ptp(points, axis=0).max() > 25:
                assert lidar([points])[0].label == "background"
