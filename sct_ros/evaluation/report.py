"""The self-contained HTML report."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from sct_ros.evaluation import pictures
from sct_ros.evaluation.summary import Summary

FIGURES = {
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


def render(metrics: dict[str, Any], summary: Summary) -> str:
    images = {"charts": pictures.charts(metrics, summary.tallies["all"].heading)}
    if summary.scans:
        images["scans"] = pictures.from_above(summary.scans)
    if summary.mistakes:
        images["mistakes"] = pictures.gallery([view for _, view in summary.mistakes])
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters["figure"] = lambda value: f"{value:,}" if isinstance(value, int) else f"{value:.1f}"
    encoded = {name: base64.b64encode(image).decode() for name, image in images.items()}
    return environment.get_template("report.html.j2").render(m=metrics, images=encoded, figures=FIGURES)
