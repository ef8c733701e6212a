import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from sct_ros import Recognizer
from sct_ros.datasets.simulated import simulated_set
from sct_ros.scene.pipeline import load_all_kernels
from sct_ros.simulation.lidar import Scanner, roof_sensor
from sct_ros.simulation.objects import segmented_street
from sct_ros.simulation.street import Street

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])  # each has a ROS domain of its own
os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": str(20 + (os.getppid() + _WORKER) % 20)}
os.environ.setdefault("OMP_NUM_THREADS", "1")  # on a busy machine, PyTorch's threads slow tiny networks tenfold
os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

# A shell starts its background jobs with SIGINT ignored, which the processes that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """So that no test's process has to compile, and none says so."""
    load_all_kernels()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SCT_DATA"):
        pytest.skip("SCT_DATA does not name a folder of real data")
    return Path(os.environ["SCT_DATA"])


@pytest.fixture(scope="session")
def street():
    """Simulated clusters with their truth."""
    return segmented_street(3, 40)


@pytest.fixture(scope="session")
def clusters(street):
    return [item.points[:: 1 + len(item.points) // 1500].astype(np.float32) for item in street]


@pytest.fixture(scope="session")
def car(street):
    return max((item.points for item in street if item.label == "car"), key=len).astype(np.float32)


@pytest.fixture(scope="session")
def lidar():
    return Recognizer.load("lidar", "onnxruntime")


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """The path of an object set from streets that no shipped model has seen."""
    path = tmp_path_factory.mktemp("sets") / "simulated.npz"
    simulated_set(seed=78, scans=18).save(path)
    return path


@pytest.fixture(scope="session")
def raw_scan():
    rng = np.random.default_rng(3)
    street = Street(rng, 40)
    return Scanner(street).scan(rng, roof_sensor(rng)).points.astype(np.float32)
