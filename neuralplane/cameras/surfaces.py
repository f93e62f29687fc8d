"""Which parts of different views show the same floor, wall or ceiling.

Views are joined by what they share, not by where they now put a surface. So a wall that drift has broken into several
comes together again, while a step or a recess keeps its own plane.
"""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array

from neuralplane.base.geometry import unit, weighted_mode
from neuralplane.base.labels import Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, ImagePriors
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.solver.shared_planes import FLATNESS, Planes
from neuralplane.cameras.solver.sightings import DEPTH_ERROR
from neuralplane.cameras.tracks import Tracks, members, read_maps, sum_by, together

STRUCTURE = Label.FLOOR, Label.WALL, Label.CEILING, Label.DOOR, Label.CABINET, Label.TABLE
SHELL = STRUCTURE[:4]
OCCLUDING = 1.25  # the ratio of depths across a line, beyond which one side hides the other
FACING = np.cos(np.radians(30))  # how near the network's normal must be to an axis
NORMALS_LEAN, POINTS_LEAN = np.radians([6, 2])  # from its axis, that a whole plane may seem to have
RIDGE = 1.8  # times the typical doubt
MAJORITY = 0.6
SMALLEST = 0.007  # share of the image
MIN_SHARED, MIN_VIEWS = 3, 3
MARKS, CONTACTS = 150, 4  # places sampled in a view; and along the line between two of its segments
CONTACT_NOISE = 0.01  # share of the image's width by which the network misplaces such a line
LOWEST_STEP, UNMEASURED = 0.08, 1.0  # shares of the camera's height


class Segments(NamedTuple):
    """S regions, each in one view, of one label and facing along one axis."""

    maps: np.ndarray  # (V, h, w) the segment of each pixel, or -1
    view: np.ndarray  # (S,)
    label: np.ndarray  # (S,)
    axis: np.ndarray  # (S,)
    sign: np.ndarray  # (S,) of the normal along it
    normal: np.ndarray  # (S, 3) the sum of its pixels' normals

    @property
    def kind(self) -> np.ndarray:
        """Only segments of one kind can be one plane."""
        return 6 * (self.label == Label.FLOOR) + 2 * self.axis + (self.sign > 0)

    def inner(self) -> np.ndarray:
        """The maps without the segments' rims, where the network is unsure."""
        return np.stack([np.where(cv2.erode((x >= 0).view(np.uint8), np.ones((3, 3))), x, -1) for x in self.maps])


class Surfaces(NamedTuple):
    segments: Segments
    plane: np.ndarray  # (S,) of each segment, or -1
    planes: Planes
    marks: Tracks  # pixels on the planes, each a point of its own; `planes` counts them on from the tracks' points
    mark_points: np.ndarray


def find_segments(estimate: Estimate, priors: ImagePriors, usable: np.ndarray, axes: np.ndarray) -> Segments:
    """`axes` (3,) are those that the room's edges bear out. A wall is square if both of those along it are."""
    square = np.array([axes[1] & axes[2], axes[0] & axes[2], True])

    def of_view(view: int) -> tuple[np.ndarray, list[np.ndarray]]:
        normals = priors.normals_camera[view].astype(np.float32) @ estimate.rotations[view].T.astype(np.float32)
        axis, labels = np.abs(normals).argmax(axis=2), priors.labels[view].astype(int)
        facing = np.take_along_axis(normals, axis[..., None], 2)[..., 0]
        kept = usable[view] & (np.abs(facing) > FACING) & square[axis] & np.isin(labels, STRUCTURE)
        # The network doubts its normals along a step between parallel surfaces, even where it gives both the same.
        error = priors.normal_error[view].astype(np.float32)
        kept &= error < RIDGE * np.median(error[kept] if kept.any() else 0)
        keys = np.where(kept, 6 * labels + 2 * axis + (facing > 0), -1)
        found, rows = np.full(axis.shape, -1), list[np.ndarray]()
        for key in np.flatnonzero(np.bincount(keys[kept]) > SMALLEST * keys.size).tolist():
            _, pieces, sizes, _ = cv2.connectedComponentsWithStats((keys == key).view(np.uint8), connectivity=4)
            for piece in 1 + np.flatnonzero(sizes[1:, cv2.CC_STAT_AREA] > SMALLEST * keys.size):
                found[pieces == piece] = len(rows)
                rows.append(
                    np.r_[view, key // 6, key % 6 // 2, 2 * (key % 2) - 1, normals[pieces == piece].sum(axis=0)]
                )
        return found, rows

    maps, rows = zip(*parallel_map(of_view, range(len(usable))), strict=True)
    starts = np.cumsum([0, *map(len, rows)])[:-1, None, None]
    table = np.reshape([row for own in rows for row in own], (-1, 7))
    view, label, axis, sign = table[:, :4].T.astype(int)
    numbered = np.where(np.stack(maps) >= 0, maps + starts, -1).astype(np.int32)
    return Segments(numbered, view, label, axis, sign, table[:, 4:])


def _marks(view: np.ndarray, row: np.ndarray, column: np.ndarray, noise: float) -> Tracks:
    pixel = MAP_STRIDE * np.c_[column, row] + (MAP_STRIDE - 1) / 2
    return Tracks(np.arange(len(view)), view, pixel, np.full(len(view), noise))


def _lift(estimate: Estimate, marks: Tracks, depth: np.ndarray) -> np.ndarray:
    rays = estimate.to_world(marks.view, estimate.rays(marks.view, marks.pixel))
    return estimate.centres[marks.view] + rays * marks.read(depth)[:, None]


def _levels(
    estimate: Estimate, segments: Segments, segment: np.ndarray, points: np.ndarray, doubt: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From points seen in the segments: each one's place along its axis, the slack in that, and who is on it."""
    axis, each = segments.axis[segment], np.arange(len(segment))
    sight = points - estimate.centres[segments.view[segment]]
    heights, slack = (
        points[each, axis],
        3 * FLATNESS * np.linalg.norm(sight, axis=1) + doubt * np.abs(sight[each, axis]),
    )
    level, slacks = np.zeros(len(segments.view)), np.full(len(segments.view), np.inf)
    for number, own in enumerate(members(segment, len(level))):
        if len(own):
            slacks[number] = np.sort(slack[own])[min(MIN_SHARED + len(own) // 8, len(own) - 1)]
            level[number] = weighted_mode(heights[own], slack[own] ** -2, slacks[number])
    return level, slacks, np.abs(heights - level[segment]) < np.maximum(slack, slacks[segment])


def _overlaps(estimate: Estimate, maps: np.ndarray, kind: np.ndarray, marks: Tracks, points: np.ndarray) -> np.ndarray:
    """Pairs (n, 2) of segments of one kind, in views near in time, that mostly cover each other."""
    found, own = [np.zeros((0, 2), int)], marks.read(maps)
    for step in 1, 2, 4:
        other = (marks.view + step).clip(max=len(maps) - 1)
        image = np.einsum("mij,mj->mi", estimate.intrinsics[other], estimate.in_cameras(other, points))
        pixel = image[:, :2] / image[:, 2:].clip(1e-6)
        met, inside = read_maps(maps, other, pixel), ((pixel > 0) & (pixel < estimate.given.image_size)).all(axis=1)
        pairs, counts = np.unique(
            np.c_[own, met][inside & (met >= 0) & (kind[own] == kind[met])], axis=0, return_counts=True
        )
        totals = np.max([np.bincount(side, counts)[side] for side in pairs.T], axis=0)
        found.append(pairs[(counts >= MIN_SHARED) & (counts > MAJORITY * totals)])
    return np.concatenate(found)


def _join(segments: Segments, links: np.ndarray, level: np.ndarray, slack: np.ndarray, firm: int) -> np.ndarray:
    """The group of each segment. After the first `firm` links, two groups are joined only if they may be level."""
    sets, surest = DisjointSet(range(len(level))), np.arange(len(level))
    kind = segments.kind
    for number, (a, b) in enumerate(links.tolist()):
        if kind[a] != kind[b] or sets.connected(a, b):
            continue
        # An unsure segment must not bridge two sure ones, so it is judged by the surest of its group.
        p, q = (x if slack[x] < 2 * slack[surest[sets[x]]] else surest[sets[x]] for x in (a, b))
        if number < firm or abs(level[p] - level[q]) < slack[p] + slack[q] < np.inf:
            best = min(surest[sets[a]], surest[sets[b]], key=slack.__getitem__)
            sets.merge(a, b)
            surest[sets[a]] = best
    return np.array([sets[x] for x in range(len(level))], int)


def _square(
    estimate: Estimate,
    segments: Segments,
    group: np.ndarray,
    segment: np.ndarray,
    points: np.ndarray,
    doubt: np.ndarray,
) -> np.ndarray:
    """For each group, whether neither the mean of its normals nor its points show it to be a slope or a skewed wall."""
    square = np.abs(unit(sum_by(group, segments.normal, len(group)))).max(axis=1) > np.cos(NORMALS_LEAN)
    sight = points - estimate.centres[segments.view[segment]]
    for number, own in enumerate(members(group[segment], len(group))):
        if len(own) > 2 * MIN_SHARED:
            axis = segments.axis[number]
            weight = 1 / np.hypot(doubt[own] * sight[own, axis], FLATNESS * np.linalg.norm(sight[own], axis=1))
            local = (points[own] - np.average(points[own], axis=0, weights=weight**2)) * weight[:, None]
            heights, along = local[:, axis], np.delete(local, axis, axis=1)
            slopes = np.linalg.lstsq(along, heights)[0]
            # Of the slopes, only what exceeds the allowance counts, and only as far as the points' spread bears it out.
            excess = slopes * max(1 - POINTS_LEAN / (np.linalg.norm(slopes) + 1e-9), 0)
            square[number] &= np.linalg.norm(along @ excess) < 3
    return square


def _contacts(segments: Segments, plane: np.ndarray, depth: np.ndarray, noise: float) -> tuple[Tracks, np.ndarray]:
    """Marks where floors, walls and ceilings meet, and the two segments (n, 2) of each."""
    axis = np.r_[np.where(np.isin(segments.label, SHELL) & (plane >= 0), segments.axis, -1), -1]
    box, rows = np.ones((9, 9), np.uint8), [np.zeros((0, 5))]
    for view, own in enumerate(segments.maps):
        near = [cv2.dilate(np.where(axis[own] == k, own, -1).astype(np.float32), box).astype(int) for k in range(3)]
        step = cv2.dilate(depth[view], box) / cv2.erode(depth[view], box)
        for first, second in itertools.combinations(near, 2):
            both = (first >= 0) & (second >= 0) & (step < OCCLUDING)
            for pair in np.unique(np.c_[first[both], second[both]], axis=0):
                band = np.argwhere(both & (first == pair[0]) & (second == pair[1]))
                stretches = np.array_split(band[np.argsort(band[:, np.ptp(band, axis=0).argmax()])], CONTACTS)
                rows += [np.array([[view, *x.mean(axis=0), *pair]]) for x in stretches if len(x) >= 15]
    table = np.concatenate(rows)
    return _marks(table[:, 0].astype(int), table[:, 1], table[:, 2], noise), table[:, 3:].astype(int)


def find_surfaces(
    estimate: Estimate, tracks: Tracks, doubt: np.ndarray, segments: Segments, depth: np.ndarray
) -> Surfaces:
    """`doubt` (N,) is the share by which each point's depth may be off, and `depth` are rough maps."""
    inner, count = segments.inner(), len(segments.view)
    stride = round((inner[0].size / MARKS) ** 0.5)
    view, row, column = np.nonzero(inner[:, stride // 2 :: stride, stride // 2 :: stride] >= 0)
    marks = _marks(view, stride * row + stride // 2, stride * column + stride // 2, 1)
    points, seen = np.r_[estimate.points, _lift(estimate, marks, depth)], together(tracks, marks)
    seen = seen.take(seen.read(inner) >= 0)
    segment, doubt = seen.read(inner), np.r_[doubt, np.full(marks.points, DEPTH_ERROR)]
    level, slack, on = _levels(estimate, segments, segment, points[seen.point], doubt[seen.point])
    seen, segment = seen.take(on), segment[on]

    sure = doubt[seen.point] < DEPTH_ERROR / 2
    holds = coo_array((sure.astype(float), (segment, seen.point)), shape=(count, len(points))).tocsr()
    shared, marked = np.transpose((holds @ holds.T >= MIN_SHARED).nonzero()), seen.take(seen.point >= tracks.points)
    floors = np.flatnonzero((segments.label == Label.FLOOR) & (segments.axis == 2) & np.isfinite(slack))
    # One floor is taken to go on, unless views with parallax show a step. Those without may be far off in scale.
    share = np.where(np.bincount(segment, sure, count)[floors] >= MIN_SHARED, LOWEST_STEP / 2, UNMEASURED)
    slack[floors] = np.maximum(
        slack[floors], share * np.abs(estimate.centres[segments.view[floors], 2] - level[floors])
    )
    links = np.r_[
        shared, _overlaps(estimate, inner, segments.kind, marked, points[marked.point]), np.c_[floors[:-1], floors[1:]]
    ]
    group = _join(segments, links, level, slack, len(shared))
    # Without parallax a wall's points are bent by the very errors that the wall is there to mend.
    matched = (seen.point < tracks.points) & (doubt[seen.point] < DEPTH_ERROR / 2)
    on_them = segment[matched], points[seen.point[matched]], doubt[seen.point[matched]]
    square = _square(estimate, segments, group, *on_them) | (segments.label == Label.FLOOR)
    large = np.flatnonzero(np.bincount(group, np.isfinite(slack), count) >= MIN_VIEWS)
    plane = np.where(np.isin(group, large), np.searchsorted(large, group), -1)

    seen, segment = seen.take(plane[segment] >= 0), segment[plane[segment] >= 0]
    once = np.unique(plane[segment] * len(points) + seen.point, return_index=True)[1]
    owner, point = plane[segment[once]], seen.point[once]
    anchors = np.reshape([np.median(points[point[own]], axis=0) for own in members(owner, len(large))], (-1, 3))
    for number, own in enumerate(members(plane + 1, len(large) + 1)[1:]):
        anchors[number, segments.axis[own[0]]] = weighted_mode(level[own], slack[own] ** -2, slack[own].min())

    contacts, sides = _contacts(segments, plane, depth, CONTACT_NOISE * estimate.given.size[0])
    owner, point = np.r_[owner, plane[sides].ravel()], np.r_[point, len(points) + contacts.point.repeat(2)]
    normals = sum_by(group, segments.normal, count)[large]
    planes = Planes(
        segments.axis[large],
        anchors,
        normals,
        square[large],
        owner,
        point,
        np.r_[seen.view[once], contacts.view.repeat(2)],
    )
    mark_points = np.r_[points[tracks.points :], _lift(estimate, contacts, depth)]
    return Surfaces(segments, plane, planes, together(marks, contacts), mark_points)
