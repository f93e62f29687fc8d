"""A TUM RGB-D sequence, whose colour, depth and poses each keep their own times."""

import re
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description, Shot, check_frame_count
from neuralplane.capture.images import depth_file, open_picture
from neuralplane.capture.lens import BROWN, Lens
from neuralplane.capture.listing import Finder
from neuralplane.capture.text import is_header, parse_numbers, read_lines, read_table
from neuralplane.capture.trajectory import Trajectory, nearest, quaternion_poses

LISTS = "rgb.txt", "groundtruth.txt"
SIZE = (640, 480)
DEFAULT_LENS = Lens(525.0, 525.0, 319.5, 239.5, SIZE)
LENSES = {
    "1": Lens(517.3, 516.5, 318.6, 255.3, SIZE, BROWN, (0.2624, -0.9531, 1.1633, 0.0, -0.0054, 0.0026)),
    "2": Lens(520.9, 521.0, 325.1, 249.7, SIZE, BROWN, (0.2312, -0.7849, 0.9172, 0.0, -0.0033, -0.0001)),
    "3": Lens(535.4, 539.2, 320.1, 247.6, SIZE),
}


def find(path: Path) -> Path | None:
    folder = path.parent if path.name.lower() in LISTS else path
    return folder if all(Finder().find(folder, name) for name in LISTS) else None


def describe(folder: Path) -> Description:
    camera = re.search(r"(?:freiburg|\bfr)([123])", folder.resolve().name.lower())
    lens = LENSES[camera[1]] if camera else DEFAULT_LENS
    note = "the folder's name does not say freiburg1, 2 or 3, so TUM's default focal length of 525 pixels was used"

    finder, shots = Finder(), []
    colours, track, depth_list = (finder.find(folder, name) or folder / name for name in (*LISTS, "depth.txt"))
    rows = read_table(track, columns=8, header=True)
    trajectory = Trajectory(rows[:, 0], quaternion_poses(rows[:, 1:]))
    depths = _timed_names(depth_list) if depth_list.is_file() else []
    depth_times = np.array([time for time, _ in depths])
    for time, name in _timed_names(colours):
        index = nearest(depth_times, time)
        depth = None if index is None else depth_file(finder.find(folder, depths[index][1]), 1 / 5000)
        picture, pose = partial(open_picture, finder.find(folder, name)), partial(trajectory.at, time)
        shots.append(Shot(PureWindowsPath(name).name, picture, lens, pose, depth=depth))
    return Description("TUM RGB-D", folder, shots, True, notes=[] if camera else [note])


def _timed_names(path: Path) -> list[tuple[float, str]]:
    lines = read_lines(path)
    if lines and is_header(lines[0][1]):
        lines = lines[1:]
    check_frame_count(len(lines), path)
    timed = []
    for number, line in lines:
        time, *name = re.split(r"\s*,\s*|\s+", line.replace('"', "").strip(", \t"), maxsplit=1)
        if not name:
            raise NeuralPlaneError(f"line {number} of {path} should hold a time and a file's name; correct it")
        timed.append((parse_numbers([time], 1, path, number)[0], name[0]))
    return sorted(timed)
