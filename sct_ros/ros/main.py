"""The `sct_node` executable."""

import gc
import signal
import sys

from sct_ros.errors import SctError

FAILED, MISCONFIGURED = 1, 2  # the launch file respawns the node after the first, but not after the second


def main() -> int:
    try:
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
    except SctError as error:
        print(f"sct_node: {error}", file=sys.stderr)
        return MISCONFIGURED
    except KeyboardInterrupt:
        pass
    return 0


if __name__ == "__main__":
    sys.exit(main())
