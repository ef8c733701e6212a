"""The node's parameters, declared from `NodeSettings` and checked by it."""

from collections.abc import Callable
from typing import Any

import msgspec
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from sct_ros.errors import SctError, suggest
from sct_ros.settings import NodeSettings
from sct_ros.storage import convert, describe

LIVE = ("min_score", "latency_budget_ms", "input_timeout")


def declare(node: Node, changed: Callable[[NodeSettings], None]) -> NodeSettings:
    """Read the parameters. `changed` is called whenever a valid change is made while the node runs."""
    values: dict[str, Any] = {}
    fields = describe(NodeSettings)
    for field in fields:
        # Dynamic typing lets 1 stand for 1.0, and leaves a list unset; `convert` does the checking.
        about = ParameterDescriptor(
            description=field.description, read_only=field.name not in LIVE, dynamic_typing=True
        )
        value = node.declare_parameter(field.name, None if field.default == () else field.default, about).value
        if value is not None:
            values[field.name] = _plain(value)
    for name in node._parameter_overrides:
        if not node.has_parameter(name) and not name.startswith("qos_overrides"):
            node.get_logger().warning(
                f"there is no parameter {name!r}. {suggest(name, (field.name for field in fields))}"
            )
    settings = convert(values, NodeSettings, "parameters")

    def check(parameters: list[Parameter]) -> SetParametersResult:
        nonlocal settings
        wanted = {parameter.name: parameter.value for parameter in parameters if parameter.name in LIVE}
        try:
            settings = convert(msgspec.structs.asdict(settings) | wanted, NodeSettings, "refused")
        except SctError as error:
            return SetParametersResult(successful=False, reason=str(error))
        changed(settings)
        return SetParametersResult(successful=True)

    node.add_on_set_parameters_callback(check)
    return settings


def _plain(value: Any) -> Any:
    return value if isinstance(value, str | bool | int | float) else list(value)
