"""What robots use now: boosted trees with L-shape fitting, and a two-stage PointNet box estimator."""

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
        return [shape_features(points, *fit[1:]) for points, fit in zip(clusters, fits, strict=True)], np.array(fits)[
            :, 0
        ]

    def __call__(self, clusters):
        features, yaws = self._describe(clusters)
        chances = self._trees.predict_proba(features)
        return self._trees.classes_[chances.argmax(1)], chances.max(1), about_z(yaws)


def two_stage_pointnet():
    """The shape of the network in Autoware's cluster shape estimator, on 512 points for each cluster.

    It has random weights and no pre-processing, so it serves for timing alone.
    """
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def layers(x, *widths):
        for a, b in zip(widths, widths[1:], strict=False):
            weights.append(numpy_helper.from_array(rng.normal(0, a**-0.5, (a, b)).astype("f4"), f"w{len(weights)}"))
            x = add("Relu", add("MatMul", x, weights[-1].name))
        return x

    def pointnet(x, shared, head):
        return layers(add("ReduceMax", layers(x, 3, *shared), axes=[1]), shared[-1], *head)

    centred = add("Sub", "points", pointnet("points", (128, 128, 256), (256, 128, 3)))
    out = pointnet(centred, (128, 128, 256, 512), (512, 256, 59))
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("points", out)]
    graph = helper.make_graph(nodes, "peer", ends[:1], ends[1:], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    batch = rng.normal(size=(32, 512, 3)).astype("f4")
    return lambda clusters: [
        session.run(None, {"points": batch[: len(clusters) - at]}) for at in range(0, len(clusters), 32)
    ]
