"""Which field holds cluster ids, and whether a cloud is a whole scan or one cluster."""

import numpy as np
import pytest

from sct_ros import SctError
from sct_ros.io import wire
from sct_ros.io.cloud import Cloud
from sct_ros.io.scan import read_scan
from sct_ros.scan import Grouping, Scan
from sct_ros.scene.segmentation import Segmenter
from sct_ros.settings import PipelineSettings


def read(points, settings=None, **fields):
    cloud = Cloud(wire.header(0, ""), len(points), dict(zip("xyz", points.T, strict=True)) | fields)
    return read_scan(cloud, settings or PipelineSettings())


def laser_numbers(points, beams=64):
    elevation = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    return np.digitize(elevation, np.linspace(-0.45, 0.05, beams))


@pytest.fixture(scope="module")
def ids(raw_scan):
    return Segmenter()(raw_scan).ids


@pytest.fixture(scope="module")
def classes(ids):
    """0 for the ground and most clusters; 1 and 2 for every fifth."""
    return np.where((ids >= 0) & (ids % 5 == 0), 1 + ids % 2, 0)


@pytest.mark.parametrize("name", ["label", "id", "cluster_id", "intensity"])
@pytest.mark.parametrize("content", ["classes", "zeros", "lasers"])
def test_a_raw_scan_stays_raw_whatever_its_fields_are_called(raw_scan, classes, name, content):
    values = {"classes": classes, "zeros": classes * 0, "lasers": laser_numbers(raw_scan)}[content]
    scan = read(raw_scan, **{name: values})
    assert (scan.whole, scan.ids) == (True, None)


@pytest.mark.parametrize("reach", [15, 100])
def test_a_scan_that_faces_forward_is_raw(raw_scan, reach):
    x, y, _ = raw_scan.T
    scan = read(raw_scan[(np.abs(y) < 0.7 * x) & (x < reach)])
    assert (scan.whole, scan.ids) == (True, None)


def test_the_scan_of_a_room_is_raw():
    directions = np.random.default_rng(0).normal(size=(5000, 3)) * (1, 1, 0.2)
    assert read(directions / np.abs(directions / (3, 2.5, 1.2)).max(1, keepdims=True)).whole


@pytest.mark.parametrize("name", ["track_id", "cluster_idx", "intensity"])
def test_ids_are_found_beside_a_semantic_label(raw_scan, ids, classes, name):
    clustered = ids >= 0
    scan = read(raw_scan[clustered], label=classes[clustered], **{name: ids[clustered]})
    assert scan.id_field == name
    np.testing.assert_array_equal(scan.ids, ids[clustered])


@pytest.mark.parametrize("packed", [True, False])
def test_clusters_are_told_apart_by_colour(raw_scan, ids, packed):
    points, ids = raw_scan[ids >= 0], ids[ids >= 0]
    colours = np.random.default_rng(0).integers(0, 2**24, ids.max() + 1, np.uint32)[ids]
    channels = {"red": colours >> 16, "green": colours >> 8 & 255, "blue": colours & 255}
    scan = read(points, **{"rgb": (colours | 0xFF000000).view("f4")} if packed else channels)
    assert len(set(zip(scan.ids, ids, strict=True))) == len(set(scan.ids)) == ids.max() + 1


@pytest.mark.parametrize("unassigned", [0, 7777, 65535, 4294967295])
@pytest.mark.parametrize("with_ground", [True, False])
def test_an_id_for_unassigned_points_is_no_cluster(raw_scan, ids, unassigned, with_ground):
    kept = (ids >= 0) | with_ground | (np.arange(len(ids)) % 997 == 0)
    points = raw_scan[kept]
    given = np.where(ids >= 0, ids.astype(np.int64) + 1, unassigned)[kept].astype(np.uint32)
    named = read(points, PipelineSettings(cluster_field="mine"), mine=given)
    for scan in (read(points, label=given), named, Scan.from_arrays(points, given, 0, None)):
        np.testing.assert_array_equal(Grouping.by_id(scan.points, scan.ids).ids, np.arange(ids.max() + 1) + 1)


def test_a_long_wall_with_the_id_0_is_a_cluster(car):
    wall = np.random.default_rng(0).uniform((-60, 3, -1.7), (60, 3.1, 1), (20_000, 3))
    assert Grouping.by_id(np.r_[wall, car], np.repeat([0, 1], [len(wall), len(car)])).ids.tolist() == [0, 1]
    assert not read(wall).whole


def test_classes_that_are_given_as_ids_are_refused(raw_scan, classes):
    with pytest.raises(SctError, match="no cluster ids"):
        Grouping.by_id(raw_scan, classes)


def test_one_cluster_is_one_cluster_whatever_fields_it_has(clusters, car):
    assert not any(read(points).whole for points in clusters)
    labelled = read(car, label=np.full(len(car), 3))
    assert (labelled.whole, set(labelled.ids)) == (False, {3})
    colours = np.random.default_rng(0).integers(0, 2**24, len(car), np.uint32)
    for fields in ({"id": np.arange(len(car))}, {"id": laser_numbers(car)}, {"rgb": colours}):
        scan = read(car, **fields)
        assert (scan.whole, scan.ids) == (False, None)


def test_two_people_side_by_side_keep_their_labels():
    person = np.random.default_rng(0).uniform((5, 0, -1.7), (5.3, 0.5, 0), (200, 3))
    scan = read(np.r_[person, person + (0, 0.9, 0)], label=np.repeat([1, 2], 200))
    assert (scan.whole, scan.id_field) == (True, "label")


@pytest.mark.parametrize("factor", [100, 1000])
def test_a_cluster_or_a_small_scan_in_other_units_is_refused(car, factor):
    for fields in ({}, {"cluster_id": np.zeros(len(car), int)}):
        with pytest.raises(SctError, match="cannot be metres"):
            read(car * factor, **fields)
