"""People beside walls, poles, cars and each other, and whole scans in other frames, through `Scene`."""

import numpy as np
import pytest
from beside import KINDS, matched, read_drive, read_pedestrians, set_beside

from sct_ros import Recognizer, Scene
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.clusters import Clusters
from sct_ros.scene.candidates import Candidates
from sct_ros.scene.proposals import propose
from sct_ros.scene.segmentation import Segmenter
from sct_ros.scene.splitting import split
from sct_ros.simulation import people, vehicles
from sct_ros.simulation.lidar import BEAMS_16, BEAMS_64, Scanner, spinning_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.world import GROUND, Terrain, World

UP = np.array([0.0, 0.0, 1.0])
VEHICLES = ["car", "van", "truck"]


@pytest.fixture(scope="module")
def scene():
    return Scene.load(backend="onnxruntime")


def first_objects(scene, points, ids=None):
    scene.reset()
    return scene(points, ids=ids).objects


def block(*size):
    mesh = Mesh()
    mesh.box((0, 0, size[2] / 2), size)
    return mesh


def person_beside(kind, pattern=BEAMS_64):
    """A scan of a person 8 m ahead and 0.15 m to the right of something, and where each person stands."""
    rng = np.random.default_rng(1)
    other = {
        "wall": lambda: block(12, 0.3, 3),
        "pole": lambda: block(0.15, 0.15, 4),
        "car": lambda: vehicles.car(rng),
        "person": lambda: people.pedestrian(rng),
    }[kind]()
    person = people.pedestrian(rng)
    half_widths = [np.abs(mesh.arrays()[0][..., 1]).max() for mesh in (other, person)]
    world = World(Terrain(), np.zeros((1, 2)))
    world.add(world.stand(other, np.array([8.0, 3.0]), 0))
    world.add(world.stand(person, np.array([8.0, 3.0 - sum(half_widths) - 0.15]), 0))
    returns = Scanner(world).scan(rng, spinning_sensor(rng, pattern))
    return returns, world.boxes[np.array(world.labels) == "pedestrian", :3]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("segmented", [False, True])
def test_a_person_comes_out_of_a_raw_scan_and_out_of_a_users_cluster(scene, kind, segmented):
    returns, places = person_beside(kind)
    points = returns.points
    assert Segmenter()(points).ids.max() == 0
    if segmented:
        points = points[returns.instances != GROUND]
    told_up = Scene.load(backend="onnxruntime", up=UP) if segmented else scene
    objects = first_objects(told_up, points, np.zeros(len(points), int) if segmented else None)
    assert matched(objects, places, ["pedestrian"], 0.3).all()
    assert len(objects) == len(places) + (kind == "car")


@pytest.mark.parametrize("kind", KINDS)
def test_sixteen_beams_propose_the_person_alone(kind):
    returns, _ = person_beside(kind, BEAMS_16)
    standing = returns.instances != GROUND
    pieces = propose(Clusters.pack([returns.points[standing]]), UP).pieces
    is_person = returns.instances[standing] == 2
    overlaps = [
        is_person[index].sum() / max(len(index), is_person.sum()) for index in pieces.clusters.unpack(pieces.index)
    ]
    assert max(overlaps) > 0.8


def test_a_split_keeps_every_point_of_its_cluster_once():
    returns, _ = person_beside("wall")
    recognizer = Recognizer.load("lidar-upright", "onnxruntime")
    clusters = Clusters.pack([returns.points[:5], returns.points[returns.instances != GROUND]])
    whole = Candidates(clusters, recognizer.recognize(clusters), overturned=np.zeros(2, bool))
    proposals = propose(clusters, UP)
    cut = split(whole, proposals, recognizer.recognize(proposals.pieces.clusters), False, recognizer.recognize)
    assert cut.results.label.tolist() == ["unknown", "pedestrian", "background"]
    assert cut.source.tolist() == [0, 1, 1]
    assert sorted(cut.point_source) == list(range(clusters.xyz.shape[1]))
    np.testing.assert_array_equal(cut.clusters.xyz, clusters.xyz[:, cut.point_source])


def test_real_pedestrians_are_found_beside_real_structures(data, scene):
    rng = np.random.default_rng(0)
    pedestrians = read_pedestrians(data / "lidar" / "kitti_val.npz")
    drive = read_drive(data / "drives" / "val" / "kitti_scans.npz")
    found = []
    for index, scan in enumerate(drive.scans):
        cars = drive.box[(drive.box_scan == index) & np.isin(drive.label, VEHICLES)]
        points, placed = set_beside(rng, scan, cars, pedestrians)
        feet = np.reshape([foot for _, foot, _ in placed], (-1, 3))
        found.extend(matched(first_objects(scene, points), feet, ["pedestrian"], 0.5))
    assert len(found) >= 60
    assert np.mean(found) >= 0.85


def test_real_scans_lose_under_two_points_of_f1_in_another_frame(data, scene):
    drive = read_drive(data / "drives" / "val" / "lyft.npz")
    counted = np.isin(drive.label, VEHICLES) & (drive.box_points >= 10) & (np.hypot(*drive.box[:, :2].T) < 40)

    def f1(offset):
        hits = total = 0
        for index in range(0, len(drive.scans), 10):
            truth = Box.from_yaw(drive.box[counted & (drive.box_scan == index)]).center + offset
            objects = first_objects(scene, drive.scans[index] + np.array(offset, float))
            objects = [
                item for item in objects if item.label in VEHICLES and np.hypot(*(item.center - offset)[:2]) < 40
            ]
            hits += matched(objects, truth, VEHICLES, 2).sum()
            total += len(truth) + len(objects)
        return 200 * hits / total

    plain = f1((0, 0, 0))
    assert plain > 80
    for base_link_mast_or_map in [(1.2, 0, 1.7), (0, 0, -3.3), (4e5, 5e6, 300)]:
        assert f1(base_link_mast_or_map) > plain - 2
