"""Poses of a hand-held camera, as `world_from_camera`."""

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import pixel_rays, unit
from neuralplane.synthetic.scene import RoomSpace, Scene

_LEVEL_FROM_CAMERA = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])  # looking along x, with z up
_PROBES = pixel_rays(np.array([[6, 0, 3], [0, 6, 2], [0, 0, 1]]), (7, 5)).reshape(-1, 3)
_STEP_M = 0.02
_STEPS_S = 1.6  # how long a casual capture walks before it pans
_WRIST_M = 0.05  # the radius on which a camera swings when it is turned on the spot
_METRES_PER_RADIAN = 1.5  # turning by a radian changes the view about as much as moving this far


def _poses(positions: np.ndarray, yaw: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """Poses (N, 4, 4) from angles in radians. A positive pitch looks up."""
    poses = np.tile(np.eye(4), (len(positions), 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("ZYX", np.column_stack([yaw, -pitch, roll])).as_matrix() @ _LEVEL_FROM_CAMERA
    poses[:, :3, 3] = positions
    return poses


def random_view(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """A pose in free space, 0.9 to 1.9 m high and pitched from 55° down to 30° up, seldom facing only a near wall."""
    space = scene.spaces[rng.integers(len(scene.spaces))]
    bounds = space.standing.bounds
    for _ in range(100):
        x, y = rng.uniform(bounds[:2], bounds[2:], (64, 2)).T
        free = np.flatnonzero(shapely.contains_xy(space.standing, x, y))
        if len(free) == 0:
            continue
        position = np.array([[x[free[0]], y[free[0]], rng.uniform(0.9, 1.9)]])
        angles = np.radians([rng.uniform(0, 360), rng.triangular(-55, -15, 30), rng.triangular(-10, 0, 10)])
        pose = _poses(position, *angles[:, None])[0]
        hits, depths = scene.cast(position[0], _PROBES @ pose[:3, :3].T)
        if np.median(depths) > rng.uniform(0.7, 2.2) and len(set(scene.faces["surface"][hits])) > rng.uniform(1, 10):
            break
    return pose


def walk(scene: Scene, frames: int) -> np.ndarray:
    """A scan (frames, 4, 4) that circles each room sideways, looking across it and nodding from floor to ceiling."""
    legs: list[np.ndarray] = []  # rows of x, y and yaw
    for space in scene.spaces:
        loop = _loop(space, legs[-1][-1, :2] if legs else None)
        if legs:
            legs.append(_straight(legs[-1][-1], loop[0]))
        legs.append(loop)
        for point in space.way_out:
            heading = np.arctan2(*(space.way_out[1] - space.way_out[0])[::-1])
            legs.append(_straight(legs[-1][-1], np.array([*point, heading])))
    track = np.vstack(legs)
    track[:, 2] = np.unwrap(track[:, 2])
    track = gaussian_filter1d(track, 6, axis=0, mode="nearest")
    effort = np.concatenate([[0], np.linalg.norm(np.diff(track, axis=0) * [1, 1, _METRES_PER_RADIAN], axis=1).cumsum()])
    along = np.linspace(0, effort[-1], frames)
    x, y, yaw = (np.interp(along, effort, values) for values in track.T)
    nod = np.sin(along * 2 * np.pi / 2.9)
    height = 1.5 + 0.1 * np.sin(along * 1.3) - 0.05 * nod
    return _poses(np.column_stack([x, y, height]), yaw, np.radians(-9 + 17 * nod), np.radians(2) * np.sin(along * 1.7))


def _loop(space: RoomSpace, entry: np.ndarray | None) -> np.ndarray:
    """At least once round a room's ellipse, facing its centre. It ends opposite the way out, and so facing it."""

    def bearing(point: np.ndarray) -> float:
        return float(np.arctan2(*((point - space.centre) / space.radii)[::-1]))

    start = 0.0 if entry is None else bearing(entry)
    extra = _shortest_turn(bearing(space.way_out[0]) + np.pi - start) if len(space.way_out) else 0.0
    angles = start + np.copysign(np.arange(0, 2 * np.pi + abs(extra), _STEP_M / _METRES_PER_RADIAN), extra)
    return np.column_stack(
        [space.centre + space.radii * np.column_stack([np.cos(angles), np.sin(angles)]), angles + np.pi]
    )


def _shortest_turn(angle: float) -> float:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _straight(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    change = np.array([*(end - start)[:2], _shortest_turn(end[2] - start[2])])
    steps = int(np.linalg.norm(change * [1, 1, _METRES_PER_RADIAN]) / _STEP_M) + 2
    return np.linspace(start, start + change, steps)


def casual_walk(scene: Scene, frames: int, seed: int = 0, frame_rate_hz: float = 30) -> np.ndarray:
    """A video (frames, 4, 4) as most people film: a few steps into the first room, then quick pans on the spot."""
    rng, space, time = np.random.default_rng(seed), scene.spaces[0], np.arange(frames) / frame_rate_hz
    bearing, sense, phases = rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]), rng.uniform(0, 2 * np.pi, (3, 1))
    entry = 0.9 * space.radii * [np.cos(bearing), np.sin(bearing)]
    walked = _eased(time / _STEPS_S)
    yaw, start = np.arctan2(-entry[1], -entry[0]) + 0.15 * np.sin(2 * np.pi * walked), _STEPS_S
    while start < frames / frame_rate_hz:
        duration = rng.uniform(0.8, 1.0)
        yaw += sense * np.radians(rng.uniform(80, 110)) * _eased((time - start) / duration)
        start += duration + rng.uniform(0.1, 0.25)
    tremor = np.radians(0.15) * np.sin(np.outer([19, 23, 29], time) + phases)
    pitch, roll = np.radians(-12 + 7 * np.sin(2.1 * time + phases[0])), np.radians(2) * np.sin(1.3 * time + phases[1])
    ground = space.centre + (1 - 1.2 * walked[:, None]) * entry + _WRIST_M * np.column_stack([np.cos(yaw), np.sin(yaw)])
    positions = np.column_stack([ground, 1.45 + 0.015 * np.sin(6 * np.pi * walked)])
    return _poses(positions, yaw + tremor[0], pitch + tremor[1], roll + tremor[2])


def _eased(share: np.ndarray) -> np.ndarray:
    """From 0 to 1, starting and ending at rest."""
    share = share.clip(0, 1)
    return share**2 * (3 - 2 * share)


def orbit(scene: Scene, frames: int) -> np.ndarray:
    """An arc (frames, 4, 4) of 110°, about 1.3 m from the middle of the first room and looking down at it."""
    share, target = np.linspace(0, 1, frames), np.array([*scene.spaces[0].centre, 0.5])
    angle, radius = np.radians(35 + 110 * share), 1.3 + 0.08 * np.sin(7 * share)
    offsets = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), 0.9 + 0.12 * np.sin(9 * share)])
    return _poses(target + offsets, angle + np.pi, np.arcsin(-unit(offsets)[:, 2]), np.radians(2) * np.sin(11 * share))
