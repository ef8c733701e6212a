import os
import subprocess
import sys

import pytest
from PIL import Image

WITHOUT_ROS = "import sys; sys.modules['rclpy'] = None; from sct_ros.cli.main import main; sys.exit(main())"


@pytest.mark.parametrize(("start", "name"), [(["-m", "sct_ros"], "demo.gif"), (["-c", WITHOUT_ROS], "demo.png")])
def test_the_demo_prints_the_truth_beside_what_is_tracked_and_no_warning(tmp_path, start, name):
    (tmp_path / "vision_msgs.py").write_text("raise ImportError")  # as after `make demo`, which does not build it
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    command = [sys.executable, *start, "demo", "--scans", "3", "--picture", tmp_path / name]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180, check=True)
    assert "car         car" in done.stdout
    assert ("There is no ROS" in done.stdout) == (start[0] == "-c")
    assert done.stderr == ""
    with Image.open(tmp_path / name) as animation:
        assert animation.n_frames == 3
