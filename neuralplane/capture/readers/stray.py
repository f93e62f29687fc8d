"""A recording of the Stray Scanner app for iPhone and iPad."""

from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.capture import Dropped
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import NO_POSE, Description, Shot, check_frame_count
from neuralplane.capture.images import confident_depth, depth_file, mask_file
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import Finder, by_frame, list_files
from neuralplane.capture.poses import pose_from_quaternion
from neuralplane.capture.text import parse_numbers, read_intrinsics, read_rows
from neuralplane.capture.video import Video, frame_name

POSE_COLUMNS = ["x", "y", "z", "qx", "qy", "qz", "qw"]
LENS_COLUMNS = ["fx", "fy", "cx", "cy"]


def find(path: Path) -> Path | None:
    folder = path.parent if path.name == "odometry.csv" else path
    return folder if (folder / "odometry.csv").is_file() else None


def describe(folder: Path) -> Description:
    rows = _odometry(folder / "odometry.csv")
    file = Finder().find(folder, "rgb.mp4")
    if file is None:
        raise NeuralPlaneError(f"the Stray Scanner recording {folder} lacks rgb.mp4; copy the whole folder")
    # The app stamps its first frame before time zero, where a player would skip it.
    video = Video(file, with_trimmed_frames=True)
    lost = 1 if len(video) == len(rows) - 1 and rows[-1]["frame"] == len(video) else 0
    notes = []
    if len(video) != len(rows):
        pairing = "taken to have lost its first frame, as converting it does" if lost else "paired from the start"
        notes.append(f"rgb.mp4 has {len(video)} frames for {len(rows)} poses, and was {pairing}")

    last_lens = None
    if not all("fx" in row for row in rows):
        last_lens = Lens.from_matrix(read_intrinsics(folder / "camera_matrix.csv"), None)
    depths = by_frame(list_files(folder / "depth", [".png", ".npy"]))
    confidences = by_frame(list_files(folder / "confidence", [".png"]))
    shots = []
    for row in rows:
        index, pose = int(row["frame"]), np.array([row[column] for column in POSE_COLUMNS])
        lens = Lens(row["fx"], row["fy"], row["cx"], row["cy"], None) if "fx" in row else last_lens
        read_pose = partial(pose_from_quaternion, pose[:3], pose[3:])
        depth = confident_depth(depth_file(depths.get(str(index)), 0.001), mask_file(confidences.get(str(index))))
        shots.append(Shot(frame_name(index), partial(video.picture, index - lost), lens, read_pose, depth=depth))
    unposed = set(range(lost, len(video) + lost)) - {row["frame"] for row in rows}
    dropped = [Dropped(frame_name(index), NO_POSE) for index in unposed]
    return Description(
        "Stray Scanner",
        folder,
        shots,
        True,
        dropped,
        notes,
        is_video=True,
        calibrated_as_stored=True,
        usual_sizes=[(1920, 1440)],
    )


def _odometry(path: Path) -> list[dict[str, float]]:
    """The rows in order of their frame, which early versions of the app give only by the row's place."""
    lines = read_rows(path)
    check_frame_count(len(lines) - 1, path)
    header = [column.lower() for column in lines[0][1]] if lines else []
    if not set(POSE_COLUMNS) <= set(header):
        raise NeuralPlaneError(f"{path} should begin with a header that has {', '.join(POSE_COLUMNS)}; export it again")
    rows = []
    for index, (number, fields) in enumerate(lines[1:]):
        cells = dict(zip(header, fields, strict=False))
        columns = POSE_COLUMNS + ["frame"] * ("frame" in header) + LENS_COLUMNS * bool(cells.get("fx"))
        values = parse_numbers([cells[column] for column in columns if column in cells], len(columns), path, number)
        rows.append({"frame": float(index)} | dict(zip(columns, values, strict=True)))
        if not rows[-1]["frame"].is_integer():
            raise NeuralPlaneError(f"line {number} of {path} has a frame that is not a whole number; correct it")
    return sorted(rows, key=lambda row: row["frame"])
