"""Weights and ONNX graphs, to and from the networks."""

import io
import warnings

import onnx
import safetensors.torch
import torch
from torch import nn

from sct_ros.bundle.archive import Bundle, Tensors
from sct_ros.errors import FileError
from sct_ros.networks.model import build

OPSET = 17


def save_weights(model: nn.Module) -> bytes:
    """In float16, which halves a bundle. Export from `load_weights` of these, so that graphs and weights agree."""
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    statistics = ("running_var", "num_batches_tracked")  # these may pass what float16 holds
    return safetensors.torch.save({name: t if name.endswith(statistics) else t.half() for name, t in state.items()})


def load_weights(weights: bytes) -> dict[str, torch.Tensor]:
    return {name: tensor.float() for name, tensor in safetensors.torch.load(weights).items()}


def from_bundle(bundle: Bundle) -> nn.ModuleDict:
    model = build(bundle.manifest.architecture)
    try:
        model.load_state_dict(load_weights(bundle.weights))
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise FileError(f"the weights of {bundle.manifest.name} do not fit its architecture: {error}") from error
    return model.eval()


def to_onnx(network: nn.Module, inputs: Tensors) -> bytes:
    """A graph whose batch and point axes are dynamic."""
    example = tuple(torch.tensor(array[:3]) for array in inputs.values())
    graph = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracing exporter is deprecated, but it alone writes opset 17 directly
        outputs = network.eval()(*example)
        axes = {name: {0: "batch"} for name in [*inputs, *outputs]}
        for name in ("points", *(name for name, value in outputs.items() if value.ndim == 3 and name != "rotation")):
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
    model = onnx.load_from_string(graph.getvalue())
    for name in [name for name in inputs if name not in {value.name for value in model.graph.input}]:
        shape = ["batch", *inputs[name].shape[1:]]  # the exporter drops what is unused, but back ends bind them all
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    onnx.checker.check_model(model)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", OPSET)]
    return bytes(model.SerializeToString())
