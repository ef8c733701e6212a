"""`sct train` when it is killed, run twice, short of space, or given other inputs."""

import resource
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import yaml

from sct_ros.bundle.archive import SHIPPED, Bundle
from sct_ros.cli.main import main
from sct_ros.datasets.objects import ObjectSet
from sct_ros.training.checkpoint import load_checkpoint

LABELS = ["background", "car", "van", "truck", "pedestrian", "cyclist"]
SCT = [sys.executable, "-m", "sct_ros"]


@pytest.fixture
def objects(simulated, tmp_path, monkeypatch):
    """A small set, saved as `train.npz` and `val.npz` in the working folder."""
    monkeypatch.chdir(tmp_path)
    objects = ObjectSet.load(simulated)
    objects = objects.take(np.flatnonzero(objects.clusters.counts < 200)[:80])
    objects.save(tmp_path / "train.npz")
    objects.save(tmp_path / "val.npz")
    return objects


def command(folder, steps, **changes):
    recipe = {
        "name": "tiny",
        "licence": "Apache-2.0",
        "architecture": {"labels": LABELS, "width": 8, "canonicalizer": "cat", "sizes": [16], "screen": False},
        "train": [{"path": "train.npz"}],
        "validate": ["val.npz"],
        "schedule": {"steps": steps, "batch": 16, "validate_every": 10},
    }
    (folder / "tiny.yaml").write_text(yaml.safe_dump(recipe | changes))
    return ["train", "tiny.yaml", "--out", "run"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_run_outlives_a_second_run_a_kill_and_a_full_disk(objects, tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(SHIPPED.parents[1]), prepend=":")
    train = command(tmp_path, steps=80)
    run = tmp_path / "run"
    log = tmp_path / "log.txt"
    with log.open("w") as stream, subprocess.Popen([*SCT, *train], stdout=stream, stderr=stream) as first:
        try:
            while "step 10:" not in log.read_text():  # so the log is written as training goes
                assert first.poll() is None, log.read_text()
                time.sleep(0.005)
            first.send_signal(signal.SIGSTOP)
            assert "1/80 steps, loss" in log.read_text()
            assert main(train) == 1
            assert "run is in use by another run" in capsys.readouterr().err
        finally:
            first.kill()
    saved = (run / "checkpoint.pt").read_bytes()
    assert 10 <= load_checkpoint(run / "checkpoint.pt").step < 80

    full = subprocess.Popen([*SCT, *train], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    resource.prlimit(full.pid, resource.RLIMIT_FSIZE, (len(saved) // 2,) * 2)
    out, err = full.communicate(timeout=200)
    assert full.returncode == 1
    assert err.startswith("sct: could not write run/checkpoint.pt: File too large")
    assert "wrote" not in out
    assert contents(run) == {"checkpoint.pt": saved}

    assert main(train) == 0
    assert main([*train[:-1], "unbroken"]) == 0
    assert Bundle.load(run / "tiny.sct").weights == Bundle.load(tmp_path / "unbroken/tiny.sct").weights


def test_a_checkpoint_is_refused_once_its_data_has_changed(objects, tmp_path, capsys):
    train = command(tmp_path, steps=2)
    assert main(train) == 0
    before = contents(tmp_path / "run")
    changes = {
        "train.npz": replace(objects, label=np.roll(objects.label, 20)),
        "val.npz": objects.take(np.arange(len(objects) - 1)),
    }
    for name, changed in changes.items():
        capsys.readouterr()
        changed.save(tmp_path / name)
        assert main(train) == 1
        said = capsys.readouterr()
        assert f"was made before {name} changed" in said.err
        assert not said.out
        assert contents(tmp_path / "run") == before
        objects.save(tmp_path / name)

    np.savez_compressed(tmp_path / "train.npz", **dict(np.load(tmp_path / "train.npz")))  # the same objects
    assert main(train) == 0
    assert "has 2 of 2 steps done" in capsys.readouterr().out


def test_a_checkpoint_is_refused_once_the_model_that_it_started_from_has_changed(objects, tmp_path, capsys):
    for steps in (1, 2):
        assert main([*command(tmp_path, steps)[:-1], f"parent{steps}"]) == 0
    train = command(tmp_path, steps=2, start_from="parent.sct")
    shutil.copy("parent1/tiny.sct", "parent.sct")
    assert main(train) == 0
    shutil.copy("parent2/tiny.sct", "parent.sct")
    assert main(train) == 1
    assert "was made before the model parent.sct changed" in capsys.readouterr().err
