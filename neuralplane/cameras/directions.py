"""The room's dominant directions, as many as it has, and normals drawn towards them."""

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import nearest_direction, plane_axes, unit
from neuralplane.cameras.lines import wall_directions

PREDICTED_BLUR_DEG = 16  # the network's normals lean with the viewing direction by about this much
MEASURED_BLUR_DEG = 5
EDGE_WEIGHT = 3.0  # against the share of all matches that a direction has
SUPPORT_DEG, MIN_SUPPORT = 2, 2.0  # edges this near an axis must be so many times as many as chance gives
SNAP_DEG = 12  # the reach of a direction, for a normal that has no error of its own


def _cos(degrees: float) -> float:
    return float(np.cos(np.radians(degrees)))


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
    # An error as small as matches give is to be believed. The network's understates how far its whole walls may turn.
    reach = np.minimum(np.radians(SNAP_DEG) + 2 * error.clip(max=0.15), 7 * error)
    pull = ((reach - np.arccos(np.abs(dot[..., 0]).clip(max=1))) / np.radians(8) + 0.5).clip(0, 1).astype(np.float32)
    return unit(normals + pull[..., None] * (np.sign(dot) * directions[nearest].astype(np.float32) - normals)), pull


def square_frame(edges: np.ndarray, normals: np.ndarray, rough_up: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Three directions (3, 3) at right angles, the last of them up, and which of them the edges bear out."""
    up = nearest_direction(predicted_directions(normals, np.ones(len(normals))), rough_up, 45)
    up = rough_up if up is None else up
    first = [*wall_directions(edges, up)[0], plane_axes(up)[0]][0]
    frame, planes, lengths = np.array([first, np.cross(up, first), up]), unit(edges), np.linalg.norm(edges, axis=1)
    for reach in np.radians([6, 4, 3, 2, 2, 2]):
        directions = frame[np.abs(planes @ frame.T).argmin(axis=1)]
        error = (planes * directions).sum(axis=1)
        root = np.sqrt(lengths) / (1 + (error / reach) ** 2)
        turn = np.linalg.lstsq(np.cross(directions, planes) * root[:, None], -root * error)[0]
        frame = Rotation.from_rotvec(turn).apply(frame)
    sines, near = np.abs(planes @ frame.T), np.radians(SUPPORT_DEG)
    along, beside = lengths @ (sines < near), lengths @ ((sines > 4 * near) & (sines < 8 * near)) / 4
    return frame, along > MIN_SUPPORT * beside + 1
