"""Pictures of scans, tracks and figures, as PNG. Names are drawn as text, never as mathematics."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Patch

from sct_ros.evaluation.views import NO_ROAD_USER, BoxView, History, View
from sct_ros.geometry.boxes import EDGES
from sct_ros.io.markers import colour
from sct_ros.results import Trust

# A plane is (3, 2): its columns are the picture's right and up.
FROM_ABOVE = np.eye(3)[:, [0, 1]]
FROM_THE_SIDE = np.eye(3)[:, [0, 2]]

_WIDTH = 11  # inches, as are the next two
_ABOVE_HEIGHT = 5.4
_SIDE_HEIGHT = 1.8
_GREY = (0.62, 0.64, 0.67)
_TRUTH_STYLE: dict[str, Any] = {"color": "black", "linewidth": 0.6, "linestyle": "dashed", "zorder": 3}
_ARROW = 1.2  # metres by which a heading sticks out of its box
_MANY_POINTS = 3000  # a view with more is a scan, whose far returns are cut off
_TRACKS_SHOWN = 30
_GALLERY_COLUMNS = 4
_HEADING_BANDS = (0, 2, 5, 10, 45, 135, 180)  # degrees

_style = matplotlib.rc_context(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


def draw(axes: Axes, view: View, plane: np.ndarray = FROM_ABOVE) -> None:
    """Draw a view's points, objects and true boxes."""
    points = np.reshape(view.points, (-1, 3)) @ plane
    class_ids = np.array(view.class_ids)
    dot = 2 if len(points) > _MANY_POINTS else 5
    for class_id in np.unique(class_ids):
        axes.plot(*points[class_ids == class_id].T, ".", markersize=dot, markeredgewidth=0, color=_shade(class_id))
    for true in view.truth:
        axes.add_collection(LineCollection(_edges(true, plane), **_TRUTH_STYLE))
    for item in view.objects:
        axes.add_collection(LineCollection(_edges(item, plane), colors=[_shade(item.class_id)], linewidths=0.9))
        if item.trust != Trust.NONE:
            axes.add_artist(_heading(item, plane))


@_style
def scans(views: Sequence[View]) -> bytes:
    """One below another: each from above, and under that from the side, at the same scale."""
    figure = Figure((_WIDTH, (_ABOVE_HEIGHT + _SIDE_HEIGHT + 1) * len(views)), layout="constrained")
    rows = figure.subplots(2 * len(views), height_ratios=[_ABOVE_HEIGHT, _SIDE_HEIGHT] * len(views))
    for above, side, view in zip(rows[::2], rows[1::2], views, strict=True):
        draw(above, view, FROM_ABOVE)
        draw(side, view, FROM_THE_SIDE)
        for item in view.objects:
            if item.track is not None:
                x, y, _ = item.box.corners().max(0)
                above.annotate(str(item.track), (x, y), color=_shade(item.class_id), fontsize=8)
        above.legend(*_legend(view), loc="upper right")
        above.set(title=view.title, ylabel="from above, m")
        side.set(xlabel="m", ylabel="from the side, m")
        _frame_both(above, side, view)
    return _png(figure)


@_style
def tracks(histories: Sequence[History]) -> bytes:
    """One below another: the paths from above, and beside them when each track lived, with its class."""
    figure = Figure((_WIDTH, _ABOVE_HEIGHT * len(histories)), layout="constrained")
    rows = figure.subplots(len(histories), 2, squeeze=False, width_ratios=[3, 2])
    for (paths, lives), history in zip(rows, histories, strict=True):
        longest = history.longest(_TRACKS_SHOWN)
        _draw_paths(paths, longest)
        _draw_lives(lives, longest)
    return _png(figure)


@_style
def gallery(views: Sequence[View]) -> bytes:
    """Each cluster as the sensor sees it."""
    rows = -(-len(views) // _GALLERY_COLUMNS)
    figure = Figure((_WIDTH, 2.6 * rows), layout="constrained")
    for axes, view in itertools.zip_longest(figure.subplots(rows, _GALLERY_COLUMNS, squeeze=False).flat, views):
        axes.set_axis_off()
        if view:
            x, y, _ = np.mean(view.points, axis=0)
            bearing = np.arctan2(y, x)
            draw(axes, view, np.column_stack([(np.sin(bearing), -np.cos(bearing), 0), (0, 0, 1)]))
            axes.set_title(view.title)
            axes.set_aspect("equal", "datalim")
    return _png(figure)


@_style
def charts(metrics: Mapping[str, Any], headings: np.ndarray) -> bytes:
    """What was found, accuracy by range and by point count, and the histogram of `headings`, from 0° to 180°."""
    panels = {"Clusters found": metrics["found"]}
    if metrics["scored"]:
        for key, title in (("by_range", "Accuracy (%) by range (m)"), ("by_points", "Accuracy (%) by point count")):
            panels[title] = {band: round(row["accuracy"]) for band, row in metrics[key].items() if row["scored"]}
    if headings.any():
        counts, _ = np.histogram(np.linspace(0, 180, len(headings)), _HEADING_BANDS, weights=headings)
        names = [f"{low} to {high}" for low, high in itertools.pairwise(_HEADING_BANDS)]
        panels["Heading errors (°)"] = dict(zip(names, counts, strict=True))
    figure = Figure((_WIDTH, 2.6), layout="constrained")
    for axes, (title, bars) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.bar_label(axes.barh(range(len(bars)), list(bars.values()), color="#3b7dd8"), padding=2)
        axes.set_yticks(range(len(bars)), [name[:24] for name in bars])
        axes.set(title=title, xticks=[])
        axes.margins(x=0.2)
        axes.invert_yaxis()
    return _png(figure)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()


def _shade(class_id: int) -> tuple[float, float, float]:
    return _GREY if class_id == NO_ROAD_USER else colour(class_id)


def _edges(item: BoxView, plane: np.ndarray) -> list[np.ndarray]:
    return list((item.box.corners() @ plane)[np.array(EDGES)])


def _heading(item: BoxView, plane: np.ndarray) -> FancyArrowPatch:
    """The arrow has two heads where front and back are in doubt."""
    box = item.box
    ahead = box.rotation[:, 0] * (box.size[0] / 2 + _ARROW)
    sure = item.trust == Trust.FULL
    tail = box.center if sure else box.center - ahead
    return FancyArrowPatch(
        tail @ plane,
        (box.center + ahead) @ plane,
        arrowstyle="->" if sure else "<->",
        color=_shade(item.class_id),
        mutation_scale=10,
        shrinkA=0,
        shrinkB=0,
    )


def _legend(view: View) -> tuple[list[Any], list[str]]:
    """The handles and their names."""
    classes = dict(sorted({item.class_id: item.label for item in view.objects}.items())) | {NO_ROAD_USER: "background"}
    handles: list[Any] = [Patch(color=_shade(class_id)) for class_id in classes]
    if not view.truth:
        return handles, list(classes.values())
    return [*handles, Line2D([], [], **_TRUTH_STYLE)], [*classes.values(), "true box"]


def _frame_both(above: Axes, side: Axes, view: View) -> None:
    """Give the two views of a scan one range of x, and one scale in all directions."""
    points = np.reshape(view.points, (-1, 3))
    if not len(points):
        return
    cut = 1.5 if len(points) > _MANY_POINTS else 0  # per cent; far returns would shrink everything else
    low, high = np.percentile(points, (cut, 100 - cut), axis=0)
    held = np.vstack([low, high, *(item.box.corners() for item in view.objects)]).clip(low - 15, high + 15)
    low = held.min(0)
    high = held.max(0)
    inches = np.array([_WIDTH - 1, _ABOVE_HEIGHT, _SIDE_HEIGHT])
    half = 0.53 * inches * max(((high - low) / inches).max(), 0.01)
    x, y, z = np.column_stack([(low + high) / 2 - half, (low + high) / 2 + half])
    above.set(xlim=x, ylim=y, aspect="equal")
    side.set(xlim=x, ylim=z, aspect="equal")


def _draw_paths(axes: Axes, history: History) -> None:
    """A dot and the track's number mark where each path ends."""
    classes: dict[int, str] = {}
    for track, sightings in history.tracks.items():
        last = sightings[-1]
        shade = _shade(last.class_id)
        axes.plot([seen.x for seen in sightings], [seen.y for seen in sightings], "-o", markevery=[-1], ms=4, c=shade)
        axes.annotate(str(track), (last.x, last.y), (3, 3), textcoords="offset points", color=shade, fontsize=8)
        classes |= {seen.class_id: seen.label for seen in sightings}
    (sensor,) = axes.plot(*np.transpose(history.sensor), "k--s", markevery=[-1], markersize=5, lw=1, label="sensor")
    handles = [Patch(color=_shade(class_id), label=label) for class_id, label in sorted(classes.items())]
    axes.legend(handles=[*handles, sensor], loc="best")
    where = "over the ground" if history.over_ground else "relative to the sensor"
    axes.set(title=f"{history.title}: paths {where}", xlabel="m", ylabel="m")
    axes.set_aspect("equal", "datalim")


def _draw_lives(axes: Axes, history: History) -> None:
    """A row for each track, with a bar for each scan: in its class's colour, and pale while the object is hidden."""
    for row, sightings in enumerate(history.tracks.values()):
        shades = [(*_shade(seen.class_id), 0.3 if seen.hidden else 1) for seen in sightings]
        axes.broken_barh([(seen.scan, 1) for seen in sightings], (row - 0.4, 0.8), facecolors=shades, antialiased=False)
    axes.set_yticks(range(len(history.tracks)), map(str, history.tracks), fontsize=8)
    axes.set(title="when each track lived", xlabel="scan", ylabel="track", xlim=(0, len(history.sensor)))
    axes.invert_yaxis()
