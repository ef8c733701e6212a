"""Object figures, and the report's pictures of a scene."""

import json

import numpy as np
import pytest
from drives import sct, segmented_drive, turned, write_drive
from scipy.spatial.transform import Rotation

from sct_ros.evaluation import object_metrics
from sct_ros.evaluation.object_metrics import ObjectScorer, ObjectTally
from sct_ros.evaluation.summary import Summary
from sct_ros.geometry.boxes import Box
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.labels import STANDARD
from sct_ros.results import Results
from sct_ros.scan import Scan
from sct_ros.tracks import Frame, Tracks


def true(x, label="car", track="a", size=(4, 2, 2)):
    return Box(np.array([x, 0.0, 0]), np.eye(3), np.array(size, float)), label, track


def scored(scans, visible=(10, 20, 50)):
    """Each scan is its true boxes, and the x, class and track of each object. There are points at the x `visible`."""
    tally = ObjectTally()
    scorer = ObjectScorer(tally, STANDARD, reach=40)
    scan = Scan(np.repeat([[x, 0.0, 0] for x in visible], 10, axis=0))
    for boxes, objects in scans:
        results = Results.blank(STANDARD, len(objects)).with_columns(
            center=np.reshape([(x, 0.0, 0) for x, _, _ in objects], (-1, 3)),
            class_id=np.array([STANDARD.index(label) for _, label, _ in objects], np.uint8),
        )
        tracks = Tracks(np.array([track for *_, track in objects], int), results, None, None, None)
        scorer.add(Frame(scan, None, None, None, tracks), LabelledBoxes.of(boxes))
    warnings = scorer.finish()
    return ObjectTally.restore(json.loads(json.dumps(tally.state()))).figures(), " ".join(warnings)


@pytest.mark.parametrize(
    ("boxes", "objects", "expected"),
    [
        ([true(10)], [(11.9, "van", 1)], (1, 100, 0)),
        ([true(10)], [(12.1, "car", 1)], (1, 0, 1)),
        ([true(10, size=(12, 2, 3))], [(13.9, "truck", 1)], (1, 100, 0)),
        ([true(10, "pedestrian")], [(11.1, "pedestrian", 1)], (1, 0, 1)),
        ([true(10, "pedestrian")], [(10, "cyclist", 1)], (1, 0, 1)),
        ([true(10)], [(10, "car", 1), (10.5, "car", 2)], (1, 100, 1)),
        ([true(10)], [], (1, 0, 0)),
        ([], [(10, "car", 1)], (0, None, 1)),
        ([true(30)], [(30, "car", 1)], (0, None, 0)),  # it has no points
        ([true(50)], [(45, "car", 1)], (0, None, 0)),  # both are out of range
        ([true(10, "tram")], [(10, "truck", 1)], (0, None, 0)),
        ([true(20, "dontcare", "", (9, 9, 9))], [(24, "car", 1), (25, "car", 2)], (0, None, 1)),
    ],
)
def test_what_is_a_hit_and_what_a_phantom(boxes, objects, expected):
    figures, _ = scored([(boxes, objects)])
    assert (figures["true_objects"], figures.get("object_recall"), figures["phantoms_a_scan"]) == expected


def test_a_track_that_changes_halfway_halves_idf1(monkeypatch):
    pytest.importorskip("trackeval")
    scans = [([true(10)], [(10, "car", 1 + scan // 5)]) for scan in range(10)] + [([], [])]
    figures, warnings = scored(scans)
    assert (figures["object_f1"], figures["idf1"], warnings) == (100, 50, "")
    assert figures["hota"] == pytest.approx(100 * np.sqrt(0.5), abs=0.01)

    monkeypatch.setattr(object_metrics, "SEQUENCE_SCANS", 5)
    figures, _ = scored(scans)
    assert (figures["idf1"], figures["hota"]) == (100, 100)


def test_without_ids_or_the_library_the_other_figures_remain(monkeypatch):
    objects = [(10, "car", 1), (20, "car", 2)]
    figures, warnings = scored([([true(10, track=""), true(20, track="")], objects)])
    assert (figures["object_f1"], "hota" in figures, "lack ids" in warnings) == (100, False, True)

    monkeypatch.setattr(object_metrics, "find_spec", lambda name: None)
    figures, warnings = scored([([true(10), true(20, track="b")], objects)])
    assert (figures["object_f1"], "hota" in figures, "[metrics]" in warnings) == (100, False, True)


def test_a_turned_sensor_gets_object_figures_and_level_pictures(tmp_path):
    turn = Rotation.from_euler("xz", [100, 30], degrees=True).as_matrix()
    scans = [turned(scan, turn) for scan in segmented_drive()[:8]]
    bag = write_drive(tmp_path / "drive", scans, ids=True, truth=True)
    assert sct("eval", bag, "--truth-topic", "truth", "--out", tmp_path / "out") == 0
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["true_objects"] > 50
    assert metrics["object_f1"] > 75
    report = (tmp_path / "out" / "report.html").read_text()
    assert all(text in report for text in ("phantoms a scan", "from the side", "Tracks over time"))

    summary = Summary.restore(json.loads((tmp_path / "out" / "drive" / "summary.json").read_text()))
    view = summary.scans[-1]
    assert min(len(view.truth), len(view.objects)) > 5
    assert all(item.box.rotation[2, 2] > 0.98 for item in view.truth + view.objects)
    (history,) = summary.histories
    assert history.over_ground
    assert np.linalg.norm(np.subtract(history.sensor[-1], history.sensor[0])) == pytest.approx(6 * 0.7, abs=0.1)
    ways = [
        np.hypot(seen[-1].x - seen[0].x, seen[-1].y - seen[0].y) for seen in history.tracks.values() if len(seen) == 8
    ]
    assert min(ways) < 0.5  # a parked car
    assert max(ways) > 4
