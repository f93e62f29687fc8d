"""The room's dominant directions, as many as it has, and normals drawn towards them."""

import numpy as np

from neuralplane.base.geometry import unit

MIN_SHARE = 0.012  # of the weighted normals, within 10° of a direction
APART_DEG = 24


def _cos(degrees: float) -> float:
    return float(np.cos(np.radians(degrees)))


def _mean_shift(normals: np.ndarray, weights: np.ndarray, direction: np.ndarray) -> np.ndarray:
    for _ in range(12):
        dots = normals @ direction
        direction = unit((weights * np.sign(dots) * np.exp((np.abs(dots) - 1) / (1 - _cos(9)))) @ normals)
    return direction


def square_up(directions: np.ndarray, weights: np.ndarray, within_deg: float) -> np.ndarray:
    """Make directions that are nearly at right angles exactly so, moving the weaker ones more."""
    directions = directions.copy()
    square = np.argwhere(np.triu(np.abs(directions @ directions.T) < np.sin(np.radians(within_deg)), 1))
    for a, b in np.tile(square, (10, 1)):
        dot, share = directions[a] @ directions[b], weights[b] / (weights[a] + weights[b])
        directions[[a, b]] = unit(directions[[a, b]] - dot * np.array([[share], [1 - share]]) * directions[[b, a]])
    return directions


def dominant_directions(normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The peaks (D, 3) of a sample of unit normals, strongest first, up to sign."""
    weights = weights / weights.sum()
    seeds = normals[:: max(1, len(normals) // 500)]
    near = np.abs(seeds @ normals.T)
    density = (near > _cos(10)) @ weights
    # A strong peak has wide flanks, which are dense without being peaks.
    background = (near > _cos(20)) @ weights - density
    found: list[np.ndarray] = []
    strengths = []
    for seed in np.argsort(-density):
        if density[seed] < MIN_SHARE:
            break
        if density[seed] < 0.5 * background[seed] or any(abs(seeds[seed] @ x) > _cos(APART_DEG / 2) for x in found):
            continue
        direction = _mean_shift(normals, weights, seeds[seed])
        if all(abs(direction @ x) < _cos(APART_DEG / 2) for x in found):
            found.append(direction)
            strengths.append(density[seed])
    return square_up(np.reshape(found, (-1, 3)), np.array(strengths), 6)


def snap(normals: np.ndarray, error: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals moved onto the nearest direction where their own error allows it, and how far each was (0 to 1)."""
    if not len(directions):
        return normals, np.zeros(error.shape, np.float32)
    dots = normals @ directions.T.astype(np.float32)
    nearest = np.abs(dots).argmax(axis=-1)
    dot = np.take_along_axis(dots, nearest[..., None], axis=-1)
    reach = np.radians(SNAP) + error.clip(max=0.2)
    pull = ((reach - np.arccos(np.abs(dot[..., 0]).clip(max=1))) / np.radians(8) + 0.5).clip(0, 1).astype(np.float32)
    return unit(normals + pull[..., None] * (np.sign(dot) * directions[nearest].astype(np.float32) - normals)), pull


SNAP = 16
