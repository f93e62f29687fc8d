"""Choice of keyframes by motion and sharpness, whatever the frame rate."""

import cv2
import numpy as np

from neuralplane.base.config import CaptureConfig

CANDIDATES = 3  # frames decoded for each keyframe, of which the sharpest is kept
METRES_PER_RADIAN = 1.0  # about what people walk while they turn, filming a room


def _turns(rotations: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.arccos((((rotations * other).sum(axis=(-2, -1)) - 1) / 2).clip(-1, 1))


def guess_scale(poses: np.ndarray) -> float:
    """Metres per unit to within a factor of two or so: enough to space keyframes before anything is measured."""
    spread = poses[np.linspace(0, len(poses) - 1, min(len(poses), 200)).astype(int)]
    walked = np.linalg.norm(np.diff(spread[:, :3, 3], axis=0), axis=1).sum()
    turned = _turns(spread[1:, :3, :3], spread[:-1, :3, :3]).sum()
    return float(max(METRES_PER_RADIAN * turned, 2.0) / walked) if walked > 0 else 1.0


def _motion(poses: np.ndarray, pose: np.ndarray, config: CaptureConfig) -> np.ndarray:
    steps = np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1) / config.keyframe_step_m
    return np.hypot(steps, np.degrees(_turns(poses[:, :3, :3], pose[:3, :3])) / config.keyframe_turn_deg)


def _spread(poses: np.ndarray, spacing: float, config: CaptureConfig) -> list[int]:
    """Frames that lie `spacing` from every earlier one, so that a second pass over a place adds none."""
    chosen: list[int] = []
    covered = np.zeros(len(poses), bool)
    while not covered.all() and len(chosen) <= config.max_keyframes:
        chosen.append(int(covered.argmin()))
        covered |= _motion(poses, poses[chosen[-1]], config) < spacing
    return chosen


def keyframe_candidates(poses: np.ndarray, config: CaptureConfig) -> list[list[int]]:
    """For each keyframe, in time order, the neighbouring frames that could serve as it. Poses are in metres."""
    spacing = 1.0
    chosen = _spread(poses, spacing, config)
    while len(chosen) < min(config.min_keyframes, len(poses)) and spacing > 0.05:
        spacing *= 0.85
        chosen = _spread(poses, spacing, config)
    while len(chosen) > config.max_keyframes:
        spacing *= 1.1
        chosen = _spread(poses, spacing, config)
    groups = []
    for first, end in zip(chosen, [*chosen[1:], len(poses)], strict=True):
        near = first + np.flatnonzero(_motion(poses[first:end], poses[first], config) < 0.5 * spacing)
        groups.append(np.unique(near[np.linspace(0, len(near) - 1, CANDIDATES).astype(int)]).tolist())
    return groups


def sharpness(image: np.ndarray) -> float:
    """Fine detail as a share of coarse detail, which leaves out exposure and content."""
    grey = cv2.GaussianBlur(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 0.7)
    fine, coarse = (cv2.Laplacian(x, cv2.CV_32F).std() for x in (grey, cv2.pyrDown(cv2.pyrDown(grey))))
    return float(fine / (coarse + 1e-3))
