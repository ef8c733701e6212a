"""From an unlabelled bag to a node that tracks a class of the user's own."""

import json

import numpy as np
from drives import cloud, sct, write_drive
from live import Live

from sct_ros.geometry.boxes import Box
from sct_ros.simulation.drive import simulate_drive
from sct_ros.simulation.lidar import BEAMS_32, spinning_sensor

CRATE = np.array([2.0, 1.1, 1.3])  # like nothing that the shipped models know
RECIPE = """
name: site
licence: test
start_from: lidar-upright
architecture: {labels: [background, crate, car, van, truck, pedestrian, cyclist]}
train: [{path: site_train.npz}]
validate: [site_val.npz]
schedule: {steps: 150, batch: 48, learning_rate: 0.002, validate_every: 150}
"""


def site(seed, scans, rate):
    """Raw scans of a street in which crates stand, each with the crates' boxes in the sensor's frame."""
    rng = np.random.default_rng(seed)
    places = [(x + rng.uniform(-1, 1), y, rng.uniform(0, np.pi)) for x in (-12, -4, 4, 12) for y in (-4.3, 4.1)]
    drive = simulate_drive(seed, scans, rate, speed=1, reach=18, sensor=lambda rng: spinning_sensor(rng, BEAMS_32, 1.9))
    for scan in drive:
        world = scan.points @ scan.pose[:3, :3].T + scan.pose[:3, 3]
        ground = world[scan.instances == 0]
        rows = []
        for x, y, yaw in places:
            floor = ground[np.hypot(ground[:, 0] - x, ground[:, 1] - y).argmin(), 2]
            center = np.linalg.solve(scan.pose, (x, y, floor + CRATE[2] / 2, 1))[:3]
            rows.append([*center, *CRATE, yaw - np.arctan2(*scan.pose[1::-1, 0])])
        crates = Box.from_yaw(np.array(rows))
        yield scan._replace(points=stopped_by(crates, scan.points)), np.array(rows)


def stopped_by(boxes, points):
    """Each ray from the origin ends at the first box that it meets."""
    start = boxes.local(np.zeros((1, 3)))
    direction = boxes.local(points) - start
    half = np.copysign(boxes.size[:, None] / 2, direction)
    enters = ((-half - start) / direction).max(2)
    leaves = ((half - start) / direction).min(2)
    share = np.where((enters < leaves) & (enters > 0), enters, 1).min(0).clip(max=1)
    return (points * share[:, None]).astype(np.float32)


def entry(name, row):
    position, scale, rotation = (dict(zip("xyz", part, strict=True)) for part in (row[:3], row[3:6], (0, 0, row[6])))
    return {"psr": {"position": position, "scale": scale, "rotation": rotation}, "obj_type": name, "obj_id": ""}


def correct(path, crates):
    """As a user would: draw the crates, and delete what the model has taken them for."""
    boxes = Box.from_yaw(crates)
    kept = [
        old
        for old in json.loads(path.read_text())
        if not boxes.contains(np.array([list(old["psr"]["position"].values())]), 0.7).any()
    ]
    path.write_text(json.dumps(kept + [entry("Crate", row) for row in crates.tolist()], indent=2, sort_keys=True))


def test_a_new_class_from_an_unlabelled_bag_is_tracked_live(tmp_path):
    recorded = list(site(seed=1, scans=12, rate=0.5))
    bag = write_drive(tmp_path / "drive", [scan for scan, _ in recorded])
    assert sct("dataset", "export", bag, "--out", tmp_path / "scene", "--scans", 10) == 0
    for path in tmp_path.glob("scene/label/*.json"):
        correct(path, recorded[int(path.stem.partition("_")[2])][1])
    assert sct("dataset", "labels", tmp_path / "scene", "--out", tmp_path / "site.npz") == 0
    assert sct("dataset", "split", tmp_path / "site.npz") == 0
    (tmp_path / "site.yaml").write_text(RECIPE)
    assert sct("train", tmp_path / "site.yaml", "--out", tmp_path / "run") == 0

    sightings = {}  # by crate: its track and size in each scan
    with Live(f"model:={tmp_path / 'run' / 'site.sct'}", outputs=["tracks"]) as node:
        for scan, crates in site(seed=2, scans=5, rate=10):
            for found in node.ask(cloud(scan))["tracks"].detections:
                place = found.bbox.center.position
                gaps = np.hypot(crates[:, 0] - place.x, crates[:, 1] - place.y)
                if found.results[0].hypothesis.class_id == "crate":
                    size = (found.bbox.size.x, found.bbox.size.y, found.bbox.size.z)
                    sightings.setdefault(int(gaps.argmin()) if gaps.min() < 0.8 else None, []).append((found.id, size))
    phantoms = sightings.pop(None, [])
    assert len(phantoms) < sum(map(len, sightings.values())) / 2
    tracked = [seen for seen in sightings.values() if len(seen) >= 4 and len({track for track, _ in seen}) == 1]
    assert len(tracked) >= 4
    np.testing.assert_allclose(np.median([seen[-1][1] for seen in tracked], axis=0), CRATE, atol=0.25)
