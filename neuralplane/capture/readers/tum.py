"""A TUM RGB-D sequence, whose colour, depth and poses each keep their own times."""

import re
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description, Shot, UnusableFrame, check_frame_count
from neuralplane.capture.images import depth_file, open_picture
from neuralplane.capture.lens import BROWN, Lens
from neuralplane.capture.listing import Finder
from neuralplane.capture.poses import RIGID_TOLERANCE, pose_from_quaternion
from neuralplane.capture.text import parse_numbers, read_lines, read_table

SIZE = (640, 480)
DEFAULT_LENS = Lens(525.0, 525.0, 319.5, 239.5, SIZE)
LENSES = {
    "1": Lens(517.3, 516.5, 318.6, 255.3, SIZE, BROWN, (0.2624, -0.9531, 1.1633, 0.0, -0.0054, 0.0026)),
    "2": Lens(520.9, 521.0, 325.1, 249.7, SIZE, BROWN, (0.2312, -0.7849, 0.9172, 0.0, -0.0033, -0.0001)),
    "3": Lens(535.4, 539.2, 320.1, 247.6, SIZE),
}
MAX_OFFSET_S = 0.02  # between a colour image and the depth or single pose that it takes
MAX_GAP_S = 0.1  # between two poses that are interpolated


def find(path: Path) -> Path | None:
    folder = path.parent if path.name in ("rgb.txt", "groundtruth.txt") else path
    return folder if (folder / "rgb.txt").is_file() and (folder / "groundtruth.txt").is_file() else None


def describe(folder: Path) -> Description:
    camera = re.search(r"(?:freiburg|\bfr)([123])", folder.resolve().name.lower())
    lens = LENSES[camera[1]] if camera else DEFAULT_LENS
    note = "the folder's name does not say freiburg1, 2 or 3, so TUM's default focal length of 525 pixels was used"

    track = read_table(folder / "groundtruth.txt", columns=8)
    track = track[np.isfinite(track).all(1) & (np.abs(np.linalg.norm(track[:, 4:], axis=1) - 1) <= RIGID_TOLERANCE)]
    track = track[np.unique(track[:, 0], return_index=True)[1]]
    pose_times = track[:, 0].copy()
    depths = _timed_names(folder / "depth.txt") if (folder / "depth.txt").is_file() else []
    depth_times = np.array([time for time, _ in depths])

    finder, shots = Finder(), []
    for time, name in _timed_names(folder / "rgb.txt"):
        nearest = _nearest(depth_times, time)
        depth = None if nearest is None else depth_file(finder.find(folder, depths[nearest][1]), 1 / 5000)
        picture, pose = partial(open_picture, finder.find(folder, name)), partial(_pose_at, pose_times, track, time)
        shots.append(Shot(PureWindowsPath(name).name, picture, lens, pose, depth=depth))
    return Description("TUM RGB-D", folder, shots, True, notes=[] if camera else [note])


def _timed_names(path: Path) -> list[tuple[float, str]]:
    lines = read_lines(path)
    check_frame_count(len(lines), path)
    timed = []
    for number, line in lines:
        time, *name = line.split(maxsplit=1)
        if not name:
            raise NeuralPlaneError(f"line {number} of {path} should hold a time and a file's name; correct it")
        timed.append((parse_numbers([time], 1, path, number)[0], name[0]))
    return sorted(timed)


def _nearest(times: np.ndarray, time: float) -> int | None:
    after = int(np.searchsorted(times, time))
    near = [i for i in (after - 1, after) if 0 <= i < len(times) and abs(times[i] - time) <= MAX_OFFSET_S]
    return min(near, key=lambda index: abs(times[index] - time), default=None)


def _pose_at(times: np.ndarray, track: np.ndarray, time: float) -> np.ndarray:
    from scipy.spatial.transform import Rotation, Slerp

    after = int(np.searchsorted(times, time))
    if 0 < after < len(times) and times[after] - times[after - 1] <= MAX_GAP_S:
        first, second = track[after - 1 : after + 1]
        share = (time - first[0]) / (second[0] - first[0])
        rotation = Slerp([0, 1], Rotation.from_quat([first[4:], second[4:]]))(share)
        return pose_from_quaternion(first[1:4] + share * (second[1:4] - first[1:4]), rotation.as_quat())
    nearest = _nearest(times, time)
    if nearest is None:
        raise UnusableFrame(f"groundtruth.txt has no valid pose within {MAX_OFFSET_S} s of it")
    return pose_from_quaternion(track[nearest, 1:4], track[nearest, 4:])
