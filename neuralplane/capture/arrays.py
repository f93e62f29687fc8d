"""A capture from arrays in memory."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from neuralplane.base.capture import Capture
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description, Layer, Picture, Shot, check_frame_count, check_image_size
from neuralplane.capture.images import as_rgb_bytes, scaled_depth
from neuralplane.capture.lens import Lens
from neuralplane.capture.poses import as_matrix
from neuralplane.capture.survey import survey

Arrays = Sequence[ArrayLike] | np.ndarray


def capture_from_arrays(
    images: Arrays,
    intrinsics: ArrayLike,
    world_from_camera: Arrays,
    *,
    depths: Arrays | None = None,
    masks: Arrays | None = None,
    names: Sequence[str] | None = None,
    metric: bool = True,
) -> Capture:
    """Build a capture from undistorted images in time order. The arrays are not copied, so leave them unchanged.

    images: each (height, width), with 3 or 4 channels for RGB or RGBA; uint8, uint16, or floats from 0 to 1.
    intrinsics: (3, 3), or one for each image, with the centre of the top-left pixel at (0, 0).
    world_from_camera: (4, 4) for each image, with OpenCV axes. A frame whose pose is not rigid is dropped.
    depths: floats in the poses' unit, 0 or NaN where unknown. masks: True where usable. Both may be of any size.
    metric: whether the poses are in metres.
    """
    count = len(images)
    check_frame_count(count, "the capture")
    for label, given in {"poses": world_from_camera, "depths": depths, "masks": masks, "names": names}.items():
        if given is not None and len(given) != count:
            raise NeuralPlaneError(f"there are {count} images but {len(given)} {label}; give one for each image")
    matrices = np.asarray(intrinsics, float)
    if matrices.shape not in [(3, 3), (count, 3, 3)] or not np.allclose(matrices[..., 2, :], [0, 0, 1]):
        raise NeuralPlaneError(
            f"the intrinsics, of shape {matrices.shape}, are not camera matrices; "
            "give [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] once, or once for each image"
        )
    shots = []
    for index, matrix in enumerate(np.broadcast_to(matrices, (count, 3, 3))):
        name = str(index if names is None else names[index])
        picture = partial(_picture, np.asarray(images[index]), name)
        lens = Lens.from_matrix(matrix, picture().size)
        mask = None if masks is None else _mask(np.asarray(masks[index]), name)
        depth = None if depths is None else _depth(np.asarray(depths[index]), name)
        shots.append(Shot(name, picture, lens, partial(as_matrix, world_from_camera[index]), mask, depth))
    surveyed = survey(Description("arrays", None, shots, metric))
    return surveyed.capture(surveyed.fingerprint())


def _picture(image: np.ndarray, name: str) -> Picture:
    if not image.size or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3, 4))):
        raise NeuralPlaneError(f"image {name} has shape {image.shape}; give (height, width, 3), channels last")
    size = image.shape[1], image.shape[0]
    check_image_size(size, f"image {name}")
    if image.dtype not in (np.uint8, np.uint16) and not (
        image.dtype.kind == "f" and -0.1 < image.min() <= image.max() < 1.1
    ):
        raise NeuralPlaneError(f"image {name} is neither uint8, uint16 nor floats from 0 to 1; convert it to one")
    return Picture(lambda: as_rgb_bytes(image.copy()), partial(_digest, image), size)


def _mask(mask: np.ndarray, name: str) -> Layer:
    if mask.ndim != 2 or not mask.size:
        raise NeuralPlaneError(f"the mask of image {name} has shape {mask.shape}; give (height, width)")
    return Layer(partial(mask.astype, bool), partial(_digest, mask))


def _depth(depth: np.ndarray, name: str) -> Layer:
    if depth.ndim != 2 or depth.dtype.kind != "f":
        raise NeuralPlaneError(
            f"the depth of image {name} is {depth.dtype} of shape {depth.shape}; "
            "give (height, width) floats in the unit of the poses"
        )
    return Layer(partial(scaled_depth, depth, 1.0), partial(_digest, depth), depth_scale=1)


def _digest(array: np.ndarray) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest() + str(array.shape).encode()
