"""Corners followed from each frame to the next by optical flow, which needs neither poses nor sharp texture."""

from collections.abc import Iterable

import cv2
import numpy as np

from neuralplane.cameras.tracks import NO_TRACKS, Tracks

CORNERS = 300
WINDOW = 21
RETURN_PX = 0.7  # by which a corner that is followed back may miss its start
MIN_CORRELATION = 0.75
MIN_FOLLOWED = 8
THUMBNAIL = 160


def _levelled(grey: np.ndarray) -> np.ndarray:
    """With the same local contrast everywhere, whatever the exposure. Noise on a bare wall is not raised to it."""
    fine = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    detail = fine - cv2.blur(fine, (25, 25))
    return (128 + 50 * detail / (cv2.blur(np.abs(detail), (25, 25)) + 1)).clip(0, 255).astype(np.uint8)


def _coarse_motion(before: np.ndarray, after: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Where dense flow between thumbnails takes these pixels."""
    scale = THUMBNAIL / max(before.shape)
    size = tuple(max(round(side * scale), 48) for side in before.shape[::-1])
    small = [cv2.equalizeHist(cv2.resize(x, size, interpolation=cv2.INTER_AREA)) for x in (before, after)]
    dense = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    dense.setFinestScale(1)
    flow, factor = dense.calc(small[0], small[1], None), np.divide(size, before.shape[::-1])  # type: ignore[call-overload]
    u, v = (pixels * factor).clip(0, np.subtract(size, 1)).astype(int).T
    return (pixels + flow[v, u] / factor).astype(np.float32)


def _correlation(first: np.ndarray, at: np.ndarray, second: np.ndarray, to: np.ndarray) -> np.ndarray:
    grid = np.mgrid[-8:9:2, -8:9:2].reshape(2, -1).T.astype(np.float32)
    a, b = (
        cv2.remap(x, p[:, None] + grid, None, cv2.INTER_LINEAR).astype(float) for x, p in ((first, at), (second, to))
    )  # type: ignore[call-overload]
    a, b = a - a.mean(axis=1, keepdims=True), b - b.mean(axis=1, keepdims=True)
    return (a * b).sum(axis=1) / np.sqrt((a * a).sum(axis=1) * (b * b).sum(axis=1) + 1e-9)


def _step(
    before: np.ndarray, after: np.ndarray, pixels: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the pixels went, and which were followed. The overall motion is warped away first, as it skews patches."""
    warp = cv2.findHomography(pixels, guess, cv2.RANSAC, 8, maxIters=200)[0]
    if warp is None or not 0.3 < np.linalg.det(warp) / (warp[2] @ [*pixels.mean(axis=0), 1]) ** 3 < 3:
        warp = np.eye(3)
    warped = cv2.warpPerspective(before, warp, after.shape[::-1], borderValue=(128,))
    start = cv2.perspectiveTransform(pixels[None], warp)[0]

    def follow(first: np.ndarray, second: np.ndarray, at: np.ndarray, near: np.ndarray, levels: int) -> np.ndarray:
        options = {"winSize": (WINDOW, WINDOW), "maxLevel": levels, "flags": cv2.OPTFLOW_USE_INITIAL_FLOW}
        return cv2.calcOpticalFlowPyrLK(first, second, at, near.copy(), criteria=(3, 12, 0.02), **options)[0]  # type: ignore[call-overload]

    found = follow(warped, after, start, guess, 2)
    back = follow(after, warped, found, start + np.float32(1.5), 0)
    inside = ((found > 6) & (found < np.subtract(after.shape[::-1], 7))).all(axis=1)
    alike = _correlation(warped, start, after, found) > MIN_CORRELATION
    return found, inside & alike & (np.linalg.norm(back - start, axis=1) < RETURN_PX)


def follow_flow(greys: Iterable[np.ndarray], usable: np.ndarray) -> Tracks:
    """Corners start only within the maps `usable`."""
    pixels, names, count, rows = np.zeros((0, 2), np.float32), np.zeros(0, int), 0, []
    before: tuple[np.ndarray, np.ndarray] | None = None
    for view, grey in enumerate(greys):
        levelled, followed = _levelled(grey), np.zeros(len(pixels), bool)
        if before and len(pixels) >= MIN_FOLLOWED:
            pixels, followed = _step(before[1], levelled, pixels, _coarse_motion(before[0], grey, pixels))
        followed &= followed.sum() >= MIN_FOLLOWED
        pixels, names, before = pixels[followed], names[followed], (grey, levelled)
        if len(pixels) < 0.9 * CORNERS:
            apart, free = max(grey.shape) // 40 + 1, cv2.resize(usable[view].astype(np.uint8), grey.shape[::-1])
            for u, v in pixels.astype(int).tolist():
                cv2.circle(free, (u, v), apart, (0,), -1)
            fresh = cv2.goodFeaturesToTrack(levelled, CORNERS - len(pixels), 0.03, apart, mask=free, blockSize=9)
            fresh = np.zeros((0, 2), np.float32) if fresh is None else fresh.reshape(-1, 2)
            pixels, names, count = np.r_[pixels, fresh], np.r_[names, count + np.arange(len(fresh))], count + len(fresh)
        rows.append(Tracks(names, np.full(len(names), view), pixels.astype(float), np.ones(len(names))))
    tracks = Tracks(*map(np.concatenate, zip(NO_TRACKS, *rows, strict=True)))
    return tracks.select(np.ones(len(tracks.view), bool))
