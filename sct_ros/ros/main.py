"""The `sct_node` executable."""

import gc
import json
import signal
import sys
from typing import Any

from msgspec import inspect

from sct_ros.errors import SctError
from sct_ros.settings import NodeSettings
from sct_ros.storage import describe

# Exit codes. The launch file starts the node again after a failure, but not if it is misconfigured.
FAILED = 1
MISCONFIGURED = 2

_TYPE_NAMES: dict[type, str] = {inspect.BoolType: "bool", inspect.IntType: "int", inspect.FloatType: "float"}


def main() -> int:
    if sys.argv[1:] == ["--list-parameters"]:
        print(json.dumps(list_parameters()))
        return 0
    try:
        return _serve()
    except SctError as error:
        print(f"sct_node: {error}", file=sys.stderr)
        return MISCONFIGURED
    except KeyboardInterrupt:
        return 0


def list_parameters() -> dict[str, dict[str, Any]]:
    """Each parameter's type and description, for the launch file, which runs in a Python without our dependencies."""
    parameters = {}
    for field in describe(NodeSettings):
        is_list = isinstance(field.type, inspect.VarTupleType)
        kind = field.type.item_type if is_list else field.type
        choices = f": {', '.join(map(str, kind.values))}" if isinstance(kind, inspect.LiteralType) else ""
        parameters[field.name] = {
            "type": _TYPE_NAMES.get(type(kind), "str"),
            "list": is_list,
            "description": field.description + choices,
        }
    return parameters


def _serve() -> int:
    from sct_ros.ros.context import ros_context

    with ros_context(sys.argv):
        from sct_ros.ros.node import SctNode

        node = SctNode()
        gc.freeze()  # a full collection of what the imports made would hold up a scan for 20 ms
        try:
            if not node.serve():
                return FAILED
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C arrives from the terminal and again from launch
            node.close()
    return 0


if __name__ == "__main__":
    sys.exit(main())
