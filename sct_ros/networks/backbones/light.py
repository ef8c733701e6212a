"""Our backbone for sparse LiDAR clusters: a small PointNet on the points' descriptors."""

import torch
from torch import Tensor

from sct_ros.bundle.manifest import Architecture
from sct_ros.geometry.cat import FEATURES
from sct_ros.networks.backbones.base import AlignedSample, Backbone, Dimensions, Encoded, class_heads
from sct_ros.networks.descriptors import DESCRIPTOR_CHANNELS, RotateDescriptors
from sct_ros.networks.layers import LightPointNet
from sct_ros.networks.pose import Pose


class Light(Backbone):
    """Beside the points, it reads the cluster's features and bounds, and the aligner's hidden state."""

    def __init__(self, architecture: Architecture, dimensions: Dimensions) -> None:
        super().__init__()
        width = architecture.width
        widths = (width, 3 * width // 2, 3 * width)
        hidden = 4 * width
        self.network = LightPointNet(
            inputs=DESCRIPTOR_CHANNELS + dimensions.channels - 3,
            widths=widths,
            hidden=hidden,
            heads={"spread": 3} | class_heads(architecture, dimensions) | {"center": 3, "size": 3},
            context=dimensions.context + 2 * dimensions.channels,
            viewpoint=architecture.viewpoint,
        )
        if architecture.parts:
            self.rotate_descriptors = RotateDescriptors()
            self.part_encoder = LightPointNet(
                DESCRIPTOR_CHANNELS, widths, 3 * width, {"code": 2 * width}, context=hidden + 3
            )

    def forward(self, aligned: AlignedSample) -> Encoded:
        encoding = self.network(aligned.descriptors(), aligned.features(), *aligned.context, *aligned.bounds())
        return Encoded(encoding.state, outputs=encoding.outputs)

    def segment(self, aligned: AlignedSample, encoded: Encoded, pose: Pose | None) -> dict[str, Tensor]:
        """A code for the cluster as it lies in its box. With it, the parts graph labels every point, not a sample."""
        sample = aligned.sample
        if pose is None:
            descriptors = sample.descriptors
            center = torch.zeros_like(sample.points[:, 0])
        else:
            descriptors = self.rotate_descriptors(sample.descriptors, pose.rotation)
            center = (pose.center.detach()[:, None] @ pose.rotation)[:, 0]
        return self.part_encoder(descriptors, sample.features[:, :FEATURES], encoded.state, center).outputs
