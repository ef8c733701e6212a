"""Raw scans of any sensor, at any mounting and in any frame."""

import tracemalloc

import numpy as np
import pytest
from beside import read_drive
from scipy.spatial.transform import Rotation

from sct_ros.scene.body import own_body
from sct_ros.scene.ground import find_up
from sct_ros.scene.segmentation import Segmenter
from sct_ros.simulation import lidar, places
from sct_ros.simulation.drive import EGO, simulate_drive
from sct_ros.simulation.lidar import BEAMS_16, BEAMS_32, BEAMS_64, Scanner, spinning_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.street import Street
from sct_ros.simulation.world import GROUND, Terrain, World

SENSORS = {
    "64 beams": lambda rng: spinning_sensor(rng, BEAMS_64),
    "16 beams": lambda rng: spinning_sensor(rng, BEAMS_16),
    "low": lambda rng: spinning_sensor(rng, BEAMS_32, 0.3),
    "tilted": lambda rng: spinning_sensor(rng, BEAMS_32).tilted(10, 25, 40),
    "inverted": lambda rng: spinning_sensor(rng, BEAMS_32, 2.2).tilted(roll=180),
    "on its side": lambda rng: spinning_sensor(rng, BEAMS_32).tilted(roll=90),
    "on a mast": lambda rng: spinning_sensor(rng, BEAMS_32, 5).tilted(pitch=15),
    "120 degrees": lambda rng: spinning_sensor(rng, BEAMS_32).narrowed(120),
    "rosette": lidar.rosette_sensor,
    "raster": lambda rng: lidar.raster_sensor(),
}
OFFSETS = {"base_link": (1.2, 0, 1.73), "mast": (0, 0, -3.27), "map": (4e5, 5e6, 300)}


@pytest.fixture(scope="module")
def world():
    return Street(np.random.default_rng(3), 40)


def degrees_between(a, b):
    return np.degrees(np.arccos(np.clip(np.dot(a, b), -1, 1)))


def share_alone(world, returns, cut):
    """Of the road users with 30 points, the share that make up nine tenths of a cluster."""
    sizes = np.bincount(cut.ids[cut.ids >= 0])
    alone = []
    for instance, label in enumerate(world.labels):
        ids = cut.ids[returns.instances == instance]
        if label != "background" and len(ids) >= 30:
            counts = np.bincount(ids[ids >= 0], minlength=len(sizes))
            alone.append(counts.max() > 0.9 * sizes[counts.argmax()])
    assert alone
    return np.mean(alone)


def yard(*boxes):
    """Flat ground with boxes on it, each (x, y, length, width, height). Their instances count from 1."""
    world = World(Terrain(), np.zeros((1, 2)))
    for x, y, *size in boxes:
        mesh = Mesh()
        mesh.box((0, 0, size[2] / 2), size)
        world.add(world.stand(mesh, np.array([x, y], float), 0))
    return world


def scan(world, pattern=BEAMS_64, height=1.73):
    rng = np.random.default_rng(0)
    return Scanner(world).scan(rng, spinning_sensor(rng, pattern, height))


@pytest.mark.parametrize("name", SENSORS)
def test_any_sensor_at_any_mounting_needs_no_settings(world, name):
    rng = np.random.default_rng(0)
    sensor = SENSORS[name](rng)
    returns = Scanner(world).scan(rng, sensor)
    points = (returns.points @ sensor.rotation).astype(np.float32)
    up = find_up(points)
    assert degrees_between(up, sensor.rotation[2]) < 3
    cut = Segmenter()(points, up)
    near = np.linalg.norm(points, axis=1) < 40
    assert cut.ground[near & (returns.instances == GROUND)].mean() > 0.97
    assert share_alone(world, returns, cut) >= 0.75
    assert not cut.body.any()
    assert np.linalg.norm(cut.sensor) < 0.3


@pytest.mark.parametrize("frame", OFFSETS)
@pytest.mark.parametrize("by_column", [False, True])
def test_the_frame_changes_neither_the_clusters_nor_the_sensor(world, frame, by_column):
    points = scan(world, BEAMS_32).points
    if by_column:
        points = points[np.argsort(np.round(np.degrees(np.arctan2(points[:, 1], points[:, 0])) / 0.33), kind="stable")]
    moved = points + OFFSETS[frame]
    cut = Segmenter()(moved, find_up(moved))
    plain = Segmenter()(points)
    assert np.mean(cut.ground == plain.ground) > 0.99
    assert cut.ids.max() == pytest.approx(plain.ids.max(), rel=0.1)
    axes = 2 if by_column else 3
    assert cut.sensor[:axes] == pytest.approx(OFFSETS[frame][:axes], abs=0.3)


def test_a_steep_street_between_banks_is_ground():
    world = Street(np.random.default_rng(1), 40, grade=0.15, verge_grades=(-0.15, 0.15))
    returns = scan(world)
    cut = Segmenter()(returns.points)
    near = np.linalg.norm(returns.points, axis=1) < 40
    assert cut.ground[near & (returns.instances == GROUND)].mean() > 0.95
    assert share_alone(world, returns, cut) >= 0.75


def test_merged_sensors_are_one_scan(world):
    rng = np.random.default_rng(0)
    scanner = Scanner(world)
    corners = world.spots[0] + [(1.5, 0.7), (-1.5, -0.7)]
    returns = lidar.merge([scanner.scan_from(rng, spinning_sensor(rng, BEAMS_32).tilted(10), at) for at in corners])
    cut = Segmenter()(returns.points, find_up(returns.points))
    assert cut.ground[returns.instances == GROUND].mean() > 0.95
    assert share_alone(world, returns, cut) >= 0.75


@pytest.mark.parametrize("seed", range(3))
def test_a_room_has_its_floor_for_ground_and_its_ceiling_joins_nothing(seed):
    room = places.room(np.random.default_rng(seed))
    returns = scan(room, BEAMS_32, 0.5)
    turn = Rotation.random(random_state=seed).as_matrix()
    points = returns.points @ turn.T
    up = find_up(points)
    assert degrees_between(up, turn[:, 2]) < 3
    cut = Segmenter()(points, up)
    assert cut.ground[returns.instances == GROUND].mean() > 0.99
    assert cut.ids.max() >= 5


def test_a_low_robot_sees_its_floor_and_a_low_box_within_a_metre():
    returns = scan(yard((0.8, 0, 0.25, 0.25, 0.18)), BEAMS_32, 0.25)
    cut = Segmenter()(returns.points)
    assert cut.ground[returns.instances == GROUND].all()
    assert set(returns.instances[cut.ids == 0]) == {1}


def test_the_vehicles_own_body_is_left_out():
    (drive_scan,) = simulate_drive(0, 1, own_body=True, sensor=lambda rng: spinning_sensor(rng, BEAMS_32, 1.8))
    cut = Segmenter()(drive_scan.points)
    own = drive_scan.instances == EGO
    assert own.sum() > 1000
    assert cut.body[own].mean() > 0.99
    assert not cut.body[~own].any()
    assert (cut.ids[cut.body] == -1).all()


@pytest.mark.parametrize(("pattern", "tall", "aside"), [(BEAMS_64, 1.1, 2), (BEAMS_16, 1.65, 2), (BEAMS_32, 1.65, 0.9)])
def test_a_person_beside_the_vehicle_is_not_its_body(pattern, tall, aside):
    returns = scan(yard((0, aside, 0.4, 0.3, tall)), pattern)
    assert (Segmenter()(returns.points).ids[returns.instances == 1] == 0).mean() > 0.95


def test_reflections_under_the_road_do_not_raise_it_into_an_obstacle():
    returns = scan(yard((10, 0, 4, 1.8, 1.5)))
    car = returns.points[returns.instances == 1]
    mirrored = car[::20] * [1, 1, -1] - [0, 0, 2 * 1.73]
    cut = Segmenter()(np.concatenate([returns.points, mirrored]))
    assert cut.ground[: len(returns.points)][returns.instances == GROUND].mean() > 0.999


def test_sixteen_beams_keep_a_far_car_whole_and_off_the_ground():
    returns = scan(yard((24, 0, 4, 1.8, 1.5)), BEAMS_16)
    assert (Segmenter()(returns.points).ids[returns.instances == 1] == 0).mean() > 0.9


def test_a_lying_person_keeps_the_legs_that_are_lower_than_the_shoulders():
    returns = scan(yard((6, 0.45, 0.3, 0.9, 0.45), (6, -0.45, 0.3, 0.9, 0.3)))
    cut = Segmenter()(returns.points)
    assert cut.ids.max() == 0
    assert set(returns.instances[cut.ids == 0]) == {1, 2}


def test_settings_override_what_the_data_shows():
    returns = scan(yard((6, 0.6, 0.4, 0.4, 1.5), (6, -0.6, 0.4, 0.4, 1.5), (0, 3, 0.4, 0.4, 1.5)))
    assert Segmenter()(returns.points).ids.max() == 2
    assert Segmenter(tolerance=1.2)(returns.points).ids.max() == 1
    assert set(returns.instances[Segmenter(min_range=4)(returns.points).body]) == {3}
    assert Segmenter(sensor_height=2.5)(returns.points).sensor[2] == pytest.approx(2.5 - 1.73, abs=0.05)


def dyke(half_width, drop):
    """What a level sensor sees of a road along x, 1.73 m under it, and of the fields `drop` metres lower."""
    rays = spinning_sensor(np.random.default_rng(0), BEAMS_64).rays
    rays = rays[rays[:, 2] < -0.04]
    on_road = np.abs(rays[:, 1] * 1.73 / rays[:, 2]) < half_width
    return rays * (np.where(on_road, -1.73, -1.73 - drop) / rays[:, 2])[:, None], on_road


@pytest.mark.parametrize("drop", [1, 4])
def test_a_road_on_a_dyke_is_ground_and_so_are_the_fields(drop):
    points, on_road = dyke(6, drop)
    cut = Segmenter()(points)
    assert cut.ground[on_road].mean() > 0.99
    assert cut.ground[~on_road].mean() > 0.99


def test_a_sensor_height_picks_a_narrow_path_over_the_fields_below():
    points, on_path = dyke(3, 2)
    assert Segmenter(sensor_height=1.73)(points).ground[on_path].mean() > 0.95


def test_points_that_are_not_finite_or_far_away_are_in_nothing(world):
    points = scan(world, BEAMS_16).points
    points[:3] = [(np.nan, 0, 0), (0, np.inf, 0), (1e30, 0, 0)]
    cut = Segmenter()(points, find_up(points))
    assert cut.ids[:3].tolist() == [-1] * 3
    assert not cut.ground[:3].any()
    assert cut.ids.max() > 10


@pytest.mark.parametrize("count", [0, 1, 9, 40, 3000])
def test_a_cloud_without_ground_has_no_up_and_loses_no_points_to_it(count):
    points = np.random.default_rng(0).normal(5, 0.1, (count, 3))
    assert find_up(points) is None
    assert Segmenter()(points).ids.tolist() == [0 if count >= 10 else -1] * count


def test_an_up_that_is_near_is_refined(world):
    points = scan(world, BEAMS_16).points
    assert degrees_between(find_up(points, near=np.array([0.2, 0, 0.98])), find_up(points)) < 1


def test_fog_takes_memory_in_proportion_to_its_points():
    points = np.random.default_rng(0).uniform((-30, -30, -2), (30, 30, 8), (1_000_000, 3)).astype(np.float32)
    tracemalloc.start()
    Segmenter()(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 250 * len(points)


@pytest.mark.parametrize("name", ["astyx", "kitti_scans", "lyft", "people"])
def test_up_is_found_in_real_scans_at_any_mounting(data, name):
    scans = read_drive(data / "drives" / "val" / f"{name}.npz").scans
    for seed, points in enumerate(scans[:: len(scans) // 6]):
        turn = Rotation.random(random_state=seed).as_matrix()
        assert degrees_between(find_up(points @ turn.T), turn[:, 2]) < 6


def test_the_ground_of_real_scans_agrees_with_semantickitti(data):
    drive = read_drive(data / "drives" / "train" / "semantickitti.npz")
    ground = np.concatenate([Segmenter()(points).ground for points in drive.scans])
    assert ground[drive.point_class == 254].mean() > 0.97
    assert ground[(drive.point_class >= 1) & (drive.point_class <= 5)].mean() < 0.07


def test_the_top_of_a_childs_head_is_no_wing_mirror_but_a_pair_is():
    across = np.linspace(-0.08, 0.08, 20)
    head = np.stack([across, np.full(20, 1.8)])

    def is_body(xy):
        return own_body(xy, np.full(xy.shape[1], 1.3), np.hypot(*xy), sensor_height=1.8)

    assert not is_body(head).any()
    assert is_body(np.hstack([head, -head])).all()
