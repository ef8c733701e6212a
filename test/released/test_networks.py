"""Today's networks take up what each release wrote, whatever their layers are now called."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from sct_ros.bundle.archive import Bundle
from sct_ros.networks.export import from_bundle, to_onnx
from sct_ros.runtime.trt.half import fp16_nodes
from sct_ros.training.checkpoint import load_checkpoint
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.loop import Run
from sct_ros.training.recipe import load_recipe

RUNS = sorted(path.parent for path in Path(__file__).parent.glob("*/*/checkpoint.pt"))
each_run = pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}-{run.name}")


@each_run
def test_training_goes_on_with_each_parameters_own_optimiser_state(run, simulated, tmp_path):
    shutil.copy(simulated, tmp_path / "sim.npz")
    saved = load_checkpoint(run / "checkpoint.pt")
    trainer = Run(load_recipe(run / f"{run.name}.yaml"), tmp_path, run / "checkpoint.pt", ProcessGroup()).trainer
    assert list(trainer.model.state_dict()) == list(saved.states[0])  # the optimisers go by this order
    for ours, theirs in zip(trainer.states()[2:], saved.states[2:], strict=True):
        torch.testing.assert_close(ours["state"], theirs["state"], rtol=0, atol=0)
    assert np.isfinite(trainer.advance())
    assert trainer.step == saved.step + 1


@pytest.mark.parametrize("name", ["parts", "patches", "rtn"])
def test_the_marked_layers_are_those_that_released_graphs_run_in_fp16(name):
    def fp16_operators(graph):
        model = onnx.load_from_string(graph)
        names = fp16_nodes(model)
        return Counter(node.op_type for node in model.graph.node if node.name in names)

    bundle = Bundle.load(Path(__file__).parent / "0.2.0" / name / f"{name}.sct")
    for graph, network in from_bundle(bundle).items():
        released = fp16_operators(bundle.graphs[graph])
        assert released["MatMul"]
        assert fp16_operators(to_onnx(network, bundle.samples(graph, "in"))) == released


@each_run
def test_a_bundle_with_one_scale_for_its_errors_keeps_it_for_the_centre(run):
    if run.parent.name not in ("0.1.0", "0.2.0"):
        pytest.skip("later releases fit the centre's own scale")
    calibration = Bundle.load(run / f"{run.name}.sct").manifest.calibration
    assert calibration.center_scale == calibration.spread_scale
