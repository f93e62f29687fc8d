"""The iPhone video of a ScanNet++ scene, as downloaded or as extracted, in the frame of the scene's mesh."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.colmap_model import is_model, read_model
from neuralplane.capture.description import Description, Layer, Picture, Shot, check_frame_count
from neuralplane.capture.images import depth_file, mask_file, open_picture
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import IMAGE_SUFFIXES, list_files
from neuralplane.capture.poses import as_matrix
from neuralplane.capture.readers.scannetpp_depth import PackedDepth
from neuralplane.capture.readers.scannetpp_dslr import UNMASKED
from neuralplane.capture.text import read_json_object
from neuralplane.capture.video import Video, frame_name

ARKIT_POSES = "pose_intrinsic_imu.json"
VIDEOS = ["rgb.mkv", "rgb.mp4"]

Cameras = dict[int, tuple[Lens, Callable[[], np.ndarray]]]  # by the frame's number in the video


def find(path: Path) -> Path | None:
    if path.is_file():
        return path if path.name == ARKIT_POSES else None
    inside = [path.absolute().parent] if path.name == "colmap" else []
    return next(filter(_is_iphone, [path, path / "iphone", *inside]), None)


def describe(found: Path) -> Description:
    folder, notes = found.parent if found.is_file() else found, []
    if found.is_file() or not is_model(folder / "colmap"):
        cameras = _arkit_cameras(folder / ARKIT_POSES)
    else:
        registered = read_model(folder / "colmap")
        cameras = {_number(image.name, folder): (image.lens, image.read_pose) for image in registered}
        if (folder / ARKIT_POSES).is_file():
            notes.append(f"used the COLMAP poses; name {folder / ARKIT_POSES} to use the phone's own instead")

    picture, mask, depth = _pictures(folder, cameras), _masks(folder), _depths(folder)
    shots = [
        Shot(frame_name(index), partial(picture, index), *cameras[index], mask(index), depth(index))
        for index in sorted(cameras)
    ]
    if not any(shot.mask for shot in shots):
        notes.append(f"{folder} has no masks, so anonymised areas are used like any other")
    return Description(
        "ScanNet++ iPhone",
        found,
        shots,
        True,
        notes=notes,
        is_video=True,
        calibrated_as_stored=True,
        usual_sizes=[(1920, 1440)],
    )


def _is_iphone(folder: Path) -> bool:
    named = folder.resolve().name == "iphone" or (folder / "rgb.mkv").is_file()
    return (folder / ARKIT_POSES).is_file() or (named and is_model(folder / "colmap"))


def _number(name: str, source: Path) -> int:
    match = re.search(r"frame_([0-9]+)", name)
    if match is None:
        raise NeuralPlaneError(f"{source} names a frame '{name}', not 'frame_' and a number; download the scene again")
    return int(match[1])


def _arkit_cameras(path: Path) -> Cameras:
    entries, cameras = read_json_object(path), {}
    check_frame_count(len(entries), path)
    for name, entry in entries.items():
        try:
            lens = Lens.from_matrix(np.array(entry["intrinsic"], float), None)
            cameras[_number(name, path)] = lens, partial(as_matrix, entry["aligned_pose"])
        except (LookupError, TypeError, ValueError) as error:
            raise NeuralPlaneError(
                f"{name} in {path} lacks a valid 'intrinsic' or 'aligned_pose'; download the scene again"
            ) from error
    return dict(cameras)


def _extracted(folder: Path) -> dict[int, Path]:
    files = (file for file in list_files(folder, IMAGE_SUFFIXES) if re.fullmatch(r"frame_[0-9]+", file.stem))
    return {_number(file.name, folder): file for file in files}


def _pictures(folder: Path, cameras: Cameras) -> Callable[[int], Picture]:
    """Extracted images are quicker to read, but the video is used if they are incomplete."""
    files = _extracted(folder / "rgb")
    video = next((folder / name for name in VIDEOS if (folder / name).is_file()), None)
    if video and not cameras.keys() <= files.keys():
        return Video(video).picture
    if not files:
        raise NeuralPlaneError(f"{folder} has neither rgb.mkv nor extracted images; download the scene's iPhone video")
    return lambda index: open_picture(files.get(index))


def _masks(folder: Path) -> Callable[[int], Layer | None]:
    files = _extracted(folder / "rgb_masks")
    video = Video(folder / "rgb_mask.mkv") if (folder / "rgb_mask.mkv").is_file() else None

    def mask(index: int) -> Layer | None:
        if video is None or index in files or index >= len(video):
            return mask_file(files.get(index), UNMASKED)
        return Layer(lambda: video.read(index)[..., 1] > 127, partial(video.digest, index))

    return mask


def _depths(folder: Path) -> Callable[[int], Layer | None]:
    if (folder / "depth.bin").is_file():
        return PackedDepth(folder / "depth.bin").layer
    files = _extracted(folder / "depth")
    return lambda index: depth_file(files.get(index), 0.001)
