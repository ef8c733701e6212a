import clouds
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sct_ros.errors import CloudError
from sct_ros.io import wire
from sct_ros.io.cloud import decode_cloud, encode_cloud
from sct_ros.io.scan import read_scan
from sct_ros.scan import Grouping
from sct_ros.settings import PipelineSettings


def read(message, **settings):
    return read_scan(decode_cloud(wire.encode(message)), PipelineSettings(**settings))


@st.composite
def random_clouds(draw, aligned_rows=False):
    """A message in a random layout, with the coordinates and ids that it holds."""
    fields, offset = [], 0
    for name in draw(st.permutations(["x", "y", "z", "cluster_id", "intensity", "ring"])):
        kind = draw(st.sampled_from(list(clouds.CODES)))
        offset += draw(st.integers(0, 5))
        fields.append((name, kind, offset))
        offset += int(kind[1])
    height, width = draw(st.integers(1, 5)), draw(st.integers(1, 20))
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    xyz, ids = rng.integers(1, 8, (height * width, 3)), rng.integers(0, 5, height * width)
    padding = 0 if aligned_rows else draw(st.integers(0, 40))
    layout = fields, offset + draw(st.integers(0, 7))
    return clouds.message(xyz, ids, layout, height=height, row_padding=padding, big=draw(st.booleans())), xyz, ids


@given(random_clouds())
def test_any_layout_reads_and_writes_back(case):
    message, xyz, ids = case
    scan = read(message)
    grouping = Grouping.by_id(scan.points, scan.ids)
    np.testing.assert_array_equal(scan.points, xyz)
    np.testing.assert_array_equal(grouping.ids, np.unique(ids))
    for number, points in zip(grouping.ids, grouping.clusters.split(), strict=True):
        np.testing.assert_array_equal(points, xyz[ids == number])
    columns = dict(scan.fields)
    again = decode_cloud(encode_cloud(message.header, columns))
    for name, values in columns.items():
        assert again.column(name).tobytes() == values.tobytes()


@given(random_clouds(aligned_rows=True))
def test_agreement_with_sensor_msgs_py(case):
    theirs = pytest.importorskip("sensor_msgs_py.point_cloud2")
    from rclpy.serialization import deserialize_message
    from sensor_msgs.msg import PointCloud2

    raw = wire.encode(case[0])
    points = theirs.read_points(deserialize_message(raw, PointCloud2))
    for name in ("x", "y", "z", "cluster_id"):
        np.testing.assert_array_equal(decode_cloud(raw).column(name), points[name])


@given(random_clouds(), st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), max_size=6), st.integers(0, 9))
def test_damaged_bytes_raise_nothing_but_cloud_errors(case, changes, cut):
    raw = bytearray(wire.encode(case[0]))
    for at, value in changes:
        raw[at % min(len(raw), 200)] = value
    try:
        scan = read_scan(decode_cloud(bytes(raw[: len(raw) - cut * (cut > 7)])), PipelineSettings())
    except CloudError:
        return
    assert np.isfinite(scan.points).all()


def test_a_row_step_that_leaves_doubt_is_refused():
    message = clouds.message(np.ones((12, 3)), height=3, row_padding=32)
    message.row_step = 4 * 16
    with pytest.raises(CloudError, match="fit neither"):
        read(message)


def test_ids_can_come_from_intensity_with_some_ignored():
    layout = [*clouds.XYZ, ("intensity", "f4", 12)], 16
    message = clouds.message(np.ones((6, 3)), layout=layout, intensity=[2, 0, -1, 2.5, np.nan, 2])
    scan = read(message, cluster_field="Intensity", ignore_ids=(0,))
    grouping = Grouping.by_id(scan.points, scan.ids, ignored=(0,))
    assert (grouping.names(), grouping.clusters.counts.tolist()) == (["2", "2.5"], [2, 1])


def test_a_wild_point_does_not_make_a_scan_millimetres(clusters):
    assert read(clouds.scan([*clusters, np.array([[1e8, 0, 0]])])).ids.max() == len(clusters)


def test_a_drivers_own_message_is_read(data):
    cloud = decode_cloud((data / "formats" / "pointcloud2_step26.cdr").read_bytes())
    assert cloud.count == 64_000
    assert cloud.column("timestamp").dtype == np.float64
    assert 1 < np.nanpercentile(np.abs(cloud.column("x")), 90) < 100
