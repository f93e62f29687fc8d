"""Long straight edges, which even bare rooms have."""

from typing import NamedTuple

import cv2
import numpy as np

from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras
from neuralplane.cameras.epipolar import bearings


class Edges(NamedTuple):
    view: np.ndarray  # (n,)
    ends: np.ndarray  # (n, 2, 2) pixels

    def planes(self, cameras: Cameras) -> np.ndarray:
        """For each (n, 3): the normal of the plane through it and its camera, times its angle."""
        return np.cross(bearings(cameras, self.view, self.ends[:, 0]), bearings(cameras, self.view, self.ends[:, 1]))

    def of(self, views: np.ndarray) -> "Edges":
        """Those of the `views` (V,) bool."""
        return Edges(self.view[views[self.view]], self.ends[views[self.view]])


def find_edges(images: np.ndarray, step: int = 1) -> Edges:
    """Those of every `step`-th image."""

    def of_view(view: int) -> np.ndarray:
        grey = cv2.cvtColor(images[view], cv2.COLOR_RGB2GRAY)
        segments = cv2.createLineSegmentDetector(0, 0.6, 0.6, 1.0).detect(grey)[0]
        ends = np.zeros((0, 2, 2)) if segments is None else segments.reshape(-1, 2, 2)
        return ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > max(grey.shape) / 16]

    views = range(0, len(images), step)
    found = parallel_map(of_view, views)
    return Edges(np.repeat(views, [len(ends) for ends in found]), np.concatenate(found))
