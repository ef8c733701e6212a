import os
import subprocess
import sys

import numpy as np
from drives import segmented_drive

from sct_ros import Scene
from sct_ros.compiled import kernels
from sct_ros.geometry.cells import extremes
from sct_ros.simulation.drive import simulate_drive
from sct_ros.simulation.lidar import Spinning, spinning_sensor

USER = """
from sct_ros.compiled import kernel
from sct_ros.compiled.kernels import compiling
from other import twice
import sct_ros.geometry.cells
__name__ = "sct_ros.geometry.cells"  # only the package's own compiling is announced

@kernel
def answer(x: float) -> float:
    return twice(x)

print(answer(1), compiling.is_set())
"""
OTHER = """
from sct_ros.compiled import subroutine
FACTOR = {}

@subroutine
def twice(x):
    return FACTOR * x
"""


def test_an_argument_of_any_type_and_layout_is_converted():
    values = np.arange(8.0)[::2]
    group = np.broadcast_to(np.uint8(0), 4)  # read-only
    assert [bound.tolist() for bound in extremes(values, group, np.int16(1))] == [[0], [6]]


def test_machine_code_is_kept_until_something_that_it_uses_changes_and_needs_no_writable_folder(tmp_path):
    def run(**variables):
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": ""} | variables
        return subprocess.check_output([sys.executable, tmp_path / "user.py"], text=True, env=environment).split()

    (tmp_path / "user.py").write_text(USER)
    (tmp_path / "other.py").write_text(OTHER.format(2))
    (tmp_path / "__pycache__").touch()  # so that no folder of that name can be written to, even by root
    assert run(XDG_CACHE_HOME=os.devnull) == ["2.0", "True"]
    assert run() == ["2.0", "True"]
    assert run() == ["2.0", "False"]
    (tmp_path / "other.py").write_text(OTHER.format(3))
    assert run() == ["3.0", "True"]


def test_kernels_that_run_as_python_give_the_same_scene(monkeypatch):
    """That is how a node works while it compiles. Python also checks every index."""
    few_beams = Spinning(12, -16, 2, 0.9)
    raw = list(simulate_drive(4, 3, reach=15, sensor=lambda rng: spinning_sensor(rng, few_beams)))
    scene = Scene.load()

    def objects():
        scene.restart()
        frames = [scene(scan.points, scan.stamp, pose=scan.pose) for scan in raw]
        frames += [
            scene(scan.points[::8], scan.stamp, scan.instances[::8], frame_id="cut") for scan in segmented_drive()[:2]
        ]
        return [item for frame in frames for item in frame.objects]

    compiled = objects()
    for kernel in kernels.KERNELS:
        monkeypatch.setattr(kernel, "_machine_code", None)
    monkeypatch.setattr(kernels.run_uncompiled, "is_set", lambda: True)
    uncompiled = objects()
    assert len(compiled) >= 10
    assert [(item.track, item.label) for item in uncompiled] == [(item.track, item.label) for item in compiled]
    np.testing.assert_allclose([item.center for item in uncompiled], [item.center for item in compiled], atol=1e-3)
