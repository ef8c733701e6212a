"""The two libraries, and every difference between TensorRT 8.6, 10, 11 and TensorRT-RTX."""

import importlib
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sct_ros.errors import BackendError, install_line

Progress = Callable[[str], bool]  # is told of each phase, and returns whether to go on

_RTX_DEFAULT_TARGETS = "sm_80 sm_86 sm_89 sm_120"  # what TensorRT-RTX builds for when it is told nothing


class Gpu:
    """The first CUDA device's primary context, which TensorRT and PyTorch use too."""

    def __init__(self) -> None:
        try:
            self.cuda: Any = importlib.import_module("pycuda.driver")
        except ImportError as error:
            raise BackendError(
                f"pycuda cannot be imported ({error}). It needs an NVIDIA driver, and: {install_line('tensorrt')}"
            ) from error
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            self.capability = "sm_{}{}".format(*device.compute_capability())
            self.name = f"{device.name()} ({self.capability})"
            self._context = device.retain_primary_context()
        except self.cuda.Error as error:
            raise BackendError(f"CUDA found no usable GPU ({error}). Check that nvidia-smi works.") from error

    @contextmanager
    def current(self) -> Iterator[None]:
        """A context belongs to one thread at a time, so it is pushed around every use."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self._context.pop()
        except self.cuda.Error as error:
            raise BackendError(f"CUDA failed: {error}") from error


class TensorRt:
    """Whichever of the two products is installed. `trt` is its module."""

    def __init__(self) -> None:
        name = next((name for name in ("tensorrt", "tensorrt_rtx") if importlib.util.find_spec(name)), None)
        if not name:
            raise BackendError("TensorRT is not installed. It comes with JetPack; elsewhere run: pip install tensorrt")
        try:
            self.trt: Any = importlib.import_module(name)
        except (ImportError, OSError) as error:
            raise BackendError(f"{name} cannot be imported ({error}). Reinstall it for your CUDA version.") from error
        self.rtx = name == "tensorrt_rtx"  # it builds without a GPU, and compiles its kernels when they first run
        self.version = f"{name} {self.trt.__version__}"
        if not self.rtx and tuple(map(int, self.trt.__version__.split(".")[:2])) < (8, 6):
            raise BackendError(f"{self.version} is too old: 8.6 or later is needed")
        self.strongly_typed = hasattr(self.trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED")  # all but 8.6
        self.logger = _logger(self.trt)

    def take_errors(self) -> str:
        """What TensorRT has logged as errors since the last call."""
        errors = "; ".join(self.logger.errors)
        self.logger.errors = []
        return errors or "it gave no reason"

    def target(self, gpu: Gpu | None) -> str:
        """The GPUs on which an engine runs that is built now."""
        if gpu is None:
            return _RTX_DEFAULT_TARGETS
        return gpu.capability if self.rtx else gpu.name

    def set_target(self, config: Any, target: str) -> None:
        """Build for the GPU at hand. Only TensorRT-RTX has to be told."""
        if self.rtx and target != _RTX_DEFAULT_TARGETS:
            config.num_compute_capabilities = 1
            if not config.set_compute_capability(self.trt.ComputeCapability.CURRENT, 0):
                raise BackendError(f"{self.version} does not support this GPU ({target}): {self.take_errors()}")

    def runtime_config(self, engine: Any, kernels: bytes) -> tuple[Any, Any]:
        """For TensorRT-RTX: a configuration for `engine`'s contexts, and its runtime cache, filled from `kernels`."""
        config = engine.create_runtime_config()
        # Compile for a shape when it first runs, which is in the self-check, and not later beside the scans.
        config.dynamic_shapes_kernel_specialization_strategy = self.trt.DynamicShapesKernelSpecializationStrategy.EAGER
        cache = config.create_runtime_cache()
        if kernels:
            cache.deserialize(kernels)  # it stays empty if they are damaged, or of another GPU or driver
        config.set_runtime_cache(cache)
        return config, cache

    def create_network(self, builder: Any) -> Any:
        flags = self.trt.NetworkDefinitionCreationFlag
        return builder.create_network(1 << int(flags.STRONGLY_TYPED if self.strongly_typed else flags.EXPLICIT_BATCH))

    def set_precision(self, config: Any, network: Any, half: bool) -> None:
        """Make the builder keep to the graph's own types."""
        trt = self.trt
        config.clear_flag(trt.BuilderFlag.TF32)  # its 10 bits cannot tell neighbours apart from squared distances
        if half and not self.strongly_typed:
            config.set_flag(trt.BuilderFlag.FP16)
            config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
            for layer in map(network.get_layer, range(network.num_layers)):
                if layer.num_outputs == 1 and layer.get_output(0).dtype == trt.float32:
                    layer.precision = trt.float32
                    layer.set_output_type(0, trt.float32)

    def watch(self, config: Any, progress: Progress) -> Any:
        """Report a build's phases, which 8.6 cannot. Keep the result until the build has ended."""
        if not hasattr(self.trt, "IProgressMonitor"):
            return None
        base = self.trt.IProgressMonitor

        class Monitor(base):  # type: ignore[misc, valid-type]
            def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
                progress(phase_name)

            def step_complete(self, phase_name: str, step: int) -> bool:
                return progress(phase_name)

            def phase_finish(self, phase_name: str) -> None:
                pass

        monitor = Monitor()
        config.progress_monitor = monitor
        return monitor


@cache
def _logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self.errors = [*self.errors[-4:], message]

    return Logger()
