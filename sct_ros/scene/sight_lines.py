"""What became of the beams that were aimed at a box, and of those beside and above it.

A real road user stops the beams within its outline, unless something hides it, and lets pass those around it. A piece
of a hedge goes on to each side. A box that is too large for its points lets beams through.
"""

import math

import numpy as np

from sct_ros.compiled import Floats, Floats2D, Record, kernel, subroutine
from sct_ros.geometry.vectors import along, axes_of, column, minus, vector
from sct_ros.results import ResultRecords, Results
from sct_ros.scene.detections import PERSON_LENGTH
from sct_ros.scene.range_image import COLUMNS, RANGE_STEP, Pixels, RangeImage, column_at, direction_of, row_at

_STRIPS = 7  # side by side, as high as the box: two beside it, three over it, and two on its other side
_BANDS = 6  # one above another, as wide as the box: one about its bottom, three up to its top, and two over it
ZONES = _STRIPS + _BANDS
FATES = 3
HIDDEN, HIT, PASSED = range(FATES)  # a beam ends before the box, at its depth, or behind it

_MARGIN = 1.5  # metres to each side of a vehicle
_PERSON_MARGIN = 0.9
_HEADROOM = 1.2  # metres above the box
_BEFORE = 0.4  # metres; what is nearer than the box by more hides it
_BEHIND = 0.2  # metres; a beam that ends farther behind the box has passed it
_WIDEST = 1.5  # the tangent of the angle from the box's centre, beyond which no beam is counted
_MOST_COLUMNS = 56  # of a wider box, only some are counted


def count_beams(image: RangeImage, boxes: Results) -> np.ndarray:
    """(boxes, ZONES, FATES): the strips, then the bands. A box and its mirror image have their strips in one order."""
    return _count(image.pixels, image.axes, image.sensor, boxes.records)


@kernel
def _count(pixels: Pixels, frame: Floats2D, sensor: Floats, boxes: ResultRecords) -> np.ndarray:
    counts = np.zeros((len(boxes), ZONES, FATES), np.float32)
    for row, box in enumerate(boxes):
        x, y, z = along(axes_of(frame), minus(vector(box.center), vector(sensor)))
        forward_x, forward_y, _ = along(axes_of(frame), column(box.rotation, 0))
        distance = math.hypot(x, y)
        if 0.1 < distance < 1e3:
            _count_one(counts[row], pixels, box, (x / distance, y / distance), distance, z, (forward_x, forward_y))
    return counts


@subroutine
def _count_one(
    counts: np.ndarray,
    pixels: np.ndarray,
    box: Record,
    view: tuple[float, float],
    distance: float,
    rise: float,
    forward: tuple[float, float],
) -> None:
    """The box's centre lies `distance` along the level unit vector `view`, and `rise` above the sensor."""
    length, width, height = vector(box.size)
    view_x, view_y = view
    cosine = view_x * forward[0] + view_y * forward[1]
    sine = view_x * forward[1] - view_y * forward[0]
    half_width = (length * abs(sine) + width * abs(cosine)) / 2  # as it is seen
    half_depth = (length * abs(cosine) + width * abs(sine)) / 2
    margin = _MARGIN if length > PERSON_LENGTH else _PERSON_MARGIN
    mirror = 1.0 if cosine * sine < 0 else -1.0
    bottom = rise - height / 2
    levels = (-0.4, 0.15 * height, 0.4 * height, 0.65 * height, height, height + _HEADROOM / 3, height + _HEADROOM)

    spread = min((half_width + margin) / distance, _WIDEST)
    first = column_at(view_x + spread * view_y, view_y - spread * view_x)
    span = (column_at(view_x - spread * view_y, view_y + spread * view_x) - first) % COLUMNS + 1
    for step in range(0, span, 1 + span // _MOST_COLUMNS):
        at = (first + step) % COLUMNS
        beam_x, beam_y = direction_of(at)
        stretch = 1 / max(beam_x * view_x + beam_y * view_y, 0.1)  # from depth along the view to range along the beam
        aside = mirror * distance * stretch * (view_x * beam_y - view_y * beam_x)
        strip = _strip(aside, half_width, margin)
        near = (distance - half_depth - _BEFORE) * stretch / RANGE_STEP
        far = (distance + half_depth + _BEHIND) * stretch / RANGE_STEP
        start = row_at(bottom + levels[0], distance * stretch)
        for band in range(_BANDS):
            end = row_at(bottom + levels[band + 1], distance * stretch)
            hidden = hit = passed = 0
            for row in range(start, end):
                value = pixels[at, row]
                hidden += (value > 0) & (value < near)
                hit += (value > 0) & (value >= near) & (value < far)
                passed += value >= far
            if 1 <= band <= 3:
                _add(counts[strip], hidden, hit, passed)
            if abs(aside) <= half_width:
                _add(counts[_STRIPS + band], hidden, hit, passed)
            start = end


@subroutine
def _strip(aside: float, half_width: float, margin: float) -> int:
    outward = 0
    for edge in (half_width / 3, half_width, half_width + 0.4 * margin):
        outward += abs(aside) > edge
    return _STRIPS // 2 + (outward if aside > 0 else -outward)


@subroutine
def _add(zone: np.ndarray, hidden: int, hit: int, passed: int) -> None:
    zone[HIDDEN] += hidden
    zone[HIT] += hit
    zone[PASSED] += passed
