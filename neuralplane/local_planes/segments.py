"""Planar segments of one view: pixels that share a normal cluster, a SAM part and a distance from the camera."""

from collections.abc import Iterator

import cv2
import numpy as np

from neuralplane.base.geometry import unit

CLUSTERS = 10
MERGE_COS = 0.97
MEMBER_COS = 0.95


def cluster_normals(normals: np.ndarray, usable: np.ndarray, seed: int) -> np.ndarray:
    """The cluster (h, w) of each pixel's normal, or -1 where it is near none."""
    sample = normals[usable]
    sample = sample[:: max(1, len(sample) // 1500)]
    if len(sample) < CLUSTERS:
        return np.full(usable.shape, -1)
    cv2.setRNGSeed(1 + seed % 2**30)  # of this thread alone
    _, members, centres = cv2.kmeans(
        sample, CLUSTERS, np.empty(0), (cv2.TERM_CRITERIA_MAX_ITER, 20, 0), 1, cv2.KMEANS_PP_CENTERS
    )
    kept: list[np.ndarray] = []
    for centre in unit(centres[np.argsort(-np.bincount(members.ravel()))]):
        if all(centre @ other < MERGE_COS for other in kept):
            kept.append(centre)
    dots = normals @ np.array(kept, np.float32).T
    return np.where(usable & (dots.max(axis=2) > MEMBER_COS), dots.argmax(axis=2), -1)


def _pieces(mask: np.ndarray, min_pixels: float) -> Iterator[np.ndarray]:
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    return (labels == piece for piece in range(1, count) if stats[piece, cv2.CC_STAT_AREA] >= min_pixels)


def weighted_mode(values: np.ndarray, weights: np.ndarray, tolerance: float) -> float:
    """The mean of the heaviest run of values that lie within `tolerance` of its middle."""
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    total = np.r_[0, np.cumsum(weights)]
    ends = np.searchsorted(values, values + 2 * tolerance, side="right")
    first = int((total[ends] - total[:-1]).argmax())
    return float(np.average(values[first : ends[first]], weights=weights[first : ends[first]]))


def find_segments(
    normals: np.ndarray,
    points: np.ndarray,
    tolerances: np.ndarray,
    clusters: np.ndarray,
    parts: np.ndarray,
    min_pixels: float,
) -> Iterator[np.ndarray]:
    """Masks that do not overlap. `points` are relative to the camera, in the frame of `normals`."""
    keys = np.where(clusters >= 0, parts.astype(int) * CLUSTERS + clusters, -1)
    values, counts = np.unique(keys[keys >= 0], return_counts=True)
    pending = [piece for key in values[counts >= min_pixels] for piece in _pieces(keys == key, min_pixels)]
    while pending:
        region = pending.pop()
        # Parallel surfaces, such as a table and the floor behind it, touch in the image and share a normal.
        distance = points[region] @ unit(normals[region].mean(axis=0))
        tolerance = tolerances[region]
        level = weighted_mode(distance[::3], np.ones(len(distance[::3])), float(np.median(tolerance)))
        near = np.zeros_like(region)
        near[region] = np.abs(distance - level) < tolerance
        yield from _pieces(near, min_pixels)
        if near.any():
            pending += _pieces(region & ~near, min_pixels)
