import numpy as np
import pytest
from scipy.spatial import cKDTree

from sct_ros.simulation import clutter, heavy, people, vehicles
from sct_ros.simulation.lidar import BEAMS_16, BEAMS_64, Scanner, spinning_sensor
from sct_ros.simulation.mesh import Mesh
from sct_ros.simulation.objects import cut_as_users_do, cut_by_object, heights, labelled
from sct_ros.simulation.places import busy_street, room
from sct_ros.simulation.relief import with_relief
from sct_ros.simulation.world import Terrain, World

PEOPLE = [
    people.walking_person,
    people.standing_person,
    people.running_person,
    people.sitting_person,
    people.pushing_person,
]
VEHICLES = [vehicles.varied_car, vehicles.varied_van, vehicles.varied_truck, heavy.city_bus, heavy.semi_trailer]
ROAD_USERS = [*PEOPLE, people.motorcyclist, *VEHICLES]


@pytest.mark.parametrize("maker", [*ROAD_USERS, *clutter.OUTDOORS])
def test_every_maker_gives_finite_meshes_and_road_users_stand_on_the_ground(maker):
    rng = np.random.default_rng(0)
    world = World(Terrain(), np.zeros((1, 2)))
    for _ in range(10):
        body = world.stand(maker(rng), np.zeros(2), 0.0)
        assert np.isfinite(body.triangles).all()
        assert np.isfinite(body.box).all() == (maker in ROAD_USERS)
        if maker in ROAD_USERS:
            assert body.box[2] - body.box[5] / 2 == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("maker", [vehicles.varied_car, vehicles.varied_van, vehicles.varied_truck])
def test_relief_moves_the_ends_inward_and_keeps_the_size(maker):
    for seed in range(8):
        plain = maker(np.random.default_rng(seed))
        shaped = with_relief(maker)(np.random.default_rng(seed))
        length, *others = np.ptp(plain.arrays()[0], axis=(0, 1)) - np.ptp(shaped.arrays()[0], axis=(0, 1))
        assert 0 < length < 0.6
        assert others == [0, 0]
        assert shaped.label == plain.label
        assert len(shaped.arrays()[0]) > len(plain.arrays()[0])


def test_beams_pass_a_bus_at_its_windows_and_a_semi_trailer_under_its_floor():
    def heights_of_what_lies_behind_the_side(maker):
        rng = np.random.default_rng(0)
        world = World(Terrain(), np.zeros((1, 2)))
        instance = world.add(world.stand(maker(rng), np.array([0, 8]), 0.0))
        returns = Scanner(world).scan(rng, spinning_sensor(rng, BEAMS_64))
        x, y, z = (returns.points + returns.origin)[returns.instances == instance].T
        return z[(y > 7.1) & (np.abs(x) > 1.5)]

    assert np.median(heights_of_what_lies_behind_the_side(heavy.city_bus)) > 1.1
    assert np.median(heights_of_what_lies_behind_the_side(heavy.semi_trailer)) < 1.1


@pytest.mark.parametrize("gap", [0.1, 0.4])
def test_a_person_stands_at_the_given_gap_from_a_wall(gap):
    rng = np.random.default_rng(0)
    world = World(Terrain(), np.zeros((1, 2)))
    wall = Mesh()
    wall.box((0, 0, 1), (10, 0.2, 2))
    person = world.place_beside(rng, people.pedestrian(rng), world.place(wall, np.zeros(2), 0.0), gap)
    outside = np.abs(world.bodies[person].triangles[..., :2]) - (5, 0.1)
    assert outside.max(2).min() == pytest.approx(gap)


def test_a_room_returns_every_beam_and_has_people():
    rng = np.random.default_rng(1)
    world = room(rng)
    sensor = spinning_sensor(rng, BEAMS_16, height=0.4)._replace(dropout=0)
    returns = Scanner(world).scan(rng, sensor)
    assert len(returns.points) > 0.9 * len(sensor.rays)
    assert "pedestrian" in np.array(world.labels)[returns.instances]


def test_a_busy_street_has_people_close_to_things_and_both_cuts_label_them():
    rng = np.random.default_rng(1)
    world = busy_street(rng, reach=25)
    returns = Scanner(world).scan(rng, spinning_sensor(rng, BEAMS_16))
    on_person = np.array(world.labels)[returns.instances] == "pedestrian"
    others = returns.points[~on_person & (returns.instances > 0)]
    assert cKDTree(others).query(returns.points[on_person])[0].min() < 0.5
    for clusters in (cut_as_users_do(rng, returns.points, heights(world, returns)), cut_by_object(rng, world, returns)):
        found = list(labelled(world, returns, clusters))
        assert {item.label for item in found} >= {"background", "car", "pedestrian"}
        for item in found:
            assert (on_person[item.members].mean() >= 0.8) == (item.label == "pedestrian")
