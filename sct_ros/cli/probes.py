"""What `sct doctor` tries. Each probe imports a part and runs it, and returns a few words or raises.

Libraries are imported inside the probes, since any of them may be missing or broken.
"""

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from sct_ros.errors import SctError, install_line

OK = "ok"
MISSING = "missing"
BROKEN = "broken"

_REINSTALL = "scripts/install.sh on a robot, else pip install . in the sct_ros checkout"


class Probe(NamedTuple):
    name: str
    run: Callable[[], str]
    fix: str  # for a library that is missing or broken
    required: bool = False  # whether every use needs it
    after: tuple[str, ...] = ()  # probes that must have passed, or this one is left out

    @property
    def advice(self) -> str:
        return f"Run: {self.fix}"


class Finding(NamedTuple):
    status: str
    detail: str


def _arrays() -> str:
    """A scipy that was built for another numpy fails only when its compiled parts are imported."""
    import numpy as np
    from scipy import ndimage, spatial
    from scipy.sparse import csgraph

    spatial.KDTree(np.eye(3)).query(np.zeros(3))
    ndimage.label(np.eye(3))
    csgraph.connected_components(np.eye(3))
    return "they work together"


def _model(name: str) -> str:
    from sct_ros.bundle.archive import Bundle
    from sct_ros.runtime.onnx_backend import OnnxBackend
    from sct_ros.runtime.selfcheck import self_check

    bundle = Bundle.load(name)
    self_check(OnnxBackend(bundle.graphs), bundle)
    return f"runs on ONNX Runtime. {bundle.manifest.licence}"


def _compiled_loops() -> str:
    from sct_ros.compiled.kernels import KERNELS
    from sct_ros.scene.pipeline import load_all_kernels

    load_all_kernels()
    return f"{len(KERNELS)} are ready for this machine"


def _raw_scans() -> str:
    from sct_ros.runtime.samples import street_clusters
    from sct_ros.scene.scene import Scene

    points = street_clusters().xyz.T[:10_000]
    frame = Scene.load(segment=True, backend="onnxruntime")(points)
    return f"a simulated scan has {len(frame.results)} clusters"


def _imports(*modules: str) -> str:
    for module in modules:
        import_module(module)
    return ", ".join(module.partition(".")[0] for module in modules)


def _node() -> str:
    import rclpy

    import_module("sct_ros.ros.node")
    for package, name in (("sensor", "PointCloud2"), ("visualization", "Marker"), ("diagnostic", "DiagnosticArray")):
        _message(f"{package}_msgs", name)
    return f"rclpy on {rclpy.get_rmw_implementation_identifier()}"


def _message(package: str, name: str) -> str:
    """Serialising a message loads its package's compiled type support."""
    from rclpy.serialization import serialize_message

    serialize_message(getattr(import_module(f"{package}.msg"), name)())
    return package


def _socket_buffer() -> str:
    from sct_ros.ros.dds import socket_buffer_warning

    if warning := socket_buffer_warning():
        raise SctError(warning)
    return "Linux allows enough for large clouds"


def _reports() -> str:
    import jinja2
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1, 1))
    figure.add_subplot().plot([0, 1])
    figure.savefig(io.BytesIO())
    return jinja2.Template("matplotlib, {{ name }}").render(name="jinja2")


def _training() -> str:
    import torch

    import_module("sct_ros.networks.export")
    torch.ones(2).numpy()
    return f"PyTorch on {'CUDA' if torch.cuda.is_available() else 'the CPU'}"


def _tensorrt() -> str:
    from sct_ros.bundle.archive import Bundle
    from sct_ros.runtime.trt.api import TensorRt
    from sct_ros.runtime.trt.half import to_half
    from sct_ros.runtime.trt.layernorm import expand_layer_norms

    version = TensorRt().version
    expand_layer_norms(to_half(Bundle.load("lidar").graphs["screen"]))  # what a build needs of other libraries
    return version


def _gpu() -> str:
    from sct_ros.runtime.trt.api import Gpu

    return Gpu().name


def _engines(name: str) -> str:
    from sct_ros.bundle.archive import Bundle
    from sct_ros.runtime.trt.api import Gpu, TensorRt
    from sct_ros.runtime.trt.serving import BuildNeededError, Engines

    try:
        with closing(Engines(Bundle.load(name), TensorRt(), Gpu(), "auto", None).open(may_build=False)) as backend:
            return backend.note
    except BuildNeededError as reason:
        raise SctError(f"{reason}. The node builds them as it runs, or: sct build-engine {name}") from reason


def _all_probes() -> list[Probe]:
    models = sorted(path.stem for path in (Path(__file__).parents[1] / "models").glob("*.sct"))
    apt = "sudo apt install ros-$ROS_DISTRO-"
    gpu_fix = "scripts/install.sh --gpu"
    return [
        Probe("numpy and scipy", _arrays, _REINSTALL, required=True),
        Probe("compiled loops", _compiled_loops, _REINSTALL, required=True),
        *(Probe(f"model {name}", partial(_model, name), _REINSTALL, required=True) for name in models),
        Probe("raw scans", _raw_scans, _REINSTALL, required=True),
        Probe("bags", partial(_imports, "rosbags.rosbag2", "mcap.reader", "zstandard"), _REINSTALL, required=True),
        Probe("the node", _node, f"source /opt/ros/$ROS_DISTRO/setup.bash, or {install_line('ros')}"),
        Probe("~/objects", partial(_message, "vision_msgs", "Detection3D"), f"{apt}vision-msgs", after=("the node",)),
        Probe("TF", partial(_message, "tf2_msgs", "TFMessage"), f"{apt}tf2-msgs", after=("the node",)),
        Probe("socket buffer", _socket_buffer, _REINSTALL),
        Probe("reports", _reports, install_line("eval")),
        Probe("point files", partial(_imports, "lzf", "laspy", "lazrs", "trimesh"), install_line("files")),
        Probe("sct view", partial(_imports, "rerun"), install_line("view")),
        Probe("tracking metrics", partial(_imports, "trackeval.metrics"), install_line("metrics")),
        Probe("training", _training, install_line("train")),
        Probe("Dask", partial(_imports, "distributed"), install_line("dask")),
        Probe("TensorRT", _tensorrt, gpu_fix),
        Probe("GPU", _gpu, gpu_fix),
        *(Probe(f"engines of {name}", partial(_engines, name), gpu_fix, after=("TensorRT", "GPU")) for name in models),
    ]


PROBES = {probe.name: probe for probe in _all_probes()}


def examine(probe: Probe) -> Finding:
    try:
        return Finding(OK, probe.run())
    except SctError as error:  # its text has the fix
        return Finding(BROKEN if probe.required else MISSING, str(error))
    except ModuleNotFoundError as error:
        return Finding(MISSING, f"{error.name} is not installed. {probe.advice}")
    except Exception as error:  # a broken library can raise anything
        return Finding(BROKEN, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}. {probe.advice}")


def serve() -> None:
    """Read a probe's name from each line of input, and answer with a line of JSON."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not be taken for an answer
    for line in sys.stdin:
        print(json.dumps(examine(PROBES[line.strip()])), file=answers, flush=True)


if __name__ == "__main__":
    serve()
