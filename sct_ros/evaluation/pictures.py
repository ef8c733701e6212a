"""Pictures of scans and of figures. Names are drawn as text, never as mathematics."""

import io
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Patch

from sct_ros.evaluation.views import Box, View
from sct_ros.io.markers import colour
from sct_ros.results import Trust

_GREY = (0.62, 0.64, 0.67)
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_EDGES = [(a, b) for a, b in itertools.combinations(range(8), 2) if (a ^ b).bit_count() == 1]
_style = matplotlib.rc_context(
    {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()


def _shade(class_id: float) -> tuple[float, float, float]:
    return _GREY if class_id < 0 else colour(int(class_id))


def _draw(axes: Axes, view: View, plane: np.ndarray, dot: float) -> None:
    """`plane` has the picture's right and up as its columns."""
    points, boxes = np.reshape(view.points, (-1, 4)), [Box(*box) for box in view.boxes]
    for class_id in np.unique(points[:, 3]):
        axes.plot(*(points[points[:, 3] == class_id, :3] @ plane).T, ".", ms=dot, mew=0, color=_shade(class_id))
    for box in boxes:
        corners = (box.center + _CORNERS @ np.array(box.axes)) @ plane
        axes.add_collection(LineCollection(list(corners[_EDGES]), colors=[_shade(box.class_id)], linewidths=0.8))
        ahead = np.array(box.axes[0])
        ahead *= 1 + 1.2 / max(float(np.linalg.norm(ahead)), 1e-3)
        if box.trust != Trust.NONE:
            style: dict[str, Any] = {
                "arrowstyle": "->" if box.trust == Trust.FULL else "<->",
                "color": _shade(box.class_id),
                "lw": 1,
                "shrinkA": 0,
                "shrinkB": 0,
            }
            start = box.center - ahead * (box.trust == Trust.AXIS)
            axes.add_artist(FancyArrowPatch(start @ plane, (box.center + ahead) @ plane, mutation_scale=10, **style))
    axes.set_title(view.title)
    axes.set_aspect("equal", "datalim")


@_style
def from_above(views: Sequence[View], plane: np.ndarray | None = None) -> bytes:
    """One scan below another. An arrow has two heads where front and back are in doubt."""
    figure = Figure((11, 6 * len(views)), layout="constrained")
    plane = np.eye(3)[:, :2] if plane is None else plane
    for axes, view in zip(figure.subplots(len(views), squeeze=False)[:, 0], views, strict=True):
        _draw(axes, view, plane, 2 if len(view.points) > 3000 else 5)
        names = sorted({(box[1], box[0]) for box in view.boxes})
        handles = [Patch(color=_shade(class_id)) for class_id, _ in [*names, (-1, "")]]
        axes.legend(handles, [*(name for _, name in names), "background"], loc="upper right")
        axes.set(xlabel="metres", ylabel="metres")
        if len(view.points) > 3000:  # far returns would shrink everything else
            flat = np.array(view.points)[:, :3] @ plane
            low, high = np.percentile(flat, (1.5, 98.5), axis=0)
            corners = [(box[2] + _CORNERS @ np.array(box[3])) @ plane for box in view.boxes]
            held = np.vstack([low, high, *corners]).clip(low - 15, high + 15)
            low, high = held.min(0), held.max(0)
            half = max((high - low) / (11, 5.8)) * np.array([11, 5.8]) * 0.52
            axes.set_aspect("equal", "box")
            axes.set(
                xlim=(low + high)[0] / 2 + half[0] * np.array([-1, 1]),
                ylim=(low + high)[1] / 2 + half[1] * np.array([-1, 1]),
            )
    return _png(figure)


@_style
def gallery(views: Sequence[View]) -> bytes:
    """Each cluster as the sensor sees it, with z up."""
    rows = -(-len(views) // 4)
    figure = Figure((11, 2.6 * rows), layout="constrained")
    for axes, view in itertools.zip_longest(figure.subplots(rows, 4, squeeze=False).flat, views):
        axes.set_axis_off()
        if view:
            x, y = np.mean(view.points, axis=0)[:2]
            across = np.arctan2(y, x) - np.pi / 2
            _draw(axes, view._replace(boxes=[]), np.array([[np.cos(across), 0], [np.sin(across), 0], [0, 1]]), 5)
    return _png(figure)


@_style
def charts(metrics: Mapping[str, Any], headings: np.ndarray) -> bytes:
    """What was found, accuracy by range and by point count, and the spread of heading errors."""
    panels = {"Clusters found": metrics["found"]}
    if metrics["scored"]:
        for key, title in (("by_range", "Accuracy (%) by range (m)"), ("by_points", "Accuracy (%) by point count")):
            panels[title] = {band: round(row["accuracy"]) for band, row in metrics[key].items() if row["scored"]}
    if headings.any():
        edges = (0, 2, 5, 10, 45, 135, 180)
        counts = np.histogram(np.linspace(0, 180, len(headings)), edges, weights=headings)[0]
        panels["Vehicles by heading error (°)"] = {
            f"{a} to {b}": n for a, b, n in zip(edges, edges[1:], counts, strict=False)
        }
    figure = Figure((11, 2.6), layout="constrained")
    for axes, (title, bars) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        axes.bar_label(axes.barh(range(len(bars)), list(bars.values()), color="#3b7dd8"), padding=2)
        axes.set_yticks(range(len(bars)), [name[:24] for name in bars])
        axes.set(title=title, xticks=[])
        axes.margins(x=0.2)
        axes.invert_yaxis()
    return _png(figure)
