"""The message types that are taken as input. To add one, write its decoder and list it in `INPUTS`."""

from collections.abc import Callable
from typing import NamedTuple

from sct_ros.io import wire
from sct_ros.io.autoware_clusters import decode_clusters
from sct_ros.io.cloud import Cloud, decode_cloud


class Input(NamedTuple):
    name: str  # the value of the node's parameter input_type
    topic: str  # on which the node listens for it
    message_type: str
    decode: Callable[[bytes], Cloud]  # from the serialised message; raises `CloudError`


# The node subscribes to the one that it is told to, and the commands look for each in a bag.
INPUTS = (
    Input("cloud", "clusters", wire.CLOUD, decode_cloud),
    Input("autoware", "clusters", wire.FEATURE_OBJECTS, decode_clusters),
)
