"""360° images, which no pinhole camera fits."""

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Picture, UnusableFrame
from neuralplane.capture.survey import Survey


def _wraps_round(picture: Picture) -> bool:
    """Whether its left edge goes on from its right, as any column does from the one before."""
    if abs(picture.upright_size[0] - 2 * picture.upright_size[1]) > 2:
        return False
    try:
        columns = cv2.resize(picture.read_upright(), (512, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    except UnusableFrame:
        return False
    seam, near, far = (np.abs(columns - np.roll(columns, step, axis=1)).mean(axis=(0, 2)) for step in (1, 4, 256))
    return bool(seam[0] < 2 * np.median(near) + 1 and seam[0] < np.median(far) / 3 and columns[:, 0].std() > 3)


def refuse_panoramas(unposed: Survey) -> None:
    some = unposed.usable[:: max(1, len(unposed.usable) // 3)][:3]
    if sum(_wraps_round(each.picture) for each in some) >= 2:
        raise NeuralPlaneError(
            f"{unposed.description.source} holds 360° images, which are not read; export perspective views of them"
        )
