"""Every canonicalizer with every backbone."""

import itertools
from functools import cache
from typing import get_args

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode

from sct_ros import Recognizer
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.bundle.manifest import Backbone, Calibration, Canonicalizer
from sct_ros.datasets.objects import ObjectSet
from sct_ros.networks.export import from_bundle
from sct_ros.networks.model import build
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.torch_backend import TorchBackend
from sct_ros.runtime.trt.api import TensorRt
from sct_ros.runtime.trt.half import to_half
from sct_ros.runtime.trt.serving import Engines
from sct_ros.training.batches import Batches
from sct_ros.training.data import load_sets
from sct_ros.training.loss import total_loss
from sct_ros.training.package import package
from sct_ros.training.recipe import read_recipe

CANONICALIZERS, BACKBONES = get_args(Canonicalizer), get_args(Backbone)
# Each pair once. The task alternates, so each canonicalizer and each backbone meets both.
EVERY = [
    (canonicalizer, backbone, bool((row + column) % 2))
    for (row, canonicalizer), (column, backbone) in itertools.product(enumerate(CANONICALIZERS), enumerate(BACKBONES))
]
# Each canonicalizer once, and each backbone for both tasks.
COVER = [(CANONICALIZERS[index % 7], BACKBONES[index // 2], bool(index % 2)) for index in range(2 * len(BACKBONES))]
PARTS = {"car": ["body", "wheel", "cabin"], "pedestrian": ["head", "torso", "legs"]}


@pytest.fixture(scope="module")
def stepped(simulated, tmp_path_factory):
    """Makes a bundle by one step of training."""
    objects, path = ObjectSet.load(simulated), tmp_path_factory.mktemp("few") / "few.npz"
    objects.take(np.flatnonzero(np.isin(objects.label, list(PARTS)) & (objects.clusters.counts < 300))).save(path)

    @cache
    def make(canonicalizer, backbone, parts):
        architecture = {"labels": list(PARTS), "parts": PARTS if parts else {}, "screen": False, "sizes": [16, 32]}
        architecture |= {"canonicalizer": canonicalizer, "backbone": backbone, "width": 8, "unit_sphere": not parts}
        described = {"name": "a", "licence": "", "architecture": architecture, "schedule": {"batch": 16}}
        recipe = read_recipe(described | {"train": [{"path": path.name}], "validate": [path.name]}, "")
        torch.manual_seed(0)
        model = build(recipe.architecture)
        for group in Batches(recipe, load_sets(recipe, path.parent))(0):
            total_loss(model, group, recipe.schedule).backward()
        for part in (model["main"].aligner, model["main"].backbone):
            gradients = [parameter.grad for parameter in part.parameters() if parameter.grad is not None]
            assert all(gradient.isfinite().all() for gradient in gradients)
            assert any(gradient.any() for gradient in gradients) == bool(list(part.parameters()))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.optim.SGD(model.parameters(), 0.1).step()
        return package(recipe, model.state_dict(), Calibration())

    return make


@pytest.fixture(scope="module")
def blobs():
    rng = np.random.default_rng(0)
    return [rng.exponential(size=(count, 3)) * (1, 0.5, 0.3) for count in (11, 16, 25, 32, 40, 70, 150, 400)]


def on_onnx(bundle):
    return Recognizer(bundle.manifest, OnnxBackend(bundle.graphs, 1))


def agreeing(ours, theirs, turn=None, shift=0):
    """How many results are the same. Rounding may tip a close choice, of a neighbour or of a bin."""
    turn = np.eye(3) if turn is None else turn
    return sum(
        a.label == b.label
        and abs(a.score - b.score) < 1e-4
        and np.allclose(turn @ a.rotation, b.rotation, atol=2e-3)
        and np.allclose(turn @ a.center + shift, b.center, atol=5e-3)
        and (a.parts is None or np.mean(a.parts == b.parts) > 0.9)
        for a, b in zip(ours, theirs, strict=True)
    )


@pytest.mark.parametrize(("canonicalizer", "backbone", "parts"), EVERY)
def test_it_trains_exports_agrees_with_pytorch_and_is_as_invariant_as_it_claims(
    stepped, blobs, canonicalizer, backbone, parts
):
    bundle = stepped(canonicalizer, backbone, parts)
    recognizer = on_onnx(bundle)
    assert all(row.median_error < 1e-4 for row in self_check(recognizer.backend, bundle))
    results = recognizer(blobs)
    assert agreeing(results, Recognizer(bundle.manifest, TorchBackend(from_bundle(bundle), "cpu"))(blobs)) >= 7
    assert agreeing(results, [recognizer([points])[0] for points in blobs]) == 8
    for points, result in zip(blobs, results, strict=True):
        assert np.linalg.det(result.rotation) == pytest.approx(1, abs=1e-4)
        assert (np.abs((points - result.center) @ result.rotation) <= result.size / 2 + 1e-3).all()
        assert not parts or {recognizer.part_names[part] for part in result.parts} <= set(PARTS[result.label])

    turn, shift = Rotation.random(random_state=1).as_matrix(), np.array([500, -20, 3])
    moved = recognizer([points[::-1] @ turn.T + shift for points in blobs])
    for result in moved if parts else ():
        result.parts = result.parts[::-1]
    assert (agreeing(results, moved, turn, shift) >= 7) == bundle.manifest.architecture.invariant


@pytest.mark.parametrize(("canonicalizer", "backbone", "parts"), COVER)
def test_each_canonicalizer_and_backbone_builds_a_real_engine(stepped, canonicalizer, backbone, parts, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    bundle = stepped(canonicalizer, backbone, parts)
    self_check(OnnxBackend({name: to_half(graph) for name, graph in bundle.graphs.items()}), bundle)
    paths = Engines(bundle, TensorRt(), None, "fp16", tmp_path).build()
    assert len(paths) == len(bundle.graphs)
    assert all(path.stat().st_size > 10_000 for path in paths)


@pytest.mark.parametrize("model", [*COVER, *shipped_names()], ids=str)
def test_the_networks_do_nothing_that_a_cuda_graph_cannot_record(stepped, model):
    bundle, used = Bundle.load(model) if isinstance(model, str) else stepped(*model), set()

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            used.add(function.overloadpacket.__name__)
            return function(*arguments, **(keywords or {}))

    for graph, network in from_bundle(bundle).items():
        inputs = {key: torch.tensor(value) for key, value in bundle.samples(graph, "in").items()}
        with torch.no_grad(), Watch():
            network(**inputs)
    assert "addmm" in used
    assert not used & {"lift_fresh", "_local_scalar_dense", "nonzero", "index"}
