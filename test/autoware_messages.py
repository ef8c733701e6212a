"""What Autoware's clusterers publish, and its objects read as its own nodes read them."""

import clouds
import numpy as np
from scipy.spatial.transform import Rotation

from sct_ros.io import wire

PCL_XYZ = (clouds.XYZ, 16)
# By the simulator's labels, the constants of ObjectClassification.
LABELS = {"car": 1, "van": 1, "truck": 2, "cyclist": 6, "pedestrian": 7}


def feature_objects(clusters, stamp=0, frame="base_link", layout=PCL_XYZ):
    blank = wire.decode(b"\0\1\0\0" + bytes(728), "autoware_perception_msgs/msg/DetectedObject")
    region = wire.kind("sensor_msgs/RegionOfInterest")(0, 0, 0, 0, False)
    feature = wire.kind("tier4_perception_msgs/Feature")
    with_feature = wire.kind("tier4_perception_msgs/DetectedObjectWithFeature")
    objects = [with_feature(blank, feature(clouds.message(points, layout=layout), region)) for points in clusters]
    return wire.kind("tier4_perception_msgs/DetectedObjectsWithFeature")(wire.header(stamp, frame), objects)


def clusters_of(scan):
    """Of a scan of `drives.segmented_drive`."""
    return [scan.points[scan.instances == number] for number in np.unique(scan.instances)]


def transform(scan):
    """From base_link to map."""
    message = clouds.transform("map", "base_link", Rotation.from_matrix(scan.pose[:3, :3]).as_quat(), stamp_of(scan))
    message.transforms[0].transform.translation = wire.kind("geometry_msgs/Vector3")(*scan.pose[:3, 3])
    return message


def stamp_of(scan):
    return round(scan.stamp * 1e9)


def vector(value):
    return np.array([value.x, value.y, value.z])


def position(item):
    return vector(item.kinematics.pose_with_covariance.pose.position)


def rotation(item):
    quaternion = item.kinematics.pose_with_covariance.pose.orientation
    return Rotation.from_quat([*vector(quaternion), quaternion.w]).as_matrix()


def velocity(item):
    """Along the axes of the message's frame."""
    return rotation(item) @ vector(item.kinematics.twist_with_covariance.twist.linear)


def boxes(message):
    return [item for item in message.objects if item.shape.type == 0]


def nearest_box(message, place):
    return min(boxes(message), key=lambda item: np.linalg.norm(position(item) - place))
