"""`sct demo`: what the node makes of a simulated street with traffic, as a table and an animation."""

from argparse import Namespace

import numpy as np
from tqdm import tqdm

from sct_ros.errors import FileError, needs
from sct_ros.geometry.boxes import Box
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire
from sct_ros.io.cloud import decode_cloud, encode_cloud
from sct_ros.ros.demo import connect

with needs("demo"):
    from sct_ros.evaluation.animation import Shown, Snapshot, save_animation
    from sct_ros.simulation.drive import RoadUser, simulate_drive

_RATE = 10.0  # scans a second
_LEAST_POINTS = 20  # of a road user that is listed


def demo(arguments: Namespace) -> None:
    """The sensor stands in a queue of cars. It sends raw scans, and the node has no settings."""
    if arguments.picture.suffix.lower() not in (".gif", ".png"):
        raise FileError("--picture takes a name that ends in .gif or .png")
    if not arguments.scans:
        raise FileError("--scans must be at least 1")
    snapshots = []
    with connect(arguments.model) as ask:
        drive = simulate_drive(arguments.seed, arguments.scans, _RATE, speed=0, reach=30)
        for scan in tqdm(drive, total=arguments.scans, unit="scan", disable=None, leave=False):
            header = wire.header(round(scan.stamp * 1e9), "lidar")
            snapshots.append(_read(ask(encode_cloud(header, dict(zip("xyz", scan.points.T, strict=True))))))
    _print_table(scan.road_users, snapshots[-1].objects)
    save_animation(arguments.picture, snapshots, _RATE)
    print(f"The animation is in {arguments.picture}")


def _read(answers: dict[str, bytes]) -> Snapshot:
    """Boxes come from the markers, and all else from the two clouds."""
    view = decode_cloud(answers["view"])
    points = np.stack([view.column(axis) for axis in "xyz"], axis=1)
    markers = {(marker.ns, marker.id): marker for marker in wire.decode(answers["markers"], wire.MARKERS).markers}
    velocities = decode_cloud(answers["velocities"])
    objects = []
    for row in range(velocities.count):
        value = {name: velocities.column(name)[row] for name in velocities.columns}
        track = int(value["track_id"])
        marker = markers["lidar/boxes", track]
        turn = marker.pose.orientation
        box = Box(
            center=np.array([value["x"], value["y"], value["z"]]),
            rotation=matrices([turn.x, turn.y, turn.z, turn.w]),
            size=np.array([marker.scale.x, marker.scale.y, marker.scale.z]),
        )
        label = markers["lidar/names", track].text.rpartition(" #")[0]
        velocity = np.array([value["vx"], value["vy"], value["vz"]])
        objects.append(Shown(track, label, int(value["class_id"]), box, velocity))
    return Snapshot(points, view.column("class_id"), objects)


def _print_table(road_users: list[RoadUser], objects: list[Shown]) -> None:
    print("\nThe last scan, from near to far:")
    print("  range  points  truth       found       track     speed     found  heading error")
    listed = [user for user in road_users if user.point_count >= _LEAST_POINTS]
    unpaired = {item.track: item for item in objects}
    found = 0
    for user in sorted(listed, key=lambda user: float(np.linalg.norm(user.box.center))):
        line = f"{np.linalg.norm(user.box.center):5.0f} m {user.point_count:>7}  {user.label:<11} "
        item = next((item for item in unpaired.values() if user.box.contains(item.box.center[None], 0.3)), None)
        if item is None:
            print(line + "-")
            continue
        del unpaired[item.track]
        found += 1
        degrees = np.degrees(np.arccos(np.clip(item.box.rotation[:, 0] @ user.box.rotation[:, 0], -1, 1)))
        speeds = " ".join(f"{np.linalg.norm(velocity):5.1f} m/s" for velocity in (user.velocity, item.velocity))
        print(line + f"{item.label:<11} {item.track:>5} {speeds}  {degrees:5.1f}°")
    print(f"\n{found} of the {len(listed)} road users with at least {_LEAST_POINTS} points are tracked.")
    print(f"Other objects, whether sparse road users or phantoms: {len(unpaired)}.")
