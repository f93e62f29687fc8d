"""A plane for each segment, from its normals and the matches inside it."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import closeness, fit_plane, unit, weighted_mode

FEW_MATCHES = 3  # in weight; the filled depth has weighed so few against all else in the view


class Maps(NamedTuple):
    """Of the pixels in a segment's box."""

    normals: np.ndarray
    rays: np.ndarray
    matched: np.ndarray
    weight: np.ndarray
    filled: np.ndarray


class LocalPlane(NamedTuple):
    normal: np.ndarray
    distance: float  # from the camera
    matches: float  # the summed weight of the matches that lie on it
    support: float


def _fit_to_matches(points: np.ndarray, weight: np.ndarray, normal: np.ndarray, tolerance: float) -> np.ndarray:
    """The matches' own normal, if they are spread widely and it fits them clearly better; else `normal`."""
    heights = points @ normal
    before = weight * closeness(heights - weighted_mode(heights, weight, tolerance), tolerance)
    fitted, after = normal, np.sqrt(before * weight)
    for _ in range(4):
        fitted, offset = fit_plane(points, normal, after)
        after = weight * closeness(points @ fitted + offset, tolerance)
    spread = np.sqrt(np.linalg.eigvalsh(np.cov(points.T, aweights=after, ddof=0))[1].clip(0))
    better = after.sum() > 1.25 * before.sum() and after.sum() > 0.5 * weight.sum()
    return fitted if better and spread > 4 * tolerance and fitted @ normal > 0.85 else normal


def place(mask: np.ndarray, maps: Maps, tolerance: float) -> LocalPlane:
    normals, rays, matched, weight, filled = maps
    normal = unit(np.median(normals[mask], axis=0))
    integrated = float(np.median(-(rays[mask] @ normal) * filled[mask]))
    # A window at the rim may have matched the edge of whatever stands in front.
    inner = cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8), borderValue=0)
    found = mask & (weight > 0)
    if found.sum() < 3:
        return LocalPlane(normal, integrated, 0, 0)
    points, trust = rays[found] * matched[found, None], weight[found] * (0.3 + 0.7 * inner[found])
    if trust.sum() > 30:
        normal = _fit_to_matches(points, trust, normal, tolerance)
    distances = -points @ normal
    distance = weighted_mode(distances, trust, tolerance)
    matches = float(trust[np.abs(distances - distance) < 1.5 * tolerance].sum())
    support = matches / (matches + 10 + 0.01 * mask.sum()) * matches / trust.sum()
    return LocalPlane(normal, distance if matches > FEW_MATCHES else integrated, matches, float(support))
