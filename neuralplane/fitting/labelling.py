"""Which plane each pixel shows, and which cells of each plane the views agree on."""

from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.jit import kernel
from neuralplane.base.labels import UNLABELLED, Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.raster import narrowed
from neuralplane.base.records import Cameras, Stereo, Surface
from neuralplane.fitting.sheets import CELL_M, Sheet

MIN_COS = 0.7  # between the normals of a pixel and of its plane
CLUTTER_DOUBT = 0.8  # radians of expected error, at which a pixel cannot show a plane
UNMATCHED = 0.02  # share of the depth by which a primitive without matches may be off
FULL_VOTE_M = 2.0  # from where a view that faces a cell has a vote of 1
SEEN_THROUGH_M, HIDDEN_M = 0.08, 0.06


class Evidence(NamedTuple):
    """What the views show, at map size."""

    cameras: Cameras
    depth: np.ndarray  # (V, h, w) the field's; 0 if unknown
    tolerance: np.ndarray  # (V, h, w) how far from a plane a point on it may seem to be
    normals: np.ndarray  # (V, h, w, 3) in the world
    clutter: np.ndarray  # (V, h, w) from 0 where the pixel surely shows a plane, to 1 where it surely does not
    least_vote: float  # that of one view which faces a cell from as far off as depths can be trusted


def gather_evidence(cameras: Cameras, stereo: Stereo, surface: Surface) -> Evidence:
    labels = surface.primitives.labels
    planar = labels >= 0
    table = np.r_[surface.primitives.normals_world, np.zeros((1, 3))].astype(stereo.normals.world.dtype)
    normals = np.where(planar[..., None], table.take(labels, axis=0), stereo.normals.world)
    clutter = np.float32(0.3) * ~planar + (stereo.normals.doubt.astype(np.float32) / CLUTTER_DOUBT) ** 2
    unmatched = np.r_[1 - surface.primitives.support, 0].astype(np.float32).take(labels)
    tolerance = 0.02 + 1.5 * stereo.noise.tolerance(surface.depth) + UNMATCHED * unmatched**2 * surface.depth
    return Evidence(cameras, surface.depth, tolerance, normals, clutter, (FULL_VOTE_M / stereo.noise.reach_m) ** 2)


def image_from_cells(sheet: Sheet, cameras: Cameras) -> np.ndarray:
    """For each view, the homography (V, 3, 3) from (column, row, 1) to a pixel times its depth."""
    basis = np.broadcast_to(CELL_M * sheet.axes.T, (len(cameras), 3, 2))
    world = np.concatenate([basis, (sheet.origin - cameras.centres)[..., None]], axis=2)
    return cameras.intrinsics @ cameras.rotations.transpose(0, 2, 1) @ world


def facing_views(sheet: Sheet, cameras: Cameras) -> np.ndarray:
    """The views on the seen side of the sheet, less those that have all its corners beyond one edge of the image."""
    rows, columns = sheet.mask.shape
    x, y, z = (image_from_cells(sheet, cameras) @ [[0, columns, 0, columns], [0, 0, rows, rows], [1] * 4]).swapaxes(
        0, 1
    )
    beyond = np.stack([x < -z, y < -z, x > cameras.size[0] * z, y > cameras.size[1] * z, z < 0])
    return np.flatnonzero((cameras.centres @ sheet.normal + sheet.offset > 0.03) & ~beyond.all(axis=2).any(axis=0))


def summed_on(sheet: Sheet, cameras: Cameras, maps: Mapping[int, np.ndarray]) -> np.ndarray:
    """For each cell of the sheet's grid, the sum of what these views' maps (h, w) hold there."""
    matrices, total = image_from_cells(sheet, cameras), np.zeros(sheet.mask.shape, np.float32)
    for view, own in maps.items():
        if own.any():
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            total += cv2.warpPerspective(own.astype(np.float32), matrices[view], total.shape[::-1], flags=flags)
    return total


@kernel
def _columns_within(m: np.ndarray, row: int, count: int, height: int, width: int) -> tuple[int, int]:
    """Of a row's `count` columns, a range that holds all which the homography `m` takes into a grid of that size."""
    first, last, z = 0.0, float(count), m[2, 1] * row + m[2, 2]
    for axis, side in enumerate((width, height)):
        start = m[axis, 1] * row + m[axis, 2]
        first, last = narrowed(first, last, m[axis, 0] + m[2, 0], start + z)
        first, last = narrowed(first, last, side * m[2, 0] - m[axis, 0], side * z - start)
    return (int(first), int(last)) if first < last else (0, 0)


@kernel
def _claim(
    cells_from_image: np.ndarray,
    mask: np.ndarray,
    normal: np.ndarray,
    distance: float,
    number: int,
    bias: float,
    depth: np.ndarray,
    tolerance: np.ndarray,
    normals: np.ndarray,
    clutter: np.ndarray,
    cost: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Give this sheet the pixels of one view that it explains at less `cost` than the sheets before it."""
    m = cells_from_image
    for v in range(depth.shape[0]):
        first, last = _columns_within(m, v, depth.shape[1], mask.shape[0], mask.shape[1])
        for u in range(first, last):
            inverse = m[2, 0] * u + m[2, 1] * v + m[2, 2]
            z = depth[v, u]
            if inverse <= 0 or z <= 0:
                continue
            off_plane = abs(z * inverse - 1) * distance / tolerance[v, u]
            if off_plane > 1 or abs(z * inverse - 1) > 0.25:
                continue
            column, row = (
                (m[0, 0] * u + m[0, 1] * v + m[0, 2]) / inverse,
                (m[1, 0] * u + m[1, 1] * v + m[1, 2]) / inverse,
            )
            if not (
                0 <= column < mask.shape[1] - 1
                and 0 <= row < mask.shape[0] - 1
                and mask[int(row + 0.5), int(column + 0.5)]
            ):
                continue
            turned = (
                1 - normals[v, u, 0] * normal[0] - normals[v, u, 1] * normal[1] - normals[v, u, 2] * normal[2]
            ) / (1 - MIN_COS)
            value = off_plane**2 + turned + clutter[v, u]
            if value < 1 and value + bias < cost[v, u]:
                cost[v, u], labels[v, u] = value + bias, number


def label_pixels(sheets: list[Sheet], evidence: Evidence) -> np.ndarray:
    """The sheet (V, h, w) that best explains each pixel's depth and normal, or -1. Near ties go to the larger."""
    cameras = evidence.cameras
    labels = np.full(evidence.depth.shape, -1, np.int32)
    claims: list[list[tuple[int, np.ndarray, float]]] = [[] for _ in labels]
    for number, sheet in enumerate(sheets):
        views, bias = facing_views(sheet, cameras), -0.05 * np.log(sheet.mask.sum() + 1.0)
        for view, matrix in zip(views, np.linalg.inv(image_from_cells(sheet, cameras)[views]), strict=True):
            claims[view].append((number, matrix, bias))

    def label(view: int) -> None:
        cost = np.full(labels.shape[1:], 1e9, np.float32)
        seen = (
            evidence.depth[view],
            evidence.tolerance[view],
            evidence.normals[view].astype(np.float32),
            evidence.clutter[view],
        )
        for number, matrix, bias in claims[view]:
            sheet = sheets[number]
            distance = cameras.centres[view] @ sheet.normal + sheet.offset
            _claim(matrix, sheet.mask, sheet.normal, distance, number, bias, *seen, cost, labels[view])

    parallel_map(label, range(len(labels)))
    return labels


def commonest(labels: np.ndarray, shows: np.ndarray, count: int) -> list[Label | None]:
    """What most of each sheet's pixels show."""
    known = (labels >= 0) & (shows != UNLABELLED)
    counts = np.bincount(labels[known] * len(Label) + shows[known], minlength=count * len(Label))
    return [Label(int(row.argmax())) if row.any() else None for row in counts.reshape(count, len(Label))]


def seen_areas(sheets: list[Sheet], labels: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The area (sheets, V) of each sheet that each view's pixels show."""
    cameras = evidence.cameras
    planes = np.reshape([[*sheet.normal, sheet.offset] for sheet in sheets], (-1, 4))
    distances = planes[:, :3] @ cameras.centres.T + planes[:, 3:]
    # A pixel at depth z covers z³ / (fx fy) of a plane, divided by the camera's distance from it.
    cubes = [
        np.bincount(image.ravel() + 1, (depth * depth * depth).ravel(), len(sheets) + 1)[1:]
        for image, depth in zip(labels, evidence.depth, strict=True)
    ]
    return np.stack(cubes, axis=1) / (np.linalg.det(cameras.intrinsics) * distances.clip(1e-3))


@kernel
def _vote(
    matrices: np.ndarray,
    distances: np.ndarray,
    views: np.ndarray,
    mask: np.ndarray,
    number: int,
    labels: np.ndarray,
    depth: np.ndarray,
) -> np.ndarray:
    votes = np.zeros((3, *mask.shape), np.float32)
    height, width = labels.shape[1:]
    for view in views:
        m = matrices[view]
        for row in range(mask.shape[0]):
            first, last = _columns_within(m, row, mask.shape[1], height, width)
            for column in range(first, last):
                z = m[2, 0] * column + m[2, 1] * row + m[2, 2]
                if not mask[row, column] or z < 0.1:
                    continue
                u, v = (
                    (m[0, 0] * column + m[0, 1] * row + m[0, 2]) / z + 0.5,
                    (m[1, 0] * column + m[1, 1] * row + m[1, 2]) / z + 0.5,
                )
                if not (0 <= u < width and 0 <= v < height):
                    continue
                weight = min(distances[view] / z + 0.2, 1) * (FULL_VOTE_M / max(z, 1.5)) ** 2
                behind = (depth[view, int(v), int(u)] / z - 1) * distances[view]
                if labels[view, int(v), int(u)] == number:
                    votes[0, row, column] += weight
                elif behind > SEEN_THROUGH_M:
                    votes[1, row, column] += weight
                elif behind > -HIDDEN_M:
                    votes[2, row, column] += weight
    return votes


def vote(sheet: Sheet, number: int, labels: np.ndarray, evidence: Evidence) -> np.ndarray:
    """For each cell (3, rows, columns): the views that show this plane there, see through it, or show another thing."""
    cameras = evidence.cameras
    distances, views = cameras.centres @ sheet.normal + sheet.offset, facing_views(sheet, cameras)
    return _vote(image_from_cells(sheet, cameras), distances, views, sheet.mask, number, labels, evidence.depth)
