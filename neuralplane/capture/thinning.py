"""Choice of the frames that structure from motion works on: spaced by motion in the image, and sharp."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.progress import track
from neuralplane.capture.description import UnusableFrame
from neuralplane.capture.keyframes import sharpness
from neuralplane.capture.survey import Usable

MAX_DECODED = 1500
MAX_CHOSEN = 400
MIN_CHOSEN = 40
STEP = 0.06  # motion between chosen frames of a video, as a share of the image's side
LONG_SIDE = 960
THUMBNAIL = (128, 128)


@dataclass(frozen=True)
class Reduced:
    """An upright, reduced copy of a frame."""

    name: str
    number: int  # its place in the recording
    file: Path
    size: tuple[int, int]
    focal_35mm: float | None
    intrinsics: np.ndarray | None  # if they are known


def reduce_frames(frames: Sequence[Usable], is_video: bool, folder: Path) -> tuple[list[Reduced], list[Dropped]]:
    """Write the chosen frames into the folder, numbered in time order. Also return those that would not decode."""
    folder.mkdir()
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    reduced, broken, motions, scores, previous = [], [], [], [], None
    numbers = np.linspace(0, len(frames) - 1, min(len(frames), MAX_DECODED)).round().astype(int)
    for number in track(numbers.tolist(), "frames"):
        name, picture = frames[number].shot.name, frames[number].picture
        scale = min(1, LONG_SIDE / max(picture.size))
        width, height = (max(1, round(side * scale)) for side in picture.upright_size)
        try:
            image = cv2.resize(picture.read_upright(), (width, height), interpolation=cv2.INTER_AREA)
            intrinsics = frames[number].known_intrinsics()
        except UnusableFrame as error:
            broken.append(Dropped(name, str(error)))
            continue
        thumbnail = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), THUMBNAIL, interpolation=cv2.INTER_AREA)
        still = np.zeros((*THUMBNAIL, 2), np.float32)
        moved = still if previous is None else flow.calc(previous, thumbnail, still)
        motions.append(np.linalg.norm(moved, axis=-1).mean() / THUMBNAIL[0])
        scores.append(sharpness(image))
        previous = thumbnail
        known = None if intrinsics is None else resize_intrinsics(intrinsics, picture.upright_size, (width, height))
        reduced.append(Reduced(name, number, folder / f"{number:06d}.jpg", (width, height), picture.focal_35mm, known))
        reduced[-1].file.write_bytes(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 95])[1].data)
    if len(reduced) > (MIN_CHOSEN if is_video else MAX_CHOSEN):
        reduced = [reduced[index] for index in space_by_motion(np.array(motions), np.array(scores))]
    return reduced, broken


def space_by_motion(motions: np.ndarray, scores: np.ndarray) -> list[int]:
    """The best-scoring frame of each stretch of equal motion. `motions` is from the frame before."""
    travelled = np.cumsum(motions + 1e-6)  # a camera at rest is then divided by time
    count = np.clip(travelled[-1] / STEP, MIN_CHOSEN, MAX_CHOSEN)
    stretches = np.ceil(travelled / travelled[-1] * round(count))
    members = np.split(np.arange(len(motions)), np.flatnonzero(np.diff(stretches)) + 1)
    return [int(frames[scores[frames].argmax()]) for frames in members]
