"""Whether the given poses fit the images and, if not, which misreading of them would."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.records import Cameras, Views
from neuralplane.cameras.epipolar import ray_gap
from neuralplane.cameras.matching import Matches

OPENGL_AXES = np.diag([1.0, -1, -1, 1])
SUSPECT_DEG = 0.25  # good trackers miss by less
HOPELESS_DEG = 2.5  # more than refinement can take back
MIN_PARALLAX_DEG, MIN_PARALLAX_PX = 0.12, 0.6  # what a lens and what SIFT can feign
PER_PAIR = 25


class Sample(NamedTuple):
    """`PER_PAIR` matches of each pair, with both their ends."""

    view: np.ndarray  # (2, n)
    pixel: np.ndarray  # (2, n, 2)


def _some(matches: Matches) -> np.ndarray:
    return np.arange(0, len(matches.pairs), max(1, len(matches.pairs) // 150))


def _sample(matches: Matches) -> Sample:
    counts, some = matches.counts, _some(matches)
    chosen = (counts.cumsum() - counts)[some, None] + np.arange(PER_PAIR) * counts[some, None] // PER_PAIR
    ends = matches.ends[chosen.ravel()].T
    return Sample(matches.view[ends], matches.pixel[ends])


def _misfit_deg(sample: Sample, cameras: Cameras) -> float:
    a, b = (cameras.bearings(view, pixel) for view, pixel in zip(*sample, strict=True))
    gaps = ray_gap(a, b, cameras.centres[sample.view[1]] - cameras.centres[sample.view[0]])
    return float(np.degrees(np.median(np.median(gaps.reshape(-1, PER_PAIR), axis=1))))


def _parallax_deg(matches: Matches, pair: int, cameras: Cameras) -> float:
    """What is left of the matches' motion after the best turn of the camera, found without the poses."""
    a, b = (cameras.bearings(matches.view[end], matches.pixel[end]) for end in matches.ends[matches.pair == pair].T)
    weight = np.ones(len(a))
    for _ in range(4):
        u, _, vt = np.linalg.svd((a * weight[:, None]).T @ b)
        left = np.linalg.norm(a @ u @ vt - b, axis=1)
        weight = 1 / (left + np.median(left) + 1e-9) ** 2
    return float(np.degrees(np.median(left)))


def lacks_parallax(matches: Matches, cameras: Cameras) -> bool:
    least, some = (
        max(MIN_PARALLAX_DEG, np.degrees(MIN_PARALLAX_PX / cameras.intrinsics[:, 0, 0].mean())),
        _some(matches),
    )
    moved = [_parallax_deg(matches, pair, cameras) >= least for pair in some]
    # A pair of few matches may be wholly false.
    return len(some) >= 3 and bool(np.average(moved, weights=matches.counts[some]) < 0.1)


def check_parallax(matches: Matches, cameras: Cameras) -> None:
    if np.ptp(cameras.centres, axis=0).max() < 1e-4 or lacks_parallax(matches, cameras):
        raise NeuralPlaneError("the camera only rotates, so depth cannot be measured; film while walking sideways")


def _misreadings(poses: np.ndarray, frames: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    given = poses[frames]
    inverted = "are inverted (world to camera, where camera to world is expected, or the reverse)"
    flip = "negate the second and third columns of each camera-to-world matrix"
    yield np.linalg.inv(given), f"{inverted}; invert each pose"
    yield given @ OPENGL_AXES, f"mix up OpenGL and OpenCV camera axes; {flip}"
    yield np.linalg.inv(given) @ OPENGL_AXES, f"{inverted} and in OpenGL axes; invert each pose, then {flip}"
    for size in (*range(1, 13), 15, 20, 25, 30):
        for shift, way in ((size, "later"), (-size, "earlier")):
            if size < len(poses) / 4:
                remedy = f"give each image the pose that is now {size} frame{'s' * (size > 1)} {way}"
                yield poses[(frames + shift).clip(0, len(poses) - 1)], f"are shifted against their images; {remedy}"


def check_poses(matches: Matches, views: Views, capture_poses: np.ndarray) -> None:
    """Raise if the matches contradict the poses. `capture_poses` are those of all frames, as they were read."""
    cameras = views.cameras
    if len(matches.pairs) < 3 or (misfit := _misfit_deg(sample := _sample(matches), cameras)) < SUSPECT_DEG:
        return
    best, fault = min(
        (_misfit_deg(sample, replace(cameras, world_from_camera=poses)), fault)
        for poses, fault in _misreadings(capture_poses, views.frames)
    )
    if best < min(0.5 * misfit, HOPELESS_DEG):
        raise NeuralPlaneError(f"the poses {fault} (image matches miss by {misfit:.2f}° now, and by {best:.2f}° then)")
    if misfit > HOPELESS_DEG:
        raise NeuralPlaneError(
            f"the cameras do not fit the images (matches miss by {misfit:.1f}°); check the poses and intrinsics, "
            "or give the images alone to have the cameras recovered"
        )
