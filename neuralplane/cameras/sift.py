"""SIFT features and their matches. OpenCV's are four times as quick to find as pycolmap's."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import unit

MIN_PAIR_MATCHES = 12
CONTRAST = 0.003  # painted walls have little


class Features(NamedTuple):
    pixels: np.ndarray  # (n, 2)
    descriptors: np.ndarray  # (n, 128) RootSIFT bytes, of length 512, as COLMAP keeps them


NO_FEATURES = Features(np.zeros((0, 2)), np.zeros((0, 128), np.uint8))


def find_sift(grey: np.ndarray, count: int) -> Features:
    sift = cv2.SIFT.create(count, contrastThreshold=CONTRAST, enable_precise_upscale=True)
    points, descriptors = sift.detectAndCompute(grey, None)
    if not points:
        return NO_FEATURES
    roots = 512 * np.sqrt(descriptors / descriptors.sum(axis=1, keepdims=True).clip(1))
    # OpenCV's order depends on its threads.
    rows = np.array([(*point.pt, point.size, point.angle) for point in points])
    order = np.lexsort(rows.T)
    return Features(rows[order, :2], roots[order].round().clip(max=255).astype(np.uint8))


def match_pair(first: Features, second: Features) -> np.ndarray:
    """Indices (m, 2) of mutual, distinct nearest neighbours that fit one epipolar geometry."""
    none = np.zeros((0, 2), int)
    if min(len(first.pixels), len(second.pixels)) < MIN_PAIR_MATCHES:
        return none
    similarity = unit(first.descriptors.astype(np.float32)) @ unit(second.descriptors.astype(np.float32)).T
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    best = similarity[rows, nearest]
    mutual = best >= similarity.max(axis=0)[nearest]
    similarity[rows, nearest] = 0
    rows = rows[mutual & (best > 0.8)]
    rows = rows[1 - best[rows] < 0.85**2 * (1 - similarity[rows].max(axis=1))]
    matches = np.stack([rows, nearest[rows]], axis=1)
    if len(matches) < MIN_PAIR_MATCHES:
        return none
    a, b = first.pixels[matches[:, 0]], second.pixels[matches[:, 1]]
    _, inliers = cv2.findFundamentalMat(a, b, cv2.FM_RANSAC, 2.5, 0.995, 500)
    if inliers is None or inliers.sum() < max(MIN_PAIR_MATCHES, 0.25 * len(matches)):
        return none
    return matches[inliers.ravel() > 0]
