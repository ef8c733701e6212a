"""Several processes, and mixed precision."""

import os
import socket
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import torch
import yaml

from sct_ros.bundle.manifest import Backbone
from sct_ros.training import trainer
from sct_ros.training.checkpoint import load_checkpoint
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.loop import Run
from sct_ros.training.optimizers import Float32Muon
from sct_ros.training.recipe import read_recipe

LABELS = ["background", "car", "van", "truck", "pedestrian", "cyclist"]
# Each process draws its own dropout, so it is off where runs must be equal.
TRAIN = """
import sys, torch
from sct_ros.cli.main import main
torch.nn.Dropout.forward = lambda self, values: values
sys.exit(main(sys.argv[1:]))
"""


def described(path, schedule, **architecture):
    return {
        "name": "tiny",
        "licence": "Apache-2.0",
        "architecture": {"labels": LABELS, "width": 8} | architecture,
        "train": [{"path": str(path)}],
        "validate": [str(path)],
        "schedule": schedule,
    }


def test_two_processes_on_loopback_train_the_model_that_one_does(simulated, tmp_path):
    recipe = described(simulated, {"steps": 6, "batch": 64, "mixed_precision": False}, canonicalizer="cat-fa-paper")
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(recipe))
    (tmp_path / "train.py").write_text(TRAIN)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    for out, launcher in (("one", []), ("two", torchrun)):
        command = [sys.executable, *launcher, "train.py", "train", "tiny.yaml", "--out", out]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            command, check=False, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200
        )
        assert done.returncode == 0, done.stderr
        assert done.stdout.count("step 6") == 1
        assert (tmp_path / out / "tiny.sct").exists()
    one, two = (load_checkpoint(tmp_path / out / "checkpoint.pt").states[0] for out in ("one", "two"))
    start = Run(read_recipe(recipe, ""), tmp_path, tmp_path / "none", ProcessGroup()).trainer.model.state_dict()

    def distance(a, b):
        return torch.cat([(a[name] - b[name]).flatten() for name in a]).norm()

    assert distance(one, two) < 0.05 * distance(one, start)


@pytest.mark.parametrize(
    ("backbone", "canonicalizer"),
    list(zip(get_args(Backbone), ["dr", "cat-fa", "cat", "cat", "tnet", "cat-fa-paper", "rtn", "cat"], strict=True)),
)
def test_mixed_precision_gives_nearly_the_loss_of_float32(backbone, canonicalizer, simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "has_bfloat16", lambda device: True)
    architecture = {"backbone": backbone, "canonicalizer": canonicalizer, "sizes": [32]}
    architecture["parts"] = dict.fromkeys(LABELS[1:], ["body", "wheel"])
    losses = []
    for mixed in (False, True):
        recipe = read_recipe(described(simulated, {"batch": 32, "mixed_precision": mixed}, **architecture), "")
        run = Run(recipe, tmp_path, tmp_path / "none", ProcessGroup()).trainer
        losses.append([run.advance(), run.advance()])
    assert losses[0] != losses[1]
    np.testing.assert_allclose(*losses, rtol=0.05)


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_in_float32_takes_pytorchs_steps_and_keeps_its_state(shape):
    start, *gradients = torch.randn(4, *shape, generator=torch.Generator().manual_seed(0))
    moves = []
    states = []
    for kind in (torch.optim.Muon, Float32Muon):
        weight = torch.nn.Parameter(start.clone())
        optimizer = kind([weight], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw", ns_steps=4)
        for gradient in gradients:
            weight.grad = gradient.clone()
            optimizer.step()
        moves.append(weight.detach() - start)
        states.append(optimizer.state_dict()["state"])
    assert (moves[0] - moves[1]).norm() < 0.05 * moves[0].norm()
    torch.testing.assert_close(*states)
