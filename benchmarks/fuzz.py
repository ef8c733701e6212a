"""Feed damaged PointCloud2 messages to the reader, under a memory cap. Only CloudError may come out.

python benchmarks/fuzz.py [--minutes 10]
"""

import argparse
import resource
import sys
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.io import wire
from sct_ros.io.cloud import decode_cloud
from sct_ros.io.outputs import outputs
from sct_ros.scene.pipeline import Pipeline
from sct_ros.settings import PipelineSettings

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
import clouds

EDGES = [0, 1, 2, 3, 7, 8, 255, 256, 65535, 65536, 4_000_000, 2**31 - 1, 2**31, 2**32 - 1]


def damaged(rng):
    height, width = rng.integers(1, 5), rng.integers(1, 60)
    layouts = [*clouds.LAYOUTS.values(), (clouds.XYZ, 12)]
    xyz, ids = rng.normal(size=(height * width, 3)) * 10.0 ** rng.integers(-3, 4), rng.integers(0, 4, height * width)
    layout = layouts[rng.integers(len(layouts))]
    message = clouds.message(xyz, ids, layout, height=height, row_padding=rng.integers(3) * 4, big=rng.random() < 0.3)
    for _ in range(rng.integers(3)):
        field = message.fields[rng.integers(len(message.fields))]
        targets = [(message, name) for name in ("height", "width", "point_step", "row_step")]
        owner, name = [*targets, (field, "offset"), (field, "count")][rng.integers(6)]
        setattr(
            owner, name, int(rng.choice(EDGES) if rng.random() < 0.5 else abs(getattr(owner, name) - rng.integers(5)))
        )
    if rng.random() < 0.3:
        message.fields[rng.integers(len(message.fields))].datatype = int(rng.integers(13))
    if rng.random() < 0.2:
        message.data = rng.integers(0, 256, len(message.data) + rng.integers(2) * rng.integers(40), np.uint8)
    raw = bytearray(wire.encode(message))
    for _ in range(rng.integers(4) * (rng.random() < 0.4)):
        raw[rng.integers(min(len(raw), 250))] = rng.integers(256)
    return bytes(raw[: rng.integers(len(raw))] if rng.random() < 0.05 else raw)


def check_answer(pipeline, settings, scan):
    (frame,) = pipeline.judge([scan])
    if isinstance(frame, CloudError):
        raise frame
    for output in outputs(settings):
        if output.applies_to(frame):
            wire.decode(output.encode(frame), output.message_type)
    assert np.isfinite(frame.results.rotation).all()
    assert np.isfinite([frame.results.center, frame.results.size]).all()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    deadline = time.monotonic() + 60 * parser.parse_args().minutes
    settings = PipelineSettings(backend="onnxruntime")
    pipeline = Pipeline(settings)
    outcomes = Counter()
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    warnings.simplefilter("error")
    while time.monotonic() < deadline:
        seed = outcomes.total()
        try:
            scan = pipeline.read(decode_cloud(damaged(np.random.default_rng(seed))))
            if seed % 4 == 0:  # what the reader lets through must not trouble what follows
                check_answer(pipeline, settings, scan)
            outcomes["read"] += 1
        except CloudError:
            outcomes["refused"] += 1
        except Exception:
            print(f"failed on seed {seed}")
            raise
    print(f"{outcomes.total():,} messages: {dict(outcomes)}; no other error")


if __name__ == "__main__":
    main()
