"""Autoware's clusters as input."""

import numpy as np

from sct_ros.errors import CloudError
from sct_ros.io import wire
from sct_ros.io.cloud import Cloud, read_cloud
from sct_ros.scan import check_count


def decode_clusters(raw: bytes) -> Cloud:
    """A DetectedObjectsWithFeature as one cloud, in which a cluster's id is its place in the message.

    As in Autoware's shape estimation, the points are in the frame of the outer header.
    """
    try:
        message = wire.decode(raw, wire.FEATURE_OBJECTS)
    except Exception as error:  # damaged bytes can fail anywhere in the generated parser
        raise CloudError(
            f"the message is not a readable DetectedObjectsWithFeature ({type(error).__name__})"
        ) from error
    clusters = [read_cloud(item.feature.cluster) for item in message.feature_objects]
    counts = [cluster.count for cluster in clusters]
    check_count(sum(counts))
    filled = [cluster for cluster in clusters if cluster.count]
    if not filled:
        return Cloud(message.header, 0, {})
    if not all({"x", "y", "z"} <= cluster.columns.keys() for cluster in filled):
        raise CloudError("every object's cluster needs numeric fields x, y and z")
    columns = {axis: np.concatenate([cluster.columns[axis] for cluster in filled], axis=None) for axis in "xyz"}
    columns["cluster_id"] = np.repeat(np.arange(len(clusters), dtype=np.int32), counts)
    return Cloud(message.header, sum(counts), columns, id_field="cluster_id")
