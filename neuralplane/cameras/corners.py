"""Corners followed into every view that should see them, once the cameras are roughly known.

Each is compared with its first view's patch, warped as its surface would be, so a long track gathers no drift. This
finds far more than SIFT does on faint, dim and blurred surfaces, and closes the loops that the cameras suggest.
"""

import cv2
import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.jit import kernel
from neuralplane.base.optics import bend, pixel_map, remapped, warped
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import MAP_STRIDE, Cameras
from neuralplane.cameras.solver.estimate import Estimate
from neuralplane.cameras.tracks import NO_TRACKS, Tracks, read_maps, together

CELLS = 500  # of an image, each of which gives at most one corner
RADIUS = 6  # of a patch
IN_TIME, ELSEWHERE = 10, 12  # views tried for each corner
MIN_CORRELATION = 0.85
DEPTH_DOUBT = 0.15  # share by which the first guess of a corner's depth may be off
BEST_PX, WORST_PX = 0.15, 0.6  # the error of a perfect patch, and that at which one is of no use
GREY_SCALE = 256


@kernel
def _sample(grey: np.ndarray, u: float, v: float, warp: np.ndarray, out: np.ndarray) -> float:
    """The patch about (u, v), with mean 0 and length 1, into `out`. Returns its former length, or 0 off the image."""
    wide, high = RADIUS * (abs(warp[0, 0]) + abs(warp[0, 1])), RADIUS * (abs(warp[1, 0]) + abs(warp[1, 1]))
    if not (wide <= u < grey.shape[1] - 1.01 - wide and high <= v < grey.shape[0] - 1.01 - high):
        return 0.0
    i, total, squares = 0, 0.0, 0.0
    for row in range(-RADIUS, RADIUS + 1):
        for column in range(-RADIUS, RADIUS + 1):
            x, y = u + warp[0, 0] * column + warp[0, 1] * row, v + warp[1, 0] * column + warp[1, 1] * row
            left, top = np.uint64(x), np.uint64(y)
            right, bottom, across = left + np.uint64(1), top + np.uint64(1), x - left
            upper = grey[top, left] * (1 - across) + grey[top, right] * across
            value = upper + (grey[bottom, left] * (1 - across) + grey[bottom, right] * across - upper) * (y - top)
            out[i], i, total, squares = value, i + 1, total + value, squares + value * value
    length = np.sqrt(max(squares - total * total / i, 1e-6))
    for j in range(i):
        out[j] = (out[j] - total / i) / length
    return length


@kernel
def _inner(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _search(
    grey: np.ndarray, start: np.ndarray, stride: np.ndarray, count: int, warp: np.ndarray, patches: np.ndarray
) -> np.ndarray:
    """Of the places `count` strides to either side of `start`, the one most like the first of `patches`."""
    best, place = -1.0, start.copy()
    for k in range(-count, count + 1 if count else 0):
        u, v = start[0] + k * stride[0], start[1] + k * stride[1]
        if _sample(grey, u, v, warp, patches[3]) > 0 and _inner(patches[0], patches[3]) > best:
            best, place[0], place[1] = _inner(patches[0], patches[3]), u, v
    return place


@kernel
def _align(grey: np.ndarray, place: np.ndarray, warp: np.ndarray, patches: np.ndarray, inverse: np.ndarray) -> float:
    """Move `place` to the best fit nearby, and return its correlation, or 0 if there is none."""
    for _ in range(6):
        if _sample(grey, place[0], place[1], warp, patches[3]) == 0:
            break
        score, gu, gv = _inner(patches[0], patches[3]), _inner(patches[1], patches[3]), _inner(patches[2], patches[3])
        du, dv = inverse[0, 0] * gu + inverse[0, 1] * gv, inverse[1, 0] * gu + inverse[1, 1] * gv
        place[0] -= warp[0, 0] * du + warp[0, 1] * dv
        place[1] -= warp[1, 0] * du + warp[1, 1] * dv
        if du * du + dv * dv < 0.07**2 or score < 0.2:
            return score
    return 0.0


@kernel
def _follow(
    greys: np.ndarray, view: int, corners: np.ndarray, targets: np.ndarray, matrices: np.ndarray, found: np.ndarray
) -> None:
    """Fill `found` (n, T, 3) with pixels and their errors.

    A corner is a pixel, its inverse depth, and the relative slopes of that across the image. A target's matrix
    (3, 4) takes a pixel (u, v, 1) and its inverse depth there. Each sighting narrows the search for the next.
    """
    patches = np.empty((4, (2 * RADIUS + 1) ** 2))  # the corner's, its two slopes, and a target's
    same, warp, inverse, expected, along = np.eye(2), np.empty((2, 2)), np.empty((2, 2)), np.empty(2), np.empty(2)
    for n in range(len(corners)):
        u, v, nearness = corners[n, 0], corners[n, 1], corners[n, 2]
        _sample(greys[view], u, v, same, patches[0])
        for j in range(2):
            _sample(greys[view], u + same[j, 0] / 2, v + same[j, 1] / 2, same, patches[1 + j])
            _sample(greys[view], u - same[j, 0] / 2, v - same[j, 1] / 2, same, patches[3])
            patches[1 + j] -= patches[3]
        uu, uv, vv = _inner(patches[1], patches[1]), _inner(patches[1], patches[2]), _inner(patches[2], patches[2])
        inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = vv, -uv, -uv, uu
        inverse /= uu * vv - uv * uv + 1e-12
        doubt = DEPTH_DOUBT * nearness
        for t in range(len(targets)):
            m, grey = matrices[t], greys[targets[t]]
            z = m[2, 0] * u + m[2, 1] * v + m[2, 2] + m[2, 3] * nearness
            if z < 0.5:
                continue
            for i in range(2):
                expected[i] = (m[i, 0] * u + m[i, 1] * v + m[i, 2] + m[i, 3] * nearness) / z
                along[i] = (m[i, 3] - expected[i] * m[2, 3]) / z
                for j in range(2):
                    warp[i, j] = (m[i, j] - expected[i] * m[2, j]) / z + along[i] * nearness * corners[n, 3 + j]
            if not 0.3 < warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0] < 4:
                continue
            speed = np.sqrt(_inner(along, along)) + 1e-9
            place = _search(grey, expected, along * (2 / speed), min(int(speed * doubt / 2), 8), warp, patches)
            score = _align(grey, place, warp, patches, inverse)
            # Blurring leaves about one independent pixel in eight.
            error = np.sqrt(BEST_PX**2 + 8 * abs(1 - score) / patches.shape[1] * (inverse[0, 0] + inverse[1, 1]) * 2)
            if score > MIN_CORRELATION and error < WORST_PX:
                found[n, t, 0], found[n, t, 1], found[n, t, 2] = place[0], place[1], error
                gain = (speed * doubt) ** 2 / ((speed * doubt) ** 2 + 4)
                nearness += gain * _inner(place - expected, along) / speed**2
                doubt *= np.sqrt(1 - gain)


def _grey(image: np.ndarray, intrinsics: np.ndarray, warp: np.ndarray) -> np.ndarray:
    grey = cv2.GaussianBlur(cv2.cvtColor(image.astype(np.float32), cv2.COLOR_RGB2GRAY), (0, 0), 0.9)
    straight = remapped(grey, pixel_map(bend, intrinsics, warp, (grey.shape[1], grey.shape[0])), cv2.INTER_CUBIC)
    return (straight.clip(0, 255) * GREY_SCALE).astype(np.uint16)


def _strongest(grey: np.ndarray, usable: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The best corner (n, 2) of each cell that holds none of the pixels `taken`."""
    side, margin = max(round((grey.size / CELLS) ** 0.5), 2 * RADIUS), RADIUS + 3
    strength = cv2.cornerMinEigenVal(grey.astype(np.float32), 7)
    strength *= (strength == cv2.dilate(strength, np.ones((5, 5)))) * cv2.resize(usable, grey.shape[::-1])
    strength[:margin] = strength[-margin:] = strength[:, :margin] = strength[:, -margin:] = 0
    padded = np.pad(strength, [(0, -length % side) for length in grey.shape])
    cells = padded.reshape(len(padded) // side, side, -1, side).swapaxes(1, 2).reshape(len(padded) // side, -1, side**2)
    cells[tuple((taken // side).astype(int).T[::-1])] = 0
    row, column = np.nonzero(cells.max(axis=2))
    down, across = np.divmod(cells.argmax(axis=2)[row, column], side)
    return np.c_[column * side + across, row * side + down].astype(float)


def _targets(cameras: Cameras, view: int, points: np.ndarray) -> np.ndarray:
    """The views that see most of these points, of this pass and of others, from the nearest."""
    relative = points - cameras.centres[:, None]
    image = relative @ cameras.rotations @ cameras.intrinsics.mT
    inside = ((image[..., :2] > 0) & (image[..., :2] < cameras.image_size * image[..., 2:])).all(axis=2)
    lengths = np.linalg.norm(relative, axis=2)
    alike = dot(relative, relative[view]) > 0.75 * lengths * lengths[view]
    share = (inside & alike & (np.abs(np.log(lengths / lengths[view] + 1e-9)) < 0.6)).mean(axis=1)
    ranked = np.argsort(-share, kind="stable")[: np.count_nonzero(share > 0.05)]
    apart = np.abs(ranked - view)
    others = ranked[apart > IN_TIME // 2]
    chosen = np.r_[
        ranked[(apart > 0) & (apart <= IN_TIME // 2)], others[:: 1 + len(others) // (2 * ELSEWHERE)][:ELSEWHERE]
    ]
    return chosen[np.argsort(np.linalg.norm(cameras.centres[chosen] - cameras.centres[view], axis=1), kind="stable")]


def follow_corners(
    images: np.ndarray, usable: np.ndarray, estimate: Estimate, depth: np.ndarray, normals_camera: np.ndarray
) -> Tracks:
    """`usable`, `depth` and `normals_camera` are maps; the last two need only be rough."""
    cameras, count = estimate.cameras, len(images)
    greys = np.stack(parallel_map(lambda x: _grey(*x), zip(images, cameras.intrinsics, estimate.warps, strict=True)))
    clear = np.stack([cv2.erode(x.astype(np.uint8), np.ones((2 * (RADIUS // MAP_STRIDE) + 3,) * 2)) for x in usable])
    image_from_world, tracks = cameras.intrinsics @ cameras.rotations.mT, NO_TRACKS

    def from_view(view: int) -> Tracks:
        pixels, inverse = (
            _strongest(greys[view], clear[view], tracks.pixel[tracks.view == view]),
            np.linalg.inv(cameras.intrinsics[view]),
        )
        if not len(pixels):
            return together()
        rays, z = np.c_[pixels, np.ones(len(pixels))] @ inverse.T, read_maps(depth, view, pixels)
        normals = read_maps(normals_camera, view, pixels).astype(float)
        slopes = normals @ inverse[:, :2] / dot(normals, rays).clip(max=-0.2)[:, None]
        targets = _targets(cameras, view, (rays * z[:, None])[::4] @ cameras.rotations[view].T + cameras.centres[view])
        turned = np.broadcast_to(cameras.rotations[view] @ inverse, (len(targets), 3, 3))
        matrices = image_from_world[targets] @ np.dstack([turned, cameras.centres[view] - cameras.centres[targets]])
        found = np.zeros((len(pixels), len(targets), 3))
        _follow(greys, view, np.c_[pixels, 1 / z, slopes], targets, matrices, found)
        found = np.concatenate([np.c_[pixels, np.full(len(pixels), BEST_PX)][:, None], found], axis=1)
        point, column = np.nonzero(found[..., 2])
        own = Tracks(point, np.r_[view, targets][column], found[point, column, :2], found[point, column, 2])
        return own.select(own.read(clear) > 0)

    for start in 0, 2, 1, 3:
        tracks = together(tracks, *parallel_map(from_view, range(start, count, 4), "corners"))
    lenses = cameras.intrinsics[tracks.view], estimate.warps[tracks.view]
    return tracks._replace(pixel=warped(bend, tracks.pixel, *lenses, cameras.size))
