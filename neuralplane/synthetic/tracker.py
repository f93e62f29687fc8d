"""The poses that a phone's tracker reports, whose errors add up along the way."""

from dataclasses import dataclass, field

import numpy as np

from neuralplane.base.capture import Capture, Frame
from neuralplane.synthetic.camera import Camera
from neuralplane.synthetic.faces import placement


@dataclass(frozen=True)
class TrackedFrame(Frame):
    """A frame whose `world_from_camera` is not where it was taken."""

    true_pose: np.ndarray = field(kw_only=True)


def true_poses(capture: Capture) -> np.ndarray:
    """Where a generated capture's frames were taken, (N, 4, 4), whatever its tracker reports."""
    return np.array([x.true_pose if isinstance(x, TrackedFrame) else x.world_from_camera for x in capture.frames])


def track(poses: np.ndarray, camera: Camera) -> np.ndarray:
    """The reported poses (N, 4, 4). The first is right, and all keep the true direction of gravity."""
    if len(poses) < 2 or not (camera.drift_m_per_s or camera.drift_deg_per_s or camera.jump_m or camera.jump_deg):
        return poses
    rng, time = np.random.default_rng([camera.seed, 1]), np.arange(len(poses)) / camera.frame_rate_hz
    bearing, climb, spin = np.sin(time * rng.uniform(0.3, 0.8, (3, 1)) + rng.uniform(0, 2 * np.pi, (3, 1)))
    bearing, climb = bearing + rng.uniform(0, 2 * np.pi), 0.4 * climb
    directions = np.column_stack([np.cos(bearing) * np.cos(climb), np.sin(bearing) * np.cos(climb), np.sin(climb)])
    metres = np.full(len(poses), camera.drift_m_per_s / camera.frame_rate_hz)
    degrees = camera.drift_deg_per_s / camera.frame_rate_hz * (1 + 0.5 * spin)
    jump = max(1, int(len(poses) * rng.uniform(1 / 3, 2 / 3)))
    metres[jump] += camera.jump_m
    degrees[jump] += camera.jump_deg
    shifts, turns = metres[:, None] * directions, rng.choice([-1, 1]) * np.radians(degrees)

    reported, error = poses.copy(), np.eye(4)
    for number in range(1, len(poses)):
        here = (error @ poses[number])[:3, 3]
        error = placement(here + shifts[number], turns[number]) @ placement(-here) @ error
        reported[number] = error @ poses[number]
    return reported
