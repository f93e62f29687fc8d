"""Whether the given poses fit the images and, if not, which misreading of them would."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import BODY_FROM_OPTICAL, OPENGL_FROM_OPENCV
from neuralplane.base.records import Cameras, Views
from neuralplane.cameras.epipolar import ray_gap
from neuralplane.cameras.matching import Matches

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


class Reading(NamedTuple):
    """A way in which poses may have been meant."""

    inverted: bool
    axes: np.ndarray  # (4, 4) that camera from an OpenCV one
    name: str
    fault: str  # if the format says otherwise

    def __call__(self, poses: np.ndarray) -> np.ndarray:
        return (np.linalg.inv(poses) if self.inverted else poses) @ self.axes


_INVERTED = "are inverted (world to camera, where camera to world is expected, or the reverse)"
_FLIP = "negate the second and third columns of each camera-to-world matrix"
_BODY = "have a robot's axes (x forward, z up); give those of the camera's optical frame"
READINGS = (
    Reading(False, np.eye(4), "camera to world, with OpenCV axes", ""),
    Reading(True, np.eye(4), "world to camera, with OpenCV axes", f"{_INVERTED}; invert each pose"),
    Reading(
        False, OPENGL_FROM_OPENCV, "camera to world, with OpenGL axes", f"mix up OpenGL and OpenCV camera axes; {_FLIP}"
    ),
    Reading(
        True,
        OPENGL_FROM_OPENCV,
        "world to camera, with OpenGL axes",
        f"{_INVERTED} and in OpenGL axes; invert each pose, then {_FLIP}",
    ),
    Reading(False, BODY_FROM_OPTICAL, "camera to world, with a robot's axes (x forward, z up)", _BODY),
)


def best_reading(matches: Matches, cameras: Cameras, given: np.ndarray) -> Reading:
    """Of the poses `given` for these cameras. The first stands unless another is clearly better."""
    if len(matches.pairs) < 3:
        return READINGS[0]
    sample = _sample(matches)
    misfits = np.array([_misfit_deg(sample, replace(cameras, world_from_camera=x(given))) for x in READINGS])
    return READINGS[misfits.argmin() if misfits.min() < 0.5 * misfits[0] else 0]


def _misreadings(poses: np.ndarray, frames: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    yield from ((reading(poses[frames]), reading.fault) for reading in READINGS[1:])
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
