"""What is fixed in the image and not in the room: borders, captions and logos.

They are what stays put while the scene moves. A straight edge of the room stays put too if the camera moves along it,
so an edge counts only if it turns corners, as letters and logos do, or bounds an area that never changes.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

SAMPLED_FRAMES = 32
MIN_VIEWS = 6  # among fewer different views, corners of the room coincide by chance
PIXELS = 320 * 240  # frames are shrunk to about so many, and the lengths below are in those pixels
LETTER = 9
TILE = 16
BLACK = 7  # of 255: what compression leaves of black
FAINTEST_SLOPE = 1.5  # grey levels a pixel; compression alone makes gentler ones


def find_overlay(images: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Where (H, W) RGB byte frames of one size, spread over a capture, show something other than the scene.

    If the frames show too few different views to tell, only black borders are found.
    """
    sampled = np.linspace(0, len(images) - 1, min(len(images), SAMPLED_FRAMES)).round().astype(int)
    frames = [np.ascontiguousarray(images[number]) for number in sampled]
    height, width = frames[0].shape[:2]
    shrink = max(1.0, (height * width / PIXELS) ** 0.5)
    size = max(1, round(width / shrink)), max(1, round(height / shrink))
    grey = np.stack(
        [cv2.resize(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA) for x in frames]
    )
    slopes, floor = np.stack([_slopes(image) for image in grey]), max(FAINTEST_SLOPE, 2 * _noise(grey))
    overlay, views = _black_border(frames), _different_views(slopes, floor)
    if len(views) >= MIN_VIEWS:
        grey, slopes = grey[views], slopes[views]
        areas = _unchanging_areas(grey, (np.abs(slopes) > floor).mean(0) > 0.7)
        edges = _lasting(slopes, floor) * ~areas
        marks = _with_changing_letters(_marks(edges, slopes), slopes, edges)
        found = (areas | marks).astype(np.uint8)
        overlay |= cv2.resize(found, (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
    return overlay


def _slopes(grey: np.ndarray) -> np.ndarray:
    """The gradient as x + iy."""
    parts = [cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0)]
    return cv2.merge(parts).view(np.complex64)[..., 0]


def _noise(grey: np.ndarray) -> float:
    """The standard deviation of a pixel, from a filter that is blind to shading and to level and upright edges."""
    bends = np.diff(np.diff(grey[::4].astype(np.int16), 2, axis=1), 2, axis=2)
    return float(np.median(np.abs(bends))) / (6 * 0.6745) if bends.size else 0.0


def _grown(mask: np.ndarray, across: int, down: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * down + 1, 2 * across + 1), np.uint8)) > 0


def _joined_to(seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The connected parts of the mask that hold a seed."""
    labels = cv2.connectedComponents(mask.astype(np.uint8))[1]
    return np.isin(labels, labels[seeds & mask])


def _black_border(frames: list[np.ndarray]) -> np.ndarray:
    """What is black throughout and is either close to the rim, or a bar from one side to the other."""
    total = np.zeros(frames[0].shape, np.uint16)
    for frame in frames:
        total += frame
    black = total.max(2) <= BLACK * len(frames)
    rim, reach = np.ones_like(black), max(1, max(black.shape) // 40)
    rim[reach:-reach, reach:-reach] = False
    return _grown(_joined_to(rim, black & (rim | black.all(0) | black.all(1)[:, None])), 1, 1)


def _different_views(slopes: np.ndarray, floor: float) -> list[int]:
    """Frames of which no two have the same edges in most of the places where they have any."""
    count, rows, columns = len(slopes), slopes.shape[1] // TILE, slopes.shape[2] // TILE
    tiles = slopes[:, : rows * TILE, : columns * TILE].reshape(count, rows, TILE, columns, TILE)
    tiles = tiles.transpose(1, 3, 0, 2, 4).reshape(rows * columns, count, TILE * TILE)
    tiles = np.ascontiguousarray(tiles * (np.abs(tiles) > floor)).view(np.float32)
    products = tiles @ tiles.transpose(0, 2, 1)
    energy = np.einsum("tii->ti", products)
    textured = np.maximum(energy[:, None], energy[..., None]) > TILE * (2 * floor) ** 2
    alike = textured & (products > 0.7 * np.sqrt(energy[:, None] * energy[..., None]))
    same = alike.sum(0) >= 0.75 * textured.sum(0)
    views: list[int] = []
    for number in range(count):
        if not same[number, views].any():
            views.append(number)
    return views


def _nearly_least(values: np.ndarray) -> np.ndarray:
    """What all views but a few reach. White letters vanish before a white wall."""
    excused = (len(values) - MIN_VIEWS + 2) // 4
    return np.sort(np.moveaxis(values, 0, -1).copy())[..., excused]


def _lasting(slopes: np.ndarray, floor: float) -> np.ndarray:
    """The gradient that nearly all views share, sign included; 0 where there is none."""
    total = slopes.sum(0)
    direction = total / np.maximum(np.abs(total), 1e-6)
    strength = _nearly_least((slopes * direction.conj()).real)
    return direction * strength * (strength > floor)


def _unchanging_areas(grey: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Areas that keep their value and end where most views have an edge, as a bare wall does not. With that edge."""
    change = grey.std(0, dtype=np.float32)
    ringing = cv2.dilate(change, np.ones((LETTER, LETTER), np.uint8)) / 6  # compression leaks the scene into the area
    unchanged = ~_grown(~_grown(change <= np.maximum(ringing, 1), 1, 1), 1, 1)
    count, labels = cv2.connectedComponents(unchanged.astype(np.uint8))
    outline = unchanged & _grown(~unchanged, 1, 1)
    area, constant, length, bounded = (
        np.bincount(labels[part], minlength=count)
        for part in (unchanged, unchanged & (change <= 1), outline, outline & _grown(edges, 2, 2))
    )
    areas = ((constant > 0.3 * area) & (bounded > 0.8 * length) & (length > 4 * LETTER)).take(labels.astype(int))
    return _grown(areas | (edges & _grown(areas, 3, 3)), 1, 1)


def _nearby(values: np.ndarray) -> np.ndarray:
    """Sums over a few letters."""
    return cv2.boxFilter(values.astype(np.float32), -1, (2 * LETTER + 1,) * 2, normalize=False)


def _pinned(slopes: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Where early and late views have the same fine detail. What lies far ahead moves little, but it moves."""
    third = len(slopes) // 3
    early, late = (part.mean(0) for part in (slopes[:third], slopes[-third:]))
    early, late = ((x - ndimage.uniform_filter(x, 5)) * where for x in (early, late))
    energy = (_nearby(np.abs(early) ** 2) * _nearby(np.abs(late) ** 2)).clip(0)  # running sums can dip below 0
    return _nearby((early * late.conj()).real) > 0.85 * np.sqrt(energy)


def _marks(edges: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Letters and logos: lasting edges that run in several directions close together, and what they enclose."""
    lasting = edges != 0
    doubled = (edges / np.maximum(np.abs(edges), 1e-6)) ** 2  # the two sides of a stroke agree, and a corner cancels
    crossing = _nearby(lasting) - np.hypot(_nearby(doubled.real), _nearby(doubled.imag))
    corners = lasting & (crossing > 3 * LETTER) & _pinned(slopes, _grown(lasting, 1, 1))
    strokes = _joined_to(corners, _grown(lasting, 2, 2) & _grown(corners, 2 * LETTER, 2 * LETTER))
    return ndimage.binary_fill_holes(strokes)


def _with_changing_letters(marks: np.ndarray, slopes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A clock's digits have no lasting edge. They lie in line with its letters, and always have edges as strong."""
    if not marks.any():
        return marks
    letter = np.ones((LETTER // 2 + 1, LETTER), np.uint8)
    upright = _nearly_least(np.stack([cv2.dilate(np.abs(x.real), letter) for x in slopes]))
    busy = upright > 0.5 * np.median(upright[marks & (edges != 0)])
    return _joined_to(marks, marks | (_grown(busy, 2, 1) & _grown(marks, 6 * LETTER, 1)))
