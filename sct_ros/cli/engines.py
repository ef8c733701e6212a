"""`sct build-engine`."""

import logging
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from sct_ros.bundle.archive import SUFFIX, Bundle
from sct_ros.errors import BackendError, needs
from sct_ros.runtime.trt.api import Gpu, TensorRt
from sct_ros.runtime.trt.serving import Engines

_log = logging.getLogger("sct_ros")


def build(arguments: Namespace) -> None:
    library, gpu, from_checkpoint = TensorRt(), None, Path(arguments.model).suffix in (".pt", ".pth", ".ckpt")
    try:
        gpu = Gpu()
    except BackendError as error:
        if not library.portable:
            raise
        _log.warning("the engines will be checked when they first serve, not now: %s", error)
    if from_checkpoint:
        with needs("train"):
            from sct_ros.training.package import package_checkpoint
        bundle = package_checkpoint(Path(arguments.model))
    else:
        bundle = Bundle.load(arguments.model)
    engines = Engines(bundle, library, gpu, arguments.precision, arguments.out)
    with tqdm(bar_format="{elapsed} {desc}", disable=None, leave=False) as line:
        paths = engines.build(everything=True, report=line.set_description_str)
    if gpu:
        engines.open(rebuild=False).close()
    if from_checkpoint:  # the node needs the labels and the reference outputs too
        paths.append(paths[0].with_name(f"{bundle.manifest.name}-checkpoint{SUFFIX}"))
        bundle.save(paths[-1])
    print("\n".join(f"wrote {path}" for path in paths))
