import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sct_ros import Recognizer, SctError, Trust
from sct_ros.bundle.archive import SHIPPED, Bundle, shipped_names
from sct_ros.datasets.objects import ObjectSet
from sct_ros.evaluation.metrics import Tally
from sct_ros.evaluation.scoring import observe, posed
from sct_ros.geometry.rotations import axis_angles
from sct_ros.runtime.onnx_backend import OnnxBackend
from sct_ros.runtime.selfcheck import self_check

MODELS = pytest.mark.parametrize("model", ["lidar", "lidar-upright", "lidar-parts"])


def figures(model, path, rotate):
    recognizer, objects, tally = Recognizer.load(model), ObjectSet.load(path), Tally()
    architecture = recognizer.manifest.architecture
    clusters, truth = posed(objects, architecture, Rotation.random(len(objects), 7).as_matrix() if rotate else None)
    tally.add(observe(clusters, recognizer.recognize(clusters), truth, architecture))
    return tally.figures()


def kept_under_motion(model, clusters):
    """The shares of clusters that keep their label and their frame when moved, shuffled and batched anew."""
    recognizer, rng = Recognizer.load(model), np.random.default_rng(0)
    turn, order = Rotation.random(1, 5).as_matrix()[0], rng.permutation(len(clusters))
    moved = [rng.permutation(clusters[index]).astype(float) @ turn.T + rng.uniform(-1e6, 1e6, 3) for index in order]
    before = np.array(recognizer(clusters))[order]
    after = [result for at in range(0, len(moved), 37) for result in recognizer(moved[at : at + 37], up=turn[:, 2])]
    angles = axis_angles(np.array([turn @ r.rotation for r in before]), np.array([r.rotation for r in after]))
    return np.mean([a.label == b.label for a, b in zip(before, after, strict=True)]), np.mean(angles.max(1) < 1)


@MODELS
def test_results_follow_the_clusters(model, simulated):
    labels, frames = kept_under_motion(model, ObjectSet.load(simulated).clusters.split())
    assert labels >= 0.995
    assert frames >= 0.99


@MODELS
def test_results_follow_real_clusters(model, data):
    sets = [ObjectSet.load(data / "lidar" / f"{name}_val.npz") for name in ("kitti", "street")]
    labels, frames = kept_under_motion(model, [points for objects in sets for points in objects.clusters.split()])
    assert labels >= 0.995
    assert frames >= 0.99


@pytest.mark.parametrize("model", [name for name in shipped_names() if name.startswith("lidar")])
def test_unseen_streets_are_recognised(model, simulated):
    found = figures(model, simulated, rotate=not model.endswith("upright"))
    assert found["accuracy"] > 80
    assert found["up_error_median"] < 5
    assert found.get("part_miou", 100) > 65


@pytest.mark.parametrize(("model", "f1", "heading"), [("lidar", 89.5, 80), ("lidar-upright", 93, 93)])
def test_accuracy_on_kitti(data, model, f1, heading):
    found = figures(model, data / "lidar" / "kitti_val.npz", rotate=model == "lidar")
    assert found["macro_f1"] >= f1
    assert found["heading_within_10"] >= heading
    assert found["flipped_when_trusted"] <= 2


@MODELS
def test_every_result_is_finite_and_its_box_holds_its_points(model, clusters):
    line = np.outer(np.arange(10.0, 40.0), (0.1, 0, 0))
    odd = [line, line[:9], line[:1], np.ones((50, 3)), line * 1e6, np.r_[line, line + (0, 1, 0)].astype(int)]
    recognizer = Recognizer.load(model)
    results = recognizer(clusters + odd)
    assert [result.label for result in results[-5:-1]] == ["unknown", "unknown", "unknown", "background"]
    for points, result in zip(clusters + odd, results, strict=True):
        np.testing.assert_allclose(result.rotation.T @ result.rotation, np.eye(3), atol=1e-4)
        assert np.linalg.det(result.rotation) > 0
        assert (np.abs((points - result.center) @ result.rotation) <= result.size / 2 + 1e-3).all()
        assert 0 <= result.score <= 1
        assert result.label not in ("background", "unknown") or result.trust == Trust.NONE
        if result.label == "unknown":
            assert not result.probabilities.any()
        else:
            assert result.probabilities.sum() == pytest.approx(1)
            assert result.probabilities[recognizer.labels.index(result.label)] == result.score
        if model == "lidar-parts":
            allowed = recognizer.manifest.architecture.parts.get(result.label, ["background"])
            assert len(result.parts) == len(points)
            assert {recognizer.part_names[part] for part in result.parts} <= set(allowed)
        else:
            assert result.parts is None


def test_points_that_are_not_finite_are_passed_over(car):
    dirty = np.insert(car, [0, 7, 7], [[np.nan, 0, 0], [0, np.inf, 0], [1e30, 0, 0]], axis=0)
    nothing, empty, result, clean = Recognizer.load("lidar-parts")(
        [np.full((20, 3), np.nan), np.empty((0, 3)), dirty, car]
    )
    assert (nothing.label, empty.label, len(nothing.parts), len(empty.parts)) == ("unknown", "unknown", 20, 0)
    assert np.isfinite([nothing.center, empty.size]).all()
    np.testing.assert_allclose(result.center, clean.center, atol=1e-4)
    np.testing.assert_array_equal(np.delete(result.parts, [0, 8, 9]), clean.parts)


def test_parts_keep_the_order_of_the_points(car):
    order = np.random.default_rng(0).permutation(len(car))
    plain, shuffled = Recognizer.load("lidar-parts")([car, car[order]])
    assert len(set(plain.parts)) > 1
    assert np.mean(plain.parts[order] == shuffled.parts) > 0.995


def test_a_cluster_too_large_for_a_class_never_gets_it(lidar, car):
    small, large = lidar([car, car * 12])
    assert (small.label, large.label) == ("car", "background")
    room = np.random.default_rng(0).uniform(0, (12, 9, 3), (500, 3))
    assert (lidar([room])[0].label, lidar([room])[0].score) == ("background", 1)


def test_large_calls_and_threads_give_the_same(lidar, clusters):
    once = [result.score for result in lidar(clusters)]
    assert [result.score for result in lidar(clusters * 15)] == pytest.approx(once * 15, abs=1e-4)
    with ThreadPoolExecutor(3) as threads:
        for results in threads.map(lidar, [clusters] * 6):
            assert [result.score for result in results] == pytest.approx(once, abs=1e-4)
    assert lidar([]) == []


def test_a_lone_dense_shape_gives_the_same_on_several_threads_as_on_one():
    bundle = Bundle.load("modelnet40")
    serial, threaded = (Recognizer(bundle.manifest, OnnxBackend(bundle.graphs, threads)) for threads in (1, 3))
    shapes = np.random.default_rng(0).exponential(size=(6, 1024, 3)) * (1, 0.5, 0.3)
    wanted = [serial([shape])[0] for shape in shapes]
    with ThreadPoolExecutor(2) as callers:
        found = list(callers.map(lambda shape: threaded([shape])[0], shapes))
    assert [result.label for result in found] == [result.label for result in wanted]
    assert [result.score for result in found] == pytest.approx([result.score for result in wanted], abs=1e-4)


@pytest.mark.parametrize("bad", [[np.zeros((20, 4))], np.zeros((20, 3)), [[["a", "b", "c"]]], [[[1, 2, 3], [1]]]])
def test_wrong_shapes_are_named(lidar, bad):
    with pytest.raises(SctError, match=r"\(n, 3\)"):
        lidar(bad)


def test_wrong_names_get_the_nearest(lidar, car):
    with pytest.raises(SctError, match="Did you mean 'lidar-upright'"):
        Recognizer.load("lidar_upright")
    with pytest.raises(SctError, match="Did you mean 'tensorrt'"):
        Recognizer.load(backend="tensorRT2")
    with pytest.raises(SctError, match="up must be"):
        lidar([car], up=(0, 0, 0))


@MODELS
@pytest.mark.parametrize("backend", ["onnxruntime", "torch"])
def test_back_ends_agree_with_the_bundle(model, backend):
    for row in self_check(Recognizer.load(model, backend).backend, Bundle.load(model)):
        assert row.differing == 0
        assert row.median_error < 1e-3


def test_running_needs_neither_torch_nor_ros():
    code = "import sys, sct_ros; sct_ros.Recognizer.load(); print({'torch', 'rclpy', 'embreex'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_shipped_bundles_are_small_and_named_as_their_files():
    for name in shipped_names():
        assert (SHIPPED / f"{name}.sct").stat().st_size < (10e6 if name == "modelnet40" else 5e6)
        assert Bundle.load(name).manifest.name == name


def test_damaged_and_newer_bundles_are_refused_by_name(tmp_path):
    content = (SHIPPED / "lidar.sct").read_bytes()
    middle = len(content) // 2
    for name, damaged in {
        "cut": content[:middle],
        "flipped": content[:middle] + b"????" + content[middle + 4 :],
    }.items():
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(SctError, match=f"{name} is not a readable model bundle"):
            Recognizer.load(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "newer", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format_version": 99}))
    with pytest.raises(SctError, match="newer has format version 99"):
        Recognizer.load(tmp_path / "newer")
