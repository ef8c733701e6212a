"""From a bundle's graphs to engines."""

from pathlib import Path
from typing import Any

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import MAIN
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import gpu_rows
from sct_ros.runtime.selfcheck import sample_sizes
from sct_ros.runtime.trt import store
from sct_ros.runtime.trt.api import Gpu, Progress, TensorRt
from sct_ros.runtime.trt.half import to_half
from sct_ros.runtime.trt.layernorm import expand_layer_norms


def default_precision(library: TensorRt) -> str:
    """TensorRT 8.6 may move any layer to FP16 once it is allowed at all."""
    return "fp16" if library.strongly_typed else "fp32"


def engine_name(bundle: Bundle, graph: str, precision: str) -> str:
    return f"{bundle.manifest.name}-{graph}-{precision}.engine"


def record_for(bundle: Bundle, graph: str, library: TensorRt, gpu: Gpu | None, precision: str) -> store.Record:
    """What an engine must have been built from and for, to serve here."""
    profiles = tuple(_profile(bundle, graph, size) for size in sample_sizes(bundle, graph))
    return store.Record(store.sha256(bundle.graphs[graph]), library.version, library.target(gpu), precision, profiles)


def _profile(bundle: Bundle, graph: str, sample_size: int) -> store.Profile:
    """Only the number of rows varies within a profile."""
    fewest, some, most = gpu_rows(sample_size)
    usual = some if graph == MAIN else most  # the screen settles most of a scan's clusters
    profile = {}
    for name, samples in bundle.samples(graph, "in").items():
        row = (sample_size, *samples.shape[2:]) if name == "points" else samples.shape[1:]
        profile[name] = ((fewest, *row), (usual, *row), (most, *row))
    return profile


def build_engine(library: TensorRt, graph: bytes, record: store.Record, path: Path, progress: Progress) -> None:
    """Build the engine that `record` describes from an ONNX model, and save both."""
    half = record.precision == "fp16"
    builder = _create_builder(library)
    network = library.create_network(builder)
    parser = library.trt.OnnxParser(network, library.logger)  # it owns the weights, so it must outlive the build
    if not parser.parse(expand_layer_norms(to_half(graph) if half else graph)):
        reasons = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"{library.version} refuses the graph of {path.name}: {reasons}")

    config = builder.create_builder_config()
    for shapes_by_input in record.profiles:
        profile = builder.create_optimization_profile()
        for name, shapes in shapes_by_input.items():
            profile.set_shape(name, *shapes)
        config.add_optimization_profile(profile)
    library.set_precision(config, network, half)
    library.set_target(config, record.gpu)
    timings_path = path.with_name(f"timings-{store.sha256(f'{record.tensorrt} {record.gpu}'.encode())[:8]}.cache")
    timings = None if library.rtx else _attach_timing_cache(config, timings_path)  # TensorRT-RTX times no kernels

    monitor = library.watch(config, progress)
    engine = builder.build_serialized_network(network, config)
    del monitor
    if engine is None:
        raise BackendError(f"{library.version} could not build {path.name}: {library.take_errors()}")
    store.save(path, bytes(engine), record)
    if timings is not None:
        store.write(timings_path, bytes(config.get_timing_cache().serialize()))


def _create_builder(library: TensorRt) -> Any:
    library.take_errors()  # those of earlier calls would mislead
    try:
        return library.trt.Builder(library.logger)
    except (TypeError, RuntimeError) as error:  # the bindings raise TypeError when there is no GPU
        raise BackendError(
            f"{library.version} cannot start: {library.take_errors()}. Check that nvidia-smi works."
        ) from error


def _attach_timing_cache(config: Any, path: Path) -> Any:
    """The kernel timings of earlier builds; or an empty cache, if TensorRT does not accept them."""
    cache = config.create_timing_cache(store.read_cache(path))
    if not cache or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    return cache
