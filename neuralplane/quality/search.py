"""Exact nearest-neighbour search among points that lie on planes.

A k-d tree is slow for a query far off a flat surface, unless that surface is all it holds and lies along its axes.
"""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from neuralplane.quality.partitions import groups

NEAR_M = 0.1  # one tree over all planes is quick up to this distance
SEPARATE_PLANES = 30  # farther off, this many of the largest planes get a tree each


class Cloud:
    """Points, held in the frame of their principal axes."""

    def __init__(self, points: np.ndarray):
        self.points = points
        self._centre = points.mean(axis=0)
        spread = points - self._centre
        self._axes = np.linalg.eigh(spread.T @ spread)[1]
        self._local_points = spread @ self._axes
        self._low, self._high = self._local_points.min(axis=0), self._local_points.max(axis=0)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._local_points, leafsize=32, balanced_tree=False, compact_nodes=False)

    def nearest(
        self, queries: np.ndarray, clip_m: float = np.inf, count: int = 1, slack: float = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clipped distances and indices; an index is `len(points)` beyond `clip_m`.

        With `slack`, the point found may be 1 + slack times as far as the nearest.
        """
        distances, indices = self._tree.query(self._local(queries), count, slack, distance_upper_bound=clip_m)
        return distances.clip(max=clip_m), indices

    def lower_bound(self, queries: np.ndarray, clip_m: float = np.inf) -> np.ndarray:
        """The distance to the points' box: never more than that of `nearest`, and far cheaper."""
        local = self._local(queries)
        outside = local - local.clip(self._low, self._high)
        return np.sqrt(np.einsum("nx,nx->n", outside, outside)).clip(max=clip_m)

    def _local(self, queries: np.ndarray) -> np.ndarray:
        return (queries - self._centre) @ self._axes


def nearest_on_planes(
    points: np.ndarray, plane_ids: np.ndarray, queries: np.ndarray, clip_m: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """The result of `Cloud(points).nearest`, for any `plane_ids`; but quick at any distance if they are planes."""
    whole = Cloud(points)
    distances, indices = whole.nearest(queries, min(NEAR_M, clip_m))
    far = np.flatnonzero(indices == len(points))
    if not len(far):
        return distances, indices
    far_queries = queries[far]
    least, found = whole.nearest(far_queries, clip_m, slack=1)
    parts = sorted(groups(plane_ids).values(), key=len, reverse=True)
    if small := parts[SEPARATE_PLANES:]:
        parts[SEPARATE_PLANES:] = [np.concatenate(small)]
    for members in parts:
        cloud = Cloud(points[members])
        hopeful = np.flatnonzero(cloud.lower_bound(far_queries) < least)
        distance, index = cloud.nearest(far_queries[hopeful], least[hopeful].max(initial=NEAR_M))
        nearer = distance < least[hopeful]
        least[hopeful[nearer]], found[hopeful[nearer]] = distance[nearer], members[index[nearer]]
    distances[far], indices[far] = least, found
    return distances, indices
