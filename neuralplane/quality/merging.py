"""Joining the neighbouring planes of one object, best-fitting first."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from neuralplane.quality.pieces import TOLERANCE_M, Piece, mean_distance, union

CANDIDATE_COSINE = np.cos(np.radians(60))
REFIT_COSINE = np.cos(np.radians(30))


def merge_planes(planes: list[Piece], touching: dict[int, set[int]]) -> list[Piece]:
    """Each plane in order of rising error absorbs its best neighbour later in that order, until none can.

    `touching` gives the segments that share a face with each segment.
    """
    pieces = list(planes)  # grows by the unions; a piece is known by its place here
    neighbours = _neighbours(planes, touching)

    def rank(piece: int) -> tuple[float, int]:
        return pieces[piece].error_m, piece

    order = sorted(range(len(pieces)), key=rank)
    refused: set[tuple[int, int]] = set()
    place, changed = 0, False
    while place < len(order) or changed:
        if place >= len(order):
            place, changed = 0, False
        visited = order[place]
        later = [other for other in sorted(neighbours[visited]) if rank(other) > rank(visited)]
        later = [other for other in later if (visited, other) not in refused]
        best = _best_union(pieces[visited], ((other, pieces[other]) for other in later))
        if best is None:
            refused.update((visited, other) for other in later)
            place += 1
            continue
        absorbed, joined = best
        merged = len(pieces)
        pieces.append(joined)
        neighbours[merged] = (neighbours.pop(visited) | neighbours.pop(absorbed)) - {visited, absorbed}
        for other in neighbours[merged]:
            neighbours[other] -= {visited, absorbed}
            neighbours[other].add(merged)
        for gone in (visited, absorbed):
            del order[bisect_left(order, rank(gone), key=rank)]
            pieces[gone] = pieces[gone].part(np.zeros(0, int))  # or memory would grow with the square of the merges
        insort(order, merged, key=rank)
        changed = True
    return [pieces[piece] for piece in order]


def _neighbours(planes: list[Piece], touching: dict[int, set[int]]) -> dict[int, set[int]]:
    """The planes that share or touch a segment of each."""
    holders = defaultdict(set)
    for index, plane in enumerate(planes):
        for segment in plane.segments:
            holders[segment].add(index)
    neighbours = {}
    for index, plane in enumerate(planes):
        nearby = plane.segments.union(*(touching.get(segment, ()) for segment in plane.segments))
        neighbours[index] = {other for segment in nearby for other in holders[segment]} - {index}
    return neighbours


def _best_union(plane: Piece, candidates: Iterable[tuple[int, Piece]]) -> tuple[int, Piece] | None:
    """The candidate whose union with `plane` has the least error, and that union, if it is within the tolerance."""
    least_m, best = TOLERANCE_M, None
    for index, other in candidates:
        cosine = abs(plane.normal @ other.normal)
        if cosine < CANDIDATE_COSINE:
            continue
        if cosine > REFIT_COSINE and len(other) > len(plane) / 2:
            refitted = union(plane, other).fitted()
            error_m = refitted.error_m
        else:
            refitted, added_m = None, mean_distance(other.points, plane.normal, plane.offset)
            error_m = (plane.error_m * len(plane) + added_m * len(other)) / (len(plane) + len(other))
        if error_m < least_m:
            least_m, best = error_m, (index, other, refitted)
    if best is None:
        return None
    index, other, refitted = best
    return index, refitted or union(plane, other).with_plane(plane.normal, plane.offset, least_m)
