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

# Degrees: the bands of elevation and of azimuth that hold about one beam and one column of a 64-beam sensor.
_BEAM_WIDTH = 0.38
_COLUMN_WIDTH = 0.175
_FAR_POINTS = (11, 45)  # about how many a cluster has after it has receded


class Examples(NamedTuple):
    """Augmented clusters with their truth, in metres from where each one's barycentre was."""

    clusters: Clusters
    parts: np.ndarray  # (points,): an index into the model's part names, or NO_PART
    rotation: np.ndarray  # (clusters, 3, 3); its heading means nothing where the box is not known
    center: np.ndarray  # (clusters, 3); NaN where the box is not known
    size: np.ndarray  # (clusters, 3); likewise
    sensor: np.ndarray  # (clusters, 3): where the sensor is
    ground: np.ndarray  # (clusters, 3): a point on the ground under each; NaN where it is not known


def augment(
    rng: Generator,
    clusters: Clusters,
    parts: np.ndarray,
    box: np.ndarray,
    background: np.ndarray,
    strength: np.ndarray,
    settings: Augmentation,
    turning: Turning = "none",
    ground: np.ndarray | float = np.nan,
) -> Examples:
    """Remove points, add noise, then stretch, mirror and turn each cluster.

    Args:
        clusters: in metres, with z up and the sensor near the origin.
        parts: (points,).
        box: (clusters, 7), as in an object set.
        background: (clusters,): whether each is background, which is stretched more.
        strength: (clusters,): a factor on each one's chances to lose points and to get noise.
        turning: the rotations that the clusters get, after a small tilt.
        ground: (clusters,): the z of the ground under each.
    """
    count = len(clusters)
    origin = clusters.mean(clusters.xyz)  # (3, clusters)
    centred = Clusters((clusters.xyz - clusters.spread(origin)).astype(np.float32), clusters.counts)
    kept = _kept_points(rng, centred, origin, strength, settings)
    kept, range_factor = _receded(rng, centred, origin, kept, settings.recede * strength)
    noisy, parts = _with_noise(rng, centred.keep(kept), parts[kept], strength, settings)

    deviation = 0.7 * np.where(background, settings.background_scale, settings.scale)[:, None]
    scale = np.exp(deviation * (rng.normal(size=(count, 3)) + rng.normal(size=(count, 1))))  # each axis, and all
    yaw = np.where(np.isnan(box[:, 6]), rng.uniform(0, np.pi, count), box[:, 6])
    mirror = np.where(rng.random((count, 1)) < settings.mirror, [1, -1, 1], 1)
    tilt = Rotation.from_rotvec(rng.normal(0, np.radians(settings.tilt), (count, 3))).as_matrix()
    rotation = random_turns(rng, count, turning) @ tilt

    # Into the object's own frame, where it is stretched and mirrored, and from there into its new pose.
    transform = (about_z(yaw) * (scale * mirror)[:, None]) @ rotation.transpose(0, 2, 1)

    def moved(places: np.ndarray) -> np.ndarray:
        return ((places - origin.T)[:, None] @ transform)[:, 0]

    return Examples(
        noisy.in_frames(transform),
        parts,
        rotation,
        center=moved(box[:, :3]),
        size=box[:, 3:6] * scale,
        sensor=moved(origin.T * (1 - range_factor[:, None]) * (1, 1, 0)),
        ground=moved(np.column_stack([origin[0], origin[1], np.broadcast_to(ground, count)])),
    )


def uncertain_viewpoints(rng: Generator, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The examples' `sensor` and `ground` as a scene finds them: a little off, at times far off, or unknown (NaN)."""
    count = len(examples.clusters)
    sensor = examples.sensor + rng.normal(size=(count, 3)) * np.where(rng.random((count, 1)) < 0.15, 1.5, 0.15)
    ground = examples.ground + rng.normal(size=(count, 3)) * np.where(rng.random((count, 1)) < 0.1, 0.3, 0.04)
    neither = rng.random(count) < 0.35
    sensor[neither | (rng.random(count) < 0.1)] = np.nan
    ground[neither | (rng.random(count) < 0.1)] = np.nan
    return sensor, ground


def _with_noise(
    rng: Generator, clusters: Clusters, parts: np.ndarray, strength: np.ndarray, settings: Augmentation
) -> tuple[Clusters, np.ndarray]:
    """Some clusters get a few stray points, which lose their part, and some get up to ±2 cm on every point."""
    count = len(clusters)
    xyz = clusters.xyz.copy()
    parts = parts.copy()
    candidates = np.flatnonzero(clusters.spread(rng.random(count) < settings.stray))
    stray = candidates[rng.random(len(candidates)) < 0.03]
    xyz[:, stray] += rng.normal(0, 0.2, (3, len(stray)))
    parts[stray] = NO_PART
    amplitude = (0.04 * rng.random(count) * (rng.random(count) < 0.4 * strength)).astype(np.float32)
    xyz += (rng.random(xyz.shape, np.float32) - 0.5) * clusters.spread(amplitude)
    return Clusters(xyz, clusters.counts), parts


def _kept_points(
    rng: Generator, centred: Clusters, origin: np.ndarray, strength: np.ndarray, settings: Augmentation
) -> np.ndarray:
    """(points,): which are left by ground removal, a sparser sensor, occlusion and random loss."""
    count = len(centred)

    def filtered(kept: np.ndarray, chance: float, wanted: np.ndarray) -> np.ndarray:
        """By this chance, a cluster keeps only its `wanted` points, unless that leaves too few."""
        remaining = kept & wanted
        enough = centred.reduce(np.add, remaining.astype(np.int32)) >= MIN_POINTS
        chosen = rng.random(count) < chance * strength
        return np.where(centred.spread(chosen & enough), remaining, kept)

    z = centred.xyz[2]
    kept = np.ones(len(z), bool)
    ground = centred.reduce(np.minimum, z) + rng.uniform(0.05, 0.35, count)
    kept = filtered(kept, settings.strip_ground, z > _per_point(centred, ground))
    if settings.thin_beams:
        from_sensor = centred.xyz + _per_point(centred, origin)
        kept = filtered(kept, settings.thin_beams, _on_fewer_beams(rng, centred, from_sensor))
        kept = filtered(kept, settings.thin_beams / 2, _on_fewer_columns(rng, centred, from_sensor))
    if settings.cut:
        kept = filtered(kept, settings.cut, _unoccluded(rng, centred, origin))
    survives = rng.random(len(z), np.float32) < _per_point(centred, rng.uniform(0.5, 1, count))
    return filtered(kept, settings.drop, survives)


def _receded(
    rng: Generator, centred: Clusters, origin: np.ndarray, kept: np.ndarray, chance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By its `chance`, a cluster is seen from so far that only a few of its points are left, in rows and columns.

    Gives which (points,) those are, or else `kept`, and the (clusters,) factor on the range of each.
    """
    count = len(centred)
    if not chance.any():
        return kept, np.ones(count)
    fewest, most = _FAR_POINTS
    share = np.exp(rng.uniform(np.log(fewest), np.log(most), count)) / centred.counts
    aspect = np.exp(rng.uniform(np.log(1.5), np.log(8), count))  # of the gap between beams to that between columns
    column_gap = np.maximum(np.sqrt(_BEAM_WIDTH * _COLUMN_WIDTH / (share * aspect)), _COLUMN_WIDTH)
    beam_gap = np.maximum(_BEAM_WIDTH * _COLUMN_WIDTH / (share * column_gap), _BEAM_WIDTH)
    from_sensor = centred.xyz + _per_point(centred, origin)
    on_beam = _in_bands(rng, centred, _elevation(from_sensor), _BEAM_WIDTH, beam_gap)
    far = on_beam & _in_bands(rng, centred, _azimuth(from_sensor), _COLUMN_WIDTH, column_gap)
    is_few = centred.reduce(np.add, far.astype(np.int32)) < MIN_POINTS
    chosen = (rng.random(count) < chance) & (share < 1) & ~is_few
    return np.where(centred.spread(chosen), far, kept), np.where(chosen, column_gap / _COLUMN_WIDTH, 1)


def _on_fewer_beams(rng: Generator, clusters: Clusters, from_sensor: np.ndarray) -> np.ndarray:
    """(points,): those on beams that are 0.7° to 2° apart."""
    return _in_bands(rng, clusters, _elevation(from_sensor), _BEAM_WIDTH, rng.uniform(0.7, 2, len(clusters)))


def _on_fewer_columns(rng: Generator, clusters: Clusters, from_sensor: np.ndarray) -> np.ndarray:
    """(points,): those in every other column."""
    return _in_bands(rng, clusters, _azimuth(from_sensor), _COLUMN_WIDTH, np.full(len(clusters), 2 * _COLUMN_WIDTH))


def _in_bands(rng: Generator, clusters: Clusters, angles: np.ndarray, width: float, gap: np.ndarray) -> np.ndarray:
    """(points,): those whose angle is in a band of this `width`. Each cluster's bands recur after its `gap`."""
    phase = angles / _per_point(clusters, gap) + _per_point(clusters, rng.random(len(clusters)))
    return phase - np.floor(phase) < _per_point(clusters, width / gap)


def _elevation(from_sensor: np.ndarray) -> np.ndarray:
    x, y, z = from_sensor
    return np.degrees(np.arctan2(z, np.sqrt(x * x + y * y)))


def _azimuth(from_sensor: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(from_sensor[1], from_sensor[0]))


def _unoccluded(rng: Generator, centred: Clusters, origin: np.ndarray) -> np.ndarray:
    """(points,): those that stay visible if something nearer hides one side, or all below some height."""
    count = len(centred)
    bearing = np.arctan2(origin[1], origin[0])
    sideways = bearing + np.pi * (rng.integers(2, size=count) + 0.5) + rng.normal(0, 0.3, count)
    from_below = rng.random(count) < 0.3
    direction = np.stack([np.cos(sideways) * ~from_below, np.sin(sideways) * ~from_below, from_below])
    along = (centred.xyz * _per_point(centred, direction)).sum(0)
    start = centred.reduce(np.minimum, along)
    end = centred.reduce(np.maximum, along)
    return along > _per_point(centred, start + (end - start) * rng.uniform(0.05, 0.55, count))


def _per_point(clusters: Clusters, values: np.ndarray) -> np.ndarray:
    return clusters.spread(values.astype(np.float32))
