"""DGCNN and the SCT pipeline as their authors wrote them, against ours: python benchmarks/published.py

The weights are random, which changes no timing. Every network gets one shape of 1,024 points at a time.
"""

import copy
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from sct_ros import Recognizer
from sct_ros.bundle.manifest import Architecture, Calibration, Manifest
from sct_ros.evaluation.timing import milliseconds
from sct_ros.geometry.clusters import Clusters
from sct_ros.networks.dense import LEAKY, EdgeConv
from sct_ros.networks.export import to_onnx
from sct_ros.networks.model import build
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.torch_backend import TorchBackend


def on_every_edge(layer, points):
    """The published EdgeConv: it gathers [neighbour - point, point], and then convolves."""
    squared = points.square().sum(2, keepdim=True)
    index = (2 * points @ points.transpose(1, 2) - squared - squared.transpose(1, 2)).topk(layer.neighbours)[1]
    index = index + torch.arange(points.shape[0])[:, None, None] * points.shape[1]
    neighbours = points.flatten(0, 1)[index]
    own = points[:, :, None].expand_as(neighbours)
    edges = torch.cat([neighbours - own, own], 3).permute(0, 3, 1, 2)
    edges = functional.conv2d(edges, layer.first.linear.weight[..., None, None])
    norm = layer.first.norm
    edges = functional.batch_norm(edges, norm.running_mean, norm.running_var, norm.weight, norm.bias)
    return functional.leaky_relu(edges, LEAKY).amax(3).transpose(1, 2)


def dgcnn(canonicalizer):
    """The manifest, our model, and the same weights in the published form."""
    torch.manual_seed(0)
    chosen = {"canonicalizer": canonicalizer, "backbone": "dgcnn", "sizes": (1024,), "unit_sphere": True}
    architecture = Architecture(tuple(map(str, range(40))), screen=False, **chosen)
    ours = build(architecture).eval()
    plain = copy.deepcopy(ours)
    for layer in plain.modules():
        if isinstance(layer, EdgeConv):
            layer.forward = partial(on_every_edge, layer)
    return Manifest(0, "dgcnn", "", architecture, Calibration()), ours, plain


def sct_pipeline():
    """CAT, FA and DGCNN on 1,024 points for each cluster, in PyTorch."""
    manifest, _, plain = dgcnn("cat-fa-paper")
    return Recognizer(manifest, TorchBackend(plain, "cpu"))


def main():
    shapes = list(np.random.default_rng(0).normal(size=(30, 1024, 3)))
    manifest, ours, plain = dgcnn("none")
    inputs = manifest.architecture.canonicalize(Clusters.pack(shapes)).inputs(np.arange(len(shapes)), 1024)
    exports = [OnnxBackend({"main": to_onnx(model["main"], inputs)}) for model in (plain, ours)]
    wanted, found = (export.run("main", inputs)["logits"] for export in exports)
    print(f"The two exports' logits differ by {np.abs(wanted - found).max() / np.abs(wanted).max():.1e} of the largest")
    runners = {
        "DGCNN as published, PyTorch": Recognizer(manifest, TorchBackend(plain, "cpu")),
        "DGCNN, plain ONNX export": Recognizer(manifest, exports[0]),
        "DGCNN, our export": Recognizer(manifest, exports[1]),
        "modelnet40": Recognizer.load("modelnet40", "onnxruntime"),
    }
    for name, run in runners.items():
        alone = np.median([milliseconds(run, [shape]) for shape in shapes])
        together = np.median([milliseconds(run, shapes) for _ in range(3)]) / len(shapes)
        print(f"{name}: {alone:.1f} ms for one shape; {together:.1f} ms each for {len(shapes)}")


if __name__ == "__main__":
    main()
