"""Name and orient LiDAR clusters, however they lie."""

from typing import TYPE_CHECKING, Any

from sct_ros.errors import SctError

if TYPE_CHECKING:
    from sct_ros.results import Result, Trust
    from sct_ros.runtime.recognizer import Recognizer

__version__ = "0.3.0"
__all__ = ["Recognizer", "Result", "SctError", "Trust"]


def __getattr__(name: str) -> Any:
    """Import numpy and the rest on first use, so that `sct --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Recognizer":
        from sct_ros.runtime.recognizer import Recognizer

        return Recognizer
    from sct_ros import results

    return getattr(results, name)
