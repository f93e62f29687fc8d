"""How far matches lie from where two cameras say they should."""

import numpy as np

from neuralplane.base.geometry import unit


def ray_gap(first: np.ndarray, second: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """The angle by which `second` misses the arc of directions from which a point along `first` could be seen."""
    normal = unit(np.cross(first, baseline))
    in_front = (np.cross(second, first) * normal).sum(axis=1) > 0  # never, without a baseline
    return np.where(in_front, np.abs((second * normal).sum(axis=1)), np.linalg.norm(first - second, axis=1))
