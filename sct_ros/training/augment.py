"""Augmentation that makes box crops and a segmenter's clusters alike, for a whole batch at once."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from sct_ros.geometry.cat import MIN_POINTS
from sct_ros.geometry.clusters import Clusters
from sct_ros.geometry.rotations import Turning, about_z, random_turns
from sct_ros.training.recipe import Augmentation

NO_PART = -1


class Examples(NamedTuple):
    clusters: Clusters
    parts: np.ndarray
    rotation: np.ndarray  # its heading means nothing where the box is not known
    center: np.ndarray
    size: np.ndarray


def augment(
    rng: Generator,
    clusters: Clusters,
    parts: np.ndarray,
    box: np.ndarray,
    background: np.ndarray,
    strength: np.ndarray,
    how: Augmentation,
    turning: Turning = "none",
) -> Examples:
    """Takes clusters with z up and the sensor near the origin. `strength` scales each one's chance to lose points."""
    count, origin = len(clusters), clusters.mean(clusters.xyz)
    local = Clusters((clusters.xyz - clusters.spread(origin)).astype(np.float32), clusters.counts)
    kept = _survivors(rng, local, origin, strength, how)
    local, parts = local.keep(kept), parts[kept]

    stray = np.flatnonzero(local.spread(rng.random(count) < how.stray))
    stray = stray[rng.random(len(stray)) < 0.03]
    local.xyz[:, stray] += rng.normal(0, 0.2, (3, len(stray)))
    parts[stray] = NO_PART
    noise = (0.04 * rng.random(count) * (rng.random(count) < 0.4 * strength)).astype(np.float32)
    local.xyz += (rng.random(local.xyz.shape, np.float32) - 0.5) * local.spread(noise)

    unboxed = np.isnan(box[:, 6])
    stretch = 0.7 * np.where(background, how.background_scale, how.scale)[:, None]
    scale = np.exp(stretch * (rng.normal(size=(count, 3)) + rng.normal(size=(count, 1))))
    yaw = about_z(np.where(unboxed, rng.uniform(0, np.pi, count), box[:, 6]))
    mirror = np.where(rng.random((count, 1)) < how.mirror, [1, -1, 1], 1)
    tilt = Rotation.from_rotvec(rng.normal(0, np.radians(how.tilt), (count, 3))).as_matrix()
    tilt = random_turns(rng, count, turning) @ tilt
    # Into the object's frame, where it is stretched and mirrored; then tilted and turned.
    linear = (yaw * (scale * mirror)[:, None]) @ tilt.transpose(0, 2, 1)
    center = ((box[:, None, :3] - origin.T[:, None]) @ linear)[:, 0]
    return Examples(local.in_frames(linear), parts, tilt, center, box[:, 3:6] * scale)


def _survivors(
    rng: Generator, local: Clusters, origin: np.ndarray, strength: np.ndarray, how: Augmentation
) -> np.ndarray:
    count, (x, y, z) = len(local), local.xyz
    kept = np.ones(len(z), bool)

    def each(values: np.ndarray) -> np.ndarray:
        return local.spread(values.astype(np.float32))

    def apply(chance: float, wanted: np.ndarray) -> None:
        nonlocal kept
        trial = kept & wanted
        chosen = (rng.random(count) < chance * strength) & (local.reduce(np.add, trial.astype(np.int32)) >= MIN_POINTS)
        kept = np.where(local.spread(chosen), trial, kept)

    apply(how.strip_ground, z > each(local.reduce(np.minimum, z) + rng.uniform(0.05, 0.35, count)))

    if how.thin_beams:
        ahead, left, above = local.xyz + each(origin)
        elevation = np.degrees(np.arctan2(above, np.sqrt(ahead * ahead + left * left)))
        pitch = rng.uniform(0.7, 2, count)
        phase = elevation / each(pitch) + each(rng.random(count))
        apply(how.thin_beams, phase - np.floor(phase) < each(0.38 / pitch))
        phase = np.degrees(np.arctan2(left, ahead)) / 0.35 + each(rng.random(count))
        apply(how.thin_beams / 2, phase - np.floor(phase) < 0.5)

    if how.cut:
        # Something nearer hides one side, or all below some height.
        across = (
            np.arctan2(origin[1], origin[0]) + np.pi * (rng.integers(2, size=count) + 0.5) + rng.normal(0, 0.3, count)
        )
        low = rng.random(count) < 0.3
        along = x * each(np.cos(across) * ~low) + y * each(np.sin(across) * ~low) + z * each(low)
        start, end = local.reduce(np.minimum, along), local.reduce(np.maximum, along)
        apply(how.cut, along > each(start + (end - start) * rng.uniform(0.05, 0.55, count)))

    apply(how.drop, rng.random(len(z), np.float32) < each(rng.uniform(0.5, 1, count)))
    return kept
