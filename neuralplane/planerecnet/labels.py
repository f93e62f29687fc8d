"""Plane masks fitted to a depth map: every connected plane that covers more than 1% of the image."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import fit_plane, pixel_rays
from neuralplane.base.normals import fit_normals
from neuralplane.base.ransac import Patch, PatchRule, extract_patches

MIN_SHARE = 0.01
TOLERANCE = 0.02  # how far a point may lie from its plane, as a share of its depth
MAX_ANGLE_DEG = 30  # between the normals of a point and of its plane
MERGE_COS = np.cos(np.radians(8))  # between a region and the plane that it would share with a neighbour
MIN_FACING = 0.15  # depth that is smeared across an occluding edge looks like a plane seen edge-on
MAX_THICKNESS = 0.16  # the spread of a region across its plane, over that along its narrower side; above it, curved
WINDOW, RIM, MIN_SIDE = 5, 4, 18  # pixels. Regions are found at half of a size of about 320 × 240
SEED = 0  # a depth map always gets the same masks


class Cloud(NamedTuple):
    points: np.ndarray  # (..., 3)
    normals: np.ndarray  # (..., 3)
    tolerance: np.ndarray  # (...)

    def misfit(self, normal: np.ndarray, offset: float) -> np.ndarray:
        """In tolerances."""
        return np.abs(self.points @ normal.astype(np.float32) + np.float32(offset)) / self.tolerance


def mask_plane(points: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, float]:
    """The plane through the points under a mask, facing the camera. A few thousand of them fix it."""
    inside = np.flatnonzero(mask)
    sample = points.reshape(-1, 3)[inside[:: 1 + len(inside) // 4000]].astype(float)
    return fit_plane(sample, -sample.mean(axis=0))


def numbered(masks: np.ndarray) -> np.ndarray:
    """Up to 255 masks that do not overlap, as one image that counts them from 1."""
    return (masks * np.arange(1, len(masks) + 1, dtype=np.uint8)[:, None, None]).sum(axis=0, dtype=np.uint8)


def unnumbered(labels: np.ndarray) -> np.ndarray:
    return labels == np.unique(labels[labels > 0])[:, None, None]


def _opened(mask: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _largest_piece(mask: np.ndarray) -> np.ndarray:
    count, pieces, stats, _ = cv2.connectedComponentsWithStats(_opened(mask), connectivity=4)
    return pieces == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else pieces > 0


def connected_masks(labels: np.ndarray, min_share: float = MIN_SHARE) -> np.ndarray:
    """The connected pieces (K, H, W) of each label above 0 that cover more than `min_share` of the image."""
    masks, min_pixels = [], min_share * labels.size
    for number in 1 + np.flatnonzero(np.bincount(labels.ravel())[1:] > min_pixels):
        count, pieces, stats, _ = cv2.connectedComponentsWithStats((labels == number).astype(np.uint8))
        masks += [pieces == piece for piece in range(1, count) if stats[piece, cv2.CC_STAT_AREA] > min_pixels]
    return np.array(masks, bool).reshape(-1, *labels.shape)


def _cores(cloud: Cloud, known: np.ndarray, min_pixels: int) -> list[np.ndarray]:
    """Masks of the flat regions that are connected in the image."""
    pixels = np.flatnonzero(known)

    def mask_of(indices: np.ndarray) -> np.ndarray:
        mask = np.zeros(known.shape, bool)
        mask.ravel()[pixels[indices]] = True
        return mask

    def largest_piece(_patch: Patch, indices: np.ndarray) -> np.ndarray:
        return _largest_piece(mask_of(indices)).ravel()[pixels[indices]]

    rule = PatchRule(cloud.tolerance[known], MAX_ANGLE_DEG, min_pixels, largest_piece)
    found = extract_patches(cloud.points[known], cloud.normals[known], rule, np.random.default_rng(SEED))
    return [mask_of(indices) for _, indices in found]


def _merge(cores: list[np.ndarray], cloud: Cloud) -> list[np.ndarray]:
    """Join neighbours that one plane fits nearly as well, since a sensor's depth bends a wide wall slightly."""
    kept: list[np.ndarray] = []
    for core in sorted(cores, key=lambda core: -core.sum()):
        near = cv2.dilate(core.astype(np.uint8), np.ones((WINDOW, WINDOW), np.uint8)) > 0
        for other in (other for other in kept if (other & near).any()):
            normal, offset = mask_plane(cloud.points, core | other)
            parallel = normal @ mask_plane(cloud.points, core)[0] > MERGE_COS
            if parallel and np.median(cloud.misfit(normal, offset)[core]) < 1:
                other |= core
                break
        else:
            kept.append(core)
    return kept


def _is_plane(points: np.ndarray) -> bool:
    centre = points.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(points.T))
    flat = variances[0] < MAX_THICKNESS**2 * variances[1]
    return bool(flat and abs(axes[:, 0] @ centre) > MIN_FACING * np.linalg.norm(centre))


def fit_plane_masks(depth: np.ndarray, intrinsics: np.ndarray, depth_step: float = 0.0) -> np.ndarray:
    """Masks (K, H, W) that do not overlap. `depth` is in any unit, 0 if unknown, and rounded to `depth_step`."""
    if min(depth.shape) < MIN_SIDE:
        return np.zeros((0, *depth.shape), bool)
    depth, half = cv2.medianBlur(depth.astype(np.float32), 5), np.s_[::2, ::2]
    known, rays, min_pixels = depth > 0, pixel_rays(intrinsics, depth.shape[::-1]), MIN_SHARE * depth.size
    points, tolerance = rays * depth[..., None], (TOLERANCE * depth + depth_step / 2).clip(1e-9)
    normals = fit_normals(depth[half], known[half], rays[half], WINDOW)[0]
    cloud = Cloud(*(np.ascontiguousarray(x, np.float32) for x in (points[half], normals, tolerance[half])))
    cores = _merge(_cores(cloud, known[half], max(3, round(min_pixels / 8))), cloud)

    # Windows blur the normals along a plane's rim, so there a pixel goes to the nearest plane by distance alone.
    labels, least = np.zeros(depth.shape, int), np.ones(depth.shape)
    for number, core in enumerate((core for core in cores if _is_plane(cloud.points[core])), 1):
        normal, offset = mask_plane(cloud.points, core)
        inside = core.repeat(2, axis=0).repeat(2, axis=1)[: depth.shape[0], : depth.shape[1]]
        near = cv2.dilate(inside.astype(np.uint8), np.ones((2 * RIM + 1,) * 2, np.uint8)) > 0
        misfit = np.abs(points @ normal.astype(np.float32) + offset) / tolerance / (1 + inside)
        won = near & known & (misfit < least)
        labels[won], least[won] = number, misfit[won]
    for number in range(1, labels.max() + 1):
        labels[(labels == number) & (_opened(labels == number) == 0)] = 0
    return connected_masks(labels)
