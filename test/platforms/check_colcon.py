"""`make check-colcon`: the commands of docs/deployment.md, on Python 3.10 with Ubuntu 22.04's package versions.

ROS comes as wheels. They have no `ros2` command and no rosdep, so the shell functions below stand in for those.
"""

import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from systems import ROOT, STAND_IN, UBUNTU_PACKAGES, copy_source, create_system, environment_for, gpu_requirements, run

COLCON = ["colcon-ros", "colcon-bash", "colcon-recursive-crawl", "colcon-package-selection"]
ROS = [f"ros-jazzy-{name}" for name in ("rclpy[fastrtps]", "sensor-msgs", "visualization-msgs", "diagnostic-msgs")]
SHELL_FUNCTIONS = """
sudo() { :; }
rosdep() { :; }
ros2() { test "$1" = run && "$HOME/ros2_ws/install/$2/lib/$2/$3" "${@:4}"; }
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home folder with the system in `system`, and the repository in `ros2_ws/src`."""
    folder = tmp_path_factory.mktemp("home")
    system = folder / "system"
    create_system(system, "x86_64", "pyyaml=5.4.1")  # Ubuntu's release, which has no wheel for Python 3.10
    pip = [system / "bin" / "python3", "-m", "pip", "install", "--no-compile", "--constraint", UBUNTU_PACKAGES]
    run(*pip, *COLCON, *ROS, env=environment_for(system))
    copy_source(folder / "ros2_ws" / "src" / "sct_ros")
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="module")
def environment(home):
    """As after sourcing ROS, with no venv active."""
    system = home / "system"
    libraries = [system / "lib", *system.glob("lib/python3.10/site-packages/ros_*.libs")]
    ros = {"AMENT_PREFIX_PATH": str(system), "LD_LIBRARY_PATH": ":".join(map(str, libraries))}
    return environment_for(system) | ros | {"HOME": str(home)}


def documented_commands():
    first_block = re.search(r"```bash\n(.*?)```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL)[1]
    return re.sub(r"source /opt/ros/\S+", ":", first_block)


@pytest.mark.parametrize("option", ["", "--symlink-install"])
def test_the_documented_steps_give_working_commands(home, environment, option, car):
    for folder in ("build", "install"):
        shutil.rmtree(home / "ros2_ws" / folder, ignore_errors=True)
    commands = documented_commands().replace("colcon build", f"colcon build {option}")
    printed = run("bash", "-ec", SHELL_FUNCTIONS + commands, env=environment, cwd=home)
    assert "Python 3.10" in printed
    assert "scipy 1.8.0" in printed
    for part in ("numpy and scipy", "compiled loops", "model lidar", "raw scans", "the node"):
        assert re.search(rf"^ok +{part} ", printed, re.MULTILINE), printed
    share = home / "ros2_ws" / "install" / "sct_ros" / "share" / "sct_ros"
    assert (share / "launch" / "classify.launch.py").is_symlink() == bool(option)

    # A new shell, in which the venv is not active.
    installed = [
        "bash",
        "-c",
        'source ros2_ws/install/setup.bash && exec "ros2_ws/install/sct_ros/lib/sct_ros/$0" "$@"',
    ]
    np.save(home / "car.npy", car)
    assert " car " in run(*installed, "sct", "predict", "car.npy", env=environment, cwd=home)
    assert '"min_range"' in run(*installed, "sct_node", "--list-parameters", env=environment, cwd=home)
    with subprocess.Popen(
        [*installed, "sct_node"], env=environment, cwd=home, stderr=subprocess.PIPE, text=True
    ) as node:
        served = any("back end" in line for line in node.stderr)
        node.send_signal(signal.SIGINT)
        try:
            _, log = node.communicate(timeout=60)
        finally:
            node.kill()
    assert (served, node.returncode) == (True, 0), log


def test_the_gpu_packages_leave_the_systems_scipy_working(home, environment):
    source = home / "ros2_ws" / "src" / "sct_ros"
    python = home / "sct_venv" / "bin" / "python3"
    run(source / "scripts" / "install.sh", env=environment)
    run(python, "-m", "pip", "install", "-c", source / "constraints.txt", *gpu_requirements(), env=environment)
    with_gpu = environment | {"PYTHONPATH": f"{source}:{STAND_IN}"}
    assert "checked: tensorrt 10.3.0, fp16" in run(
        python, "-m", "sct_ros", "build-engine", "lidar", env=with_gpu, cwd=home
    )
    printed = run(python, "-m", "sct_ros", "doctor", env=with_gpu, cwd=home)
    assert "scipy 1.8.0" in printed
    assert re.search(r"^ok +engines of lidar ", printed, re.MULTILINE), printed
