"""Scan after scan: ids, velocities, hiding, and every way in which time and poses can misbehave."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from drives import clear_users, object_of, play, segmented_drive
from scipy.spatial.transform import Rotation

from sct_ros import Trust
from sct_ros.scan import Scan
from sct_ros.scene import tracking


@pytest.fixture
def scans():
    return segmented_drive()


def assert_steady(scans, frames):
    """Each clear road user has one track of its own throughout."""
    tracks = defaultdict(set)
    for scan, frame in zip(scans, frames, strict=True):
        for user in clear_users(scan):
            tracks[user.track].add(object_of(frame, user).track)
    assert len(tracks) >= 4
    assert all(len(own) == 1 for own in tracks.values())
    assert len(set.union(*tracks.values())) == len(tracks)


def velocity_error(scan, frame, turn=None):
    turn = np.eye(3) if turn is None else turn
    errors = [object_of(frame, user).velocity - turn @ user.velocity for user in clear_users(scan)]
    return np.linalg.norm(errors, axis=1).mean()


def fastest(scan):
    return max(clear_users(scan), key=lambda user: np.linalg.norm(user.velocity))


def without(scan, user):
    kept = scan.instances != user.track
    return scan._replace(points=scan.points[kept], instances=scan.instances[kept])


@pytest.mark.parametrize("rows", [range(20), range(0, 20, 2), [0, 1, 2, 3, 4, 8, 9, 11, 10, 12, 13]], ids=str)
def test_ids_last_and_velocities_are_over_the_ground(scene, scans, rows):
    """At 10 Hz, at 5 Hz, and with scans dropped or out of order."""
    scans, turn = [scans[row] for row in rows], Rotation.random(random_state=1).as_matrix()
    frames = play(scene, scans, turn)
    assert_steady(scans, frames)
    assert not any(frame.relative_velocities for frame in frames)
    assert velocity_error(scans[-1], frames[-1], turn) < 0.4
    mover = fastest(scans[-1])
    found = object_of(frames[-1], mover)
    assert found.trust == Trust.FULL
    assert found.rotation[:, 0] @ turn @ mover.box.rotation[:, 0] > 0.98


def test_without_poses_velocities_are_relative(scene, scans):
    frames = play(scene, scans, poses=False)
    assert_steady(scans, frames)
    assert all(frame.relative_velocities for frame in frames)
    for user in clear_users(scans[-1]):
        (before,) = [earlier for earlier in scans[-2].road_users if earlier.track == user.track]
        apparent = (user.box.center - before.box.center) / 0.1
        assert np.linalg.norm(object_of(frames[-1], user).velocity - apparent) < 1.2


def test_poses_may_come_and_go_or_jump(scene, scans):
    jump = np.eye(4)
    jump[:3, 3] = (700_000, 5_000_000, 0)
    poses = [
        None if at < 4 or at in (9, 10) else jump @ scan.pose if at > 13 else scan.pose for at, scan in enumerate(scans)
    ]
    frames = [scene(scan.points, scan.stamp, scan.instances, pose) for scan, pose in zip(scans, poses, strict=True)]
    assert_steady(scans, frames)
    assert [at for at, frame in enumerate(frames) if not frame.relative_velocities] == [
        5,
        6,
        7,
        8,
        12,
        13,
        *range(15, 20),
    ]
    assert velocity_error(scans[-1], frames[-1]) < 0.4


def test_a_hidden_object_is_kept_and_then_dropped(scene, scans):
    user = fastest(scans[12])
    frames = play(
        scene, [without(scan, user) if at in (8, 9, 10) or at > 12 else scan for at, scan in enumerate(scans)]
    )
    track = object_of(frames[7], user).track
    (hidden,) = [item for item in frames[10].objects if item.track == track]
    (truth,) = [other for other in scans[10].road_users if other.track == user.track]
    assert hidden.clusters == ()
    assert np.linalg.norm(hidden.center - truth.box.center) < 0.6
    assert object_of(frames[11], user).track == track
    assert track not in [item.track for item in frames[-1].objects]


def test_an_object_that_the_segmenter_joins_to_a_wall_is_still_followed(scene, scans):
    user = fastest(scans[-1])
    wall = np.mgrid[-15:15:0.2, 13:13.1, -1.5:3:0.2].reshape(3, -1).T
    frames = play(scene, scans[:8])
    for scan in scans[8:]:
        ids = np.r_[scan.instances, np.full(len(wall), user.track)]
        frames.append(scene(np.r_[scan.points, wall], scan.stamp, ids, scan.pose))
    found = object_of(frames[-1], user)
    assert found.track == object_of(frames[7], user).track
    assert np.linalg.norm(found.center - user.box.center) < 0.5
    assert frames[-1].results.label[frames[-1].grouping.ids == user.track] == "background"


def test_a_looping_bag_or_a_reset_starts_afresh_with_new_ids(scene, scans):
    first = play(scene, scans[:8])
    again = play(scene, scans[:1])
    scene.reset()
    after_reset = play(scene, scans[:1])
    seen = [{item.track for frame in frames for item in frame.objects} for frames in (first, again, after_reset)]
    assert max(seen[0]) < min(seen[1]) <= max(seen[1]) < min(seen[2])
    expected = first[0].tracks.results.center
    for frame in (again[0], after_reset[0]):
        centers = frame.tracks.results.center  # objects with nearly equal scores may come in either order
        nearest = np.linalg.norm(expected[:, None] - centers, axis=2).argmin(1)
        assert sorted(nearest) == list(range(len(centers)))
        np.testing.assert_allclose(centers[nearest], expected, atol=0.1)


@pytest.mark.parametrize(("every", "arrivals"), [(1, False), (2, True)])
def test_stamps_that_are_all_zero_give_way_to_arrivals_or_to_10_hz(scene, scans, every, arrivals):
    scans = scans[::every]
    frames = [
        scene.process(replace(Scan.from_arrays(scan.points, scan.instances, 0, scan.pose), arrival=arrival * arrivals))
        for scan, arrival in zip(scans, range(10**9, 10**11, every * 10**8), strict=False)
    ]
    assert_steady(scans, frames)
    assert velocity_error(scans[-1], frames[-1]) < 0.5


def test_each_frame_id_has_its_own_tracks_and_up(scene, scans):
    front, rear = [], []
    for scan in scans[:5]:
        front.append(scene(scan.points, scan.stamp, scan.instances, frame_id="front"))
        rear.append(scene(scan.points * (1, -1, -1), scan.stamp, scan.instances, frame_id="rear"))
    assert_steady(scans[:5], front)
    assert_steady(scans[:5], rear)
    assert not {item.track for item in front[-1].objects} & {item.track for item in rear[-1].objects}
    assert front[-1].up @ rear[-1].up < -0.99


def test_the_number_of_tracks_is_bounded(scene, scans, monkeypatch):
    monkeypatch.setattr(tracking, "MAX_TRACKS", 3)
    assert [len(frame.objects) for frame in play(scene, scans[:3])] == [3, 3, 3]


def test_a_caller_who_changes_a_frame_does_not_change_the_tracks(scene, scans):
    frames = []
    for scan in scans[:4]:
        frames += play(scene, [scan])
        for item in frames[-1].objects:
            item.center += 100
            item.rotation *= 0
        frames[-1].up[:] = 0
    assert_steady(scans[:4], frames)
