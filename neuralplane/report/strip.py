"""A frame with its normals, its primitives and the final planes laid over it."""

from typing import Any

import cv2
import numpy as np

from neuralplane.base.geometry import unit
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.plane_map.model import PlaneMap
from neuralplane.report.embedding import jpeg_url
from neuralplane.report.frames import ShownFrame

_PRIMITIVE_COLOURS = np.random.default_rng(0).integers(50, 256, (256, 3), np.uint8)


def _lay_over(photo: np.ndarray, colours: np.ndarray, covered: np.ndarray, strength: float) -> np.ndarray:
    """Colours over the photo in grey. What they do not cover is darkened."""
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.copyTo(cv2.addWeighted(colours, strength, grey, 1 - strength, 0), covered.view(np.uint8), grey // 2)


def _lay_labels(photo: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> np.ndarray:
    image = _lay_over(photo, palette.take(labels, axis=0, mode="wrap"), labels >= 0, 0.55)
    image[1:, 1:][(labels[1:, 1:] != labels[:-1, 1:]) | (labels[1:, 1:] != labels[1:, :-1])] = 255
    return image


def describe_layers(
    frame: ShownFrame, plane_map: PlaneMap, reconstruction: Reconstruction, page_from_world: np.ndarray
) -> dict[str, Any]:
    photo, view = frame.photo(), frame.view
    normals = reconstruction.stereo.normals.world[view].astype(np.float32) @ unit(page_from_world[:3, :3]).T
    normal_colours = frame.fit((127.5 + 127.5 * unit(np.nan_to_num(normals))).astype(np.uint8), cv2.INTER_LINEAR)
    valid = frame.fit(reconstruction.views.valid[view].astype(np.uint8), cv2.INTER_NEAREST_EXACT) > 0
    primitives = frame.fit(reconstruction.surface.primitives.labels[view], cv2.INTER_NEAREST_EXACT)
    plane_ids = plane_map.render(frame.intrinsics, frame.world_from_camera, frame.size).plane_ids
    palette = np.zeros((max((plane.id for plane in plane_map.planes), default=0) + 1, 3), np.uint8)
    for plane in plane_map.planes:
        palette[plane.id] = plane.colour
    layers = {
        "photo": photo,
        "normals": _lay_over(photo, normal_colours, valid, 0.75),
        "primitives": _lay_labels(photo, primitives, _PRIMITIVE_COLOURS),
        "planes": _lay_labels(photo, plane_ids, palette),
    }
    return frame.describe(page_from_world) | {"layers": {name: jpeg_url(image) for name, image in layers.items()}}
