import pytest

from sct_ros.ros.dds import apply_profile


@pytest.fixture(scope="package", autouse=True)
def ros():
    rclpy = pytest.importorskip("rclpy")
    apply_profile()
    rclpy.init(args=[])
    yield
    rclpy.shutdown()
