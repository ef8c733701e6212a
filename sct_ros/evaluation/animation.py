"""A short animation of tracked objects, seen from above."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from sct_ros.geometry.boxes import Box
from sct_ros.io.markers import colour

_SIZE = np.array([900, 420])  # pixels
_PIXELS_PER_METRE = 14
_FOOTPRINT = [0, 2, 6, 4]  # of `Box.corners`, in order round the box

# A picture has a palette: first a colour for each of 250 class ids, then these.
_BACKDROP = 251
_GROUND = 252
_BACKGROUND = 253
_TEXT = 254
_ARROW = 255


class Shown(NamedTuple):
    track: int
    label: str
    class_id: int
    box: Box
    velocity: np.ndarray  # (3,), metres a second


class Snapshot(NamedTuple):
    """One scan, with z up and the sensor at the origin."""

    points: np.ndarray  # (n, 3), metres
    class_id: np.ndarray  # (n,): 0 for background, and 250 or more for what is in no cluster
    objects: list[Shown]


def save_animation(path: Path, snapshots: Sequence[Snapshot], rate: float) -> None:
    """As a GIF or an animated PNG, by the name's ending, at `rate` pictures a second."""
    first, *rest = map(_picture, snapshots)
    first.save(path, save_all=True, append_images=rest, duration=1000 / rate, loop=0)


def _picture(snapshot: Snapshot) -> Image.Image:
    """Each object has its box, its class and track, and an arrow to where it will be in half a second."""
    shade = np.where(snapshot.class_id >= 250, _GROUND, np.where(snapshot.class_id, snapshot.class_id, _BACKGROUND))
    order = np.argsort(snapshot.points[:, 2])  # what is higher hides what is lower
    pixels = _pixels(snapshot.points[order]).astype(int)
    visible = ((pixels >= 0) & (pixels < _SIZE)).all(1)
    canvas = np.full(_SIZE[::-1], _BACKDROP, np.uint8)
    canvas[pixels[visible, 1], pixels[visible, 0]] = shade[order][visible]

    picture = Image.fromarray(canvas)
    picture.putpalette(_palette())
    draw = ImageDraw.Draw(picture)
    for item in snapshot.objects:
        corners = _pixels(item.box.corners()[[*_FOOTPRINT, _FOOTPRINT[0]]])
        draw.line(corners.ravel().tolist(), item.class_id, width=2)
        front = item.box.center + item.box.rotation[:, 0] * item.box.size[0] / 2
        draw.line(_pixels(np.array([item.box.center, front])).ravel().tolist(), item.class_id)
        if np.linalg.norm(item.velocity) > 0.5:
            course = _pixels(np.array([item.box.center, item.box.center + item.velocity / 2]))
            draw.line(course.ravel().tolist(), _ARROW, width=2)
        draw.text((corners.min(0) - (0, 13)).tolist(), f"{item.label} {item.track}", _TEXT)
    return picture


def _pixels(points: np.ndarray) -> np.ndarray:
    """(n, 2) columns and rows of (n, 3) points."""
    return _SIZE / 2 + points[:, :2] * (_PIXELS_PER_METRE, -_PIXELS_PER_METRE)


def _palette() -> list[int]:
    classes = [[round(40 + 250 * part) for part in colour(class_id)] for class_id in range(_BACKDROP)]
    others = [[22, 25, 32], [44, 49, 60], [140, 146, 158], [235, 235, 235], [255, 215, 40]]
    return [part for rgb in classes + others for part in rgb]
