"""Stand-ins for a robot's operating system: conda-forge's Python 3.10, with Ubuntu 22.04's releases of the packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STAND_IN = ROOT / "test" / "standin"  # for TensorRT and pycuda
UBUNTU_PACKAGES = Path(__file__).with_name("ubuntu-22.04.txt")
# What would let this Python, or a sourced ROS, show through.
_HIDDEN = ("PYTHON", "VIRTUAL_ENV", "LD_LIBRARY_PATH", "AMENT_", "COLCON_", "ROS_DISTRO", "_ROS_WHEELS", "FASTRTPS_")


def require(program, source):
    if not shutil.which(program):
        pytest.fail(f"this check needs {program}, from {source}")
    return shutil.which(program)


def environment_for(prefix):
    """The variables of a shell in which `python3` is the one in `prefix`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN)}
    return kept | {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def run(*command, code=0, **options):
    """What the command printed, if it ends with `code`."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, check=False, **options)
    assert done.returncode == code, f"{command} ended with {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done.stdout if code == 0 else done.stdout + done.stderr


def create_system(prefix, machine, *conda_packages):
    """Python for `machine`, which is x86_64 or aarch64. Nothing of it is run."""
    platform = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}[machine]
    create = [require("micromamba", "conda-forge"), "create", "--yes", "--quiet", "--channel", "conda-forge"]
    run(*create, "--platform", platform, "--prefix", prefix, "--always-copy", "python=3.10", *conda_packages)
    packages = prefix / "lib" / "python3.10" / "site-packages"
    for name in ("pip", "setuptools", "wheel", "packaging"):  # conda-forge's own are newer
        for path in packages.glob(f"{name}*"):
            shutil.rmtree(path)
    install_wheels(packages, machine, "--requirement", UBUNTU_PACKAGES)


def install_wheels(folder, machine, *requirements):
    """Unpack wheels for Python 3.10 on `machine`, without what they depend on."""
    platforms = [f"--platform={tag}_{machine}" for tag in ("manylinux2014", "manylinux_2_28")]
    target = ["--target", folder, "--python-version=3.10", "--ignore-requires-python", *platforms]
    options = ["--quiet", "--no-deps", "--no-compile", "--upgrade", "--only-binary=:all:"]
    run(sys.executable, "-m", "pip", "install", *target, *options, *requirements)


def copy_source(target):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "install", "log", "runs", "data")
    return shutil.copytree(ROOT, target, ignore=ignored)


def gpu_requirements():
    """All but pycuda, which takes the CUDA toolkit and minutes to compile."""
    lines = (ROOT / "requirements-gpu.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith(("#", "pycuda"))]
