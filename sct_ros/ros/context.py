"""Starting and stopping rclpy."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sct_ros.errors import SctError, install_line
from sct_ros.ros.dds import apply_profile, remove_dead_segments


@contextmanager
def ros_context(arguments: list[str]) -> Iterator[None]:
    """What is interrupted by a shutdown, as on SIGINT or SIGTERM, ends quietly."""
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)  # where the ROS wheels keep their index
    apply_profile()
    remove_dead_segments()
    try:
        import rclpy
        from rclpy.signals import uninstall_signal_handlers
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
        # After a signal, a thread of rclpy's shuts down too, and the slower of the two fails. This waits for it.
        uninstall_signal_handlers()
        rclpy.try_shutdown()


def message_class(name: str) -> Any:
    """The rclpy class of a type such as `sensor_msgs/msg/PointCloud2`, or None if its package is not installed."""
    package, _, message = name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), message)
    except ImportError:
        return None
