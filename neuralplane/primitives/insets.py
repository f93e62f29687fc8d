"""What one view says is set into a surface, such as a door in its wall. Geometry cannot tell; labels and masks can."""

import cv2
import numpy as np

from neuralplane.base.geometry import dot
from neuralplane.base.labels import UNLABELLED, Label
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Parts, Primitives, Stereo

BY_MASK = 3  # against 1 by labels: a mask has a sharp rim, but few views have masks
# Many a door is labelled as a cabinet.
FITTINGS = Label.DOOR, Label.WINDOW, Label.MIRROR, Label.PICTURE, Label.SCREEN, Label.CABINET
ENCLOSED = 0.7  # of a mask's outline; a door has the wall on three sides
RING = np.ones((7, 7), np.uint8)


def find_insets(
    cameras: Cameras, stereo: Stereo, primitives: Primitives, parts: Parts, shows: np.ndarray
) -> np.ndarray:
    """For each pixel (V, h, w), a vote: above 0 if it is set in, below if it is not. `shows` is its `Label`."""
    insets = np.where(np.isin(shows, FITTINGS), 1, -1).astype(np.int8)
    insets[(shows == UNLABELLED) & (parts.labels < 0)] = 0

    def add_masks(view: int) -> None:
        depth, masks, owners = stereo.depth.filled[view], parts.labels[view], primitives.labels[view]
        points, tolerance = cameras.rays_world(view) * depth[..., None], 2 * stereo.noise.tolerance(depth)
        inside, outside = np.zeros((2, *depth.shape), bool)
        for mask in (masks == part for part in np.unique(masks[(masks > 0) & (owners >= 0)])):
            own = np.bincount(owners[mask] + 1)[1:].argmax()
            level = np.abs(dot(points, primitives.normals_world[own]) + primitives.distance[own]) < tolerance
            padded = np.pad(mask, len(RING)).view(np.uint8)
            enclosed = np.pad(level, len(RING))[cv2.dilate(padded, RING) > padded].mean() > ENCLOSED
            (inside if enclosed or insets[view][mask].mean() > 0 else outside)[mask] = True
        insets[view][inside], insets[view][outside & (cv2.dilate(inside.view(np.uint8), RING) > 0)] = BY_MASK, -BY_MASK

    parallel_map(add_masks, range(len(insets)))
    return insets
