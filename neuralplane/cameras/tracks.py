"""Points followed across views."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from neuralplane.base.records import MAP_STRIDE

REGIONS = 3  # along each side of an image


class Tracks(NamedTuple):
    """M sightings of points that are numbered from 0, with no gaps."""

    point: np.ndarray  # (M,)
    view: np.ndarray  # (M,)
    pixel: np.ndarray  # (M, 2)
    noise: np.ndarray  # (M,) the expected error of each, up to a factor that the solver estimates

    @property
    def points(self) -> int:
        return int(self.point.max(initial=-1)) + 1

    def take(self, kept: np.ndarray) -> Self:
        """These sightings, with their points' numbers as they were."""
        return type(self)(*(column[kept] for column in self))

    def select_points(self, kept: np.ndarray) -> tuple[Self, np.ndarray]:
        """These sightings, less those of points that are then seen only once, numbered afresh; and the old numbers."""
        chosen = self.take(kept & (np.bincount(self.point, kept)[self.point] >= 2))
        old, new = np.unique(chosen.point, return_inverse=True)
        return chosen._replace(point=new), old

    def select(self, kept: np.ndarray) -> Self:
        return self.select_points(kept)[0]

    def hosts(self) -> np.ndarray:
        """For each point, the middle one of the views that saw it."""
        counts = np.bincount(self.point)
        return self.view[np.lexsort((self.view, self.point))][counts.cumsum() - 1 - counts // 2]

    def thinned(self, per_view: int) -> Self:
        """The points that reach furthest, as long as one of their views, or of a view's regions, needs more."""
        length, first, last = np.bincount(self.point), np.full(self.points, 2**30), np.zeros(self.points, int)
        np.minimum.at(first, self.point, self.view)
        np.maximum.at(last, self.point, self.view)
        worth = length + np.log2(1 + last - first)
        u, v = (REGIONS * self.pixel.clip(0) / (self.pixel.max(axis=0, initial=0) + 1)).astype(int).T
        region = (self.view * REGIONS + v) * REGIONS + u
        order = np.lexsort((-worth[self.point], region))
        rank = np.arange(len(order)) - np.searchsorted(region[order], region[order])
        needed = np.bincount(self.point[order], rank < per_view / REGIONS**2, self.points) >= length / 3
        return self.select(needed[self.point])

    def read(self, maps: np.ndarray) -> np.ndarray:
        return read_maps(maps, self.view, self.pixel)


NO_TRACKS = Tracks(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), np.zeros(0))


def map_cells(maps: np.ndarray, view: np.ndarray | int, pixel: np.ndarray) -> tuple[np.ndarray | int, ...]:
    """The index into the maps (V, h, w, ...) of these pixels of the images."""
    u, v = ((pixel + 0.5) // MAP_STRIDE).clip(0, np.array(maps.shape[2:0:-1]) - 1).astype(int).T
    return view, v, u


def read_maps(maps: np.ndarray, view: np.ndarray | int, pixel: np.ndarray) -> np.ndarray:
    return maps[map_cells(maps, view, pixel)]


def together(*several: Tracks) -> Tracks:
    starts = np.cumsum([0, *(tracks.points for tracks in several)])
    shifted = [tracks._replace(point=tracks.point + start) for tracks, start in zip(several, starts, strict=False)]
    return Tracks(*map(np.concatenate, zip(NO_TRACKS, *shifted, strict=True)))


def groups(links: np.ndarray, count: int) -> np.ndarray:
    """The connected group of each of `count` things, given links (n, 2) between them."""
    graph = coo_matrix((np.ones(len(links)), (links[:, 0], links[:, 1])), (count, count))
    return connected_components(graph, directed=False)[1].astype(int)


def chain(view: np.ndarray, pixel: np.ndarray, links: np.ndarray) -> Tracks:
    """Features that matches (n, 2) join are one point, but for any two of them in one view."""
    point = groups(links, len(view))
    _, slot, sharing = np.unique(point * (view.max(initial=0) + 1) + view, return_inverse=True, return_counts=True)
    return Tracks(point, view, pixel, np.ones(len(view))).select(sharing[slot] == 1)


def sum_by(index: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sums of the rows of `values` that share an index."""
    gather = coo_matrix((np.ones(len(index)), (index, np.arange(len(index)))), (count, len(index)))
    return (gather @ values.reshape(len(index), int(np.prod(values.shape[1:])))).reshape(count, *values.shape[1:])


def members(index: np.ndarray, count: int) -> Sequence[np.ndarray]:
    """For each value from 0 to `count` - 1, where `index` has it."""
    return np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index, minlength=count)))[:count]
