"""Planar segments of one view: pixels that share a normal cluster, a SAM part and a distance from the camera."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.geometry import unit, weighted_mode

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
    for centre in unit(centres[np.argsort(-np.bincount(members.ravel().astype(int)))]):
        if all(centre @ other < MERGE_COS for other in kept):
            kept.append(centre)
    dots = normals @ np.array(kept, np.float32).T
    return np.where(usable & (dots.max(axis=2) > MEMBER_COS), dots.argmax(axis=2), -1)


class Segment(NamedTuple):
    box: tuple[slice, slice]  # of the map
    mask: np.ndarray  # within the box


def _pieces(mask: np.ndarray, top: int, left: int, min_pixels: float) -> Iterator[Segment]:
    """The connected parts of a mask whose corner is at (`top`, `left`), without their thin limbs."""
    if np.count_nonzero(mask) < min_pixels:
        return
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8), borderValue=0)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
    for piece, (x, y, width, height, area) in enumerate(stats.tolist()):
        if piece and area >= min_pixels:
            box = np.s_[top + y : top + y + height, left + x : left + x + width]
            yield Segment(box, labels[y : y + height, x : x + width] == piece)


def find_segments(
    normals: np.ndarray,
    points: np.ndarray,
    tolerances: np.ndarray,
    clusters: np.ndarray,
    parts: np.ndarray,
    min_pixels: float,
) -> Iterator[Segment]:
    """Segments that do not overlap. `points` are relative to the camera, in the frame of `normals`."""
    keys = np.where(clusters >= 0, parts.astype(int) * CLUSTERS + clusters, -1)
    values, counts = np.unique(keys[keys >= 0], return_counts=True)
    pending = [piece for key in values[counts >= min_pixels] for piece in _pieces(keys == key, 0, 0, min_pixels)]
    while pending:
        box, region = pending.pop()
        # Parallel surfaces, such as a table and the floor behind it, touch in the image and share a normal.
        distance = points[box][region] @ unit(normals[box][region].mean(axis=0))
        tolerance = tolerances[box][region]
        level = weighted_mode(distance[::3], np.ones(len(distance[::3])), float(np.median(tolerance)))
        near = np.zeros_like(region)
        near[region] = np.abs(distance - level) < tolerance
        yield from _pieces(near, box[0].start, box[1].start, min_pixels)
        if near.any():
            pending += _pieces(region & ~near, box[0].start, box[1].start, min_pixels)
