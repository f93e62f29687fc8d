"""The parts into which an annotated object is cut, each with a plane or none."""

from dataclasses import dataclass

import numpy as np

from neuralplane.base.geometry import fit_plane, unit

TOLERANCE_M = 0.05
LEAST_INLIERS = 100
TRIALS = 100
NORMAL_COSINE = np.cos(np.radians(30))
VOTERS = 20_000  # RANSAC's trials are ranked on at most this many points


@dataclass(frozen=True, eq=False)
class Piece:
    members: np.ndarray  # (n,) indices of the scan's vertices
    points: np.ndarray  # (n, 3)
    segments: frozenset[int]
    normal: np.ndarray  # (3,); zero if the piece is not planar
    offset: float
    error_m: float  # the mean distance of the points from the plane

    def __len__(self) -> int:
        return len(self.members)

    @property
    def is_planar(self) -> bool:
        return self.error_m < np.inf

    def fitted(self) -> Piece:
        # A fit about the centroid, unlike the published p·x = 1, also holds for a plane through the origin.
        normal, offset = fit_plane(self.points, towards=np.zeros(3))
        return self.with_plane(normal, offset, mean_distance(self.points, normal, offset))

    def with_plane(self, normal: np.ndarray, offset: float, error_m: float) -> Piece:
        return Piece(self.members, self.points, self.segments, normal, offset, error_m)

    def part(self, chosen: np.ndarray | slice = slice(None)) -> Piece:
        """Some or all of the points, without a plane."""
        return non_planar(self.members[chosen], self.points[chosen], self.segments)


def non_planar(members: np.ndarray, points: np.ndarray, segments: frozenset[int]) -> Piece:
    return Piece(members, points, segments, np.zeros(3), 0.0, np.inf)


def union(*pieces: Piece) -> Piece:
    return non_planar(
        np.concatenate([piece.members for piece in pieces]),
        np.concatenate([piece.points for piece in pieces]),
        frozenset().union(*(piece.segments for piece in pieces)),
    )


def mean_distance(points: np.ndarray, normal: np.ndarray, offset: float) -> float:
    return float(np.abs(points @ normal + offset).sum() / len(points))


def split_segment(
    segment: Piece, most_planes: int, vertex_normals: np.ndarray | None, rng: np.random.Generator
) -> list[Piece]:
    """One plane if it fits; otherwise RANSAC's planes and the rest, provided that the planes hold half the points."""
    whole = segment.fitted()
    if whole.error_m < TOLERANCE_M:
        return [whole]
    planes: list[Piece] = []
    rest = segment
    while len(planes) < most_planes and len(rest) >= LEAST_INLIERS:
        inliers = _ransac(rest.points, None if vertex_normals is None else vertex_normals[rest.members], rng)
        if inliers.sum() < LEAST_INLIERS:
            break
        planes.append(rest.part(inliers).fitted())
        rest = rest.part(~inliers)
    if len(rest) > len(segment) / 2:
        return [segment]
    return [*planes, rest] if len(rest) else planes


def _ransac(points: np.ndarray, point_normals: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """The inliers of the best plane through three of the points."""
    a, b, c = points[rng.integers(len(points), size=(3, TRIALS))]
    normals = unit(np.cross(b - a, c - a))
    offsets = np.where(normals.any(axis=1), -(normals * a).sum(axis=1), np.inf)  # points in a line give no plane

    def inliers(chosen: slice | np.ndarray, trials: slice | int) -> np.ndarray:
        near = np.abs(points[chosen] @ normals[trials].T + offsets[trials]) < TOLERANCE_M
        if point_normals is None:
            return near
        return near & (np.abs(point_normals[chosen] @ normals[trials].T) > NORMAL_COSINE)

    votes = inliers(rng.permutation(len(points))[:VOTERS], slice(None)).sum(axis=0)
    return inliers(slice(None), int(votes.argmax()))
