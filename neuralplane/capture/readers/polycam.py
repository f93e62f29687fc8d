"""The raw data export of the Polycam app for iPhone and iPad."""

from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.base.geometry import OPENGL_FROM_OPENCV
from neuralplane.capture.description import Description, Shot, UnusableFrame, check_frame_count
from neuralplane.capture.images import confident_depth, depth_file, mask_file, open_picture
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import IMAGE_SUFFIXES, by_frame, list_files
from neuralplane.capture.poses import rigid_pose
from neuralplane.capture.text import read_json_object

# Cameras -> the images that they describe, best first. The two sets are never mixed: correction moves the whole path.
IMAGES = {"corrected_cameras": "corrected_images", "cameras": "images"}


def find(path: Path) -> Path | None:
    """The folder of cameras to use."""
    if path.name in IMAGES and path.absolute().parent.name == "keyframes":
        return path if path.is_dir() else None
    keyframes = path if path.absolute().name == "keyframes" else path / "keyframes"
    present = [keyframes / name for name in IMAGES if (keyframes / name).is_dir()]
    whole = [folder for folder in present if any(folder.glob("[!.]*")) and (keyframes / IMAGES[folder.name]).is_dir()]
    return next(iter(whole + present), None)


def describe(folder: Path) -> Description:
    keyframes = folder.parent
    cameras = by_frame(list_files(folder, [".json"]))
    images = by_frame(list_files(keyframes / IMAGES[folder.name], IMAGE_SUFFIXES))
    if not cameras or not images:
        lacking = IMAGES[folder.name] if cameras else folder.name
        raise NeuralPlaneError(f"the Polycam export has nothing in {keyframes / lacking}; copy the whole export")
    check_frame_count(len(cameras), folder)
    depths = by_frame(list_files(keyframes / "depth", [".png"]))
    confidences = by_frame(list_files(keyframes / "confidence", [".png"]))

    shots, dropped = [], []
    for time, file in cameras.items():
        name = images[time].name if time in images else f"{file.stem}.jpg"
        try:
            lens, pose = _camera(file)
        except UnusableFrame as error:
            dropped.append(Dropped(name, str(error)))
            continue
        depth = confident_depth(depth_file(depths.get(time), 0.001), mask_file(confidences.get(time)))
        shots.append(Shot(name, partial(open_picture, images.get(time)), lens, partial(_pose, pose), depth=depth))
    taken = by_frame(list_files(keyframes / "images", IMAGE_SUFFIXES)) | images
    dropped += [Dropped(taken[time].name, f"it has no file in {folder.name}") for time in taken.keys() - cameras]

    notes = []
    if folder.name == "cameras":
        notes.append("used the phone's own poses, which drift, and not Polycam's corrected cameras and images")
    elif (keyframes / "cameras").is_dir() and (keyframes / "images").is_dir():
        notes.append(f"used the corrected cameras; to use the phone's own poses instead, name {keyframes / 'cameras'}")
    return Description("Polycam", folder, shots, True, dropped, notes, calibrated_as_stored=True)


def _camera(path: Path) -> tuple[Lens, np.ndarray]:
    """The lens, and the top three rows of ARKit's world from camera."""
    try:
        entry = read_json_object(path)
        fx, fy, cx, cy = (float(entry[key]) for key in ("fx", "fy", "cx", "cy"))
        pose = np.array([[float(entry[f"t_{row}{column}"]) for column in range(4)] for row in range(3)])
        return Lens(fx, fy, cx, cy, (round(float(entry["width"])), round(float(entry["height"])))), pose
    except KeyError as error:
        raise UnusableFrame(f"its camera file lacks {error}") from error
    except (NeuralPlaneError, TypeError, ValueError, OverflowError) as error:
        raise UnusableFrame(f"its camera file cannot be read: {error}") from error


def _pose(rows: np.ndarray) -> np.ndarray:
    return rigid_pose(rows) @ OPENGL_FROM_OPENCV
