"""Whether supplied normals are in the axes that they should be in."""

import itertools

import numpy as np

from neuralplane.base.errors import NeuralPlaneError

MIN_GAIN = 0.04  # in the mean cosine, before another reading is believed


def check_axes(supplied: np.ndarray, measured: np.ndarray) -> None:
    """Raise if another order or sign of the channels fits the normals measured from several views. Both are (N, 3)."""
    if len(supplied) < 100:
        return
    agreement = measured.T @ supplied / len(supplied)
    orders = np.array(list(itertools.permutations(range(3))))
    fits = np.abs(agreement[np.arange(3), orders]).sum(axis=1)
    order = orders[0 if fits.max() < fits[0] + MIN_GAIN else fits.argmax()]
    terms = agreement[np.arange(3), order]
    if fits.max() < 0.6:
        raise NeuralPlaneError(
            "the supplied normals do not fit the multi-view geometry in any axes; give each frame its own map, in the "
            "camera's frame"
        )
    if order.tolist() != [0, 1, 2] or terms.min() < -MIN_GAIN / 4:
        fix = ", ".join(("-" if term < 0 else "") + "xyz"[axis] for term, axis in zip(terms, order, strict=True))
        raise NeuralPlaneError(
            "the supplied normals' axes or sign contradict the multi-view geometry (x is right, y down, z forward, and "
            f"normals face the camera); replace (x, y, z) by ({fix})"
        )
