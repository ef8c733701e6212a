from pathlib import Path

from setuptools import find_packages, setup

NAME = "sct_ros"
ROS_WHEELS = ["rclpy[fastrtps]", "sensor-msgs", "visualization-msgs", "diagnostic-msgs"]

extras = {
    "segment": ["pypatchworkpp>=1.4"],
    "eval": ["matplotlib>=3.6", "jinja2>=3"],
    "files": ["python-neo-lzf>=0.3.5", "laspy[lazrs]>=2.5", "trimesh>=4"],
    "dask": ["dask[distributed]"],
    "tensorrt": ["pycuda", "onnx>=1.14", "sympy"],  # TensorRT itself comes with JetPack, or as tensorrt or tensorrt-rtx
    "ros": [f"ros-jazzy-{name}" for name in ROS_WHEELS],  # for a machine without ROS; x86-64 only
}
extras["simulate"] = ["numba>=0.57", "embreex", *extras["segment"]]
extras["demo"] = extras["simulate"] + extras["eval"]
extras["train"] = ["torch>=2.9,<2.15", "onnx>=1.14", "safetensors", "h5py"]
extras["all"] = extras["demo"] + extras["files"]  # all that a laptop needs to judge recordings


def requirements():
    lines = Path(__file__).with_name("requirements.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def shared(folder, pattern):
    return f"share/{NAME}/{folder}", sorted(map(str, Path(folder).glob(pattern)))


setup(
    name=NAME,
    version="0.3.0",
    description="Names and orients segmented LiDAR clusters, in ROS 2 and in Python",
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
    install_requires=requirements(),
    extras_require=extras | {"test": ["pytest"]},
    entry_points={"console_scripts": ["sct = sct_ros.cli.main:main", "sct_node = sct_ros.ros.main:main"]},
    zip_safe=False,
)
