"""The views as the solved cameras saw them: less those that were dropped, and as pinholes."""

from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.optics import bend, pixel_map, remapped, unbend, warped
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Cameras, Edges, ImagePriors, Keypoints, Views


def undistorted(
    maps: np.ndarray, cameras: Cameras, warps: np.ndarray, how: int, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    """Images or maps (V, height, width, ...), as pinholes would have seen them."""
    cameras, out = cameras.shrunk(cameras.size[0] // maps.shape[2]), maps.copy()

    def one(view: int) -> None:
        sources = pixel_map(bend, cameras.intrinsics[view], warps[view], cameras.size)
        values = maps[view] if maps.dtype == np.uint8 else maps[view].astype(np.float32)
        out[view] = remapped(values, sources, how, border)

    parallel_map(one, np.flatnonzero(warps.any(axis=1)).tolist())
    return out


def straighten(
    maps: np.ndarray, solved: Keypoints, how: int = cv2.INTER_NEAREST, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
    kept = maps if len(solved.kept) == len(maps) else maps[solved.kept]
    return undistorted(kept, solved.cameras, solved.warps, how, border)


def straightened_edges(edges: Edges, solved: Keypoints) -> Edges:
    edges = edges.take(np.isin(edges.view, solved.kept))
    view = np.searchsorted(solved.kept, edges.view)
    lenses = solved.cameras.intrinsics[view, None], solved.warps[view, None]
    return Edges(view, warped(unbend, edges.ends, *lenses, solved.cameras.size))


def corrected(views: Views, priors: ImagePriors, solved: Keypoints) -> tuple[Views, ImagePriors]:
    views = replace(
        views,
        names=views.names[solved.kept],
        frames=views.frames[solved.kept],
        images=straighten(views.images, solved, cv2.INTER_CUBIC),
        valid=straighten(views.valid, solved, border=cv2.BORDER_CONSTANT),
        filled_size=views.filled_size[solved.kept],
        cameras=solved.cameras,
        warps=solved.warps,
        notes=solved.notes,
    )
    smooth = (
        straighten(x, solved, cv2.INTER_LINEAR) for x in (priors.normals_camera, priors.normal_error, priors.log_depth)
    )
    normals, error, log_depth = smooth
    return views, ImagePriors(normals, error, log_depth, straighten(priors.labels, solved), priors.up)
