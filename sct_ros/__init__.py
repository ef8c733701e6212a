"""Find, name, orient and track the road users in LiDAR scans, however they lie and however the sensor is mounted."""

from typing import TYPE_CHECKING, Any

from sct_ros.errors import SctError

if TYPE_CHECKING:
    from sct_ros.results import Result, Trust
    from sct_ros.runtime.recognizer import Recognizer
    from sct_ros.scene.scene import Scene
    from sct_ros.tracks import Frame, TrackedObject

__version__ = "0.3.0"
__all__ = ["Frame", "Recognizer", "Result", "Scene", "SctError", "TrackedObject", "Trust"]


def __getattr__(name: str) -> Any:
    """Import numpy and the rest on first use, so that `sct --help` does not wait for them."""
    match name:
        case "Result" | "Trust":
            from sct_ros import results

            return getattr(results, name)
        case "Frame" | "TrackedObject":
            from sct_ros import tracks

            return getattr(tracks, name)
        case "Recognizer":
            from sct_ros.runtime.recognizer import Recognizer

            return Recognizer
        case "Scene":
            from sct_ros.scene.scene import Scene

            return Scene
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
