"""From a bundle's graphs to engines."""

from pathlib import Path

from sct_ros.bundle.archive import Bundle
from sct_ros.bundle.manifest import MAIN, SCREEN
from sct_ros.errors import BackendError
from sct_ros.runtime.backend import most_gpu_rows
from sct_ros.runtime.trt import store
from sct_ros.runtime.trt.api import Progress, TensorRt
from sct_ros.runtime.trt.half import to_half
from sct_ros.storage import atomic

_USUAL_ROWS = {SCREEN: 190, MAIN: 48}


def default_precision(library: TensorRt) -> str:
    """TensorRT 8.6 may move any layer to FP16 once it is allowed at all."""
    return "fp16" if library.strongly_typed else "fp32"


def engine_name(bundle: Bundle, graph: str, precision: str) -> str:
    return f"{bundle.manifest.name}-{graph}-{precision}.engine"


def record_for(bundle: Bundle, graph: str, library: TensorRt, gpu: str, precision: str) -> store.Record:
    sizes = bundle.manifest.architecture.sizes
    most, profile = most_gpu_rows(sizes[-1]), {}
    for name, sample in bundle.samples(graph, "in").items():
        largest = sample.shape[1:]
        least = (sizes[0], 3) if (graph, name) == (MAIN, "points") else largest
        profile[name] = ((1, *least), (min(most, _USUAL_ROWS.get(graph, 128)), *largest), (most, *largest))
    return store.Record(
        store.sha256(bundle.graphs[graph]), library.version, "any" if library.portable else gpu, precision, profile
    )


def build_engine(library: TensorRt, graph: bytes, record: store.Record, path: Path, progress: Progress) -> None:
    trt, half = library.trt, record.precision == "fp16"
    library.complaint()
    try:
        builder = trt.Builder(library.logger)
    except (TypeError, RuntimeError) as error:  # the bindings raise TypeError when there is no GPU
        raise BackendError(
            f"{library.version} cannot start: {library.complaint()}. Check that nvidia-smi works."
        ) from error
    network = library.create_network(builder)
    parser = trt.OnnxParser(network, library.logger)
    if not parser.parse(to_half(graph) if half else graph):
        reasons = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
        raise BackendError(f"{library.version} refuses the graph of {path.name}: {reasons}")

    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for name, shapes in record.profile.items():
        profile.set_shape(name, *shapes)
    config.add_optimization_profile(profile)
    library.set_precision(config, network, half)
    # TensorRT-RTX times no kernels while it builds.
    timings = path.with_name(f"timings-{store.sha256(f'{record.tensorrt} {record.gpu}'.encode())[:8]}.cache")
    if not library.portable:
        cache = config.create_timing_cache(timings.read_bytes() if timings.exists() else b"")
        if not cache or not config.set_timing_cache(cache, False):
            cache = config.create_timing_cache(b"")
            config.set_timing_cache(cache, False)

    monitor = library.watch(config, progress)
    engine = builder.build_serialized_network(network, config)
    del monitor
    if engine is None:
        raise BackendError(f"{library.version} could not build {path.name}: {library.complaint()}")
    store.save(path, bytes(engine), record)
    if not library.portable:
        with atomic(timings) as scratch:
            scratch.write_bytes(bytes(config.get_timing_cache().serialize()))
