"""The sct node; on request also RViz and a bag to play.

Every parameter of the node is an argument. An empty one leaves its parameter as the parameter file has it.
"""

import difflib
import json
import subprocess
import sys
import time
from pathlib import Path

from ament_index_python.packages import get_package_prefix, get_package_share_directory
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown, TimerAction
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchDescription

CONFIG = Path(get_package_share_directory("sct_ros"), "config")
EXECUTABLES = Path(get_package_prefix("sct_ros"), "lib", "sct_ros")

MISCONFIGURED = 2  # the node's exit code for what a restart cannot mend
MOST_RESTARTS = 3  # in a row
STEADY_SECONDS = 60  # a run of this length ends the row

# The arguments that are not parameters, with their defaults.
OTHERS = {
    "input": ("clusters", "the topic of clouds or clusters"),
    "autoware_objects": ("~/autoware/objects", "the topic for Autoware's DetectedObjects"),
    "autoware_tracks": ("~/autoware/tracks", "the topic for Autoware's TrackedObjects"),
    "params_file": (str(CONFIG / "sct.yaml"), "the node's parameters"),
    "rviz": ("false", "true to open RViz"),
    "frame": ("base_link", "RViz's fixed frame: the cloud's, or one that TF links to it"),
    "bag": ("", "a bag to play into the node"),
    "bag_topic": ("", "the bag's cloud topic, if it has several"),
}
LAUNCH_FILES = ("classify.launch.py", "segment.launch.py", "autoware.launch.py")
READ_BY_LAUNCH = ("launch-prefix", "launch-prefix-filter", "emulate_tty", "sigterm_timeout", "sigkill_timeout")


def generate_launch_description():
    parameters = node_parameters()
    arguments = {name: ("", parameter["description"]) for name, parameter in parameters.items()} | OTHERS
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=processes, args=[parameters])])


def node_parameters():
    """The type and description of each, by name. The node is asked, since this Python may be unable to import it."""
    command = [str(EXECUTABLES / "sct_node"), "--list-parameters"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(f"sct_node cannot start ({cause}). Run scripts/install.sh, and build with its venv active.")
    use_sim_time = {"type": "bool", "list": False, "description": "true to follow /clock"}
    return json.loads(answer.stdout) | {"use_sim_time": use_sim_time}


def processes(context, parameters):
    given = context.launch_configurations
    check_names(context, known=[*parameters, *OTHERS, *READ_BY_LAUNCH])
    if not Path(given["params_file"]).is_file():  # launch itself would go on with a warning
        raise FileNotFoundError(f"params_file {given['params_file']} does not exist")
    overrides = {name: parse(name, given[name], kind) for name, kind in parameters.items() if given[name]}
    node = Node(
        package="sct_ros",
        executable="sct_node",
        name="sct",
        parameters=[given["params_file"], *([overrides] if overrides else [])],
        remappings=[
            ("clusters", given["input"]),
            ("~/autoware/objects", given["autoware_objects"]),
            ("~/autoware/tracks", given["autoware_tracks"]),
        ],
        output="screen",
        on_exit=restarter(),
    )
    actions = [node]
    if parse("rviz", given["rviz"], {"type": "bool", "list": False}):
        layout = ["-d", str(CONFIG / "sct.rviz"), "-f", given["frame"]]
        actions.append(Node(package="rviz2", executable="rviz2", arguments=layout))
    if given["bag"]:
        play = ["play", f"--to={given['input']}", f"--topic={given['bag_topic']}", "--", given["bag"]]
        actions.append(ExecuteProcess(cmd=[str(EXECUTABLES / "sct"), *play], output="screen"))
    return actions


def check_names(context, known):
    """Launch accepts any name. Under another launch file, names may be that file's, so only near misses are told."""
    started_directly = any(Path(word).name in LAUNCH_FILES for word in sys.argv)
    typed = [argument.partition(":=")[0] for argument in context.argv]
    for name in context.launch_configurations:
        if name in known:
            continue
        nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.8)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else "--show-args lists them."
        if started_directly and name in typed:
            raise ValueError(f"there is no launch argument {name!r}. {hint}")
        if nearest:
            get_logger("sct_ros").warning(f"sct_ros has no launch argument {name!r}. {hint}")


def parse(name, text, kind):
    """An argument's value in its parameter's type. A list is written as [1, 2] or 1,2."""
    convert = {"bool": truth, "int": int, "float": float, "str": str}[kind["type"]]
    try:
        if kind["list"]:
            return [convert(item.strip()) for item in text.strip("[] ").split(",")]
        return ParameterValue(text, value_type=str) if convert is str else convert(text)  # or launch reads it as YAML
    except ValueError:
        wanted = {"bool": "true or false", "int": "a whole number", "float": "a number"}[kind["type"]]
        raise ValueError(f"{name} needs {wanted}{' in each place' if kind['list'] else ''}, not {text!r}") from None


def truth(text):
    return bool(["false", "true"].index(text.lower()))


def restarter(restarts=0):
    """An exit handler that runs the same command again after a crash. Humble's `respawn` would do that for ever."""
    started = time.monotonic()

    def on_exit(event, context):
        if context.is_shutdown or event.returncode == 0:
            return None
        if event.returncode == MISCONFIGURED:
            return Shutdown(reason="the sct node is misconfigured")
        in_a_row = 0 if time.monotonic() - started > STEADY_SECONDS else restarts
        if in_a_row >= MOST_RESTARTS:
            get_logger("sct_ros").error(f"the sct node is not started again: it failed {in_a_row + 1} times in a row")
            return None
        again = ExecuteProcess(
            cmd=event.cmd,
            cwd=event.cwd,
            env=event.env,
            prefix="",  # a launch prefix is in the command already
            name="sct_node",
            output="screen",
            on_exit=restarter(in_a_row + 1),
        )
        return TimerAction(period=1.0, actions=[again])

    return on_exit
