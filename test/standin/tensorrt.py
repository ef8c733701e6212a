"""A strict stand-in for TensorRT 10 that computes with ONNX Runtime.

test_tensorrt.py checks its names and signatures against NVIDIA's real bindings.
"""

import enum
import json
import threading

import numpy as np
import onnxruntime
from pycuda import driver

__version__ = "10.3.0"
float32 = "float32"

_built = []  # the config of each build
_may_build = threading.Event()
_may_build.set()
_distortion = 0.0
_serialization = 1  # an engine of another is unreadable

NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
BuilderFlag = enum.IntEnum("BuilderFlag", "TF32")


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO", start=0)


class IProgressMonitor:
    pass


class INetworkDefinition:
    num_layers = 0

    def get_layer(self, index):
        raise IndexError(index)


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, model, path=None):
        self._network._graph = model
        return True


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

    def __init__(self):
        self._flags = {"TF32"}

    def add_optimization_profile(self, profile):
        self._profile = profile

    def set_flag(self, flag):
        self._flags.add(flag.name)

    def clear_flag(self, flag):
        self._flags.discard(flag.name)

    def create_timing_cache(self, serialized_timing_cache):
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = cache
        return True

    def get_timing_cache(self):
        return self._cache


class Builder:
    def __init__(self, logger):
        driver.need_context()

    def create_network(self, flags=0):
        network = INetworkDefinition()
        network._flags = flags
        return network

    def create_builder_config(self):
        return IBuilderConfig()

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network, config):
        while not _may_build.wait(0.01):
            if not config.progress_monitor.step_complete("timing", 0):
                return None
        config._network = network
        _built.append(config)
        return memoryview(json.dumps([_serialization, config._profile._shapes]).encode() + b"\n" + network._graph)


class Runtime:
    def __init__(self, logger):
        self._logger = logger

    def deserialize_cuda_engine(self, serialized_engine):
        driver.need_context()
        about, _, graph = serialized_engine.partition(b"\n")
        serialization, shapes = json.loads(about)
        if serialization != _serialization:
            self._logger.log(ILogger.Severity.ERROR, "serialization version mismatch")
            return None
        return ICudaEngine(graph, shapes)


class ICudaEngine:
    num_io_tensors = 0

    def __init__(self, graph, shapes):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self._session, self._limits = onnxruntime.InferenceSession(graph, options), shapes
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._names = sorted([*shapes, *self._outputs])  # in no order that a caller could count on
        self.num_io_tensors = len(self._names)

    def get_tensor_name(self, index):
        return self._names[index]

    def create_execution_context(self):
        driver.need_context()
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._shapes, self._addresses, self._inferred = engine, {}, {}, {}

    def set_input_shape(self, name, shape):
        least, most = self._engine._limits[name]
        self._shapes[name] = tuple(shape)
        return bool((np.diff([least, shape, most], axis=0) >= 0).all())

    def get_tensor_shape(self, name):
        key = str(self._shapes)
        if key not in self._inferred:
            outputs = self._compute({name: np.zeros(shape, np.float32) for name, shape in self._shapes.items()})
            self._inferred[key] = self._shapes | {name: value.shape for name, value in outputs.items()}
        return self._inferred[key][name]

    def set_tensor_address(self, name, memory):
        assert type(memory) is int
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        driver.need_context()
        shapes = dict(self._shapes)

        def tensor(name, shape):
            return driver.memory[self._addresses[name]].view(np.float32)[: np.prod(shape)].reshape(shape)

        def run():
            for name, value in self._compute({name: tensor(name, shape) for name, shape in shapes.items()}).items():
                assert value.dtype == np.float32
                tensor(name, value.shape)[:] = value + _distortion

        driver.Stream.queues[stream_handle].append(run)
        return set(self._addresses) == set(self._engine._names)

    def _compute(self, inputs):
        return dict(zip(self._engine._outputs, self._engine._session.run(None, inputs), strict=True))
