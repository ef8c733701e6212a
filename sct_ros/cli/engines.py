"""`sct build-engine`."""

import logging
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from sct_ros.bundle.archive import SUFFIX, Bundle
from sct_ros.errors import BackendError, needs
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.serving import Engines

_log = logging.getLogger("sct_ros")
_CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt")


def build(arguments: Namespace) -> None:
    library = TensorRt()
    gpu = _find_gpu(library)
    from_checkpoint = Path(arguments.model).suffix in _CHECKPOINT_SUFFIXES
    bundle = _package(Path(arguments.model)) if from_checkpoint else Bundle.load(arguments.model)
    engines = Engines(bundle, library, gpu, arguments.precision, arguments.out)
    with tqdm(bar_format="{elapsed} {desc}", disable=None, leave=False) as line:
        engines.build(everything=True, report=line.set_description_str)
    if gpu:
        with closing(engines.open(may_build=True)) as backend:  # it builds FP32 engines if FP16 ones fail
            print(f"checked: {backend.note}")
    paths = engines.paths()
    if from_checkpoint:  # the node needs the labels and the reference outputs too
        bundle_path = paths[0].with_name(f"{bundle.manifest.name}-checkpoint{SUFFIX}")
        bundle.save(bundle_path)
        paths.append(bundle_path)
    for path in paths:
        print(f"wrote {path}")


def _find_gpu(library: TensorRt) -> Gpu | None:
    """TensorRT-RTX can build without one."""
    try:
        return Gpu()
    except BackendError as error:
        if not library.rtx:
            raise
        _log.warning("building for %s, to be checked when they first serve: %s", library.target(None), error)
        return None


def _package(checkpoint: Path) -> Bundle:
    with needs("train"):
        from sct_ros.training.package import package_checkpoint
    return package_checkpoint(checkpoint)
