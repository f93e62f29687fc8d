"""Plane ids, depth and normals for every frame of the capture, as PNG files."""

import json
import re
from pathlib import Path

import cv2
import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.files import write_atomically
from neuralplane.base.optics import pixel_map, remapped, unbend
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import CameraPath
from neuralplane.export.names import plain_name
from neuralplane.plane_map.model import PlaneMap
from neuralplane.plane_map.rendering import Rendering

LAYERS = "plane_ids", "depth", "normals"
LISTS = "planes.json", "frames.json"
LARGEST_VALUE = 2**16 - 1


def file_names(frame_names: list[str]) -> list[str]:
    """The frames' own names as far as they are safe, and numbered if two would be the same file."""
    names = [plain_name(re.sub(r"(?i)\.(jpe?g|png)$", "", name)) + ".png" for name in frame_names]
    distinct = len({name.casefold() for name in names}) == len(names)
    return names if distinct else [f"{number:06}_{name}" for number, name in enumerate(names)]


def frame_files(path: CameraPath, folder: Path) -> list[Path]:
    """All that `write_frames` writes."""
    names = file_names(path.names.tolist())
    return [folder / layer / name for layer in LAYERS for name in names] + [folder / name for name in LISTS]


def _images(rendering: Rendering, metres_per_unit: float) -> tuple[np.ndarray, ...]:
    """In the order of `LAYERS`, with OpenCV's order of channels. Where there is no plane, all are 0."""
    millimetres = np.rint(rendering.depth * (1000 * metres_per_unit))
    colours = cv2.convertScaleAbs(cv2.cvtColor(rendering.normals, cv2.COLOR_RGB2BGR), alpha=127.5, beta=127.5)
    return (
        (rendering.plane_ids + 1).astype(np.uint16),
        np.where(millimetres <= LARGEST_VALUE, millimetres, 0).astype(np.uint16),
        cv2.bitwise_and(colours, colours, mask=(rendering.plane_ids >= 0).view(np.uint8)),
    )


def _as_filmed(plane_map: PlaneMap, path: CameraPath, frame: int, warp: np.ndarray) -> tuple[np.ndarray, ...]:
    """The frame's layers, warped as the frame is. They are drawn with the margin that the warp draws in."""
    intrinsics, pose, size = path.intrinsics[frame], path.world_from_camera[frame], tuple(path.sizes[frame].tolist())
    if not warp.any():
        return _images(plane_map.render(intrinsics, pose, size), plane_map.metres_per_unit)
    sources = pixel_map(unbend, intrinsics, warp, size)
    left, top, width, height = cv2.boundingRect(np.r_[sources[0], sources[-1], sources[:, 0], sources[:, -1]])
    wider = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ intrinsics
    images = _images(plane_map.render(wider, pose, (width + 1, height + 1)), plane_map.metres_per_unit)
    sources -= np.array([left, top], np.float32)
    return tuple(remapped(image, sources, cv2.INTER_NEAREST) for image in images)


def write_frames(plane_map: PlaneMap, path: CameraPath, warps: np.ndarray, folder: Path) -> None:
    if any(not 0 <= plane.id < LARGEST_VALUE for plane in plane_map.planes):
        raise NeuralPlaneError(f"a 16-bit PNG holds plane ids from 0 to {LARGEST_VALUE - 1}; renumber the planes")
    names = file_names(path.names.tolist())

    def write(frame: int) -> dict[str, object]:
        camera, (width, height) = (path.intrinsics[frame], path.world_from_camera[frame]), path.sizes[frame].tolist()
        images = _as_filmed(plane_map, path, frame, warps[frame])
        for layer, image in zip(LAYERS, images, strict=True):
            write_atomically(folder / layer / names[frame], cv2.imencode(".png", image)[1].tobytes())
        return {
            "name": str(path.names[frame]),
            "file": names[frame],
            "size": [width, height],
            "intrinsics": camera[0].tolist(),
            "distortion": float(warps[frame, 0]),
            "shutter": warps[frame, 1:].tolist(),
            "world_from_camera": camera[1].tolist(),
        }

    frames = parallel_map(write, range(len(names)), "frames")
    listing = {"metres_per_unit": plane_map.metres_per_unit, "scale_source": plane_map.scale_source, "frames": frames}
    for name, content in zip(LISTS, (plane_map.to_json(), json.dumps(listing).encode()), strict=True):
        write_atomically(folder / name, content)
