"""Which cells learn which plane. Each function returns pairs, as an array of cells and one of planes."""

import cv2
import numpy as np

SIZE_RANGES = np.array([(1, 128), (64, 256), (128, 512), (256, 2048)]) / np.sqrt(640 * 480)  # of the image's side

Pairs = tuple[np.ndarray, np.ndarray]


def _pairs(claims: list[np.ndarray], sizes: np.ndarray) -> Pairs:
    """From each level's (K, S, S) claims, of which a plane keeps those whose range holds its size."""
    fitting = (sizes >= SIZE_RANGES[:, :1]) & (sizes <= SIZE_RANGES[:, 1:])
    kept = [level.reshape(len(sizes), -1) & fits[:, None] for level, fits in zip(claims, fitting, strict=True)]
    planes, cells = np.nonzero(np.concatenate(kept, axis=1))
    return cells, planes


def centre_cells(masks: np.ndarray, grids: tuple[int, ...]) -> Pairs:
    """SOLOv2's rule: up to 3 × 3 cells under the middle fifth of the plane's box, placed at its centroid."""
    spans, extents = [], []
    for counts in (masks.sum(axis=2), masks.sum(axis=1)):
        length = counts.shape[1]
        centre = (counts @ np.arange(length) / counts.sum(axis=1) / length)[:, None]
        extent = (length - (counts > 0).argmax(axis=1) - (counts[:, ::-1] > 0).argmax(axis=1)) / length
        extents.append(extent)
        first, last = centre - 0.1 * extent[:, None], centre + 0.1 * extent[:, None]
        spans.append(
            [
                (np.arange(grid) >= np.maximum(np.floor(grid * first), np.floor(grid * centre) - 1))
                & (np.arange(grid) <= np.minimum(np.floor(grid * last), np.floor(grid * centre) + 1))
                for grid in grids
            ]
        )
    claims = [rows[:, :, None] & columns[:, None] for rows, columns in zip(*spans, strict=True)]
    return _pairs(claims, np.sqrt(extents[0] * extents[1]))


def inner_cells(masks: np.ndarray, grids: tuple[int, ...]) -> Pairs:
    """The cells that the plane mostly fills, or else the one that it fills most.

    A wall's centroid often lies on the furniture before it, which a small network learns to see past only slowly.
    """
    shares, claims = masks.astype(np.float32), []
    for grid in grids:
        cover = np.stack([cv2.resize(mask, (grid, grid), interpolation=cv2.INTER_AREA) for mask in shares])
        claims.append((cover > 0.6) | (cover == cover.max(axis=(1, 2), keepdims=True)))
    return _pairs(claims, np.sqrt(shares.mean(axis=(1, 2))))
