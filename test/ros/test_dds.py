"""The Fast DDS profile, and the shared memory that a crash leaves."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from sct_ros.ros import dds
from sct_ros.settings import NodeSettings

STOCK_LIMIT = 212992
PARTICIPANT = """
from sct_ros.ros.context import ros_context
with ros_context([]):
    import rclpy
    node = rclpy.create_node("participant")
    print(flush=True)
    input()
"""


@pytest.fixture
def environment(monkeypatch):
    variables = {}
    monkeypatch.setattr(dds, "os", SimpleNamespace(environ=variables, pathsep=os.pathsep))
    monkeypatch.setattr(dds, "_socket_buffer_limit", lambda: dds.LEAST_SOCKET_BUFFER)
    return variables


def test_a_users_own_profile_is_kept(environment):
    environment["FASTDDS_DEFAULT_PROFILES_FILE"] = "mine.xml"
    dds.apply_profile()
    assert environment == {"FASTDDS_DEFAULT_PROFILES_FILE": "mine.xml"}


def test_with_room_in_sockets_the_profile_is_applied(environment):
    dds.apply_profile()
    assert {Path(value).name for value in environment.values()} == {"fastdds.xml"}
    assert not dds.socket_buffer_warning()


def test_under_the_stock_limit_fast_dds_keeps_its_defaults(environment, monkeypatch):
    monkeypatch.setattr(dds, "_socket_buffer_limit", lambda: STOCK_LIMIT)
    dds.apply_profile()
    assert not environment
    assert re.search(r"208 KB.*sysctl -w net.core.rmem_max=", dds.socket_buffer_warning())


def test_the_limit_is_the_kernels():
    setting = Path("/proc/sys/net/core/rmem_max")
    if not setting.exists():
        pytest.skip("this container hides the setting")
    assert dds._socket_buffer_limit() == min(int(setting.read_text()), dds.LEAST_SOCKET_BUFFER)


def participant():
    """A process with a node, and the files of the segments that it owns."""
    process = subprocess.Popen([sys.executable, "-c", PARTICIPANT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    held = [os.path.realpath(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    return process, [Path(path[:-3]) for path in held if re.fullmatch(r"/dev/shm/fast\w+_[0-9a-f]{16}_el", path)]


def test_a_start_frees_the_shared_memory_of_the_dead_and_not_of_the_living():
    living, in_use = participant()
    crashed, leaked = participant()
    with living, crashed:
        assert leaked
        assert all(path.exists() for path in leaked)
        crashed.send_signal(signal.SIGKILL)
        crashed.wait()
        restarted, _ = participant()
        restarted.communicate(b"\n")
        assert not any(path.exists() for path in leaked)
        assert all(path.exists() for path in in_use)
        living.communicate(b"\n")


def test_the_node_lists_its_parameters_for_the_launch_file():
    listed = json.loads(subprocess.check_output([sys.executable, "-m", "sct_ros.ros.main", "--list-parameters"]))
    assert list(listed) == list(NodeSettings.__struct_fields__)
    kinds = {name: (parameter["type"], parameter["list"]) for name, parameter in listed.items()}
    assert kinds["model"] == ("str", False)
    assert kinds["segment"] == ("bool", False)
    assert kinds["min_range"] == ("float", False)
    assert kinds["up"] == ("float", True)
    assert "onnxruntime" in listed["backend"]["description"]
