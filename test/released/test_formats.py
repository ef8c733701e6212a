"""What each release wrote, from tiny recipes on simulated streets, still opens."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from sct_ros import Recognizer
from sct_ros.bundle.archive import Bundle
from sct_ros.cli.main import main
from sct_ros.runtime.selfcheck import self_check
from sct_ros.training.package import package_checkpoint

RUNS = sorted(path.parent for path in Path(__file__).parent.glob("*/*/checkpoint.pt"))


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")
def test_bundle_checkpoint_and_recipe_give_the_released_outputs(run, simulated, tmp_path, car):
    path = run / f"{run.name}.sct"
    released = Bundle.load(path)
    shutil.copytree(run, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sct"))
    shutil.copy(simulated, tmp_path / "sim.npz")
    assert main(["train", str(tmp_path / f"{run.name}.yaml"), "--out", str(tmp_path)]) == 0
    package_checkpoint(run / "checkpoint.pt").save(tmp_path / "exported.sct")
    models = [(path, "onnxruntime"), (path, "torch"), (tmp_path / path.name,), (tmp_path / "exported.sct",)]
    recognizers = [Recognizer.load(*model) for model in models]
    for recognizer in recognizers:
        assert recognizer.manifest.architecture == released.manifest.architecture
        assert all(row.median_error < 1e-4 for row in self_check(recognizer.backend, released))
        np.testing.assert_allclose(recognizer([car])[0].rotation, recognizers[0]([car])[0].rotation, atol=1e-3)
