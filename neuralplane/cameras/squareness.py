"""A term for bundle adjustment: most edges of a room run along three directions at right angles.

Matches alone barely fix the focal length, and 2% of error in it bends a half turn of the camera by over 3°.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.base.geometry import dot, unit
from neuralplane.base.records import Cameras
from neuralplane.cameras.adjustment import OWN, SHARED, Term, moved
from neuralplane.cameras.edges import Edges
from neuralplane.cameras.triangulation import sum_by

TRIALS, PROBES = 2000, 500
DRIFT_DEG = 2.0  # how far drift may have turned an edge from its direction
MIN_EDGES, MIN_SHARE = 200, 0.5  # of their length; with less along one frame, the room is not taken to be square
NEAR, AMBIGUOUS = 0.06, 0.1  # sines: an edge must be this near one direction, and this far from the others
WEIGHT = 2.0  # against a match
NUDGE = 1e-6


def square_frame(planes: np.ndarray) -> np.ndarray | None:
    """The three directions (3, 3) that most edges run along, if there are such."""
    if len(planes) < MIN_EDGES:
        return None
    rng, lengths = np.random.default_rng(0), np.linalg.norm(planes, axis=1)
    a, b, c = unit(planes)[rng.choice(len(planes), (3, TRIALS), p=lengths / lengths.sum())]
    first = unit(np.cross(a, b))
    second = unit(np.cross(first, c))
    frames = np.stack([first, second, np.cross(first, second)], axis=1)
    frames = frames[np.linalg.det(frames) > 0.5]
    misses = np.abs(frames @ a[:PROBES].T).min(axis=1) / np.radians(DRIFT_DEG)
    best = (1 - misses).clip(0).sum(axis=1).argmax()
    return frames[best] if (misses[best] < 1).mean() > MIN_SHARE else None


def _assign(planes: np.ndarray, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's direction (n, 3) in the frame turned to fit them, and the root of its weight."""
    for _ in range(6):
        sines = np.abs(unit(planes) @ frame.T)
        directions, (least, second, _) = frame[sines.argmin(axis=1)], np.sort(sines).T
        error = dot(planes, directions)
        root = WEIGHT / (1 + error**2) * (least < NEAR) * (second > AMBIGUOUS)
        turn = np.linalg.lstsq(np.cross(directions, planes) * root[:, None], -root * error)[0]
        frame = Rotation.from_rotvec(turn).apply(frame)
    return directions, root


def squareness(edges: Edges, given: Cameras) -> Term | None:
    frame, focal = square_frame(edges.planes(given)), given.intrinsics[edges.view, :1, 0]
    if frame is None:
        return None

    def planes_at(unknowns: np.ndarray) -> np.ndarray:
        """Scaled so that a plane's product with a direction is about the pixels by which its edge misses that."""
        return focal * edges.planes(moved(given, unknowns))

    def term(unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        planes = planes_at(unknowns)
        directions, root = _assign(planes, frame)
        # An edge depends on one view only, so one unknown of every view can be nudged at once.
        nudges = (np.r_[np.tile(x[:OWN], len(given)), x[OWN:]] for x in NUDGE * np.eye(OWN + SHARED))
        slopes = np.stack([root * dot(planes_at(unknowns + x) - planes, directions) / NUDGE for x in nudges], axis=1)
        slopes, error = slopes[..., None], (root * dot(planes, directions))[:, None, None]
        return sum_by(edges.view, slopes @ slopes.mT, len(given)), sum_by(edges.view, slopes * error, len(given))

    return term
