"""The errors that a user can cause. Front ends print them without a traceback."""

import difflib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class SctError(Exception):
    """Something that the user can put right; the message says how."""


class CloudError(SctError, ValueError):
    """Points or a point cloud message that cannot be used."""


class FileError(SctError):
    """A bundle, checkpoint, recipe, object set, bag or point file that cannot be used."""


class BackendError(SctError):
    """An inference back end that is missing or has failed."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest right spelling, or else every choice."""
    choices = list(choices)
    nearest = difflib.get_close_matches(wrong.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


def install_line(extra: str) -> str:
    """Beside ROS, the constraints keep pip from replacing the numpy that the system's packages were built for."""
    constraints = " -c constraints.txt" if os.environ.get("ROS_DISTRO") else ""
    return f'pip install ".[{extra}]"{constraints} in the sct_ros checkout'


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Around an import that needs an optional dependency: if that is missing, say which extra brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SctError(f"{error.name} is not installed. Run: {install_line(extra)}") from error
