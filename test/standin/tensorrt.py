"""A strict stand-in for TensorRT that computes with ONNX Runtime. It is 10.3 until `_become` is called.

Each version has the flags of NVIDIA's bindings, and refuses what its ONNX parser and headers refuse.
test_tensorrt.py checks the names and signatures against the real bindings of TensorRT-RTX.
"""

import enum
import json
import math
import threading

import numpy as np
import onnx
import onnxruntime
from pycuda import driver

float32 = "float32"

_built = []  # the config of each build
_compiled = []  # each shape for which TensorRT-RTX had to compile kernels
_may_build = threading.Event()
_may_build.set()
_serialization = 1  # an engine of another is unreadable
_RTX_DEFAULT_TARGETS = [[8, 0], [8, 6], [8, 9], [12, 0]]
_NO_IMPORTER = {"Bernoulli", "Compress", "Det", "DFT", "Multinomial", "SplitToSequence", "Unique"}


def _distortion(shape, half):
    """What is added to the outputs for points of `shape`. Tests replace it."""
    return 0.0


ComputeCapability = enum.IntEnum("ComputeCapability", "NONE CURRENT", start=0)
DynamicShapesKernelSpecializationStrategy = enum.IntEnum("DynamicShapesKernelSpecializationStrategy", "LAZY EAGER")


def _become(version, rtx=False):
    """TensorRT-RTX has the flags and the parser of TensorRT 11."""
    release = (11, 0) if rtx else tuple(map(int, version.split(".")[:2]))
    network_flags = {}
    builder_flags = ["TF32"]
    if release < (11, 0):
        network_flags["EXPLICIT_BATCH"] = 0
        builder_flags += ["FP16", "PREFER_PRECISION_CONSTRAINTS"]
    globals().pop("IProgressMonitor", None)
    if release >= (10, 0):
        network_flags["STRONGLY_TYPED"] = 1
        globals()["IProgressMonitor"] = type("IProgressMonitor", (), {})
    globals().update(
        __version__=version,
        _release=release,
        _rtx=rtx,
        NetworkDefinitionCreationFlag=enum.IntEnum("NetworkDefinitionCreationFlag", network_flags),
        BuilderFlag=enum.IntEnum("BuilderFlag", builder_flags),
    )


_release = _rtx = None
_become("10.3.0")


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO", start=0)


class INetworkDefinition:
    num_layers = 0

    def __init__(self, flags):
        self._flags = flags
        self._strongly_typed = _release >= (11, 0) or (_release >= (10, 0) and bool(flags & 2))

    def get_layer(self, index):
        raise IndexError(index)


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model, path=None):
        parsed = onnx.load_from_string(model)
        self._errors = list(self._refusals(parsed))
        self.num_errors = len(self._errors)
        self._network._graph = model
        return not self._errors

    def get_error(self, index):
        return self._errors[index]

    def _refusals(self, model):
        operators = {node.op_type for node in model.graph.node}
        if _release < (10, 0) and not self._network._flags & 1:
            yield "the parser needs a network with an explicit batch dimension"
        if model.opset_import[0].version > (17 if _release < (10, 0) else 20):
            yield f"opset {model.opset_import[0].version} is too new"
        for operator in operators & _NO_IMPORTER:
            yield f"no importer is registered for {operator}"
        if "LayerNormalization" in operators and self._network._strongly_typed and _release < (10, 6):
            yield "setComputePrecision is not allowed in a strongly typed network"


class IOptimizationProfile:
    def __init__(self):
        self._shapes = {}

    def set_shape(self, input, min, opt, max):
        assert (np.diff([min, opt, max], axis=0) >= 0).all()
        self._shapes[input] = min, max


class ITimingCache:
    def __init__(self, content):
        self._content = content

    def serialize(self):
        return self._content + b"timed;"


class IBuilderConfig:
    progress_monitor = None
    num_compute_capabilities = 0

    def __init__(self):
        self._flags = {"TF32"}
        self._profiles = []
        self._targets = _RTX_DEFAULT_TARGETS if _rtx else [driver.Device.capability]

    def add_optimization_profile(self, profile):
        self._profiles.append(profile._shapes)

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def set_compute_capability(self, compute_capability, index):
        assert _rtx
        driver.need_context()
        self._targets = [driver.Device.capability]
        return (compute_capability, index, self.num_compute_capabilities) == (ComputeCapability.CURRENT, 0, 1)

    def create_timing_cache(self, serialized_timing_cache):
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True

    def get_timing_cache(self):
        return self._cache


class Builder:
    def __init__(self, logger):
        self._logger = logger
        if not _rtx:
            driver.need_context()

    def create_network(self, flags=0):
        return INetworkDefinition(flags)

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        if network._strongly_typed and config._flags - {"TF32"}:
            self._logger.log(ILogger.Severity.ERROR, "a strongly typed network takes no precision flags")
            return None
        while not _may_build.wait(0.01):
            if not config.progress_monitor.step_complete("timing", 0):
                return None
        config._network = network
        _built.append(config)
        header = json.dumps([_serialization, config._targets, config._profiles])
        return memoryview(header.encode() + b"\n" + network._graph)


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        driver.need_context()
        header, _, graph = serialized_engine.partition(b"\n")
        serialization, targets, profiles = json.loads(header)
        if serialization != _serialization or list(driver.Device.capability) not in targets:
            self._logger.log(ILogger.Severity.ERROR, "built by another version, or for another GPU")
            return None
        return ICudaEngine(graph, profiles)


class IRuntimeCache:
    def __init__(self):
        self._shapes = []

    def deserialize(self, blob):
        driver.need_context()
        self._shapes = json.loads(blob)
        return True

    def serialize(self):
        return memoryview(json.dumps(self._shapes).encode())


class IRuntimeConfig:
    dynamic_shapes_kernel_specialization_strategy = DynamicShapesKernelSpecializationStrategy.LAZY

    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        self._cache = cache
        return True


class ICudaEngine:
    num_io_tensors = 0

    def __init__(self, graph, profiles):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options)
        self._half = any(t.data_type == t.FLOAT16 for t in onnx.load_from_string(graph).graph.initializer)
        self._profiles = profiles
        self._profiles_in_use = set()
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._names = sorted([*profiles[0], *self._outputs])  # in no order that a caller could count on
        self.num_io_tensors = len(self._names)

    def get_tensor_name(self, index):
        return self._names[index]

    def create_runtime_config(self):
        assert _rtx
        return IRuntimeConfig()

    def create_execution_context(self, runtime_config=None):
        driver.need_context()
        return IExecutionContext(self, runtime_config._cache if runtime_config else IRuntimeCache())

    def _compute(self, inputs):
        return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))


class IExecutionContext:
    def __init__(self, engine, cache):
        self._engine = engine
        self._cache = cache
        self._limits = engine._profiles[0]
        self._shapes = {}
        self._addresses = {}

    def set_optimization_profile_async(self, profile_index, stream_handle):
        assert stream_handle in driver.Stream.queues
        if _release < (10, 0) and profile_index in self._engine._profiles_in_use:
            return False
        self._engine._profiles_in_use.add(profile_index)
        self._limits = self._engine._profiles[profile_index]
        self._shapes.clear()
        return True

    def set_input_shape(self, name, shape):
        driver.counts["reshapes"] += 1
        least, most = self._limits[name]
        self._shapes[name] = tuple(shape)
        return bool((np.diff([least, shape, most], axis=0) >= 0).all())

    def get_tensor_shape(self, name):
        one_row = {name: np.zeros((1, *shape[1:]), np.float32) for name, shape in self._shapes.items()}
        return (self._shapes["points"][0], *(one_row | self._engine._compute(one_row))[name].shape[1:])

    def set_tensor_address(self, name, memory):
        assert type(memory) is int
        self._addresses[name] = memory
        return memory % 256 == 0

    def execute_async_v3(self, stream_handle):
        driver.need_context()
        driver.counts["launches"] += 1
        shapes = dict(self._shapes)
        addresses = dict(self._addresses)
        if _rtx and list(shapes["points"]) not in self._cache._shapes:
            self._cache._shapes.append(list(shapes["points"]))
            _compiled.append(shapes["points"])

        def tensor(name, shape):
            return driver.view(addresses[name], 4 * math.prod(shape)).view(np.float32).reshape(shape)

        def run():
            inputs = {name: tensor(name, shape) for name, shape in shapes.items()}
            assert all(np.isfinite(values).all() for values in inputs.values()), "memory that nobody has written"
            # Equal rows are computed once, since padding would make the tests several times as slow.
            rows = np.hstack([values.reshape(len(values), -1) for values in inputs.values()])
            _, distinct, source = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), True, True)
            outputs = self._engine._compute({name: values[distinct] for name, values in inputs.items()})
            for name, values in outputs.items():
                assert values.dtype == np.float32
                distorted = values[source] + _distortion(shapes["points"], self._engine._half)
                tensor(name, distorted.shape)[:] = distorted

        driver.Stream.queues[stream_handle].append(run)
        return set(addresses) == set(self._engine._names) and set(shapes) == set(self._limits)
