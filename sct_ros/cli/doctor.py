"""`sct doctor`."""

import importlib.util
import os
import platform
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np

from sct_ros import __version__
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.errors import SctError, install_line
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.serving import Engines

_FEATURES = {
    "the node": (
        ("rclpy", "sensor_msgs", "visualization_msgs", "diagnostic_msgs"),
        f"source ROS 2, or: {install_line('ros')}",
    ),
    "~/objects": (("vision_msgs",), "sudo apt install ros-$ROS_DISTRO-vision-msgs"),
    "gravity_frame": (("tf2_msgs",), "sudo apt install ros-$ROS_DISTRO-tf2-msgs"),
    "raw scans": (("pypatchworkpp",), install_line("segment")),
    "reports": (("matplotlib", "jinja2"), install_line("eval")),
    "point files": (("pypcd4", "trimesh", "laspy"), install_line("files")),
    "simulation": (("embreex", "pypatchworkpp"), install_line("simulate")),
    "training": (("torch", "onnx", "safetensors"), install_line("train")),
    "Dask": (("distributed",), install_line("dask")),
}


def doctor(_: Namespace) -> int:
    """Fails only if a shipped model cannot run at all."""
    print(f"sct_ros {__version__}, Python {platform.python_version()}, numpy {np.__version__}, {platform.machine()}")
    print(f"ROS: {os.environ.get('ROS_DISTRO', 'none is sourced')}\n")
    working = [_check(f"model {name}", partial(_model, name)) for name in shipped_names()]
    for feature, (modules, fix) in _FEATURES.items():
        _check(feature, partial(_installed, modules, fix))
    if all([_check("TensorRT", lambda: TensorRt().version), _check("GPU", lambda: Gpu().name)]):
        for name in shipped_names():
            _check(f"engines of {name}", partial(_engines, name))
    return int(not all(working))


def _check(name: str, probe: Callable[[], str]) -> bool:
    try:
        print(f"ok       {name:<24} {probe()}")
    except SctError as error:
        print(f"missing  {name:<24} {error}")
        return False
    return True


def _model(name: str) -> str:
    bundle = Bundle.load(name)
    self_check(OnnxBackend(bundle.graphs), bundle)
    return f"runs on ONNX Runtime. {bundle.manifest.licence}"


def _installed(modules: tuple[str, ...], fix: str) -> str:
    if absent := [module for module in modules if not importlib.util.find_spec(module)]:
        raise SctError(f"needs {', '.join(absent)}: {fix}")
    return ", ".join(modules)


def _engines(name: str) -> str:
    if why := Engines(Bundle.load(name), TensorRt(), Gpu(), "auto", None).missing():
        raise SctError(f"{why}. The node builds them as it runs, or: sct build-engine {name}")
    return "built"
