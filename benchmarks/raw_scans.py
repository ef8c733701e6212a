"""The figures of docs/raw-scans.md: python benchmarks/raw_scans.py DRIVE... [--pedestrians OBJECTS]

A DRIVE is what benchmarks/drives.py takes. For each, this prints the F1 in other frames.
OBJECTS is an object set with pedestrians of the same sensor, as `sct dataset kitti` cuts it. With it, they are set
0.1 to 0.4 m from the drive's walls, poles and cars, and from each other, and how many are found is printed instead.
"""

import argparse
import json
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from drives import ROAD_USERS, Drive, read_kitti, read_npz, score

from sct_ros import Scene

sys.path.append(str(Path(__file__).parents[1] / "test"))
from beside import matched, read_pedestrians, set_beside  # the tests make the same cases

# Metres that are added to every point.
FRAMES = {"sensor": (0, 0, 0), "base_link": (1.2, 0, 1.7), "mast": (0, 0, -3.3), "map": (4e5, 5e6, 300)}
CASES = 40  # scans of a drive into which pedestrians are set


def f1_in_frame(scene: Scene, drive: Drive, offset: np.ndarray) -> float:
    to_sensor = np.eye(4)
    to_sensor[:3, 3] = -offset
    scene.reset()
    outputs = []
    for scan, stamp, pose in zip(drive.scans, drive.stamps, drive.poses, strict=True):
        if not drive.is_sequence:
            scene.reset()
        has_pose = np.isfinite(pose).all()
        frame = scene(scan + offset, stamp=np.nan_to_num(stamp), pose=pose @ to_sensor if has_pose else None)
        users = [item for item in frame.objects if item.label in ROAD_USERS]
        outputs.append([replace(item, center=item.center - offset) for item in users])
    return score(drive, outputs, poses=False)["f1"]


def found_beside(scene: Scene, drive: Drive, pedestrians: Path) -> dict[str, str]:
    """How many are found in a first scan, within 0.5 m of their place."""
    rng = np.random.default_rng(0)
    people = read_pedestrians(pedestrians)
    boxes = drive.truth.box
    rows = np.c_[boxes.center, boxes.size, np.arctan2(boxes.rotation[:, 1, 0], boxes.rotation[:, 0, 0])]
    found = defaultdict(list)
    for index in np.linspace(0, len(drive.scans) - 1, CASES).round().astype(int):
        cars = rows[(drive.box_scan == index) & np.isin(drive.truth.label, ["car", "van"])]
        points, placed = set_beside(rng, drive.scans[index], cars, people)
        scene.reset()
        feet = np.reshape([foot for _, foot, _ in placed], (-1, 3))
        for (kind, _, _), hit in zip(placed, matched(scene(points).objects, feet, ["pedestrian"], 0.5), strict=True):
            found[kind].append(hit)
    return {kind: f"{sum(hits)} of {len(hits)}" for kind, hits in sorted(found.items())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drives", nargs="+", type=Path, metavar="DRIVE")
    parser.add_argument("--pedestrians", type=Path, metavar="OBJECTS")
    parser.add_argument("--model", default="", help="a shipped name or a bundle")
    arguments = parser.parse_args()
    scene = Scene.load(model=arguments.model)
    for path in arguments.drives:
        drive = read_npz(path) if path.suffix == ".npz" else read_kitti(path)
        if arguments.pedestrians:
            print(path.stem, json.dumps(found_beside(scene, drive, arguments.pedestrians)), flush=True)
        else:
            f1 = {name: f1_in_frame(scene, drive, np.array(offset, float)) for name, offset in FRAMES.items()}
            print(path.stem, json.dumps({"f1": f1}), flush=True)


if __name__ == "__main__":
    main()
