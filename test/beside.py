"""Real pedestrians, set into real scans beside walls, poles, cars and each other."""

from types import SimpleNamespace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import cKDTree

from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import about_z
from sct_ros.scene.segmentation import Segmenter

KINDS = ("wall", "pole", "car", "person")
REACH = 40  # metres within which road users are scored
BEAM = np.radians([0.15, 0.3])  # how near in azimuth and elevation a point must be to hide another, on 64 beams


def read_drive(path):
    """A drive's arrays, with `scans`: a list of (n, 3) arrays in metres."""
    drive = SimpleNamespace(**np.load(path))
    points = np.cumsum(drive.steps, axis=1, dtype="i2").T.astype("f4") / 100
    drive.scans = np.split(np.ascontiguousarray(points), drive.offsets[1:-1])
    return drive


def read_pedestrians(path):
    """Those of an object set who are seen from head to knee: `points` without the ground, and `foot` under them."""
    objects = SimpleNamespace(**np.load(path))
    people = []
    for row in np.flatnonzero(objects.label == "pedestrian"):
        box = objects.box[row]
        foot = box[:3] - [0, 0, box[5] / 2]
        points = objects.points[objects.offsets[row] : objects.offsets[row + 1]]
        points = points[points[:, 2] > foot[2] + 0.08]
        if len(points) >= 25 and np.ptp(points[:, 2]) > 0.7 * box[5]:
            people.append(SimpleNamespace(points=points, foot=foot))
    return people


def structures(scan, cut, car_boxes):
    """For each kind, the rows of the scan's points at hip height that are of such a structure."""
    hip = (cut.height > 0.7) & (cut.height < 1.3)
    found = {"wall": np.zeros(len(scan), bool), "pole": np.zeros(len(scan), bool)}
    for cluster in np.flatnonzero(np.bincount(cut.ids[cut.ids >= 0]) >= 30):
        members = cut.ids == cluster
        if cut.height[members].max() > 2 and (members & hip).sum() > 3:
            span = np.ptp(scan[members & (cut.height < 2), :2], axis=0).max()
            found["wall"] |= members & (span > 4)
            found["pole"] |= members & (span < 0.5)
    found["car"] = Box.from_yaw(car_boxes).contains(scan).any(axis=0)
    found["person"] = cut.ground
    return {kind: np.flatnonzero(mask & (hip | cut.ground)) for kind, mask in found.items()}


def set_beside(rng, scan, car_boxes, people, kinds=KINDS, gaps=(0.1, 0.4)):
    """The scan with a pedestrian beside one structure of each kind that has room, and (kind, foot, gap) of each."""
    cut = Segmenter()(scan)
    anchors = structures(scan, cut, car_boxes)
    ranges = np.array([np.hypot(*person.foot[:2]) for person in people])
    ground = scan[cut.ground]
    ground_tree = cKDTree(ground[:, :2])
    obstacles = cKDTree(scan[(cut.height > 0.3) & (cut.height < 2), :2])
    placed, bodies = [], []
    for kind in kinds:
        for _ in range(30 if len(anchors[kind]) else 0):
            anchor = scan[rng.choice(anchors[kind])]
            alike = np.flatnonzero(np.abs(ranges / np.hypot(*anchor[:2]) - 1) < 0.15)
            if not len(alike) or any(np.linalg.norm(anchor[:2] - foot[:2]) < 4 for _, foot, _ in placed):
                continue
            group, neighbour = [], obstacles
            if kind == "person":
                group = [_moved(people[rng.choice(alike)], anchor)]
                neighbour = cKDTree(group[0].points[:, :2])
            gap = rng.uniform(*gaps)
            group.append(_slid(rng, people[rng.choice(alike)], anchor, neighbour, gap))
            if group[-1] is None:
                continue
            to_ground, nearest = ground_tree.query(group[-1].foot[:2])
            group[-1] = _moved(group[-1], np.append(group[-1].foot[:2], ground[nearest, 2]))
            clear = min(obstacles.query(person.points[:, :2])[0].min() for person in group) > gaps[0] - 0.01
            others = [np.concatenate([scan, *bodies, *(p.points for p in group if p is not one)]) for one in group]
            seen = [one.points[~hidden(one.points, rest)] for one, rest in zip(group, others, strict=True)]
            in_view = all(len(points) > 0.8 * len(one.points) for points, one in zip(seen, group, strict=True))
            in_reach = np.hypot(*group[-1].foot[:2]) < REACH
            if to_ground < 1 and clear and in_view and in_reach:
                bodies += seen
                placed += [(kind, person.foot, gap) for person in group]
                break
    if not bodies:
        return scan, []
    added = np.concatenate(bodies).astype(scan.dtype)
    return np.concatenate([scan[~hidden(scan, added)], added]), placed


def matched(objects, places, labels, reach):
    """Which of the (places, 3) have an object of their own, of one of the labels, within `reach` seen from above."""
    centres = np.reshape([item.center for item in objects if item.label in labels], (-1, 3))
    near = np.linalg.norm(places[:, None, :2] - centres[:, :2], axis=2) < reach
    rows, columns = linear_sum_assignment(~near)
    return np.isin(np.arange(len(places)), rows[near[rows, columns]])


def hidden(points, others):
    """Which points have one of the others before them on about the same ray from the origin."""
    theirs, ours = _angles(others), _angles(points)
    near = np.flatnonzero((theirs[:, 0] > ours[:, 0].min() - 1) & (theirs[:, 0] < ours[:, 0].max() + 1))
    if not len(near):
        return np.zeros(len(points), bool)
    apart, nearest = cKDTree(theirs[near]).query(ours, p=np.inf, distance_upper_bound=1)
    blocker = others[near[nearest % len(near)]]
    return (apart <= 1) & (np.linalg.norm(blocker, axis=1) < np.linalg.norm(points, axis=1))


def _angles(points):
    x, y, z = points.T
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=1) / BEAM


def _moved(person, foot):
    """Turned about the sensor, so that the same side is seen."""
    turn = about_z(np.arctan2(foot[1], foot[0]) - np.arctan2(person.foot[1], person.foot[0]))
    return SimpleNamespace(points=(person.points - person.foot) @ turn.T + foot, foot=foot)


def _slid(rng, person, anchor, neighbour, gap):
    """Moved towards the anchor, from its front or its side, until its points are `gap` from the neighbour's."""
    bearing = np.arctan2(-anchor[1], -anchor[0]) + rng.uniform(-1.8, 1.8)
    away = np.array([np.cos(bearing), np.sin(bearing), 0])
    distance = 1.5
    for step in range(30):
        moved = _moved(person, anchor + distance * away)
        spare = neighbour.query(moved.points[:, :2])[0].min() - gap
        if spare < 0.01:
            return moved if step else None
        distance -= spare
    return None
