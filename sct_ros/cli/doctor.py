"""`sct doctor`. The probes run in another process, so that it outlives a library that aborts."""

import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path

from sct_ros import __version__
from sct_ros.cli import probes
from sct_ros.cli.probes import Finding, Probe

_PACKAGES = ("numpy", "scipy", "numba", "onnxruntime", "onnx", "pycuda", "torch")
_BOARD_FILES = (Path("/proc/device-tree/model"), Path("/etc/nv_tegra_release"))  # a Jetson's name, and its release


def doctor(_: Namespace) -> int:
    """Fails only if a part is out of order that every use needs."""
    print(describe_machine(), end="\n\n")
    working: set[str] = set()
    with closing(_ProbeProcess()) as process:
        for probe in probes.PROBES.values():
            if working.issuperset(probe.after):
                status, detail = process.run(probe)
                print(f"{status:<8} {probe.name:<24} {detail}", flush=True)
                if status == probes.OK:
                    working.add(probe.name)
    return int(any(probe.required and probe.name not in working for probe in probes.PROBES.values()))


def describe_machine() -> str:
    """A few lines for the head of a report. No library is imported for them."""
    cores = f"{os.sysconf('SC_NPROCESSORS_ONLN')} of {os.sysconf('SC_NPROCESSORS_CONF')} cores online"
    lines = [f"sct_ros {__version__}, Python {platform.python_version()}, {platform.machine()}, {cores}"]
    for path in _BOARD_FILES:
        with suppress(OSError):
            lines.append(path.read_text(errors="replace").partition("\n")[0].strip("\0# "))
    versions = []
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return "\n".join([*lines, ", ".join(versions), f"ROS: {os.environ.get('ROS_DISTRO', 'none is sourced')}"])


class _ProbeProcess:
    """`probes.serve` in a child process, which is started anew after a probe has ended it."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[str] | None = None
        self._errors = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115  # what the libraries print

    def run(self, probe: Probe) -> Finding:
        self._errors.truncate(0)
        if self._child is None:
            command = [sys.executable, "-m", probes.__name__]
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self._errors, text=True)
        assert self._child.stdin
        assert self._child.stdout
        with suppress(BrokenPipeError):
            print(probe.name, file=self._child.stdin, flush=True)
        if answer := self._child.stdout.readline():
            return Finding(*json.loads(answer))
        code = self._end_child()
        cause = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        self._errors.seek(0)
        last_words = " ".join(self._errors.read().split())[-300:]
        return Finding(probes.BROKEN, f"it ended the process ({cause}): {last_words or 'no message'}. {probe.advice}")

    def close(self) -> None:
        if self._child:
            self._end_child()
        self._errors.close()

    def _end_child(self) -> int:
        assert self._child
        self._child.communicate()  # the child ends with its input
        code = self._child.returncode
        self._child = None
        return code
