"""Solved cameras against the given path: where they belong in its frame, and what was wrong with it."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import convolve1d
from scipy.spatial.transform import Rotation

from neuralplane.base.records import CameraPath
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.motion import Links, disagreement, jumps

SPIKE = 5  # times a long step of the path
STRETCH = 10  # links
STRAYS = 3.0  # times the typical view's displacement, beyond which a view has no say in the placing


def find_spikes(poses: np.ndarray) -> np.ndarray:
    """The frames of a path that lie far from those around them."""
    index = np.arange(len(poses))
    around = poses[np.abs(len(poses) - 1 - np.abs(len(poses) - 1 - np.abs(index[:, None] + [1, -1, 2, -2])))]
    spikes = np.zeros(len(poses), bool)
    for part, least in (np.s_[..., :3, :3], 0.05), (np.s_[..., :3, 3:], 0.01 * np.ptp(poses[:, :3, 3], axis=0).max()):
        gaps = np.linalg.norm(around[part] - poses[part][:, None], axis=(2, 3))
        second = np.sort(gaps)[:, 1]  # a frame beside a jump still has two near neighbours
        spikes |= second > SPIKE * max(np.quantile(second, 0.9), least)
    return spikes


def bridged(path: CameraPath, dropped: np.ndarray) -> CameraPath:
    """The path with each of the frames `dropped` put between its neighbours."""
    poses = path.world_from_camera.copy()
    kept = np.setdiff1d(np.arange(len(poses)), dropped)
    for frame in dropped:
        ends = poses[kept[(np.searchsorted(kept, frame) - np.array([1, 0])).clip(0, len(kept) - 1)]]
        poses[frame, :3] = np.c_[Rotation.from_matrix(ends[:, :3, :3]).mean().as_matrix(), ends[:, :3, 3].mean(axis=0)]
    return replace(path, world_from_camera=poses)


def place(estimate: Estimate, depth: np.ndarray, trusted: np.ndarray) -> Estimate:
    """Move everything so that what the bulk of the views saw lies where their given poses would put it.

    A tracker's errors of turn and of position largely cancel at the surfaces that it tracked, so those tie the
    solved cameras to the user's frame better than the camera centres do. `depth` are rough maps.
    """
    views, given = np.flatnonzero(trusted), estimate.given
    small, some = estimate.cameras.shrunk(), np.s_[4::8, 4::8]
    local = np.stack(
        [(small.rays(view)[some] * depth[view][some][..., None]).reshape(-1, 3) for view in views.tolist()]
    )
    found, wanted = (local @ x.rotations[views].mT + x.centres[views, None] for x in (estimate, given))
    near = 1 / (1 + (local[..., 2] / np.median(local[..., 2])) ** 2)

    def fit(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, shares = found.reshape(-1, 3), wanted.reshape(-1, 3), (near * weight[:, None]).ravel() + 1e-12
        middle_a, middle_b = (np.average(x, axis=0, weights=shares) for x in (a, b))
        turn = Rotation.align_vectors(b - middle_b, a - middle_a, shares)[0].as_matrix()
        return turn, middle_b - turn @ middle_a

    def displacements(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return np.average(np.linalg.norm(found @ turn.T + shift - wanted, axis=2), axis=1, weights=near)

    # Each stretch of the path proposes a frame, and the one that most views agree with is refined.
    stretches = np.arange(len(views)) * 8 // len(views)
    motion = min((fit(stretches == x) for x in np.unique(stretches)), key=lambda x: np.median(displacements(*x)))
    for _ in range(4):
        moved = displacements(*motion)
        motion = fit((1 - (moved / (STRAYS * np.median(moved) + 1e-9)) ** 2).clip(0))
    return estimate.moved(*motion)


def given_scale(estimate: Estimate, links: Links, depth: float) -> float:
    """The factor to the given path's scale, judged over stretches that are long against noise and short against drift.

    Link by link, the solver comes out too small, since shrinking it also shrinks its own errors.
    """
    unbroken = ~jumps(estimate, links, depth).any(axis=1, keepdims=True)
    found = (estimate.centres[links.second] - estimate.centres[links.first]) * unbroken
    given = found - disagreement(estimate, links)[:, 3:] * unbroken
    a, b = (convolve1d(x, np.ones(STRETCH), axis=0, mode="constant") for x in (found, given))
    return float(np.sqrt(((b * b).sum() + 1e-18) / ((a * a).sum() + 1e-18)))


def describe_jumps(estimate: Estimate, links: Links, names: np.ndarray, depth: float) -> list[str]:
    return [
        f"the poses jump by {np.degrees(turn):.1f}° and about {shift:.2f} m between {names[a]} and {names[b]}; "
        "the images were used to close the gap"
        for (turn, shift), a, b in zip(jumps(estimate, links, depth), links.first, links.second, strict=True)
        if turn or shift
    ]
