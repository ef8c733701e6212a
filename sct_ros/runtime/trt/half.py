"""FP16, written into the graph, since TensorRT 11 and TensorRT-RTX take their types from there."""

import re

from sct_ros.errors import require

_HALF = re.compile(r"/(encoder|trunk|field)/(?!norm/)")  # see `sct_ros.networks.layers`


def to_half(graph: bytes) -> bytes:
    """The wide layers become float16. Inputs, outputs, rotations and normalisations stay float32."""
    onnx = require("onnx", "tensorrt")
    converter = require("onnxruntime.transformers.float16", "tensorrt")
    model = onnx.load_from_string(graph)
    if not any(_HALF.search(node.name) for node in model.graph.node):
        return graph
    kept = [node.name for node in model.graph.node if not _HALF.search(node.name)]
    model = converter.convert_float_to_float16(model, keep_io_types=True, node_block_list=kept)
    return bytes(model.SerializeToString())
