"""SAM's masks for a view, as one image of parts. Prompts go where the image suggests a surface not yet covered."""

import cv2
import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from neuralplane.priors.sam_models import Decoder

MIN_STABILITY = 0.8
MAX_OVERLAP = 0.8
PROMPTS_AT_ONCE = 8


def _prompts(room: np.ndarray, count: int) -> np.ndarray:
    """Pixels (row, column) at the peaks of `room`, the distance to the nearest edge, kept apart from each other."""
    room, chosen = room.copy(), []
    for _ in range(count):
        row, column = np.unravel_index(room.argmax(), room.shape)
        if room[row, column] < 2:
            break
        chosen.append((row, column))
        cv2.circle(room, (int(column), int(row)), int(2.5 * room[row, column]) + 6, (0,), -1)
    return np.reshape(chosen, (-1, 2))


def _choose(logits: np.ndarray, min_pixels: float) -> np.ndarray | None:
    """The smallest stable one of a prompt's three masks."""
    area = (logits > 0).sum(axis=(1, 2))
    stable = ((logits > 1).sum(axis=(1, 2)) >= MIN_STABILITY * (logits > -1).sum(axis=(1, 2))) & (area >= min_pixels)
    return logits[np.where(stable, area, np.inf).argmin()] > 0 if stable.any() else None


@torch.inference_mode()
def segment(decode: Decoder, image: np.ndarray, flat: np.ndarray, prompts: int, min_pixels: float) -> np.ndarray:
    """The part (h, w) of each pixel, from 1; 0 where no mask reached. `flat` marks the pixels worth a prompt."""
    masks = list[np.ndarray]()
    # At half the map's size texture is gone, and the edges left are those of things.
    coarse = cv2.medianBlur(cv2.resize(image, flat.shape[::-1], interpolation=cv2.INTER_AREA), 5)
    open_ = flat.copy()
    smooth = cv2.Canny(coarse, 60, 120) == 0
    for asked in range(0, prompts, PROMPTS_AT_ONCE):
        inside = ndimage.distance_transform_edt(np.pad(open_, 1))[1:-1, 1:-1]
        room = np.minimum(inside, ndimage.distance_transform_edt(smooth) + 0.3 * inside)
        pixels = _prompts(room.astype(np.float32), min(PROMPTS_AT_ONCE, prompts - asked))
        if not len(pixels):
            break
        logits, quality = decode((pixels[:, ::-1] + 0.5) / flat.shape[::-1])
        resized = functional.interpolate(logits.float(), flat.shape, mode="bilinear").cpu().numpy()
        for index in quality.amax(dim=1).argsort(descending=True).tolist():
            open_[tuple(pixels[index])] = False
            mask = _choose(resized[index], min_pixels)
            if mask is not None and all((mask & x).sum() < MAX_OVERLAP * (mask | x).sum() for x in masks):
                masks.append(mask)
                open_ &= ~mask
    parts = np.zeros(flat.shape, np.int16)
    for number, mask in enumerate(sorted(masks, key=lambda mask: -mask.sum()), 1):
        parts[mask] = number
    return parts
