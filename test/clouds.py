"""PointCloud2 messages in any layout, and bags of them."""

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation

from sct_ros.io import wire

CODES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
XYZ = [("x", "f4", 0), ("y", "f4", 4), ("z", "f4", 8)]
PLAIN = ([*XYZ, ("cluster_id", "u4", 12)], 16)


def _driver(step, *fields):
    return [*XYZ, *fields, ("cluster_id", "u2", step)], step + 2


LAYOUTS = {
    "velodyne": _driver(22, ("intensity", "f4", 12), ("ring", "u2", 16), ("time", "f4", 18)),
    "ouster": _driver(48, ("intensity", "f4", 16), ("t", "u4", 20), ("ring", "u2", 26), ("range", "u4", 32)),
    "livox": _driver(26, ("intensity", "f4", 12), ("tag", "u1", 16), ("line", "u1", 17), ("timestamp", "f8", 18)),
    "hesai": _driver(26, ("intensity", "f4", 12), ("ring", "u2", 16), ("timestamp", "f8", 18)),
    "autoware": _driver(16, ("intensity", "u1", 12), ("return_type", "u1", 13), ("channel", "u2", 14)),
    "realsense": _driver(20, ("rgb", "f4", 16)),
    "pcl": ([*XYZ, ("label", "u4", 16)], 32),
    "travel": ([*XYZ, ("label", "u2", 16), ("id", "u2", 18)], 32),
    "unaligned": ([("Z", "f8", 1), ("Cluster_ID", "f4", 10), ("Y", "f8", 15), ("X", "f8", 23)], 33),
}


def flatten(clusters, ids=None):
    ids = np.arange(len(clusters)) if ids is None else ids
    return np.concatenate(clusters), np.repeat(ids, [len(points) for points in clusters])


def message(xyz, ids=0, layout=PLAIN, *, stamp=0, frame="lidar", height=1, row_padding=0, big=False, **values):
    fields, step = layout
    names, types, offsets = zip(*fields, strict=True)
    formats = [(">" if big else "<") + kind for kind in types]
    dtype = np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": step})
    points = np.full(len(xyz) * step, 0xA5, np.uint8).view(dtype)
    id_name = next((name for wanted in ("cluster_id", "id", "label") for name in names if name.lower() == wanted), "")
    for name in names:
        if name.lower() in ("x", "y", "z"):
            points[name] = xyz[:, "xyz".index(name.lower())]
        elif name in values or name == id_name:
            points[name] = values.get(name, ids)
    rows = np.pad(points.view(np.uint8).reshape(height, -1), ((0, 0), (0, row_padding)), constant_values=0x5A)
    fields = [wire.kind("sensor_msgs/PointField")(name, offset, CODES[kind], 1) for name, kind, offset in fields]
    make = wire.kind("sensor_msgs/PointCloud2")
    return make(
        wire.header(stamp, frame), height, len(xyz) // height, fields, big, step, rows.shape[1], rows.ravel(), True
    )


def scan(clusters, **how):
    return message(*flatten(clusters), **how)


def lone(points, **how):
    return message(points, layout=(XYZ, 12), **how)


def transform(parent, child, quaternion, stamp=0, translation=(0, 0, 2)):
    pose = wire.kind("geometry_msgs/Transform")(
        wire.kind("geometry_msgs/Vector3")(*translation), wire.kind("geometry_msgs/Quaternion")(*quaternion)
    )
    return wire.kind("tf2_msgs/TFMessage")(
        [wire.kind("geometry_msgs/TransformStamped")(wire.header(stamp, parent), child, pose)]
    )


def pose_transform(parent, child, pose, stamp=0):
    """The same from a 4x4 matrix."""
    return transform(parent, child, Rotation.from_matrix(pose[:3, :3]).as_quat(), stamp, pose[:3, 3])


def write_bag(path, entries, storage=StoragePlugin.MCAP, compression=None, times=None):
    """`entries` are (topic, message) pairs, recorded at `times` in nanoseconds, or a twentieth of a second apart."""
    writer, connections = Writer(path, version=8, storage_plugin=storage), {}
    if compression:
        writer.set_compression(*compression)
    with writer:
        for index, (topic, entry) in enumerate(entries):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, entry.__msgtype__, typestore=wire.ros2())
            writer.write(connections[topic], times[index] if times else index * 50_000_000, wire.encode(entry))
    return path
