"""FP16, written into the graph, since TensorRT 11 and TensorRT-RTX take their types from there."""

import json
import re
from typing import Any

from sct_ros.bundle.archive import FP16_NODES
from sct_ros.errors import needs

# The graphs in bundles of formats 1 and 2 have no list of their FP16 nodes, and show them by these names.
_UNLISTED_FP16_NODE = re.compile(r"/(encoder|trunk|field|dense\d+)/(?!norm/)")


def to_half(graph: bytes) -> bytes:
    """A serialised ONNX graph in which the layers that `networks.precision.allow_fp16` marked are float16.

    Those are the wide layers. Inputs, outputs, rotations and normalisations stay float32.
    """
    with needs("tensorrt"):
        import onnx
        from onnxruntime.transformers import float16, onnx_model
    model = onnx.load_from_string(graph)
    halved = fp16_nodes(model)
    if not halved:
        return graph
    kept = [node.name for node in model.graph.node if node.name not in halved]
    model = float16.convert_float_to_float16(model, keep_io_types=True, node_block_list=kept)
    _drop_round_trips(model.graph, onnx.TensorProto)
    tidy = onnx_model.OnnxModel(model)
    tidy.prune_graph(allow_remove_graph_inputs=False)
    tidy.topological_sort()
    return bytes(tidy.model.SerializeToString())


def fp16_nodes(model: Any) -> set[str]:
    """The names of the nodes of an `onnx.ModelProto` that may run in float16."""
    for entry in model.metadata_props:
        if entry.key == FP16_NODES:
            return set(json.loads(entry.value))
    return {node.name for node in model.graph.node if _UNLISTED_FP16_NODE.search(node.name)}


def _drop_round_trips(graph: Any, types: Any) -> None:
    """The converter passes each value through float16 even between two float32 nodes, where it would overflow."""

    def casts(to: int) -> list[Any]:
        return [node for node in graph.node if node.op_type == "Cast" and node.attribute[0].i == to]

    sources = {node.output[0]: node.input[0] for node in casts(types.FLOAT16)}
    for node in casts(types.FLOAT):
        node.input[0] = sources.get(node.input[0], node.input[0])
