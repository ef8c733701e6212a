"""Build the message packages that the ROS wheels lack into their venv: `python test/messages.py`."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

from sct_ros.io.wire import LAYOUTS

PACKAGES = LAYOUTS | {"tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms\n"}}
MANIFEST = """<package format="3"><name>{name}</name><version>0.0.0</version><description>For tests</description>
<maintainer email="maintainers@sct-ros.invalid">sct_ros</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group></package>"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators {dependencies})
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES {dependencies})
ament_package()"""


def repair_include_paths(prefix):
    """The wheels name the folders of the machine that built them."""
    for path in prefix.glob("share/*/cmake/*.cmake"):
        text = path.read_text()
        fixed = re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', np.get_include(), text)
        fixed = re.sub(r'/opt/python/[^;"]*/include/python[\d.]+', sysconfig.get_path("include"), fixed)
        if fixed != text:
            path.write_text(fixed)


def build(name, messages, prefix):
    environment = os.environ | {"AMENT_PREFIX_PATH": str(prefix), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder)
        (source / "msg").mkdir()
        for message, text in messages.items():
            (source / "msg" / f"{message}.msg").write_text(text)
        (source / "package.xml").write_text(MANIFEST.format(name=name))
        files = " ".join(f"msg/{message}.msg" for message in messages)
        dependencies = " ".join(sorted(set(re.findall(r"(\w+)/", "".join(messages.values()))) - {name}))
        (source / "CMakeLists.txt").write_text(CMAKE.format(name=name, files=files, dependencies=dependencies))
        options = {"CMAKE_PREFIX_PATH": prefix, "CMAKE_INSTALL_PREFIX": prefix, "Python3_EXECUTABLE": sys.executable}
        configure = ["-B", "build", "-DBUILD_TESTING=OFF", *(f"-D{key}={value}" for key, value in options.items())]
        for arguments in (configure, ["--build", "build", "--parallel", "2", "--target", "install"]):
            done = subprocess.run(["cmake", *arguments], cwd=source, env=environment, capture_output=True, check=False)
            if done.returncode:
                sys.exit((done.stdout + done.stderr).decode())


if __name__ == "__main__":
    repair_include_paths(Path(sys.prefix))
    for package, definitions in PACKAGES.items():
        build(package, definitions, Path(sys.prefix))
