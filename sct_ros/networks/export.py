"""Weights and ONNX graphs, to and from the networks."""

import copy
import io
import json
import re
import warnings

import onnx
import safetensors.torch
import torch
from torch import Tensor, nn

from sct_ros.bundle.archive import FP16_NODES, Bundle, Tensors
from sct_ros.errors import FileError
from sct_ros.networks.migration import upgrade_weights
from sct_ros.networks.model import build
from sct_ros.networks.precision import allows_fp16

OPSET = 17

_KEPT_WHOLE = ("running_var", "num_batches_tracked")  # these statistics may pass what float16 holds


def save_weights(model: nn.Module) -> bytes:
    """Safetensors in float16, which halves a bundle.

    Export from `load_weights` of these, so that a bundle's graphs and weights agree.
    """
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    halved = {name: tensor if name.endswith(_KEPT_WHOLE) else tensor.half() for name, tensor in state.items()}
    return safetensors.torch.save(halved)


def load_weights(weights: bytes) -> dict[str, Tensor]:
    """A float32 state dict from a bundle's weights."""
    return upgrade_weights({name: tensor.float() for name, tensor in safetensors.torch.load(weights).items()})


def from_bundle(bundle: Bundle) -> nn.ModuleDict:
    """The bundle's networks, ready for inference."""
    model = build(bundle.manifest.architecture)
    try:
        model.load_state_dict(load_weights(bundle.weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise FileError(f"the weights of {bundle.manifest.name} do not fit its architecture: {error}") from error
    return model.eval()


def to_onnx(network: nn.Module, inputs: Tensors) -> bytes:
    """A graph whose batch and point axes are dynamic, traced on the example `inputs`.

    Its metadata lists the nodes of the layers that `allow_fp16` has marked.
    """
    model = _trace(_with_fp16_scopes(network).eval(), inputs)
    used = {value.name for value in model.graph.input}
    for name, example in inputs.items():
        if name not in used:  # the exporter drops it, but back ends bind every input
            shape = ["batch", *example.shape[1:]]
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    marked = [node.name for node in model.graph.node if _Fp16Scope.holds(node)]
    onnx.helper.set_model_props(model, {FP16_NODES: json.dumps(marked)})
    onnx.checker.check_model(model)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", OPSET)]
    return bytes(model.SerializeToString())


def _trace(network: nn.Module, inputs: Tensors) -> onnx.ModelProto:
    example = tuple(torch.tensor(array[:3]) for array in inputs.values())
    graph = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but it alone writes opset 17 directly
        outputs = network(*example)
        axes = {name: {0: "batch"} for name in [*inputs, *outputs]}
        per_point = [name for name, value in outputs.items() if value.ndim == 3 and name != "rotation"]
        for name in ("points", *per_point):
            axes[name][1] = "count"
        torch.onnx.export(
            network,
            example,
            graph,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(graph.getvalue())


class _Fp16Scope(nn.Module):
    """Wraps a marked layer. The exporter names nodes by the modules that they lie in, so this shows in their names."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.fp16 = layer

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.fp16(*inputs)

    @staticmethod
    def holds(node: onnx.NodeProto) -> bool:
        """Whether a node may run in float16. The scope of a layer's later calls is numbered."""
        return bool(re.search(r"/fp16(_\d+)?/", node.name)) and node.op_type != "LayerNormalization"


def _with_fp16_scopes(network: nn.Module) -> nn.Module:
    """A copy in which every marked layer is wrapped."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if allows_fp16(child):
                setattr(parent, name, _Fp16Scope(child))
    return network
