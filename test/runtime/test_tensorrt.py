"""Engine builds by the real TensorRT-RTX, and the back end's logic against the stand-in."""

import enum
import importlib
import inspect
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import onnx
import pytest

from sct_ros import Recognizer, SctError
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.cli.main import main
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.selfcheck import self_check
from sct_ros.runtime.trt import api, store
from sct_ros.runtime.trt.half import to_half
from sct_ros.runtime.trt.serving import Engines
from sct_ros.storage import cache_folder


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx")


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "standin")
    names, opened = ("tensorrt", "pycuda", "pycuda.driver"), []
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)

    def load(backend="tensorrt", model="lidar", precision="fp32"):
        opened.append(Recognizer.load(model, backend, precision=precision, engines=tmp_path))
        return opened[-1]

    trt, _, cuda = map(importlib.import_module, names)
    yield SimpleNamespace(trt=trt, cuda=cuda, load=load, folder=tmp_path)
    for recognizer in opened:
        recognizer.close()
    for name in names:
        del sys.modules[name]
    assert (cuda.memory, cuda.depth()) == ({}, 0)


def scores(results):
    return pytest.approx([result.score for result in results], abs=1e-4)


def settled(recognizer):
    deadline = time.monotonic() + 60
    while recognizer.backend.building and time.monotonic() < deadline:
        time.sleep(0.02)
    return recognizer.backend


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("model", shipped_names())
def test_the_real_builder_builds_every_shipped_model(rtx, model, precision, tmp_path):
    assert main(["build-engine", model, "--precision", precision, "--out", str(tmp_path)]) == 0
    for graph, content in Bundle.load(model).graphs.items():
        engine = tmp_path / f"{model}-{graph}-{precision}.engine"
        record = json.loads(engine.with_suffix(".json").read_text())
        assert engine.stat().st_size > 10_000
        assert (record["graph_sha256"], record["precision"]) == (store.sha256(content), precision)
        assert record["engine_sha256"] == store.sha256(engine.read_bytes())


def test_a_refused_graph_gives_the_parsers_words_and_no_file(rtx, tmp_path):
    bundle = Bundle.load("lidar")
    model = onnx.load_from_string(bundle.graphs["screen"])
    next(node for node in model.graph.node if node.op_type == "Log").op_type = "Det"
    broken = replace(bundle, graphs={"screen": model.SerializeToString()})
    with pytest.raises(SctError, match=r"(?s)refuses the graph.*Det"):
        Engines(broken, api.TensorRt(), None, "fp32", tmp_path).build()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", shipped_names())
def test_fp16_graphs_halve_the_wide_layers_alone(model):
    bundle = Bundle.load(model)
    halved = {name: to_half(graph) for name, graph in bundle.graphs.items()}
    self_check(OnnxBackend(halved), bundle)
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(halved["main"])).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    in_half = {node.op_type for node in graph.node if types.get(node.output[0]) == onnx.TensorProto.FLOAT16}
    assert "MatMul" in in_half
    assert not in_half & {"LayerNormalization", "Sqrt", "Reciprocal", "Softmax", "Sin", "Div"}


def test_the_stand_in_has_only_what_nvidias_bindings_have(rtx, gpu):
    checked = 0
    for name, ours in vars(gpu.trt).items():
        if not inspect.isclass(ours) or ours.__module__ not in ("tensorrt", "enum"):
            continue
        real = getattr(rtx, name)
        members = ours.__members__ if issubclass(ours, enum.Enum) else vars(ours)
        for member in (member for member in members if not member.startswith("_")):
            theirs = getattr(real, member)
            if inspect.isfunction(members[member]):
                arguments = list(inspect.signature(members[member]).parameters)
                overloads = [
                    re.findall(r"[(,] ?(\w+):", line)
                    for line in theirs.__doc__.splitlines()
                    if f"{member}(self" in line
                ]
                assert any(overload[: len(arguments)] == arguments for overload in overloads), (name, member, overloads)
                checked += 1
    assert checked >= 20


@pytest.mark.parametrize("model", ["lidar", "lidar-parts"])
def test_scans_of_any_size_match_the_cpu_on_buffers_made_once(gpu, model, clusters, car):
    recognizer, cpu = gpu.load(model=model), Recognizer.load(model, "onnxruntime")
    buffers = len(gpu.cuda.pinned)
    for scan in ([car], clusters, [car[::20], car[::9]] * 300):
        ours, theirs = recognizer(scan), cpu(scan)
        assert [result.score for result in ours] == scores(theirs)
        assert all(np.array_equal(a.parts, b.parts) for a, b in zip(ours, theirs, strict=True))
    assert len(gpu.cuda.pinned) == buffers
    assert len(gpu.cuda.Stream.queues) == 1


def test_any_thread_may_call(gpu, lidar, clusters):
    recognizer, scans = gpu.load(), [clusters[start::3] for start in range(3)] * 4
    with ThreadPoolExecutor(3) as threads:
        for scan, results in zip(scans, threads.map(recognizer, scans), strict=True):
            assert [result.score for result in results] == scores(lidar(scan))


def test_a_cuda_error_is_reported_and_survived(gpu, car):
    recognizer = gpu.load()
    gpu.cuda.fail_next_synchronize = True
    with pytest.raises(SctError, match="CUDA failed"):
        recognizer([car])
    assert recognizer([car])[0].label == "car"
    recognizer.close()
    with pytest.raises(SctError, match="closed"):
        recognizer([car])


@pytest.mark.parametrize("fault", ["none", "truncated", "no record", "weights", "version", "gpu", "unreadable"])
def test_only_an_engine_that_does_not_fit_is_rebuilt(gpu, fault, caplog, tmp_path, car):
    gpu.load()
    engine, model = gpu.folder / "lidar-main-fp32.engine", "lidar"
    if fault == "truncated":
        engine.write_bytes(engine.read_bytes()[:1000])
    elif fault == "no record":
        engine.with_suffix(".json").unlink()
    elif fault == "weights":
        other, model = Bundle.load("lidar-upright"), tmp_path / "retrained.sct"
        replace(other, manifest=msgspec.structs.replace(other.manifest, name="lidar")).save(model)
    gpu.trt.__version__ = "10.4.0" if fault == "version" else "10.3.0"
    gpu.cuda.Device.model = "Another" if fault == "gpu" else "Stand-in"
    gpu.trt._serialization += fault == "unreadable"
    gpu.trt._built.clear()
    caplog.clear()
    assert gpu.load(model=model)([car])[0].label == "car"
    assert len(gpu.trt._built) == {"none": 0, "truncated": 1, "no record": 1}.get(fault, 2)
    assert ("building" in caplog.text) == (fault != "none")
    assert all(
        config._cache._content.startswith(b"timed") != (fault in ("version", "gpu")) for config in gpu.trt._built[:1]
    )


def test_onnx_runtime_serves_while_engines_are_built(gpu, car):
    gpu.trt._may_build.clear()
    recognizer = gpu.load("auto", precision="auto")
    assert (recognizer.backend.name, recognizer([car])[0].label) == ("onnxruntime", "car")
    assert "building TensorRT engines, because lidar-screen-fp16.engine does not exist" in recognizer.backend.note
    gpu.trt._may_build.set()
    assert (settled(recognizer).name, recognizer([car])[0].label) == ("tensorrt", "car")
    assert gpu.load("auto", precision="auto").backend.name == "tensorrt"


def test_closing_cancels_a_build(gpu):
    gpu.trt._may_build.clear()
    gpu.load("auto").close()
    assert not list(gpu.folder.iterdir())


def test_an_engine_that_disagrees_never_serves(gpu):
    gpu.trt._distortion = 0.3
    with pytest.raises(SctError, match=r"main: 32 of 32 samples differ, median error 0\.\d"):
        gpu.load()
    backend = settled(gpu.load("auto"))
    assert backend.name == "onnxruntime"
    assert "disagrees" in backend.note


def test_a_read_only_folder_sends_engines_to_the_cache(gpu, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != gpu.folder)  # root may write anywhere
    gpu.load()
    assert not list(gpu.folder.iterdir())
    assert len(list((cache_folder() / "engines").glob("*.engine"))) == 2
    gpu.load()
    assert len(gpu.trt._built) == 2


def test_tensorrt_8_6_gets_its_own_flags(gpu):
    gpu.trt.__version__ = "8.6.2"
    gpu.trt.NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"EXPLICIT_BATCH": 0})
    gpu.trt.BuilderFlag = enum.IntEnum("Flag", "TF32 FP16 PREFER_PRECISION_CONSTRAINTS")
    del gpu.trt.IProgressMonitor
    assert "fp32" in gpu.load(precision="auto").backend.note
    gpu.load(precision="fp16")
    flags = [(config._network._flags, config._flags) for config in gpu.trt._built[::2]]
    assert flags == [(1, set()), (1, {"FP16", "PREFER_PRECISION_CONSTRAINTS"})]


def test_without_a_gpu_auto_says_why_and_tensorrt_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "pycuda.driver", None)
    backend = Recognizer.load().backend
    assert backend.name == "onnxruntime"
    assert "pycuda" in backend.note
    with pytest.raises(SctError, match="pycuda cannot be imported.*pip install"):
        Recognizer.load(backend="tensorrt")


def test_gpu_check_runs_every_back_end(gpu, monkeypatch, capsys, clusters):
    from sct_ros.cli import machine

    monkeypatch.setattr(store, "installed_folder", lambda: gpu.folder)
    monkeypatch.setattr(machine, "shipped_names", lambda: ["lidar-upright"])
    monkeypatch.setattr(machine, "street_clusters", lambda: clusters)
    monkeypatch.setattr(machine, "scans_of", lambda pool, size, count: [pool[:size]])
    assert main(["gpu-check"]) == 0
    assert capsys.readouterr().out.count("two threads at once: the same results") == 4
    monkeypatch.setattr(gpu.trt.Runtime, "deserialize_cuda_engine", lambda self, content: None)
    assert main(["gpu-check"]) == 1
    assert capsys.readouterr().out.count("FAILED: TensorRT cannot load") == 2
