"""Starting and stopping rclpy."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sct_ros.errors import SctError, install_line

_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def apply_profile() -> None:
    """Give Fast DDS room for large clouds, unless the user has configured it."""
    own_file = any(Path(f"DEFAULT_{name}_PROFILES.xml").exists() for name in ("FASTRTPS", "FASTDDS"))
    if not own_file and not any(os.environ.get(name) for name in (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")):
        local = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST" and not os.environ.get(
            "ROS_STATIC_PEERS"
        )
        name = "fastdds_localhost.xml" if local or os.environ.get("ROS_LOCALHOST_ONLY") == "1" else "fastdds.xml"
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        renamed = any(Path(prefix, "share", "fastdds").is_dir() for prefix in prefixes)  # Fast DDS 3, since Kilted
        os.environ[_PROFILE_VARIABLES[renamed]] = str(Path(__file__).with_name(name))


@contextmanager
def ros_context(arguments: list[str]) -> Iterator[None]:
    """What is interrupted by a shutdown, as on SIGINT or SIGTERM, ends quietly."""
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # where the ROS wheels keep their index
    apply_profile()
    try:
        import rclpy
    except ImportError as error:
        raise SctError(
            f"rclpy is missing ({error}). Source a ROS 2 installation, or run: {install_line('ros')}"
        ) from error
    try:
        rclpy.init(args=arguments)
    except RuntimeError as error:
        raise SctError(f"ROS could not start: {error}") from error
    try:
        yield
    except Exception:
        if rclpy.ok():
            raise
    finally:
        rclpy.try_shutdown()


def message_class(name: str) -> Any:
    """The rclpy class of a type such as `sensor_msgs/msg/PointCloud2`, or None if its package is not installed."""
    package, _, message = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), message)
    except ImportError:
        return None
