import itertools

import numpy as np
import pytest

from sct_ros.geometry.boxes import Box
from sct_ros.simulation.drive import EGO, GROUND, simulate_drive
from sct_ros.simulation.lidar import BEAMS_32, spinning_sensor


def sparse(rng):
    return spinning_sensor(rng, BEAMS_32._replace(azimuth_step=1.5))


def hung(rng):
    return sparse(rng).tilted(roll=170, pitch=10)


def fixed(scan, points):
    return points @ scan.pose[:3, :3].T + scan.pose[:3, 3]


@pytest.mark.parametrize(("sensor", "grade"), [(sparse, 0), (hung, 0.08)])
def test_boxes_hold_their_points_and_move_at_their_velocities(sensor, grade):
    first, second = simulate_drive(1, 2, rate=5, sensor=sensor, grade=grade)
    assert second.stamp - first.stamp == pytest.approx(0.2, abs=1e-5)
    later = {user.track: user for user in second.road_users}
    moving = set()
    for user in first.road_users:
        own = first.points[first.instances == user.track]
        assert len(own) == user.point_count
        assert user.box.contains(own, margin=0.25 + grade * user.box.size[0] / 2).all()
        if user.track in later:
            step = fixed(second, later[user.track].box.center) - fixed(first, user.box.center)
            assert step / 0.2 == pytest.approx(first.pose[:3, :3] @ user.velocity, abs=0.6)
        if user.velocity.any():
            moving.add(user.label)
            assert user.box.rotation[:, 0] @ user.velocity > 0.9
    assert moving >= {"car", "cyclist", "pedestrian"}
    ground = fixed(first, first.points[first.instances == GROUND])
    assert np.polyfit(ground[:, 0], ground[:, 2], 1)[0] == pytest.approx(grade, abs=0.015)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_runs_through_anything(seed):
    for scan in simulate_drive(seed, 5, rate=0.5, sensor=sparse, own_body=True):
        assert (scan.instances == EGO).any()
        for user in scan.road_users:
            others = scan.points[~np.isin(scan.instances, (GROUND, user.track))]
            lower_half = Box(user.box.center - (0, 0, user.box.size[2] / 4), user.box.rotation, user.box.size * 0.5)
            assert not lower_half.contains(others).any()
        for one, other in itertools.permutations(scan.road_users, 2):
            assert not one.box.contains(other.box.corners(), margin=np.array([0, 0, 1])).any()


def test_a_seed_gives_the_same_drive():
    one, same, other = (next(simulate_drive(seed, 1, sensor=sparse)).points for seed in (4, 4, 5))
    assert np.array_equal(one, same)
    assert not np.array_equal(one, other)
