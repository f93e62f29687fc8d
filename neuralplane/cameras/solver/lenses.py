"""How far lenses and shutters are expected to be from what the capture says of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from neuralplane.cameras.solver.estimate import PER_LENS, SHUTTER, Estimate
from neuralplane.cameras.solver.least_squares import Rows, Term

CALIBRATED, GUESSED = 0.003, 0.3  # the error of a focal length, as a share of it; either can be far more
HELD, FREE = 0.001, 0.01  # of the radial distortion, which mimics the focal length until straight edges part the two
PRINCIPAL_POINT, SHUTTER_TIME = 0.001, 0.3
UNEVEN_SPIN = 0.1  # share of the spin by which a shutter's effect may differ from what its neighbours suggest
WORST_SHUTTER = 0.01


def lens_prior(focal: float, distortion: float) -> Term:
    """The matches outweigh it wherever the motion shows the lens, and it holds the lens where that does not."""
    whiten = 1 / np.array([focal, distortion, PRINCIPAL_POINT, PRINCIPAL_POINT, SHUTTER_TIME])

    def term(estimate: Estimate) -> Rows:
        count = len(estimate.lenses)
        columns, slopes = estimate.lens_columns(np.arange(count)).reshape(-1, 1), np.tile(whiten, count)[:, None, None]
        reach = np.tile([4, *[1e3] * (PER_LENS - 1)], count)
        return Rows((estimate.lenses * whiten).reshape(-1, 1), columns, slopes, reach=reach)

    return term


def spins(estimate: Estimate, times: np.ndarray) -> np.ndarray:
    """How fast each camera turns (V, 3), in its own axes, going by its neighbours."""
    steps = (
        Rotation.from_matrix(estimate.rotations[:-1].mT @ estimate.rotations[1:]).as_rotvec() / np.diff(times)[:, None]
    )
    nearness = np.pad(1 / np.diff(times)[:, None] ** 2, ((1, 1), (0, 0)))
    weighted = np.pad(steps, ((1, 1), (0, 0))) * nearness
    return (weighted[:-1] + weighted[1:]) / (nearness[:-1] + nearness[1:])


def _speeds(spin: np.ndarray) -> np.ndarray:
    speed = np.linalg.norm(spin, axis=1, keepdims=True)
    return speed + np.median(speed) + 1e-6


def _unexplained(estimate: Estimate, spin: np.ndarray) -> np.ndarray:
    return estimate.shutters - estimate.lenses[estimate.lens, 4:] * spin


def uneven_spin(estimate: Estimate, spin: np.ndarray) -> float:
    """What this capture shows in place of `UNEVEN_SPIN`. A global shutter has none."""
    return float(np.clip(np.sqrt(((_unexplained(estimate, spin) / _speeds(spin)) ** 2).mean()), 1e-3, UNEVEN_SPIN))


def shutter_prior(spin: np.ndarray, uneven: float) -> Term:
    """A shutter's effect is the camera's spin times the time that it takes to roll."""
    noise = (uneven * _speeds(spin)).clip(max=WORST_SHUTTER)
    slopes = np.dstack([np.broadcast_to(np.eye(3), (len(spin), 3, 3)), -spin]) / noise[..., None]

    def term(estimate: Estimate) -> Rows:
        own = estimate.view_columns(np.arange(len(spin)), SHUTTER)
        columns = np.c_[own, estimate.lens_columns(estimate.lens)[:, 4]]
        return Rows(_unexplained(estimate, spin) / noise, columns, slopes, reach=4)

    return term
