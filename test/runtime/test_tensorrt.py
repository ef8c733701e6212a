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
from onnx.reference import ReferenceEvaluator

from sct_ros import Recognizer, SctError
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.cli.main import main
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.samples import street_clusters
from sct_ros.runtime.selfcheck import TOLERANCE, self_check, varied_samples
from sct_ros.runtime.trt import api, builder, store
from sct_ros.runtime.trt.half import to_half
from sct_ros.runtime.trt.layernorm import expand_layer_norms
from sct_ros.runtime.trt.serving import Engines
from sct_ros.storage import cache_folder

RELEASED = sorted(map(str, (Path(__file__).parents[1] / "released").glob("*/*/*.sct")))


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx")


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "standin")
    names = ("tensorrt", "pycuda", "pycuda.driver")
    opened = []
    for name in names:
        monkeypatch.delitem(sys.modules, name, raising=False)

    def load(backend="tensorrt", model="lidar", precision="fp32"):
        opened.append(Recognizer.load(model, backend, precision=precision, engines=tmp_path))
        return opened[-1]

    trt, _, cuda = map(importlib.import_module, names)
    yield SimpleNamespace(trt=trt, cuda=cuda, load=load, folder=tmp_path)
    for recognizer in opened:
        recognizer.close()
    monkeypatch.undo()
    for name in names:
        sys.modules.pop(name, None)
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
    gpu.trt._become("1.7.1", rtx=True)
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
    recognizer = gpu.load(model=model)
    cpu = Recognizer.load(model, "onnxruntime")
    buffers = len(gpu.cuda.pinned)
    for scan in ([car], clusters, [car[::20], car[::9]] * 300):
        ours = recognizer(scan)
        theirs = cpu(scan)
        assert [result.score for result in ours] == scores(theirs)
        assert all(np.array_equal(a.parts, b.parts) for a, b in zip(ours, theirs, strict=True))
    assert len(gpu.cuda.pinned) == buffers
    assert len(gpu.cuda.Stream.queues) == 1


@pytest.mark.parametrize(("count", "launches"), [(190, 3), (397, 4)])
def test_a_scan_costs_two_waits_and_four_copies(gpu, count, launches):
    recognizer = gpu.load()
    scan = street_clusters().take(np.arange(count))
    recognizer.recognize(scan)
    gpu.cuda.counts.clear()
    recognizer.recognize(scan.take(np.arange(count - 3)))
    assert gpu.cuda.counts == {"waits": 2, "copies": 4, "launches": launches}  # and no reshapes


def test_any_number_of_rows_gets_the_cpus_outputs(gpu):
    bundle = Bundle.load("lidar")
    backend = gpu.load().backend
    samples = bundle.samples("screen", "in")
    wanted = OnnxBackend(bundle.graphs).run("screen", samples)["logit"]
    rng = np.random.default_rng(0)
    for counts in ([1], [16, 17], [64, 65, 256], [257], [2049, 3]):
        picks = [rng.integers(len(wanted), size=count) for count in counts]
        outputs = backend.run_all("screen", [{name: value[rows] for name, value in samples.items()} for rows in picks])
        for rows, output in zip(picks, outputs, strict=True):
            np.testing.assert_allclose(output["logit"], wanted[rows], atol=1e-4)


def test_any_thread_may_call(gpu, lidar, clusters):
    recognizer = gpu.load()
    scans = [clusters[start::3] for start in range(3)] * 4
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
    engine = gpu.folder / "lidar-main-fp32.engine"
    model = "lidar"
    if fault == "truncated":
        engine.write_bytes(engine.read_bytes()[:1000])
    elif fault == "no record":
        engine.with_suffix(".json").unlink()
    elif fault == "weights":
        other = Bundle.load("lidar-upright")
        model = tmp_path / "retrained.sct"
        replace(other, manifest=msgspec.structs.replace(other.manifest, name="lidar")).save(model)
    gpu.trt._become("10.4.0" if fault == "version" else "10.3.0")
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
    gpu.trt._distortion = lambda shape, half: 0.3
    with pytest.raises(SctError, match=r"main: 32 of 32 samples differ, median error 0\.\d"):
        gpu.load()
    backend = settled(gpu.load("auto"))
    assert backend.name == "onnxruntime"
    assert "disagrees" in backend.note


@pytest.mark.parametrize(("rows", "size"), [(16, 32), (256, 96)])
def test_a_fault_in_one_shape_is_found(gpu, rows, size):
    gpu.trt._distortion = lambda shape, half: 0.3 * (shape[:2] == (rows, size))
    with pytest.raises(SctError, match=rf"disagrees with the CPU.*main {rows}x{size}: \d+ of \d+ samples differ"):
        gpu.load()


def test_fp16_engines_that_disagree_are_rebuilt_in_fp32(gpu, caplog, car):
    Engines(Bundle.load("lidar"), api.TensorRt(), api.Gpu(), "fp16", gpu.folder).build()
    gpu.trt._distortion = lambda shape, half: 0.3 * half
    gpu.trt._may_build.clear()
    recognizer = gpu.load("auto", precision="auto")  # it must not wait for the build
    assert "lidar-screen-fp32.engine does not exist" in recognizer.backend.note
    gpu.trt._may_build.set()
    assert re.search(r"fp32, .*FP16 failed: .*disagrees", settled(recognizer).note)
    assert recognizer([car])[0].label == "car"
    assert "lidar runs in FP32" in caplog.text
    assert gpu.load("auto", precision="auto").backend.name == "tensorrt"
    assert len(gpu.trt._built) == 4


def test_the_note_has_the_engines_time_beside_the_cpus(gpu):
    gpu.trt._distortion = lambda shape, half: time.sleep(0.01) or 0.0
    note = gpu.load().backend.note
    on_gpu, on_cpu = map(float, re.search(r"190 clusters take (\S+) ms, and (\S+) ms on the CPU", note).groups())
    assert on_gpu > 30
    assert ("onnxruntime is faster here" in note) == (on_gpu > on_cpu)


def test_modelnet40_passes_its_check_with_room_when_fp16_really_rounds():
    """ONNX Runtime computes FP16 graphs in FP32 on a CPU, but ONNX's reference evaluator does not."""
    bundle = Bundle.load("modelnet40")
    inputs = {name: values[:8] for name, values in varied_samples(bundle, "main", 1024).items()}
    wanted = OnnxBackend(bundle.graphs).run("main", inputs)["logits"]
    (rounded,) = ReferenceEvaluator(expand_layer_norms(to_half(bundle.graphs["main"]))).run(["logits"], inputs)
    assert 0 < (np.abs(rounded - wanted) / (1 + np.abs(wanted))).max() < TOLERANCE / 2


def test_a_read_only_folder_sends_engines_to_the_cache(gpu, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != gpu.folder)  # root may write anywhere
    gpu.load()
    assert not list(gpu.folder.iterdir())
    assert len(list((cache_folder() / "engines").glob("*.engine"))) == 2
    gpu.load()
    assert len(gpu.trt._built) == 2


@pytest.mark.parametrize(
    ("version", "precision", "network_flags", "builder_flags"),
    [
        ("8.6.2", "auto", 1, set()),
        ("8.6.2", "fp16", 1, {"FP16", "PREFER_PRECISION_CONSTRAINTS"}),
        ("10.3.0", "auto", 2, set()),
        ("11.0.0", "auto", 2, set()),
    ],
)
def test_each_version_gets_its_own_flags(gpu, version, precision, network_flags, builder_flags):
    gpu.trt._become(version)
    expected = "fp32" if (version, precision) == ("8.6.2", "auto") else "fp16"
    assert f"{version}, {expected}," in gpu.load(precision=precision).backend.note
    assert [(config._network._flags, config._flags) for config in gpu.trt._built] == [
        (network_flags, builder_flags)
    ] * 2


@pytest.mark.parametrize("model", [*shipped_names(), *RELEASED], ids=lambda model: Path(model).stem)
def test_tensorrt_10_3_takes_every_shipped_and_released_bundle(gpu, model):
    bundle = Bundle.load(model)
    for precision in ("fp32", "fp16"):
        assert Engines(bundle, api.TensorRt(), api.Gpu(), precision, gpu.folder).build()
    expanded = OnnxBackend({name: expand_layer_norms(graph) for name, graph in bundle.graphs.items()})
    for ours, theirs in zip(self_check(expanded, bundle), self_check(OnnxBackend(bundle.graphs), bundle), strict=True):
        assert ours.median_error == pytest.approx(theirs.median_error, abs=1e-4)


def test_tensorrt_10_3_refuses_a_layer_normalization_and_10_6_does_not(gpu, monkeypatch):
    monkeypatch.setattr(builder, "expand_layer_norms", lambda graph: graph)
    with pytest.raises(SctError, match="refuses the graph.*setComputePrecision"):
        gpu.load()
    gpu.trt._become("10.6.0")
    assert gpu.load().backend.name == "tensorrt"


@pytest.mark.parametrize(("capability", "builds"), [((8, 9), 0), ((7, 5), 2)])
def test_rtx_builds_for_the_gpu_at_hand_and_keeps_its_kernels(gpu, monkeypatch, capability, builds, clusters):
    gpu.trt._become("1.7.1", rtx=True)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", gpu.trt)
    Engines(Bundle.load("lidar"), api.TensorRt(), None, "fp32", gpu.folder).build()  # as on a machine without a GPU
    gpu.trt._built.clear()
    gpu.cuda.Device.capability = capability
    gpu.load()
    assert [config._targets for config in gpu.trt._built] == [[capability]] * builds
    assert len(gpu.trt._compiled) == 9  # three numbers of rows, for the screen and both sizes of the main graph
    gpu.load()(clusters)
    assert len(gpu.trt._compiled) == 9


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
    monkeypatch.setattr(machine, "street_pool", lambda: clusters[:20])
    monkeypatch.chdir(gpu.folder)
    monkeypatch.setattr(machine, "scans_of", lambda pool, size, count: [pool[:size]])
    assert main(["gpu-check"]) == 0
    report = (gpu.folder / "gpu-check.txt").read_text()
    assert capsys.readouterr().out == f"{report}wrote gpu-check.txt\n"
    assert report.count("two threads at once: the same results") == 4
    assert len(re.findall(r"Scene, .*\n  20 clusters, with default settings: p50 \d", report)) == 4
    monkeypatch.setattr(machine, "_CANDIDATES", [("tensorrt", "fp32")])
    monkeypatch.setattr(gpu.trt.Runtime, "deserialize_cuda_engine", lambda self, content: None)
    assert main(["gpu-check"]) == 1
    assert capsys.readouterr().out.count("FAILED: TensorRT cannot load") == 2
