"""What a model takes over from the one that it starts from."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

from sct_ros import Recognizer, SctError, Trust
from sct_ros.bundle.archive import Bundle
from sct_ros.datasets.objects import ObjectSet
from sct_ros.geometry.rotations import about_z, axis_angles
from sct_ros.networks.export import from_bundle
from sct_ros.networks.model import build
from sct_ros.training.distributed import ProcessGroup
from sct_ros.training.finetune import inherit_weights
from sct_ros.training.loop import Run, train
from sct_ros.training.recipe import read_recipe

LABELS = ["walker", "car", "pole", "background"]


def recipe(start_from, **architecture):
    described = {
        "name": "site",
        "licence": "Apache-2.0",
        "start_from": start_from,
        "architecture": architecture,
        "train": [{"path": "site.npz"}],
        "validate": ["site.npz"],
        "schedule": {"steps": 50, "batch": 64, "learning_rate": 0.002},
    }
    return read_recipe(described, "site.yaml")


@pytest.fixture(scope="module")
def site(simulated):
    """Objects with all their boxes, of a class that `lidar` has and two that it lacks."""
    objects = ObjectSet.load(simulated)
    extent = np.ptp(objects.clusters.bounds(), axis=0)
    is_pole = (objects.label == "background") & (extent[:, :2].max(1) < 0.5) & (extent[:, 2] > 2.2)
    is_vehicle = np.isin(objects.label, ["car", "van", "truck"])
    label = np.select([is_pole, is_vehicle, objects.label == "background"], ["pole", "car", "background"], "walker")
    return replace(objects, label=label)


@pytest.fixture(scope="module")
def tuned(site, tmp_path_factory):
    """`lidar`, fine-tuned with boxes for the walkers alone."""
    folder = tmp_path_factory.mktemp("site")
    replace(site, box=np.where(site.label[:, None] == "walker", site.box, np.nan)).save(folder / "site.npz")
    return Recognizer.load(train(recipe("lidar", labels=LABELS), folder, folder / "run"))


def test_a_new_class_without_boxes_gets_a_box_round_its_points_and_no_trust(tuned, site):
    results = tuned.recognize(site.clusters)
    poles = np.flatnonzero(results.label == "pole")
    assert len(poles) >= 5
    assert tuned.manifest.calibration.unboxed == ("pole",)
    assert not results.trust[poles].any()
    extent = np.ptp(site.clusters.take(poles).in_frames(results.rotation[poles]).bounds(), axis=0)
    np.testing.assert_allclose(results.size[poles], extent, atol=1e-3)


def test_a_kept_class_keeps_its_calibration_its_trust_and_its_boxes(tuned, lidar, site, simulated):
    assert tuned.manifest.calibration.inherited == {"car": lidar.manifest.calibration.of_pose("car")}
    cars = site.take(np.flatnonzero(ObjectSet.load(simulated).label == "car"))
    before = lidar.recognize(cars.clusters)
    after = tuned.recognize(cars.clusters)
    trusted = after.trust == Trust.FULL
    assert trusted.sum() > 0.8 * (before.trust == Trust.FULL).sum() > 20
    assert np.mean(axis_angles(after.rotation, about_z(cars.box[:, 6]))[trusted, 0] < 15) > 0.9
    assert np.median(np.abs(after.size - cars.box[:, 3:6])[trusted]) < 0.2


def test_the_architecture_is_inherited_but_for_what_the_recipe_gives():
    parent = Bundle.load("lidar-upright").manifest.architecture
    assert recipe("lidar-upright").architecture == msgspec.structs.replace(parent, viewpoint=False)
    own = recipe("lidar-upright", labels=["cone", "pallet"], sizes=[48]).architecture
    assert (own.upright, own.labels, own.sizes, own.screen) == (True, ("cone", "pallet"), (48,), False)
    assert not recipe("lidar-upright", upright=False).architecture.upright
    assert not recipe("lidar-parts", labels=LABELS).architecture.parts
    shapes = recipe("modelnet40", labels=["cup"]).architecture
    assert (shapes.backbone, shapes.partner) == ("views", None)


def test_a_partner_is_taken_whole_and_can_be_fine_tuned_as_the_backbone():
    parent = Bundle.load("modelnet40")
    patches = from_bundle(parent)["main"].partners[-1]
    roles = {
        "partners.0": {"partner": "patches"},
        "partners.1": {"backbone": "pointnet", "partner": ["views", "patches"]},
        "backbone": {"backbone": "patches"},
    }
    for role, given in roles.items():
        architecture = recipe("modelnet40", **given).architecture
        model = build(architecture)
        inherit_weights(model, architecture, parent)
        torch.testing.assert_close(model["main"].get_submodule(role).state_dict(), patches.state_dict())
    assert not any(weights.requires_grad for weights in patches.parameters())
    other_labels = recipe("modelnet40", partner="patches", labels=["cup"]).architecture
    with pytest.raises(SctError, match="has no patches for these labels"):
        inherit_weights(build(other_labels), other_labels, parent)


def test_keep_parent_draws_the_weights_back_towards_the_parent(simulated, tmp_path):
    def change(share):
        plain = recipe("lidar")
        schedule = msgspec.structs.replace(plain.schedule, steps=2, batch=16, learning_rate=0.02, keep_parent=share)
        tuning = msgspec.structs.replace(plain, schedule=schedule)
        run = Run(tuning, tmp_path, tmp_path / "none.pt", ProcessGroup())
        before = run.trainer.averaged_weights()
        run.trainer.advance()
        return torch.cat([(after - before[name]).ravel() for name, after in run.trainer.averaged_weights().items()])

    ObjectSet.load(simulated).take(np.arange(200)).save(tmp_path / "site.npz")
    whole = change(0.0)
    assert whole.abs().max() > 1e-4
    torch.testing.assert_close(change(0.75), whole / 4, atol=1e-6, rtol=0)


def test_an_architecture_that_the_weights_cannot_fit_is_refused(site, tmp_path):
    site.save(tmp_path / "site.npz")
    with pytest.raises(SctError, match="to start from lidar, the architecture needs width: 64"):
        train(recipe("lidar", labels=LABELS, width=32), tmp_path, tmp_path)
