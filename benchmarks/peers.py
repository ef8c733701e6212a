"""What robots use now: boosted trees with L-shape fitting, a two-stage PointNet box estimator, and PointPillars."""

from itertools import pairwise

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import HistGradientBoostingClassifier

from sct_ros.datasets.objects import ObjectSet
from sct_ros.geometry.rotations import about_z


def l_shape(points):
    """Yaw, length and width by the closeness criterion of Zhang et al., IV 2017."""
    angles = np.radians(np.arange(90))
    flat = points[:, :2] - points[:, :2].mean(0)
    sides = np.stack([flat @ [np.cos(angles), np.sin(angles)], flat @ [-np.sin(angles), np.cos(angles)]])
    gap = np.minimum(sides.max(1, keepdims=True) - sides, sides - sides.min(1, keepdims=True)).min(0)
    best = np.where(gap > 0.4, 0, np.maximum(gap, 0.1) ** -2).sum(0).argmax()
    first, second = np.ptp(sides[:, :, best], axis=1)
    return angles[best] + np.pi / 2 * (second > first), max(first, second), min(first, second)


def shape_features(points, length, width):
    spread, axes = np.linalg.eigh(np.cov(points.T))
    z = points[:, 2] - points[:, 2].min()
    height, distance = z.max() + 1e-3, np.linalg.norm(points.mean(0))
    features = [len(points), distance, len(points) * distance**2, length, width, height]
    features += [*np.sqrt(np.abs(spread)), *np.abs(axes[2]), z.mean() / height, z.std() / height]
    for level in range(6):
        layer = points[(z / height * 6).astype(int) == level, :2]
        sides = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(layer.T)))) if len(layer) > 2 else [0, 0]
        features += [len(layer) / len(points), *sides]
    return features


class Trees:
    """Needs upright clusters in the sensor's frame. Returns labels, scores and rotations."""

    def __init__(self, paths):
        sets = [ObjectSet.load(path) for path in paths]
        features = self._describe([points.astype("f4") for objects in sets for points in objects.clusters.split()])[0]
        self._trees = HistGradientBoostingClassifier(class_weight="balanced", random_state=0)
        self._trees.fit(features, np.concatenate([objects.label for objects in sets]))

    def _describe(self, clusters):
        fits = [l_shape(points) for points in clusters]
        features = [shape_features(points, *fit[1:]) for points, fit in zip(clusters, fits, strict=True)]
        return features, np.array(fits)[:, 0]

    def __call__(self, clusters):
        features, yaws = self._describe(clusters)
        chances = self._trees.predict_proba(features)
        return self._trees.classes_[chances.argmax(1)], chances.max(1), about_z(yaws)


class RandomNetwork:
    """An ONNX graph with random weights, which serves for timing alone."""

    def __init__(self):
        self._rng = np.random.default_rng(0)
        self._nodes = []
        self._weights = []

    def add(self, operator, *inputs, **attributes):
        """Gives the name of the new node's output."""
        self._nodes.append(helper.make_node(operator, inputs, [f"t{len(self._nodes)}"], **attributes))
        return self._nodes[-1].output[0]

    def weight(self, *shape, inputs):
        values = self._rng.normal(0, inputs**-0.5, shape).astype("f4")
        self._weights.append(numpy_helper.from_array(values, f"w{len(self._weights)}"))
        return self._weights[-1].name

    def dense(self, x, *widths):
        for inputs, outputs in pairwise(widths):
            x = self.add("Relu", self.add("MatMul", x, self.weight(inputs, outputs, inputs=inputs)))
        return x

    def session(self, shapes, outputs):
        """On every core. `shapes` are those of the inputs, by name."""
        given = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
        taken = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "peer", given, taken, self._weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(model.SerializeToString(), options)


def two_stage_pointnet():
    """The shape of the network in Autoware's cluster shape estimator, on 512 points for each of a list of clusters."""
    network = RandomNetwork()

    def pointnet(x, shared, head):
        pooled = network.add("ReduceMax", network.dense(x, 3, *shared), axes=[1])
        return network.dense(pooled, shared[-1], *head)

    centred = network.add("Sub", "points", pointnet("points", (128, 128, 256), (256, 128, 3)))
    session = network.session({"points": None}, [pointnet(centred, (128, 128, 256, 512), (512, 256, 59))])
    batch = np.random.default_rng(0).normal(size=(32, 512, 3)).astype("f4")
    return lambda clusters: [
        session.run(None, {"points": batch[: len(clusters) - at]}) for at in range(0, len(clusters), 32)
    ]


def point_pillars():
    """The shape of PointPillars (Lang et al., CVPR 2019) in OpenPCDet's settings for KITTI, on a raw scan.

    It sees only the 69 by 79 m ahead. Its pillar encoder runs on as many pillars as the scan fills. Gathering the
    points, scattering the pillars, decoding boxes and suppressing doubles are left out.
    """
    network = RandomNetwork()
    outputs = [network.add("ReduceMax", network.dense("pillars", 10, 64), axes=[1])]
    x = "image"
    channels = 64
    upsampled = []
    for width, layers, scale in ((64, 4, 1), (128, 6, 2), (256, 6, 4)):
        for stride in [2] + [1] * (layers - 1):
            weight = network.weight(width, channels, 3, 3, inputs=9 * channels / 2)
            x = network.add("Relu", network.add("Conv", x, weight, strides=[stride] * 2, pads=[1] * 4))
            channels = width
        weight = network.weight(width, 128, scale, scale, inputs=width)
        upsampled.append(network.add("Relu", network.add("ConvTranspose", x, weight, strides=[scale] * 2)))
    anchors = 6  # each with 3 classes, 7 numbers of a box and 2 directions
    heads = network.weight(anchors * (3 + 7 + 2), 384, 1, 1, inputs=384)
    outputs.append(network.add("Conv", network.add("Concat", *upsampled, axis=1), heads))

    rng = np.random.default_rng(0)
    image = rng.random((1, 64, 496, 432), "f4")
    pillars = rng.random((40_000, 32, 10), "f4")
    session = network.session({"pillars": ["count", 32, 10], "image": image.shape}, outputs)

    def run(points):
        cells = ((points[:, :2] + (0, 39.68)) // 0.16).astype(int)
        filled = np.unique(cells[((cells >= 0) & (cells < (432, 496))).all(1)] @ (496, 1))
        return session.run(None, {"pillars": pillars[: len(filled)], "image": image})

    return run
