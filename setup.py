import os
import sys
from pathlib import Path

from setuptools import find_packages, setup

NAME = "sct_ros"
SOURCE = Path(__file__).resolve().parent  # colcon build --symlink-install runs this file through a link
ROS_WHEELS = ["rclpy[fastrtps]", "sensor-msgs", "visualization-msgs", "diagnostic-msgs"]


def requirements(name):
    lines = (SOURCE / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def shared(folder, pattern):
    return f"share/{NAME}/{folder}", sorted(map(str, Path(folder).glob(pattern)))


def script_python():
    """The Python for the scripts that colcon writes: the active venv's, where colcon would name the system's."""
    venv = os.environ.get("VIRTUAL_ENV", "")
    return f"{venv}/bin/python3" if venv and " " not in venv else "/usr/bin/env python3"


def commands():
    """colcon build --symlink-install runs `develop`, which has no option for the scripts' Python."""
    if "develop" not in sys.argv:
        return {}
    from setuptools.command.develop import develop

    class Develop(develop):
        def write_script(self, name, contents, *arguments):
            body = contents.partition("\n")[2]
            super().write_script(name, f"#!{script_python()}\n{body}", *arguments)

    return {"develop": Develop}


extras = {
    "eval": ["matplotlib>=3.6", "jinja2>=3"],
    "files": ["python-neo-lzf>=0.3.5", "laspy[lazrs]>=2.5", "trimesh>=4"],
    "train": ["torch>=2.9,<2.17", "onnx>=1.14", "safetensors", "h5py"],
    "view": ["rerun-sdk>=0.47,<0.48"],
    "metrics": ["trackeval>=1.3,<2"],  # it needs numpy 2, so it does not fit beside ROS
    "dask": ["dask[distributed]"],
    "tensorrt": requirements("requirements-gpu.txt"),
    # For a machine without ROS. There are no such wheels for Arm.
    "ros": [f'ros-jazzy-{name}; platform_machine == "x86_64"' for name in ROS_WHEELS],
    "test": ["pytest"],
}
extras["demo"] = extras["eval"]
extras["all"] = extras["demo"] + extras["files"]  # all that a laptop needs to judge recordings

setup(
    name=NAME,
    version="0.3.0",
    description="Names, orients and tracks the objects in LiDAR scans, in ROS 2 and in Python",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "models/*", "runtime/*.npz", "ros/*.xml", "evaluation/*.j2", "papers/*.yaml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("launch", "*.launch.py"),
        shared("config", "*"),
        shared("engines", "README.md"),
    ],
    install_requires=requirements("requirements.txt"),
    extras_require=extras,
    entry_points={"console_scripts": ["sct = sct_ros.cli.main:main", "sct_node = sct_ros.ros.main:main"]},
    options={"build_scripts": {"executable": script_python()}},
    cmdclass=commands(),
    zip_safe=False,
)
