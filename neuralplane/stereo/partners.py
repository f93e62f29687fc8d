"""Which other views to match each view against, and whether they confirm what it found."""

import cv2
import numpy as np

from neuralplane.base.geometry import dot, project, unit
from neuralplane.base.records import Cameras


def look_up(maps: np.ndarray, pixels: np.ndarray, how: int = cv2.INTER_NEAREST) -> np.ndarray:
    """The values of a float32 map at `pixels` (rows, columns, 2); 0 outside it."""
    return cv2.remap(maps, pixels.clip(-9, 9999).astype(np.float32), None, how)  # type: ignore[call-overload]


def _usefulness(cameras: Cameras, depths: np.ndarray, view: int, points: np.ndarray) -> np.ndarray:
    """How much each view can tell about the depth of each of this view's points, (V, n), from 0 to 1."""
    relative = points - cameras.centres[:, None]
    image = relative @ cameras.rotations @ cameras.intrinsics.transpose(0, 2, 1)
    z = image[..., 2].clip(1e-6)
    u, v = (np.rint(image[..., k] / z).clip(-1, cameras.size[k]).astype(int) for k in range(2))
    inside = (u >= 0) & (u < cameras.size[0]) & (v >= 0) & (v < cameras.size[1])
    clear = depths[np.arange(len(cameras))[:, None], v * inside, u * inside] > 0.8 * z
    rays = unit(relative)
    angle = np.degrees(np.arccos(dot(rays, rays[view]).clip(-1, 1)))
    by_angle = np.interp(angle, [0.5, 8, 20, 50], [0, 1, 1, 0])
    return inside * np.where(clear, 1, 0.1) * by_angle * np.minimum(z / z[view], z[view] / z)


def choose_partners(cameras: Cameras, depths: np.ndarray, view: int, count: int) -> list[int]:
    """Greedily, the views that add most where the ones chosen so far add least."""
    step = max(cameras.size) // 14
    points = cameras.lift(view, depths[view])[step // 2 :: step, step // 2 :: step].reshape(-1, 3)
    usefulness = _usefulness(cameras, depths, view, points)
    covered, chosen = np.zeros(len(points)), []
    for _ in range(count):
        gain = (usefulness / (0.5 + covered)).mean(axis=1)
        best = int(gain.argmax())
        if gain[best] < 0.005:
            break
        chosen.append(best)
        covered += usefulness[best]
        usefulness[best] = 0
    return chosen


def visibility(cameras: Cameras, depths: np.ndarray, view: int, other: int) -> np.ndarray:
    """The weight of `other` at each pixel of `view`: low where something nearer seems to hide the point."""
    pixels, z = project(cameras.intrinsics[other], cameras.world_from_camera[other], cameras.lift(view, depths[view]))
    nearest = look_up(depths[other], pixels)
    return np.where((nearest > 0) & (nearest < 0.8 * z), np.float32(0.2), np.float32(1))


def disagreement(cameras: Cameras, depths: np.ndarray, view: int, other: int) -> np.ndarray:
    """For each pixel of `view`, the share by which `other` puts its point at another depth; 1 if either has none."""
    pixels, z = project(cameras.intrinsics[other], cameras.world_from_camera[other], cameras.lift(view, depths[view]))
    # Interpolation is right on a slanted surface, and the nearest pixel beside a gap or an edge.
    gaps = [np.abs(look_up(depths[other], pixels, how) - z) for how in (cv2.INTER_LINEAR, cv2.INTER_NEAREST)]
    return np.where((depths[view] > 0) & (z > 0), np.minimum(*gaps) / z.clip(1e-6), 1)


def parallax(cameras: Cameras, depth: np.ndarray, view: int, other: int) -> np.ndarray:
    """For each pixel of `view`, about the angle in radians that the two cameras make at its point."""
    rays = cameras.rays(view)
    baseline = ((cameras.centres[other] - cameras.centres[view]) @ cameras.rotations[view]).astype(np.float32)
    squared = dot(rays, rays)
    return np.sqrt((baseline @ baseline - (rays @ baseline) ** 2 / squared).clip(0) / squared) / depth.clip(1e-6)


def depth_noise(cameras: Cameras, depths: np.ndarray) -> float:
    """The typical relative error of one view's depths, from how well views some way apart agree on them."""
    gaps = [np.zeros(0)]
    for view in range(0, len(cameras), max(1, len(cameras) // 24)):
        gaps += [
            disagreement(cameras, depths, view, other).ravel() for other in choose_partners(cameras, depths, view, 4)
        ]
    near = (everything := np.concatenate(gaps))[everything < 0.05]
    return float(np.median(near)) if len(near) else 0.01
