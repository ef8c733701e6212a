"""The range image, the beams around a box, and what the verifier makes of them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sct_ros.datasets.simulated import simulated_scans
from sct_ros.labels import STANDARD
from sct_ros.results import Results
from sct_ros.scene.detections import VIEW, Detections
from sct_ros.scene.range_image import COLUMNS, RANGE_STEP, RangeImage, column_at, direction_of
from sct_ros.scene.sight_lines import HIDDEN, HIT, PASSED, count_beams
from sct_ros.scene.verifier import Verifier, features, shipped_verifier
from sct_ros.simulation.lidar import BEAMS_16, BEAMS_64, Scanner, spinning_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.world import Terrain, World
from sct_ros.training.verifier import Sightings, collect_sightings, fit_verifier

UP = np.array([0.0, 0.0, 1.0])
SENSOR = np.zeros(3)
CAR = (4.2, 1.8, 1.5)
CENTER = (15, 0, -0.98)  # of that car, under a sensor that is 1.73 m high
OVER_THE_BOX = [2, 3, 4]  # strips
BESIDE = [0, 6]


def scan_of(*blocks, pattern=BEAMS_64):
    """Each block is (x, y, length, width, height). A wall stands far behind them."""
    rng = np.random.default_rng(0)
    world = World(Terrain(), np.zeros((1, 2)))
    for x, y, *size in [*blocks, (60, 0, 1, 80, 15)]:
        mesh = Mesh()
        mesh.box((0, 0, size[2] / 2), size)
        world.add(world.stand(mesh, np.array([x, y]), 0))
    return Scanner(world).scan(rng, spinning_sensor(rng, pattern)).points


def sighting(center=CENTER, rotation=None, labels=STANDARD, label="car", overturned=False):
    """Of even odds."""
    results = Results.blank(labels, 1).with_columns(
        class_id=labels.index(label), score=0.5, center=center, size=CAR, up_probability=1, center_sigma=0.3,
        heading_sigma=0.1, rotation=np.eye(3) if rotation is None else rotation,
    )  # fmt: skip
    results.probabilities[0, [0, labels.index(label)]] = 0.5
    views = np.zeros(1, VIEW)
    views["point_count"] = 35
    views["overturned"] = overturned
    return Detections(results, views, np.zeros((1, 2), int))


def shares(points, strips):
    counts = count_beams(RangeImage.of(points, SENSOR, UP), sighting().results)[0, strips].sum(0)
    return counts / counts.sum()


def test_each_column_holds_its_own_direction():
    assert [column_at(*direction_of(at)) for at in range(COLUMNS)] == list(range(COLUMNS))


@pytest.mark.parametrize("seed", range(3))
def test_a_pixel_has_its_points_level_distance_in_any_frame(seed):
    rng = np.random.default_rng(seed)
    up = Rotation.random(random_state=seed).as_matrix()[:, 2]
    sensor = rng.normal(0, 1e6, 3)
    for offset in rng.normal(0, 30, (20, 3)):
        pixels = RangeImage.of((sensor + offset)[None], sensor, up).pixels
        assert np.count_nonzero(pixels) == 1
        assert pixels.max() * RANGE_STEP == pytest.approx(np.linalg.norm(np.cross(offset, up)), abs=2 * RANGE_STEP)


@pytest.mark.parametrize("pattern", [BEAMS_16, BEAMS_64])
def test_beams_hit_a_box_and_pass_beside_it_unless_it_is_hidden_or_goes_on(pattern):
    free = scan_of((15, 0, *CAR), pattern=pattern)
    assert shares(free, OVER_THE_BOX)[HIT] > 0.9
    assert shares(free, BESIDE)[PASSED] > 0.7
    assert shares(scan_of((15, 0, *CAR), (8, 0, 0.2, 3, 3), pattern=pattern), OVER_THE_BOX)[HIDDEN] == 1
    assert shares(scan_of((13, 0, 0.3, 20, 1.5), pattern=pattern), BESIDE)[HIT] > 0.9
    assert shares(scan_of(pattern=pattern), OVER_THE_BOX)[PASSED] > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_the_features_hardly_change_with_the_frame(seed):
    points = scan_of((15, 0, *CAR), (9, 0.9, 0.3, 0.8, 3))
    slanted = Rotation.from_euler("z", 0.1).as_matrix()
    level = features(sighting(rotation=slanted), RangeImage.of(points, SENSOR, UP))
    turn = Rotation.random(random_state=seed).as_matrix()
    shift = np.array([4e5, 5e6, 300])
    moved = sighting(turn @ CENTER + shift, turn @ slanted)
    assert features(moved, RangeImage.of(points @ turn.T + shift, shift, turn @ UP)) == pytest.approx(level, abs=0.25)


def test_odd_points_and_boxes_give_finite_features():
    points = np.array([[0, 0, 0], [0, 0, 5], [0, 0, -5], [1e30, -1e30, 0], [-3, 0, 0], [0, -3, 0]], np.float32)
    image = RangeImage.of(points, SENSOR, UP)
    for center in [(0, 0, 0), (0.2, 0, 0), (0, -1, 0), (0, 0, 40), (-5e3, 0, 0)]:
        assert np.isfinite(features(sighting(center), image)).all()


def test_a_free_standing_vehicle_gains_on_a_piece_of_a_wall_and_on_thin_air():
    def probability(*blocks):
        verified = shipped_verifier()(sighting(), RangeImage.of(scan_of(*blocks, pattern=BEAMS_16), SENSOR, UP))
        assert verified.views["verified"].all()
        return verified.results.score[0]

    assert probability((15, 0, *CAR)) > 0.5 > max(probability((13, 0, 0.3, 20, 3)), probability((13, 0, 0.3, 0.3, 1)))


@pytest.mark.parametrize(
    "unknown_to_it",
    [
        sighting(overturned=True),
        sighting(labels=("background", "pallet"), label="pallet"),
        sighting(labels=("van", "car")),
    ],
)
def test_what_it_was_not_trained_on_keeps_its_odds(unknown_to_it):
    verified = shipped_verifier()(unknown_to_it, RangeImage.of(scan_of(), SENSOR, UP))
    assert verified.results.probabilities == pytest.approx(unknown_to_it.results.probabilities)
    assert not verified.views["verified"].any()


@pytest.fixture(scope="module")
def sightings():
    return collect_sightings(simulated_scans(seed=7, count=24))


def log_loss(verifier, sightings):
    log_odds = sightings.features[:, 0] + (verifier.correction(sightings.features) if verifier else 0)
    return np.logaddexp(0, np.where(sightings.is_true, -log_odds, log_odds)).mean()


def test_the_shipped_one_improves_the_odds_in_unseen_streets(sightings):
    assert 0.5 < sightings.is_true.mean() < 0.98
    assert log_loss(shipped_verifier(), sightings) < 0.9 * log_loss(None, sightings)


def test_training_learns_what_the_models_odds_lack_and_its_file_keeps_that(sightings):
    by_range = Sightings(
        sightings.features * np.r_[0.1, np.ones(sightings.features.shape[1] - 1)].astype("f4"),
        sightings.features[:, 2] < 0,
    )
    verifier = Verifier.from_arrays(fit_verifier(by_range).arrays())
    assert log_loss(verifier, by_range) < 0.25 * log_loss(None, by_range)
