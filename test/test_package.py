import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_that_the_main_job_needs(tmp_path, car):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "data", "runs")
    )
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, source], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", *tmp_path.glob("*.whl")], check=True)
    shutil.rmtree(source)
    for name in ("share/sct_ros/launch/classify.launch.py", "share/sct_ros/config/sct.rviz", "bin/sct_node"):
        assert (tmp_path / "site" / name).is_file()
    for name in (
        "ros/fastdds.xml",
        "evaluation/report.html.j2",
        "models/lidar-parts.sct",
        "papers/tables.yaml",
        "runtime/street.npz",
    ):
        assert (tmp_path / "site" / "sct_ros" / name).is_file()
    np.save(tmp_path / "car.npy", car)
    code = "import sct_ros.cli.main as m; print(m.__file__); m.main(['predict', 'car.npy'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(tmp_path / "site"))
    assert " car " in printed
