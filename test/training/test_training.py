import json
import pickle
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
import yaml

from sct_ros import Recognizer, SctError
from sct_ros.bundle.archive import Bundle, shipped_names
from sct_ros.cli.main import main
from sct_ros.datasets.objects import ObjectSet, has_box
from sct_ros.networks.descriptors import RotateDescriptors, describe
from sct_ros.networks.rotations import from_vector, quarter_turns, to_vector
from sct_ros.runtime.selfcheck import self_check
from sct_ros.storage import atomic, convert
from sct_ros.training.augment import augment
from sct_ros.training.checkpoint import load_checkpoint
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.loop import Run, train
from sct_ros.training.recipe import Augmentation, Recipe, load_recipe, read_recipe

LABELS = ["background", "car", "van", "truck", "pedestrian", "cyclist"]


def recipe(path, steps=4, **architecture):
    return {
        "name": "tiny",
        "licence": "Apache-2.0",
        "architecture": {"labels": LABELS, "width": 16} | architecture,
        "train": [{"path": str(path)}],
        "validate": [str(path)],
        "schedule": {"steps": steps, "batch": 64, "validate_every": max(2, steps // 2)},
    }


@pytest.fixture(scope="module")
def trained(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    described = recipe(simulated, steps=200) | {"train": [{"path": str(simulated), "balance": 0}]}
    (folder / "tiny.yaml").write_text(yaml.safe_dump(described))
    assert main(["train", str(folder / "tiny.yaml"), "--out", str(folder)]) == 0
    return folder


def test_a_short_run_learns_and_its_bundle_carries_its_recipe(trained, simulated):
    objects = ObjectSet.load(simulated)
    found = Recognizer.load(trained / "tiny.sct").recognize(objects.clusters).label
    assert np.mean(found == objects.label) > np.mean(objects.label == "background") + 0.05
    assert convert(yaml.safe_load(Bundle.load(trained / "tiny.sct").recipe), Recipe, "") == load_recipe(
        trained / "tiny.yaml"
    )


def test_the_centres_errors_have_the_standard_deviation_that_the_bundle_gives(trained, simulated):
    objects = ObjectSet.load(simulated)
    results = Recognizer.load(trained / "tiny.sct").recognize(objects.clusters)
    used = results.is_road_user & (objects.label != "background") & has_box(objects.box)
    normalised = (results.center - objects.box[:, :3])[used] / results.center_sigma[used, None]
    assert used.sum() > 50
    assert np.sqrt(np.mean(normalised**2)) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("model", ["lidar", "lidar-upright"])
def test_the_shipped_models_give_the_centres_standard_deviation_on_real_clusters(model, data):
    objects = ObjectSet.load(data / "lidar/street_tracks.npz")
    results = Recognizer.load(model).recognize(objects.clusters)
    normalised = (results.center - objects.box[:, :3]) / results.center_sigma[:, None]
    assert np.sqrt(np.mean(normalised[results.is_road_user] ** 2)) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_engines_build_from_a_fresh_checkpoint(trained, tmp_path, precision, car):
    pytest.importorskip("tensorrt_rtx")
    assert main(["build-engine", str(trained / "checkpoint.pt"), "--out", str(tmp_path), "--precision", precision]) == 0
    assert sorted(path.name for path in tmp_path.glob("*.engine")) == [
        f"tiny-{g}-{precision}.engine" for g in ("main", "screen")
    ]
    ours, theirs = (
        Recognizer.load(path)([car])[0] for path in (tmp_path / "tiny-checkpoint.sct", trained / "tiny.sct")
    )
    assert (ours.label, ours.score) == (theirs.label, pytest.approx(theirs.score))


@pytest.mark.parametrize(
    "architecture",
    [
        {"canonicalizer": "cat-fa-paper", "screen": False},
        {
            "upright": True,
            "viewpoint": True,
            "sizes": [16, 48, 64],
            "parts": dict.fromkeys(LABELS[1:], ["body", "wheel"]),
        },
    ],
)
def test_other_architectures_train_and_export_at_opset_17(architecture, simulated, tmp_path, clusters):
    path = train(convert(recipe(simulated, steps=2, **architecture), Recipe, ""), tmp_path, tmp_path)
    bundle, recognizer = Bundle.load(path), Recognizer.load(path)
    assert all(row.median_error < 1e-4 for row in self_check(recognizer.backend, bundle))
    assert {onnx.load_from_string(graph).opset_import[0].version for graph in bundle.graphs.values()} == {17}
    scores = [result.score for result in Recognizer.load(path, "torch")(clusters)]
    assert [result.score for result in recognizer(clusters)] == pytest.approx(scores, abs=0.02)


def test_a_resumed_run_equals_an_unbroken_one_and_another_recipe_is_refused(simulated, tmp_path):
    wanted = convert(recipe(simulated), Recipe, "")
    for name, sittings in (("unbroken", [4]), ("resumed", [2, 2])):
        for steps in sittings:
            run = Run(wanted, tmp_path, tmp_path / name, ProcessGroup())
            for _ in range(steps):
                run.trainer.advance()
            run.validate()
    unbroken, resumed = (load_checkpoint(tmp_path / name).states[:2] for name in ("unbroken", "resumed"))
    torch.testing.assert_close(unbroken, resumed, rtol=0, atol=0)
    with pytest.raises(SctError, match="another recipe"):
        Run(convert(recipe(simulated, steps=9), Recipe, ""), tmp_path, tmp_path / "resumed", ProcessGroup())


def test_a_shipped_model_fine_tunes_to_new_classes_without_boxes(simulated, tmp_path):
    objects = ObjectSet.load(simulated)
    labels = np.select(
        [np.isin(objects.label, LABELS[1:4]), objects.label == "background"], ["vehicle", "background"], "person"
    )
    replace(objects, label=labels, box=objects.box * np.nan).save(tmp_path / "own.npz")
    wanted = recipe("own.npz", steps=30, labels=["vehicle", "person", "background"], width=64) | {"start_from": "lidar"}
    results = Recognizer.load(train(convert(wanted, Recipe, ""), tmp_path, tmp_path)).recognize(objects.clusters)
    assert np.mean(results.label == labels) > 0.85
    assert not results.trust.any()  # no box has shown how far the headings can be trusted


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ({"shedule": {}}, "Did you mean 'schedule'"),
        ({"train": [{"path": "a", "shar": 1}]}, "Did you mean 'share'"),
        ({"architecture": {"labels": LABELS, "anchors": "moment"}}, "Did you mean 'moments'"),
        ({"tuning": {"prior": {"backgrund": 1}}}, "Did you mean 'background'"),
        ({"schedule": {"steps": 0}}, "schedule.steps"),
    ],
)
def test_a_misspelt_recipe_names_the_nearest(change, hint):
    with pytest.raises(SctError, match=hint):
        convert(recipe("a") | change, Recipe, "recipe")


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_recipes_are_those_of_the_shipped_models(name):
    assert read_recipe(yaml.safe_load(Bundle.load(name).recipe), name) == load_recipe(name)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_checkpoints_are_refused_by_name_and_never_run(trained, tmp_path):
    content = (trained / "checkpoint.pt").read_bytes()
    (tmp_path / "cut").write_bytes(content[:-100])
    (tmp_path / "zeroed").write_bytes(content[:200_000] + bytes(9000) + content[209_000:])
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap(tmp_path / "sprung")))
    torch.save({"format_version": 1, "best": Trap(tmp_path / "sprung")}, tmp_path / "trap")
    torch.save({"format_version": 4}, tmp_path / "newer")
    for name in ("cut", "zeroed", "pickle", "trap", "newer"):
        with pytest.raises(SctError, match=f"{name} (is not a readable checkpoint|has format version 4)"):
            load_checkpoint(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    (path := tmp_path / "a.json").write_text("1")

    def interrupted():
        with atomic(path) as scratch:
            scratch.write_text("[")
            assert json.loads(path.read_text()) == 1
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert list(tmp_path.iterdir()) == [path]


def test_augmented_objects_keep_enough_points_and_stay_in_their_boxes(simulated):
    objects = ObjectSet.load(simulated)
    objects = objects.take(np.flatnonzero(objects.label == "car"))
    ones, parts = np.ones(len(objects)), objects.parts.astype(int)
    examples = augment(
        np.random.default_rng(0), objects.clusters, parts, objects.box, ones < 0, ones, Augmentation(tilt=10)
    )
    assert examples.clusters.counts.min() >= 10
    assert examples.clusters.counts.sum() < 0.9 * objects.clusters.counts.sum()
    for points, rotation, center, size in zip(examples.clusters.split(), *examples[2:5], strict=True):
        assert np.mean((np.abs((points - center) @ rotation) < size / 2 + 0.2).all(1)) > 0.75


def test_a_receded_object_has_few_points_and_a_farther_sensor(simulated):
    objects = ObjectSet.load(simulated)
    objects = objects.take(np.flatnonzero(objects.clusters.counts > 150))
    ones, parts = np.ones(len(objects)), objects.parts.astype(int)
    only = Augmentation(strip_ground=0, thin_beams=0, recede=1, cut=0, drop=0, scale=0, tilt=0)
    examples = augment(np.random.default_rng(0), objects.clusters, parts, objects.box, ones < 0, ones, only)
    receded = examples.clusters.counts < objects.clusters.counts
    assert receded.mean() > 0.5
    assert examples.clusters.counts.min() >= 10
    assert np.median(examples.clusters.counts[receded]) < 45
    factor = np.linalg.norm(examples.sensor[:, :2], axis=1) / np.hypot(*objects.clusters.mean(objects.clusters.xyz)[:2])
    assert factor[~receded] == pytest.approx(1)
    assert np.median(factor[receded]) > 1.5


def test_turning_described_points_equals_describing_turned_ones():
    generator = torch.Generator().manual_seed(0)
    points, vectors = torch.randn(4, 40, 3, generator=generator), 0.3 * torch.randn(4, 3, generator=generator)
    frames = from_vector(vectors)
    torch.testing.assert_close(
        RotateDescriptors()(describe(points), frames), describe(points @ frames), atol=2e-3, rtol=0
    )
    torch.testing.assert_close(to_vector(frames), vectors)
    assert [len(quarter_turns(upright).unique(dim=0)) for upright in (False, True)] == [24, 4]
