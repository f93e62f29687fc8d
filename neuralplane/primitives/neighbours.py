"""Which primitives touch in an image, and which show the same place in two."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from neuralplane.base.geometry import dot
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Primitives

GAP = 3  # map pixels between a primitive and its true rim, in which the network's normals turn
PLACES = 4  # kept for each pair
PARTNERS = 6  # views, beside the next in time
SAME_COS = np.cos(np.radians(20))


class Pairs(NamedTuple):
    """A few places for each pair of primitives, as pixels of the first one's view."""

    first: np.ndarray  # (n,)
    second: np.ndarray  # (n,)
    pixel: np.ndarray  # (n,) index into the flattened maps
    worth: np.ndarray  # (n,) the number of places that each stands for


def widened(labels: np.ndarray, reach: float = GAP) -> np.ndarray:
    """The maps with each primitive grown into the gaps around it."""

    def one(own: np.ndarray) -> np.ndarray:
        distance, nearest = distance_transform_edt(own < 0, return_indices=True)
        return np.where(distance <= reach, own[tuple(nearest)], -1)

    return np.stack(parallel_map(one, labels))


def _thinned(first: np.ndarray, second: np.ndarray, pixel: np.ndarray) -> Pairs:
    keys = first.astype(int) << 32 | second
    order = np.lexsort((pixel, keys))
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    kept = order[(starts[:, None] + counts[:, None] * (np.arange(PLACES) + 0.5) / PLACES).astype(int).ravel()]
    return Pairs(first[kept], second[kept], pixel[kept], counts.repeat(PLACES) / PLACES)


def borders(wide: np.ndarray) -> Pairs:
    index, rows = np.arange(wide.size).reshape(wide.shape), []
    for before, after in (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[..., :-1], np.s_[..., 1:]):
        low, high = np.minimum(wide[before], wide[after]), np.maximum(wide[before], wide[after])
        border = (low >= 0) & (low != high)
        rows.append((low[border], high[border], index[before][border]))
    return _thinned(*map(np.concatenate, zip(*rows, strict=True)))


def overlaps(cameras: Cameras, primitives: Primitives) -> Pairs:
    """Pairs that face alike, of which one mostly covers the other. Their `worth` sums to the share that is covered."""
    labels, normals, size = primitives.labels, primitives.normals_world, np.array(cameras.size)
    stride, image_from_world = max(1, max(cameras.size) // 50), cameras.intrinsics @ cameras.rotations.mT
    grid = np.arange(labels[0].size).reshape(labels.shape[1:])[stride // 2 :: stride, stride // 2 :: stride].ravel()

    def landing(points: np.ndarray, others: np.ndarray) -> np.ndarray:
        image = (points - cameras.centres[others, None]) @ image_from_world[others].mT
        pixel = np.rint(image[..., :2] / image[..., 2:].clip(1e-6)).clip(-1, size).astype(int)
        inside = ((pixel >= 0) & (pixel < size)).all(axis=2)
        return np.where(inside, labels[others[:, None], pixel[..., 1] * inside, pixel[..., 0] * inside], -1)

    def of_view(view: int) -> Pairs:
        pixel, everyone = grid[labels[view].ravel()[grid] >= 0], np.arange(len(labels))
        own, rays = labels[view].ravel()[pixel], cameras.rays_world(view).reshape(-1, 3)[pixel]
        points = cameras.centres[view] - rays * (primitives.distance[own] / dot(normals[own], rays))[:, None]
        met = landing(points[::16], everyone)
        shared = ((met >= 0) & (dot(normals[met], normals[own[::16]]) > SAME_COS)).sum(axis=1) * (everyone != view)
        others = np.union1d(np.argsort(-shared)[:PARTNERS], everyone[np.abs(everyone - view) == 1])
        met = landing(points, others[others != view])
        row, column = np.nonzero((met >= 0) & (dot(normals[met], normals[own]) > SAME_COS))
        pairs = _thinned(own[column], met[row, column], view * labels[0].size + pixel[column])
        slot = np.unique(pairs.first.astype(int) << 32 | primitives.view[pairs.second], return_inverse=True)[1]
        most = 2 * PLACES * pairs.worth > np.bincount(slot, pairs.worth)[slot].clip(4)
        covered = pairs.worth / np.bincount(own)[pairs.first]
        return Pairs(*(x[most] for x in pairs._replace(worth=covered)))

    return Pairs(*map(np.concatenate, zip(*parallel_map(of_view, range(len(labels))), strict=True)))
