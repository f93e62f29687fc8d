"""Which row or file belongs to which image: by the number or time in their names, or else by their order."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.trajectory import nearest

LEAST_TIME = 1e8  # a whole number above this is a clock's, and counts no frames


def numbers_in(names: Sequence[str]) -> np.ndarray:
    """The last number in each name; NaN where there is none."""
    found = (re.findall(r"[0-9]+(?:\.[0-9]+)?", PurePath(name).stem) for name in names)
    return np.array([float(numbers[-1]) if numbers else np.nan for numbers in found])


def in_seconds(times: np.ndarray) -> np.ndarray:
    """Unix times in milli-, micro- or nanoseconds are told by their size."""
    return times / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], times)


def on_one_clock(images: np.ndarray, keys: np.ndarray) -> bool:
    if not (len(keys) and np.isfinite(images).all() and ((images % 1).any() or images.min() > LEAST_TIME)):
        return False
    times, known = in_seconds(images), in_seconds(keys[np.isfinite(keys)])
    return bool(((times > known.min(initial=np.inf) - 1) & (times < known.max(initial=0) + 1)).any())


def pair(images: np.ndarray, keys: np.ndarray, what: object) -> list[int | None]:
    """For the number of each image, the index of its key."""
    places = {key: place for place, key in enumerate(keys.tolist())}
    by_number = [places.get(number) for number in images.tolist()]
    distinct = len(set(images.tolist())) == len(images)
    if distinct and None not in by_number:
        return by_number
    if on_one_clock(images, keys):
        order = np.argsort(times := in_seconds(keys))
        times = times[order]
        return [None if (index := nearest(times, time)) is None else int(order[index]) for time in in_seconds(images)]
    if len(images) == len(keys):
        return list(range(len(keys)))
    if distinct and 2 * (len(images) - by_number.count(None)) > len(keys):
        return by_number
    raise NeuralPlaneError(
        f"{what} has {len(keys)} entries for {len(images)} images, and their numbers or times do not pair them; "
        "give one for each image, or number them alike"
    )
