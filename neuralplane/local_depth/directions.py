"""The room's dominant directions, as many as it has, and normals drawn towards them."""

import cv2
import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.local_depth.lines import wall_directions

PREDICTED_BLUR_DEG = 16  # the network's normals lean with the viewing direction by about this much
MEASURED_BLUR_DEG = 5
EDGE_WEIGHT = 3.0  # against the share of all matches that a direction has
SNAP_DEG = 12  # the reach of a direction, for a normal that has no error of its own


def _cos(degrees: float) -> float:
    return float(np.cos(np.radians(degrees)))


def fit_normals(
    depth: np.ndarray, weight: np.ndarray, rays: np.ndarray, window: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weighted plane fits in square windows of a depth map, in the camera's frame.

    Returns the normals, the root mean square residual as a share of the depth, and how fully the weights span the
    window in its narrower direction (1 when they fill it).
    """
    x, y, inverse = rays[..., 0].astype(float), rays[..., 1].astype(float), 1 / depth.astype(float).clip(1e-3)
    total = cv2.blur(weight.astype(float), (window, window), borderType=cv2.BORDER_CONSTANT) + 1e-9
    products = x, y, inverse, x * x, x * y, y * y, x * inverse, y * inverse, inverse * inverse
    mx, my, mi, *second = (
        cv2.blur(weight * p, (window, window), borderType=cv2.BORDER_CONSTANT) / total for p in products
    )
    xx, xy, yy, xi, yi, ii = np.array(second) - [mx * mx, mx * my, my * my, mx * mi, my * mi, mi * mi]
    determinant = (xx * yy - xy * xy).clip(1e-15)
    a, b = (xi * yy - yi * xy) / determinant, (yi * xx - xi * xy) / determinant
    residual = np.sqrt((ii - a * xi - b * yi).clip(0)) / mi.clip(1e-9)
    span = np.sqrt(24 * determinant / (xx + yy).clip(1e-12)) / (window * (x[0, 1] - x[0, 0]))
    return -unit(np.dstack([a, b, mi - a * mx - b * my])), residual, span * (total > 0.1)


def _peaks(
    normals: np.ndarray, weights: np.ndarray, blur_deg: float, min_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The modes (D, 3) of a sample of unit normals, up to sign, strongest first, and the share of each."""
    step = max(1, len(normals) // 8000)
    normals, weights = normals[::step].astype(np.float32), (weights[::step] / weights[::step].sum()).astype(np.float32)
    modes = normals[:: max(1, len(normals) // 100)]
    for _ in range(25):
        dots = modes @ normals.T
        closeness = weights * np.exp(((np.abs(dots) - 1) / np.float32(1 - _cos(1.4 * blur_deg))).clip(-30))
        modes = unit((closeness * np.sign(dots)) @ normals)
    shares, kept = closeness.sum(axis=1), list[int]()
    for index in np.argsort(-shares):
        if shares[index] > min_share and all(abs(modes[index] @ modes[other]) < _cos(2 * blur_deg) for other in kept):
            kept.append(index)
    return modes[kept].astype(float), shares[kept]


def square_up(directions: np.ndarray, weights: np.ndarray, within_deg: float) -> np.ndarray:
    """Make directions that are nearly at right angles exactly so, moving the weaker ones more."""
    directions = directions.copy()
    square = np.argwhere(np.triu(np.abs(directions @ directions.T) < np.sin(np.radians(within_deg)), 1))
    for a, b in np.tile(square, (10, 1)):
        dot, share = directions[a] @ directions[b], weights[b] / (weights[a] + weights[b])
        directions[[a, b]] = unit(directions[[a, b]] - dot * np.array([[share], [1 - share]]) * directions[[b, a]])
    return directions


def predicted_directions(normals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return square_up(*_peaks(normals, weights, PREDICTED_BLUR_DEG / 1.4, 0.02), 10)


def nearest_direction(directions: np.ndarray, rough: np.ndarray, within_deg: float) -> np.ndarray | None:
    """With the sign of `rough`."""
    dots = directions @ rough
    if np.abs(dots).max(initial=0) < _cos(within_deg):
        return None
    return directions[np.abs(dots).argmax()] * np.sign(dots[np.abs(dots).argmax()])


def _not_near(candidates: np.ndarray, known: np.ndarray, degrees: float) -> np.ndarray:
    return np.abs(candidates @ known.T).max(axis=1, initial=0) < _cos(degrees)


def measured_directions(
    normals: np.ndarray, weights: np.ndarray, edges: np.ndarray, predicted: np.ndarray, rough_up: np.ndarray
) -> np.ndarray:
    """Directions from the best source that has them: straight edges, planes fitted to matches, or else the network."""
    found, shares = (
        _peaks(normals, weights, MEASURED_BLUR_DEG, 0.012) if len(normals) >= 200 else (np.zeros((0, 3)), np.zeros(0))
    )
    up = nearest_direction(found, rough_up, 45)
    if up is not None:
        walls, strengths = wall_directions(edges, up)
        other = _not_near(found, walls, 8)
        # Edges fix a direction several times as well as matches do, and were read against this `up`.
        shares = np.where(np.abs(found @ up) > _cos(1), EDGE_WEIGHT, shares)
        found, shares = np.vstack([found[other], walls]), np.r_[shares[other], EDGE_WEIGHT * strengths]
    missed = predicted[_not_near(predicted, found, PREDICTED_BLUR_DEG)]
    found = square_up(found, shares, 3)
    for direction in missed:
        square = found[np.abs(found @ direction) < np.sin(np.radians(PREDICTED_BLUR_DEG / 2))][:2]
        found = np.vstack([found, unit(direction - np.linalg.pinv(square) @ square @ direction)])
    return found


def snap(normals: np.ndarray, error: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normals moved onto the nearest direction where their own error allows it, and how far each was (0 to 1)."""
    if not len(directions):
        return normals, np.zeros(error.shape, np.float32)
    dots = normals @ directions.T.astype(np.float32)
    nearest = np.abs(dots).argmax(axis=-1)
    dot = np.take_along_axis(dots, nearest[..., None], axis=-1)
    reach = np.radians(SNAP_DEG) + 2 * error.clip(max=0.15)
    pull = ((reach - np.arccos(np.abs(dot[..., 0]).clip(max=1))) / np.radians(8) + 0.5).clip(0, 1).astype(np.float32)
    return unit(normals + pull[..., None] * (np.sign(dot) * directions[nearest].astype(np.float32) - normals)), pull
