"""LayerNormalization, written out as arithmetic.

Up to 10.5, TensorRT's ONNX parser sets a compute precision on each such layer, which a strongly typed network forbids.
JetPack 6 has 10.3. Every version gets the same rewritten graph, so that a build on one says more about the others.
"""

from typing import Any

import numpy as np

from sct_ros.errors import needs


def expand_layer_norms(graph: bytes) -> bytes:
    """The same ONNX model without that operator. Normalisations are float32 in every graph, also after `to_half`."""
    with needs("tensorrt"):
        import onnx
    model = onnx.load_from_string(graph)
    nodes = []
    for node in model.graph.node:
        nodes += _arithmetic(onnx, node) if node.op_type == "LayerNormalization" else [node]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _arithmetic(onnx: Any, norm: Any) -> list[Any]:
    """The nodes of (x - mean) / sqrt(variance + epsilon) * scale + bias, in opset 17."""
    attributes = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in norm.attribute}
    axes = list(range(attributes.get("axis", -1), 0))  # PyTorch counts the first normalised axis from the end
    nodes: list[Any] = []

    def add(operator: str, *inputs: str, **options: Any) -> str:
        output = f"{norm.output[0]}/{len(nodes)}_{operator}"
        nodes.append(onnx.helper.make_node(operator, inputs, [output], name=output, **options))
        return output

    x, scale, *bias = norm.input
    epsilon = add("Constant", value=onnx.numpy_helper.from_array(np.array(attributes.get("epsilon", 1e-5), np.float32)))
    centred = add("Sub", x, add("ReduceMean", x, axes=axes))
    variance = add("ReduceMean", add("Mul", centred, centred), axes=axes)
    deviation = add("Sqrt", add("Add", variance, epsilon))
    scaled = add("Mul", add("Div", centred, deviation), scale)
    if bias:
        add("Add", scaled, *bias)
    nodes[-1].output[0] = norm.output[0]
    return nodes
