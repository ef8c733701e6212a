"""The sct node; on request also RViz and a bag to play. An empty argument leaves its parameter as the file has it."""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import ExecutableInPackage

from launch import LaunchDescription

CONFIG = Path(get_package_share_directory("sct_ros"), "config")
MISCONFIGURED = 2  # the node's exit code for what a restart cannot mend

# Arguments that set the node's parameter of the same name, with its type; None reads the value as YAML.
PARAMETERS = {
    "model": (str, "lidar, lidar-upright, lidar-parts or the path of a bundle"),
    "backend": (str, "auto, tensorrt, onnxruntime or torch"),
    "cluster_field": (str, "the point field with cluster ids"),
    "min_score": (float, "a class that scores under this is published as unknown"),
    "up": (None, "the up direction in the cloud's frame, such as [0,0,1]; selects lidar-upright"),
    "gravity_frame": (str, "a TF frame whose z is up; selects lidar-upright"),
    "segment": (bool, "true for raw scans: remove the ground and cluster the rest"),
    "sensor_height": (float, "metres above the ground, for segment"),
    "use_sim_time": (bool, "true to follow /clock"),
}
OTHERS = {
    "input": ("clusters", "the PointCloud2 topic"),
    "params_file": (str(CONFIG / "sct.yaml"), "the node's parameters"),
    "rviz": ("false", "true to open RViz"),
    "frame": ("base_link", "RViz's fixed frame: the cloud's, or one that TF links to it"),
    "bag": ("", "a bag to play into the node"),
    "bag_topic": ("", "the bag's cloud topic, if it has several"),
}


def stop_if_misconfigured(event, _context):
    return Shutdown(reason="the sct node is misconfigured") if event.returncode == MISCONFIGURED else None


def value(text, kind):
    if kind is None:  # launch refuses a list that mixes 0 and 0.5
        return [float(number) for number in text.strip("[] ").split(",")]
    if kind is bool:
        if text.lower() not in ("true", "false"):
            raise ValueError(f"expected true or false, not {text!r}")
        return text.lower() == "true"
    return ParameterValue(kind(text), value_type=kind)


def actions(context):
    given = context.launch_configurations
    if not Path(given["params_file"]).is_file():  # launch itself would go on with a warning
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist")
    overrides = {name: value(given[name], kind) for name, (kind, _) in PARAMETERS.items() if given[name]}
    yield Node(
        package="sct_ros",
        executable="sct_node",
        name="sct",
        parameters=[given["params_file"], *([overrides] if overrides else [])],
        remappings=[("clusters", given["input"])],
        output="screen",
        respawn=True,
        respawn_delay=1.0,
        on_exit=stop_if_misconfigured,
    )
    if value(given["rviz"], bool):
        yield Node(
            package="rviz2", executable="rviz2", arguments=["-d", str(CONFIG / "sct.rviz"), "-f", given["frame"]]
        )
    if given["bag"]:
        options = [f"--to={given['input']}", f"--topic={given['bag_topic']}", "--", given["bag"]]
        yield ExecuteProcess(cmd=[ExecutableInPackage("sct", "sct_ros"), "play", *options], output="screen")


def generate_launch_description():
    arguments = {name: ("", about) for name, (_, about) in PARAMETERS.items()} | OTHERS
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=about)
        for name, (default, about) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=lambda context: list(actions(context)))])
