"""classify.launch.py in the place of Autoware's shape estimation. It takes the same arguments."""

from pathlib import Path

from ament_index_python.packages import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription

CLUSTERING = "/perception/object_recognition/detection/clustering"
DEFAULTS = {
    "input": (f"{CLUSTERING}/clusters", "the topic of Autoware's clusters"),
    "input_type": ("autoware", "autoware for DetectedObjectsWithFeature, or cloud for a PointCloud2"),
    "autoware_objects": (f"{CLUSTERING}/objects", "the topic for DetectedObjects"),
    "fixed_frame": ("map", "the TF frame in which to track, and that of TrackedObjects"),
    "gravity_frame": ("base_link", "a TF frame whose z is up"),
}


def generate_launch_description():
    if "autoware_perception_msgs" not in get_packages_with_prefixes():
        raise RuntimeError("autoware_perception_msgs is not installed. Source your Autoware workspace.")
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in DEFAULTS.items()
    ]
    classify = PythonLaunchDescriptionSource(str(Path(__file__).with_name("classify.launch.py")))
    return LaunchDescription([*declared, IncludeLaunchDescription(classify)])
