"""Score the tracked road users of whole real scans, through the public `Scene` alone.

    python benchmarks/drives.py KITTI/training/velodyne/0000   # a tracking sequence, as raw scans with poses
    python benchmarks/drives.py 2011_09_26/2011_09_26_drive_0005_sync --model lidar-open   # a raw drive with tracklets
    python benchmarks/drives.py DRIVE --mount --no-pose   # the sensor is mounted at random, and there is no odometry
    python benchmarks/drives.py DRIVE --clusters          # a plain segmenter's clusters; pip install pypatchworkpp

A DRIVE may also be an .npz file, as `sct dataset drives` reads it, with `stamp`, `pose`, `track` and `box_points`.

A road user counts if it has 10 points, lies within 40 m and is in the labelled sector. An object finds it if both are
vehicles, pedestrians or cyclists and their centres, from above, are within 1 m (for a vehicle 2 m, or a third of its
length). Each is found once; any other object in the sector is a phantom, unless it lies on a box that does not count.
"""

import argparse
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from sct_ros import Scene, SctError
from sct_ros.datasets.kitti_drive import LABELLED_SECTOR, read_kitti_drive
from sct_ros.evaluation.matching import MIN_POINTS, VEHICLES, match, point_counts
from sct_ros.geometry.boxes import Box
from sct_ros.io.files import read_points
from sct_ros.io.true_boxes import LabelledBoxes
from sct_ros.labels import PEOPLE
from sct_ros.tracks import TrackedObject

ROAD_USERS = (*VEHICLES, *PEOPLE)
REACH = 40.0  # metres
FEWEST = 20  # of a kind of road user, for figures about that kind


@dataclass(frozen=True)
class Drive:
    """Scans in the sensor's frame, with z up, and a row for each true box."""

    scans: list[np.ndarray]  # (n, 3) each, metres
    stamps: np.ndarray  # (scans,), seconds; NaN if the scans are separate
    poses: np.ndarray  # (scans, 4, 4), to a fixed frame; NaN where unknown
    labelled: np.ndarray  # (scans,) bool
    sector: float  # degrees to each side of +x, within which every road user has a box
    truth: LabelledBoxes
    box_scan: np.ndarray  # (boxes,)
    box_points: np.ndarray  # (boxes,)

    @property
    def is_sequence(self) -> bool:
        return bool(np.isfinite(self.stamps).all())

    def in_view(self, centers: np.ndarray) -> np.ndarray:
        x, y, _ = centers.T
        return (np.hypot(x, y) <= REACH) & (np.abs(np.degrees(np.arctan2(y, x))) <= self.sector)


class Hit(NamedTuple):
    row: int  # of the true box
    found: TrackedObject


def read_npz(path: Path) -> Drive:
    with np.load(path) as file:
        points = np.cumsum(file["steps"], axis=1, dtype=np.int16).T.astype(np.float32) / 100
        scans = np.split(np.ascontiguousarray(points), file["offsets"][1:-1])
        truth = LabelledBoxes(Box.from_yaw(file["box"]), file["label"], file["track"].astype(str))
        return Drive(
            scans,
            file["stamp"],
            file["pose"],
            file["labelled"],
            file["view"],
            truth,
            file["box_scan"],
            file["box_points"],
        )


def read_kitti(folder: Path) -> Drive:
    kitti = read_kitti_drive(folder)
    if kitti.boxes is None:
        raise SctError(f"{folder} has no labels. Download its tracklets, or the tracking set's label_02.")
    frames = list(kitti.scans)
    clouds = map(read_points, kitti.scans.values())
    scans = [np.column_stack([cloud.column(axis) for axis in "xyz"]) for cloud in clouds]
    boxes = [kitti.boxes[frame] for frame in frames]
    return Drive(
        scans,
        stamps=(kitti.stamps[frames] - kitti.stamps[frames[0]]) / 1e9,
        poses=kitti.imu_poses[frames] @ kitti.lidar_to_imu,
        labelled=np.ones(len(scans), bool),
        sector=LABELLED_SECTOR,
        truth=LabelledBoxes.of([row for labelled in boxes for row in labelled.rows()]),
        box_scan=np.repeat(np.arange(len(scans)), [len(labelled) for labelled in boxes]),
        box_points=np.concatenate([point_counts(own.box, scan) for own, scan in zip(boxes, scans, strict=True)]),
    )


def plain_segmenter() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Patchwork++ with its defaults, then Euclidean clustering at 0.5 m. Gives the clustered points and their ids."""
    import pypatchworkpp

    settings = pypatchworkpp.Parameters()
    settings.enable_RNR = False  # it needs intensities
    ground = pypatchworkpp.patchworkpp(settings)

    def segment(scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ground.estimateGround(scan)
        rest = scan[np.sort(ground.getNongroundIndices().ravel())]
        rest = rest[np.linalg.norm(rest[:, :2], axis=1) > 2.7]  # nearer points are the vehicle's own
        voxel_keys = np.round(rest / 0.2).astype(np.int64) @ [1 << 40, 1 << 20, 1]
        _, firsts, voxel = np.unique(voxel_keys, return_index=True, return_inverse=True)
        links = cKDTree(rest[firsts]).query_pairs(0.5, output_type="ndarray")
        graph = coo_matrix((np.ones(len(links)), tuple(links.T)), (len(firsts), len(firsts)))
        ids = connected_components(graph, directed=False)[1][voxel]
        large = np.bincount(ids)[ids] >= MIN_POINTS
        return rest[large], np.unique(ids[large], return_inverse=True)[1]

    return segment


def replay(drive: Drive, model: str, mount: int | None, poses: bool, clusters: bool) -> Iterator[list[TrackedObject]]:
    """Each scan's road users, in the drive's own frame. `mount` seeds a rotation of the sensor."""
    scene = Scene.load(model=model, segment=not clusters)
    segment = plain_segmenter() if clusters else lambda scan: (scan, None)
    for index, scan in enumerate(drive.scans):
        turn = np.eye(4)
        if mount is not None:
            turn[:3, :3] = Rotation.random(None, mount if drive.is_sequence else mount + index).as_matrix()
        back = turn[:3, :3].T
        if not drive.is_sequence:
            scene.reset()
        points, ids = segment(scan)
        pose = drive.poses[index] @ turn.T if poses and np.isfinite(drive.poses[index]).all() else None
        stamp = 1.7e9 + (drive.stamps[index] if drive.is_sequence else index)
        frame = scene((points @ back).astype(np.float32), stamp=stamp, ids=ids, pose=pose)
        yield [
            replace(item, center=back @ item.center, rotation=back @ item.rotation, velocity=back @ item.velocity)
            for item in frame.objects
            if item.label in ROAD_USERS
        ]


def score(drive: Drive, outputs: list[list[TrackedObject]], poses: bool) -> dict[str, float]:
    """Percentages, metres and metres a second."""
    truth = drive.truth
    counted = np.isin(truth.label, ROAD_USERS) & (drive.box_points >= MIN_POINTS) & drive.in_view(truth.box.center)
    if not counted.any():
        raise SctError("the drive has no road user that counts")
    hits = []
    phantoms = []
    for index in np.flatnonzero(drive.labelled):
        rows = np.flatnonzero(drive.box_scan == index)
        objects = outputs[index]
        labels = np.array([item.label for item in objects], str)
        centers = np.reshape([item.center for item in objects], (-1, 3))
        matching = match(truth.take(rows), counted[rows], labels, centers, drive.in_view(centers))
        hits += [Hit(rows[true], objects[found]) for true, found in matching.hits]
        phantoms += [objects[found] for found in matching.phantoms]

    scored = phantoms + [hit.found for hit in hits]
    figures = {
        "f1": 200 * len(hits) / (counted.sum() + len(scored)),
        "found": 100 * len(hits) / counted.sum(),
        "phantoms_a_scan": len(phantoms) / drive.labelled.sum(),
        "tilted": 100 * np.mean([item.rotation[2, 2] < np.cos(np.radians(15)) for item in scored]),
    }
    people = counted & np.isin(truth.label, PEOPLE)
    if people.sum() >= FEWEST:
        figures["people_found"] = 100 * sum(people[hit.row] for hit in hits) / people.sum()
    vehicles = [hit for hit in hits if hit.found.label in VEHICLES]
    if len(vehicles) >= FEWEST:
        figures["heading_within_10"] = 100 * np.mean([ahead(drive, hit) > np.cos(np.radians(10)) for hit in vehicles])
        figures["centre_error"] = level_error([hit.found.center - truth.box.center[hit.row] for hit in vehicles])
    if drive.is_sequence and hits:
        figures["idf1"] = 200 * identity_hits(drive, hits) / (counted.sum() + len(scored))
        figures |= changes(drive, hits)
    if drive.is_sequence and hits and poses:
        velocities = true_velocities(drive)
        figures["velocity_error"] = level_error([hit.found.velocity - velocities[hit.row] for hit in hits])
    return {name: round(float(value), 2 if "error" in name or "scan" in name else 1) for name, value in figures.items()}


def ahead(drive: Drive, hit: Hit) -> float:
    """The cosine between the found heading and the true one."""
    return hit.found.rotation[:, 0] @ drive.truth.box.rotation[hit.row, :, 0]


def level_error(differences: list[np.ndarray]) -> float:
    """The mean length of (3,) vectors as seen from above, leaving out those that are NaN."""
    return np.nanmean(np.linalg.norm(np.array(differences)[:, :2], axis=1))


def identity_hits(drive: Drive, hits: list[Hit]) -> float:
    """The hits that are left if each true track may have one track only (IDTP; Ristani et al., 2016)."""
    _, true_tracks = np.unique([drive.truth.track[hit.row] for hit in hits], return_inverse=True)
    _, tracks = np.unique([hit.found.track for hit in hits], return_inverse=True)
    together = coo_matrix((np.ones(len(hits)), (true_tracks, tracks))).toarray()
    return together[linear_sum_assignment(-together)].sum()


def changes(drive: Drive, hits: list[Hit]) -> dict[str, float]:
    """How often something changes between one sighting of a road user and the next."""
    sightings = defaultdict(list)
    for hit in hits:
        sightings[drive.truth.track[hit.row]].append(hit)
    steps = [step for seen in sightings.values() for step in itertools.pairwise(seen)]
    flips = [(ahead(drive, a) > 0) != (ahead(drive, b) > 0) for a, b in steps if a.found.label in VEHICLES]
    changed = {
        "id_changes": [a.found.track != b.found.track for a, b in steps],
        "label_changes": [a.found.label != b.found.label for a, b in steps],
        "heading_flips": flips,
    }
    return {name: 100 * np.mean(values) for name, values in changed.items() if values}


def true_velocities(drive: Drive) -> np.ndarray:
    """(boxes, 3) over the ground, in each scan's frame, from the boxes half a second before and after; else NaN."""
    poses = drive.poses[drive.box_scan]
    stamps = drive.stamps[drive.box_scan]
    positions = np.einsum("nij,nj->ni", poses[:, :3, :3], drive.truth.box.center) + poses[:, :3, 3]
    velocities = np.full((len(stamps), 3), np.nan)
    for row, track in enumerate(drive.truth.track):
        near = np.flatnonzero((drive.truth.track == track) & (np.abs(stamps - stamps[row]) < 0.55))
        if len(near) >= 5:
            velocities[row] = np.polyfit(stamps[near] - stamps[row], positions[near], 1)[0] @ poses[row, :3, :3]
    return velocities


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drives", nargs="+", type=Path, metavar="DRIVE")
    parser.add_argument("--model", default="", help="a shipped name or a bundle")
    parser.add_argument("--mount", type=int, nargs="?", const=1, metavar="SEED", help="turn the sensor at random")
    parser.add_argument("--no-pose", action="store_true", help="give the scene no odometry")
    parser.add_argument("--clusters", action="store_true", help="give the scene a plain segmenter's clusters")
    arguments = parser.parse_args()
    poses = not arguments.no_pose
    for path in arguments.drives:
        drive = read_npz(path) if path.suffix == ".npz" else read_kitti(path)
        outputs = list(replay(drive, arguments.model, arguments.mount, poses, arguments.clusters))
        print(path.stem, json.dumps(score(drive, outputs, poses)), flush=True)


if __name__ == "__main__":
    try:
        main()
    except (SctError, OSError) as error:
        sys.exit(str(error))
