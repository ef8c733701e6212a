"""What drivers and segmenters send, against one real node."""

import csv
import json
from pathlib import Path

import clouds
import numpy as np
import pytest
from live import Live
from rclpy.serialization import deserialize_message
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from sct_ros import Trust
from sct_ros.cli.main import main
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire
from sct_ros.io.bags import Bag
from sct_ros.io.cloud import decode_cloud, read_cloud

TYPE_HASH = "RIHS01_793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"


@pytest.fixture(scope="module")
def node():
    with Live("scene:=false") as live:
        yield live


@pytest.fixture(scope="module")
def expected(lidar, clusters):
    return lidar(clusters)


def vector(value, names="xyz"):
    return np.array([getattr(value, name) for name in names])


def assert_same(objects, results, shift=0):
    assert len(objects.detections) == len(results)
    for detection, result in zip(objects.detections, results, strict=True):
        best = detection.results[0].hypothesis
        assert (best.class_id, best.score) == (result.label, pytest.approx(result.score, abs=1e-3))
        np.testing.assert_allclose(vector(detection.bbox.center.position) - shift, result.center, atol=0.01)
        np.testing.assert_allclose(vector(detection.bbox.size), result.size, atol=0.01)
        np.testing.assert_allclose(
            matrices(vector(detection.bbox.center.orientation, "xyzw")), result.rotation, atol=0.01
        )


def test_the_wire_layout_is_that_of_vision_msgs():
    assert wire.ros2().hash_rihs01(wire.DETECTIONS) == TYPE_HASH
    from ament_index_python import get_package_share_directory

    description = Path(get_package_share_directory("vision_msgs"), "msg", "Detection3DArray.json")
    if description.exists():  # Humble has no hashes
        assert json.loads(description.read_text())["type_hashes"][0]["hash_string"] == TYPE_HASH


def test_every_output_reads_in_rclpy_and_matches_the_api(node, clusters, expected):
    answer = node.ask(clouds.scan(clusters, stamp=1_500_000_000, frame="roof"))
    objects = deserialize_message(node.heard["objects"][0], Detection3DArray)
    assert_same(objects, expected)
    assert (objects.header.frame_id, objects.header.stamp.nanosec) == ("roof", 500_000_000)
    assert [detection.id for detection in objects.detections] == [str(index) for index in range(len(clusters))]

    assert {result.trust for result in expected} == set(Trust)
    for detection, result in zip(objects.detections, expected, strict=True):
        variance = np.diag(detection.results[0].pose.covariance.reshape(6, 6))[3:]
        assert variance.min() > 10 if result.trust == Trust.NONE else variance.max() < 0.1
        assert len(detection.results) == 1 + (result.trust == Trust.AXIS)
        for second in detection.results[1:]:
            turned = matrices(vector(second.pose.pose.orientation, "xyzw"))
            np.testing.assert_allclose(turned, result.rotation * (-1, -1, 1), atol=0.01)

    markers = deserialize_message(node.heard["markers"][0], MarkerArray).markers
    named = [result.label for result in expected if result.label not in ("background", "unknown")]
    assert markers[0].action == Marker.DELETEALL
    assert [marker.type for marker in markers[1:]] == [Marker.CUBE, Marker.ARROW, Marker.TEXT_VIEW_FACING] * len(named)
    assert [marker.text.split()[0] for marker in markers[3::3]] == named
    assert list(read_cloud(answer["points"]).columns) == ["x", "y", "z", "cluster_id", "class_id"]
    assert "model: lidar; licence: Non-commercial" in node.log
    assert "back end: " in node.log


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("layout", clouds.LAYOUTS)
def test_driver_layouts(node, clusters, expected, layout, big):
    assert_same(node.ask(clouds.scan(clusters, layout=clouds.LAYOUTS[layout], big=big))["objects"], expected)


@pytest.mark.parametrize(("padding", "row_step"), [(0, None), (24, None), (0, 0), (0, 999_999), (24, 0)])
def test_organised_clouds_with_gaps_noise_and_interleaved_clusters(node, lidar, clusters, expected, padding, row_step):
    xyz, ids = clouds.flatten(clusters)
    gaps = np.resize([[np.nan] * 3, [0, 0, 0], [1, np.inf, 1], [-np.inf, 1, 1]], (64 - len(xyz) % 32, 3))
    xyz, ids = np.r_[xyz, gaps, np.full((32, 3), 5)], np.r_[ids, np.zeros(len(gaps), int), [-1] * 32]
    order = np.random.default_rng(0).permutation(len(xyz))
    xyz, ids = xyz[order], ids[order]
    message = clouds.message(xyz, ids, ([*clouds.XYZ, ("cluster_id", "i4", 12)], 20), height=32, row_padding=padding)
    message.row_step = message.row_step if row_step is None else row_step
    answer = node.ask(message)
    assert_same(answer["objects"], expected)
    points, valid = read_cloud(answer["points"]), np.isfinite(xyz).all(1) & xyz.any(1)
    classes = np.array([*(lidar.labels.index(result.label) for result in expected), 255])
    np.testing.assert_array_equal(points.column("y"), xyz[valid, 1])
    np.testing.assert_array_equal(points.column("cluster_id"), ids[valid])
    np.testing.assert_array_equal(points.column("class_id"), classes[ids[valid]])


@pytest.mark.parametrize(("kind", "first", "step"), [("u4", 4_000_000_000, 1000), ("f4", 1, 3), ("f8", 2**40, 1)])
def test_map_coordinates_and_sparse_huge_or_float_ids(node, clusters, expected, kind, first, step):
    shift, ids = np.array([690_000.0, 5_330_000, 500]), first + step * np.arange(len(clusters))
    xyz, point_ids = clouds.flatten(clusters, ids)
    layout = [("x", "f8", 0), ("y", "f8", 8), ("z", "f8", 16), ("id", kind, 24)], 32
    answer = node.ask(clouds.message(xyz + shift, point_ids, layout))
    assert_same(answer["objects"], expected, shift)
    assert [detection.id for detection in answer["objects"].detections] == list(map(str, ids))
    np.testing.assert_array_equal(read_cloud(answer["points"]).column("y"), (xyz + shift)[:, 1])


def broken(clusters):
    def changed(**values):
        message = clouds.scan(clusters)
        for name, value in values.items():
            setattr(message, name, value)
        return message

    plain, (xyz, ids), rng = clouds.scan(clusters), clouds.flatten(clusters), np.random.default_rng(0)
    return [
        ("needs numeric fields x, y and z", changed(fields=plain.fields[1:])),
        ("shorter than declared", changed(data=plain.data[:-16])),
        ("lies outside the 14-byte point", changed(point_step=14)),
        ("the limit is 4,000,000", changed(width=2**31, height=2**31)),
        ("the limit is 10,000", clouds.message(rng.normal(size=(10_001, 3)), np.arange(10_001))),
        ("cannot be metres", clouds.message(xyz * 100, ids)),
        ("must be in metres", clouds.message(xyz / 1000, ids)),
        ("Keep map coordinates in float64", clouds.message(xyz + (690_000, 5_330_000, 0), ids)),
        ("not a readable PointCloud2", wire.encode(plain)[:60]),
    ]


def test_bad_clouds_are_refused_with_a_reason_that_is_logged_once(node, clusters, expected):
    before, cases = int(node.counts()["refused"]), broken(clusters)
    for _, message in cases * 3:
        node.send(message)
        node.pause(0.02)
    assert_same(node.ask(clouds.scan(clusters))["objects"], expected)
    assert int(node.counts()["refused"]) == before + 3 * len(cases)
    for reason, _ in cases:
        assert node.log.count(reason) == 1, reason
        assert reason in node.statuses[-1].message
    assert node.statuses[-1].level == node.statuses[-1].WARN


def test_flattened_clusters_are_unknown_and_warned_of(node, clusters):
    objects = node.ask(clouds.scan([points * (1, 1, 0) for points in clusters]))["objects"]
    assert {detection.results[0].hypothesis.class_id for detection in objects.detections} == {"unknown"}
    assert node.status("every z is 0")


def test_an_empty_cloud_gives_an_empty_result_and_clears_the_markers(node, car):
    nothing = wire.kind("sensor_msgs/PointCloud2")(
        wire.header(5, "a"), 0, 0, [], False, 0, 0, np.empty(0, np.uint8), False
    )
    node.ask(clouds.scan([car], frame="another"))
    shown = node.ask(clouds.scan([car], frame="a"))["markers"].markers
    answer = node.ask(nothing)
    assert (answer["objects"].detections, answer["points"].width) == ([], 0)
    assert [(marker.ns, marker.action) for marker in shown] == [
        (f"a/{group}", Marker.ADD) for group in ("boxes", "headings", "names")
    ]
    assert [(marker.ns, marker.id, marker.action) for marker in answer["markers"].markers] == [
        (marker.ns, marker.id, Marker.DELETE) for marker in shown
    ]


def test_a_burst_of_one_cluster_messages_loses_none(node, clusters, expected):
    node.ask(clouds.scan(clusters))
    first = node.ask(clouds.lone(clusters[0]))["markers"].markers
    assert Marker.DELETE in {marker.action for marker in first}  # what the whole scan showed
    node.forget()
    for raw in [wire.encode(clouds.lone(clusters[index % len(clusters)], stamp=index)) for index in range(1500)]:
        node.send(raw)
    node.until(lambda: all(len(messages) == 1500 for messages in node.heard.values()))
    for index, raw in list(enumerate(node.heard["objects"]))[::7]:
        objects = wire.decode(raw, wire.DETECTIONS)
        assert (wire.nanoseconds(objects.header), objects.detections[0].id) == (index, "0")
        assert_same(objects, [expected[index % len(clusters)]])
    markers = [marker for array in node.answers("markers") for marker in array.markers]
    assert len({(marker.ns, marker.id) for marker in markers}) == len(markers) > 0
    assert all(marker.action == Marker.ADD and marker.lifetime.nanosec for marker in markers)


def test_the_real_bag_at_10_hz_is_answered_as_the_api_and_replay_answer(data, lidar, tmp_path):
    scans = [message.data for message in Bag(data / "lidar" / "street_bag").messages(["/clusters"])]
    with Live("latency_budget_ms:=1000", "scene:=false", outputs=["objects"]) as live:
        for raw in scans:
            live.send(raw)
            live.pause(0.1)
        live.until(lambda: len(live.heard["objects"]) == 30)
    for raw, objects in zip(scans, live.answers("objects"), strict=True):
        cloud = decode_cloud(raw)
        xyz, ids = np.stack([cloud.column(axis) for axis in "xyz"], axis=1), cloud.column("cluster_id")
        assert objects.header == cloud.header
        assert_same(objects, lidar([xyz[ids == number] for number in np.unique(ids)]))

    assert main(["eval", str(data / "lidar" / "street_bag"), "--no-scene", "--out", str(tmp_path)]) == 0
    replayed = csv.DictReader((tmp_path / "street_bag" / "objects.csv").read_text().splitlines())
    live_labels = [d.results[0].hypothesis.class_id for objects in live.answers("objects") for d in objects.detections]
    assert [row["label"] for row in replayed] == live_labels
