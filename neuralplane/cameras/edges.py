"""The long straight edges of images."""

import cv2
import numpy as np

from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Edges


def find_edges(images: np.ndarray) -> Edges:
    def of_view(view: int) -> np.ndarray:
        grey = cv2.cvtColor(images[view], cv2.COLOR_RGB2GRAY)
        segments = cv2.createLineSegmentDetector(0, 0.6, 0.6, 1.0).detect(grey)[0]
        ends = np.zeros((0, 2, 2)) if segments is None else segments.reshape(-1, 2, 2)
        return ends[np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) > max(grey.shape) / 16]

    found = parallel_map(of_view, range(len(images)))
    return Edges(np.arange(len(images)).repeat([len(ends) for ends in found]), np.concatenate(found))
