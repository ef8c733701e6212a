"""The self-contained HTML report."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from sct_ros.evaluation import pictures
from sct_ros.evaluation.summary import Summary

# The name of each figure in `metrics.json`, and its caption.
CLUSTER_FIGURES = {
    "scans": "scans",
    "refused": "clouds refused",
    "clusters": "clusters",
    "scored": "with truth",
    "accuracy": "accuracy %",
    "macro_f1": "macro-F1",
    "false_alarms": "false alarms %",
    "road_users_missed": "road users missed %",
    "heading_within_10": "headings within 10° %",
    "axis_error_mean": "mean axis error °",
    "flipped": "flipped %",
    "part_miou": "part mIoU",
}
OBJECT_FIGURES = {
    "true_objects": "true objects",
    "object_precision": "object precision %",
    "object_recall": "object recall %",
    "object_f1": "object F1",
    "phantoms_a_scan": "phantoms a scan",
    "hota": "HOTA",
    "idf1": "IDF1",
}
FIGURES = CLUSTER_FIGURES | OBJECT_FIGURES


def render(metrics: dict[str, Any], summary: Summary) -> str:
    """The page, from what `metrics.json` holds and the pictures' data in `summary`."""
    images = {"charts": pictures.charts(metrics, summary.tallies["all"].heading)}
    if summary.scans:
        images["scans"] = pictures.scans(summary.scans)
    if summary.histories:
        images["tracks"] = pictures.tracks(summary.histories)
    if summary.mistakes:
        images["mistakes"] = pictures.gallery([view for _, view in summary.mistakes])
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["figure"] = _figure
    return environment.get_template("report.html.j2").render(
        metrics=metrics,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
        cluster_figures=CLUSTER_FIGURES,
        object_figures=OBJECT_FIGURES,
    )


def _figure(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2f}" if 0 < value < 1 else f"{value:.1f}"
