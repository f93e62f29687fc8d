"""What holds each primitive's plane: its matches, its normal, its neighbours, and its like in other views."""

from collections.abc import Callable

import cv2
import numpy as np

from neuralplane.base.geometry import dot, unit
from neuralplane.base.records import Cameras, DepthNoise, Primitives, Stereo
from neuralplane.primitives.least_squares import Ties, homogeneous
from neuralplane.primitives.neighbours import PLACES, Pairs

SAMPLES = 16  # pixels of each primitive
MIN_FACING = 0.05  # a ray along a plane has no finite depth
MATCHES_AS_ONE, MOST_MATCHES = 15, 10  # neighbouring matches share their errors, and so do all those of one view
SHAPE_ERROR, LEVEL_ERROR = 0.06, 0.3  # of a view's filled depth, as shares: within it, and of the whole
BORDER_ERROR, LONG_BORDER = 1.5, 30  # map pixels
FLUSH = 0.01  # share of the depth by which two surfaces that seem to meet may not
LARGE = 0.04  # share of the image
Term = Callable[[], Ties]


class Scene:
    """The primitives' planes so far. Each view's level, a change of its log depth, is the offset of one more plane."""

    def __init__(self, cameras: Cameras, primitives: Primitives) -> None:
        self.cameras, self.view, self.labels = cameras, primitives.view, primitives.labels
        self.count, self.eyes = len(self.view), cameras.centres[self.view]
        self.world_from_pixel = cameras.rotations @ np.linalg.inv(cameras.intrinsics)
        normals = primitives.normals_world.astype(float)
        own = np.c_[normals, primitives.distance - dot(normals, self.eyes)]
        self.equations = np.r_[own, np.tile([0, 0, 1, 0], (len(cameras), 1))]
        _, pixels, worth = self.sample(np.ones(self.labels.shape, bool))
        self.pixels, self.area = pixels.reshape(-1, SAMPLES), worth[::SAMPLES] * SAMPLES / self.labels[0].size
        self.middles = self.rays(pixels).reshape(-1, SAMPLES, 3).mean(axis=1)

    def sample(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Evenly through each primitive's pixels, by weight: the primitive, the pixel, and the weight it stands for."""
        labels, pixel = self.labels.ravel(), np.flatnonzero((self.labels >= 0) & (weights > 0))
        pixel = pixel[np.argsort(labels[pixel], kind="stable")]
        own = weights.ravel()[pixel].astype(float)
        totals = np.bincount(labels[pixel], own, self.count)
        marks = totals.cumsum()[:, None] - totals[:, None] * (np.arange(SAMPLES) + 0.5) / SAMPLES
        chosen = pixel[np.searchsorted(own.cumsum(), marks[totals > 0].ravel()).clip(max=len(pixel) - 1)]
        return labels[chosen], chosen, totals[labels[chosen]] / SAMPLES

    def rays(self, pixel: np.ndarray) -> np.ndarray:
        view, row, column = np.unravel_index(pixel, self.labels.shape)
        return np.einsum("nij,nj->ni", self.world_from_pixel[view], np.c_[column, row, np.ones(len(row))])

    def facing(self, plane: np.ndarray, rays: np.ndarray) -> np.ndarray:
        return (-dot(self.equations[plane, :3], rays)).clip(MIN_FACING)

    def distances(self, plane: np.ndarray, eyes: np.ndarray) -> np.ndarray:
        return (dot(self.equations[plane, :3], eyes) + self.equations[plane, 3]).clip(0.02)

    def meet(self, plane: np.ndarray, eyes: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log depth at which each ray meets its plane, and its slopes (n, 4). In metres, errors would shrink it."""
        distance = self.distances(plane, eyes)
        depth = distance / self.facing(plane, rays)
        return np.log(depth), homogeneous(eyes + rays * depth[:, None], 1, 1 / distance)

    def anchors(self) -> np.ndarray:
        depth = np.exp(self.meet(np.arange(self.count), self.eyes, self.middles)[0])
        return np.r_[self.eyes + self.middles * depth[:, None], np.zeros((len(self.cameras), 3))]


def on_matches(scene: Scene, stereo: Stereo) -> Term:
    # A window at the rim may have matched the edge of whatever stands in front.
    box = np.ones((5, 5), np.uint8)
    inner = np.stack([cv2.erode(x, box) == cv2.dilate(x, box) for x in scene.labels.astype(np.float32)])
    plane, pixel, worth = scene.sample(stereo.depth.weight * np.where(inner, np.float32(1), np.float32(0.3)))
    rays, depth = scene.rays(pixel), stereo.depth.matched.ravel()[pixel]
    error, weight = stereo.noise.tolerance(depth) / depth, (worth / MATCHES_AS_ONE).clip(max=MOST_MATCHES / SAMPLES)

    def term() -> Ties:
        found, slopes = scene.meet(plane, scene.eyes[plane], rays)
        return Ties((found - np.log(depth)) / error, plane[:, None], (slopes / error[:, None])[:, None], weight, 1.5)

    return term


def facing_along(scene: Scene, normals: np.ndarray, up: np.ndarray, errors: np.ndarray) -> Term:
    """`errors` (K, 2) are those of the heading and of the lean."""
    level = unit(np.cross(normals, up + 1e-6 * np.roll(up, 1)))
    directions = np.stack([level, np.cross(normals, level)], axis=1).reshape(-1, 3)
    plane, slopes = np.arange(len(normals)).repeat(2), homogeneous(directions, 0, 1 / errors.ravel())
    return lambda: Ties(dot(scene.equations[plane], slopes), plane[:, None], slopes[:, None], np.ones(len(plane)), 4)


def as_filled(scene: Scene, distance: np.ndarray) -> list[Term]:
    """Within a view, primitives keep the `distance` that its filled depth gives them, up to one factor."""
    own, levels = np.arange(scene.count), scene.count + np.arange(len(scene.cameras))
    filled, by_level = np.log(distance / scene.facing(own, scene.middles)), np.tile([0, 0, 0, 1.0], (len(levels), 1))
    planes, weight = np.c_[own, levels[scene.view]], np.sqrt(scene.area / LARGE).clip(max=2)

    def shape() -> Ties:
        found, slopes = scene.meet(own, scene.eyes, scene.middles)
        error = found - filled - scene.equations[planes[:, 1], 3]
        return Ties(error / SHAPE_ERROR, planes, np.stack([slopes, -by_level[scene.view]], 1) / SHAPE_ERROR, weight)

    def level() -> Ties:
        error = scene.equations[levels, 3] / LEVEL_ERROR
        return Ties(error, levels[:, None], by_level[:, None] / LEVEL_ERROR, np.ones(len(levels)))

    return [shape, level]


def _at_one_depth(scene: Scene, pairs: Pairs, error: np.ndarray, weight: np.ndarray, reach: float) -> Term:
    rays, eyes, planes = scene.rays(pairs.pixel), scene.eyes[pairs.first], np.c_[pairs.first, pairs.second]

    def term() -> Ties:
        (a, by_a), (b, by_b) = (scene.meet(side, eyes, rays) for side in planes.T)
        return Ties((a - b) / error, planes, np.stack([by_a, -by_b], axis=1) / error[:, None, None], weight, reach)

    return term


def meeting(scene: Scene, borders: Pairs, filled_distance: np.ndarray) -> Term:
    """Neighbours meet along their border, unless the filled depth has one in front of the other."""
    (a, b, pixel, length), normals = borders, scene.equations[:, :3]
    to_a, to_b = (scene.facing(side, scene.rays(pixel)) for side in (a, b))
    kink = np.linalg.norm(normals[a] / to_a[:, None] - normals[b] / to_b[:, None], axis=1)
    error = np.hypot(FLUSH, BORDER_ERROR * kink / scene.cameras.intrinsics[scene.view[a], 0, 0])
    gap = np.log(filled_distance[a] / to_a * to_b / filled_distance[b])
    weight = (length / LONG_BORDER).clip(max=2 / PLACES) * np.exp(-0.5 * (gap / (2 * error)) ** 2)
    return _at_one_depth(scene, borders, error, weight, 2)


def coinciding(scene: Scene, pairs: Pairs, noise: DepthNoise, reach: float) -> Term:
    """Each pair is one plane. A primitive that many views see is held no harder than one that two see."""
    facing = scene.facing(pairs.first, scene.rays(pairs.pixel))
    depth = scene.distances(pairs.first, scene.eyes[pairs.first]) / facing
    weight = pairs.worth / (np.bincount(pairs.first, pairs.worth) / 2).clip(1)[pairs.first]
    return _at_one_depth(scene, pairs, noise.tolerance(depth) / (2 * depth * facing.clip(0.3)), weight, reach)
