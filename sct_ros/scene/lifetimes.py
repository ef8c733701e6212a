"""Which verdicts may be used again, for how many seconds, and for how different a cluster."""

import numpy as np

from sct_ros.results import Results
from sct_ros.scene.detections import is_vehicle
from sct_ros.scene.levelling import LEVEL
from sct_ros.scene.memory import Likeness

SAME_CLASS = Likeness(shift=0.2, shift_share=0.2, count_factor=1.5, spread_factor=1.3)
SAME_POSE = Likeness(shift=0.7, shift_share=0.3, count_factor=2.0, spread_factor=1.6)

_SECONDS = 1.0

# Probabilities of a road user.
_PLAIN_BACKGROUND = 0.02
_HOPELESS_PIECE = 0.1
_LIKELY = 0.6

_FEW_POINTS = 32  # a far or hidden road user has so few, and may look like background in one scan but not the next


def of_classes(results: Results, counts: np.ndarray) -> np.ndarray:
    """(rows,). What may be a road user is judged in every scan."""
    return _SECONDS * ((results.road_user_probability < _PLAIN_BACKGROUND) & (counts >= _FEW_POINTS))


def of_pieces(results: Results, person_sized: np.ndarray) -> np.ndarray:
    """(rows,). A piece is cut out only if it is very likely a road user of its own size."""
    probability = results.road_user_probability * (person_sized != is_vehicle(results))
    return _SECONDS * (probability < _HOPELESS_PIECE)


def of_poses(results: Results, up: np.ndarray) -> np.ndarray:
    """(rows,), for an any-pose model. A likely road user that is not level is judged in every scan."""
    return _SECONDS * ((results.rotation[:, :, 2] @ up >= LEVEL) | (results.road_user_probability < _LIKELY))
