"""`make check-arm`: the wheel on aarch64 Python 3.10 under qemu, with the cores of a Jetson AGX Orin."""

import csv
import json
import re
import shutil
import sys
from pathlib import Path

import clouds
import numpy as np
import pytest
from systems import (
    STAND_IN,
    copy_source,
    create_system,
    environment_for,
    gpu_requirements,
    install_wheels,
    require,
    run,
)

ARM_LIBRARIES = Path("/usr/aarch64-linux-gnu/lib")
CORES = 12
CORE_DESCRIPTION = """processor\t: {}
Features\t: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd42
CPU revision\t: 1

"""
POWER_MODES = pytest.mark.parametrize("online", [pytest.param(8, id="8_cores"), pytest.param(CORES, id="all_cores")])


class Jetson:
    """A system whose `python3` is a script that starts qemu, so that venvs, pip and child processes work as usual."""

    def __init__(self, folder):
        qemu = require("qemu-aarch64-static", "Debian's or Ubuntu's qemu-user-static")
        if not (ARM_LIBRARIES / "libstdc++.so.6").exists():
            pytest.fail("this check needs Debian's or Ubuntu's libstdc++6-arm64-cross")
        self.folder = folder
        self.system = folder / "system"
        self.python = folder / "venv" / "bin" / "python3"
        create_system(self.system, "aarch64")
        python = self.system / "bin" / "python3.10"
        binary = python.rename(python.with_name("python3.10-arm"))
        python.write_text(f'#!/bin/sh\nexec {qemu} -cpu neoverse-n1 -0 "$0" {binary} "$@"\n')  # Armv8.2, as the Orin is
        python.chmod(0o755)

    def run(self, *command, online=8, path="", code=0, compiled=True):
        variables = {"QEMU_LD_PREFIX": str(self._root(online)), "PYTHONPATH": str(path), "PIP_COMPILE": "0"}
        variables["NUMBA_DISABLE_JIT"] = str(int(not compiled))
        return run(*command, code=code, env=environment_for(self.system) | variables, cwd=self.folder)

    def sct(self, *arguments, **options):
        return self.run(self.python.with_name("sct"), *arguments, **options)

    def _root(self, online):
        """qemu shows a file of this folder in place of the host's file at the same path."""
        root = self.folder / f"root-{online}"
        files = {
            "proc/cpuinfo": "".join(CORE_DESCRIPTION.format(core) for core in range(online)),
            "sys/devices/system/cpu/online": f"0-{online - 1}\n",
            "sys/devices/system/cpu/present": f"0-{CORES - 1}\n",
            "sys/devices/system/cpu/possible": f"0-{CORES - 1}\n",
            "sys/devices/system/cpu/kernel_max": "255\n",
        }
        if not root.exists():
            for name, text in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_text(text)
            (root / "lib").symlink_to(ARM_LIBRARIES)
        return root


@pytest.fixture(scope="module")
def jetson(tmp_path_factory):
    """With the wheel and its extra `all`. No constraints are given, as in the README."""
    jetson = Jetson(tmp_path_factory.mktemp("jetson"))
    source = copy_source(jetson.folder / "source")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "-w", jetson.folder, source)
    (wheel,) = jetson.folder.glob("*.whl")
    jetson.run("python3", "-m", "venv", "--system-site-packages", "--without-pip", "venv")
    jetson.run(jetson.python, "-m", "pip", "install", "--only-binary=:all:", f"{wheel}[all]", *gpu_requirements())
    yield jetson
    shutil.rmtree(jetson.folder, ignore_errors=True)


def on_this_machine(*arguments):
    return run(sys.executable, "-m", "sct_ros", *arguments)


def assert_same(ours, theirs):
    """Lists of (label, centre). Rounding may move a point across a cell's edge, or tip a close choice."""
    assert "car" in {label for label, _ in theirs}
    assert len(ours) == pytest.approx(len(theirs), rel=0.02)
    centres = np.array([centre for _, centre in ours], float)
    agreeing = 0
    for label, centre in theirs:
        distances = np.linalg.norm(centres - np.array(centre, float), axis=1)
        agreeing += distances.min() < 0.01 and ours[distances.argmin()][0] == label
    print(f"{agreeing} of {len(theirs)} objects have the same label, and their centre within 1 cm")
    assert agreeing >= 0.98 * len(theirs)


@POWER_MODES
def test_doctor(jetson, online):
    printed = jetson.sct("doctor", online=online, compiled=online == CORES)  # compiling all takes minutes under qemu
    assert f"aarch64, {online} of 12 cores online" in printed
    assert "broken" not in printed
    for part in ("model lidar", "raw scans", "reports", "point files", "compiled loops"):
        assert re.search(rf"^ok +{part} ", printed, re.MULTILINE), printed


def predicted(printed):
    return [(found["label"], found["center"]) for found in map(json.loads, printed.splitlines())]


def test_clusters_alone_agree_with_x86(jetson, clusters, tmp_path):
    table = np.c_[clouds.flatten(clusters)]
    np.savetxt(tmp_path / "scan.csv", table, "%.3f", ",", header="x,y,z,cluster_id", comments="")
    arguments = ["predict", tmp_path / "scan.csv", "--no-scene", "--json"]
    assert_same(predicted(jetson.sct(*arguments)), predicted(on_this_machine(*arguments)))


@POWER_MODES
def test_predict_agrees_with_x86(jetson, online, raw_scan, tmp_path):
    np.save(tmp_path / "scan.npy", raw_scan)
    arguments = ["predict", tmp_path / "scan.npy", "--segment", "--json"]
    assert_same(predicted(jetson.sct(*arguments, online=online)), predicted(on_this_machine(*arguments)))


@POWER_MODES
def test_eval_agrees_with_x86(jetson, online, clusters, tmp_path):
    def objects(folder):
        with (folder / "bag" / "objects.csv").open() as table:
            return [(row["label"], [row[axis] for axis in "xyz"]) for row in csv.DictReader(table)]

    clouds.write_bag(tmp_path / "bag", [("/clusters", clouds.scan(clusters))] * 3)
    jetson.sct("eval", tmp_path / "bag", "--out", tmp_path / "arm", online=online)
    on_this_machine("eval", tmp_path / "bag", "--out", tmp_path / "x86")
    assert (tmp_path / "arm" / "report.html").exists()
    assert_same(objects(tmp_path / "arm"), objects(tmp_path / "x86"))


def test_an_onnx_runtime_that_aborts_here_gets_a_message(jetson, car, tmp_path):
    install_wheels(tmp_path / "packages", "aarch64", "onnxruntime==1.23.2")
    np.save(tmp_path / "car.npy", car)
    options = {"path": tmp_path / "packages"}
    assert "stl_vector.h" in jetson.run(jetson.python, "-c", "import onnxruntime", code=-6, **options)
    assert "1.23.2 aborts on Arm" in jetson.sct("predict", tmp_path / "car.npy", code=1, **options)


def test_all_cores_build_and_check_engines_on_the_stand_in(jetson, tmp_path):
    printed = jetson.sct("build-engine", "lidar-upright", "--out", tmp_path, online=CORES, path=STAND_IN)
    assert "checked: tensorrt 10.3.0, fp16" in printed


def test_the_demo_runs_without_ros(jetson, tmp_path):
    assert "car" in jetson.sct("demo", "--scans", 4, "--picture", tmp_path / "demo.gif")
    assert (tmp_path / "demo.gif").read_bytes().startswith(b"GIF")
