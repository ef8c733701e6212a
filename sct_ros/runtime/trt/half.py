"""FP16, written into the graph, since TensorRT 11 and TensorRT-RTX take their types from there."""

import re
from typing import Any

from sct_ros.errors import needs

_HALF = re.compile(r"/(encoder|trunk|field|dense\d+)/(?!norm/)")  # see `sct_ros.networks.layers`


def to_half(graph: bytes) -> bytes:
    """The wide layers become float16. Inputs, outputs, rotations and normalisations stay float32."""
    with needs("tensorrt"):
        import onnx
        from onnxruntime.transformers import float16, onnx_model
    model = onnx.load_from_string(graph)
    if not any(_HALF.search(node.name) for node in model.graph.node):
        return graph
    kept = [node.name for node in model.graph.node if not _HALF.search(node.name)]
    model = float16.convert_float_to_float16(model, keep_io_types=True, node_block_list=kept)
    _drop_round_trips(model.graph, onnx.TensorProto)
    tidy = onnx_model.OnnxModel(model)
    tidy.prune_graph(allow_remove_graph_inputs=False)
    tidy.topological_sort()
    return bytes(tidy.model.SerializeToString())


def _drop_round_trips(graph: Any, types: Any) -> None:
    """The converter passes each value through float16 even between two float32 nodes, where it would overflow."""

    def casts(to: int) -> list[Any]:
        return [node for node in graph.node if node.op_type == "Cast" and node.attribute[0].i == to]

    sources = {node.output[0]: node.input[0] for node in casts(types.FLOAT16)}
    for node in casts(types.FLOAT):
        node.input[0] = sources.get(node.input[0], node.input[0])
