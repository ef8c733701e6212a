"""The backbones. Any canonicalizer can feed any of them.

To add one:

1. Write a subclass of `base.PointBackbone` in a file here; `dgcnn.py` is a short example. One that needs more than
   the aligned points, as `light.py` does, subclasses `base.Backbone` instead.
2. Give it a name in `BACKBONES` below, and in `Backbone` in `bundle/manifest.py`, which lets recipes choose it.

`test/networks/test_combinations.py` then trains, exports and checks it with every canonicalizer.
"""

from collections.abc import Callable

from sct_ros.bundle.manifest import Architecture
from sct_ros.networks.backbones.base import Backbone, Dimensions
from sct_ros.networks.backbones.dgcnn import Dgcnn
from sct_ros.networks.backbones.light import Light
from sct_ros.networks.backbones.patches import Patches
from sct_ros.networks.backbones.pointnet import PointNet
from sct_ros.networks.backbones.pointnet2 import PointNet2
from sct_ros.networks.backbones.profiles import Profiles
from sct_ros.networks.backbones.spidercnn import SpiderCnn
from sct_ros.networks.backbones.views import Views

BACKBONES: dict[str, Callable[[Architecture, Dimensions], Backbone]] = {
    "light": Light,
    "patches": Patches,
    "views": Views,
    "profiles": Profiles,
    "pointnet": PointNet,
    "pointnet2": PointNet2,
    "dgcnn": Dgcnn,
    "spidercnn": SpiderCnn,
}
