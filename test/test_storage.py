import subprocess
import sys

import pytest

from sct_ros.errors import FileError
from sct_ros.storage import locked

HOLD = """
import sys, pathlib
from sct_ros.storage import locked
with locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_lock_keeps_a_second_run_out_and_dies_with_its_process(tmp_path):
    folder = tmp_path / "out"
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline() == b"held\n"
        for _ in range(2):  # a refused run must not release the lock
            with pytest.raises(FileError, match="out is in use by another run"), locked(folder):
                pass
        holder.kill()
    with locked(folder):
        (folder / "result").touch()
    assert [path.name for path in folder.iterdir()] == ["result"]
