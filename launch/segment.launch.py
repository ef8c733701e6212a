"""classify.launch.py with the part model, which adds part_id to ~/points. It takes the same arguments."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription


def generate_launch_description():
    classify = PythonLaunchDescriptionSource(str(Path(__file__).with_name("classify.launch.py")))
    model = DeclareLaunchArgument("model", default_value="lidar-parts", description="a part model's name or path")
    return LaunchDescription([model, IncludeLaunchDescription(classify)])
