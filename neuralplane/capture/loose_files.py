"""Poses, intrinsics and depth that come in files of their own, in no format that names itself."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from neuralplane.base.config import CaptureConfig
from neuralplane.base.errors import NeuralPlaneError
from neuralplane.capture.description import Description, Layer, check_frame_count
from neuralplane.capture.images import depth_file
from neuralplane.capture.lens import Lens
from neuralplane.capture.listing import list_files, list_folders
from neuralplane.capture.pairing import in_seconds, numbers_in, on_one_clock, pair
from neuralplane.capture.poses import RIGID_TOLERANCE
from neuralplane.capture.text import parse_numbers, parse_table, read_json_object, read_pose_file, read_rows, read_table
from neuralplane.capture.trajectory import Trajectory, quaternion_poses

ReadPose = Callable[[], np.ndarray]
SUGGESTIVE = r"pose|traj|odom|ground.?truth|trinsic|calib|camera|depth|keyframes|transforms"
TEXT = ".txt", ".csv", ".tum", ".json"
COLUMNS = [
    "t|time|timestamp|stamp|frame|id|index",
    *(f"(t|p|pos|position)?{axis}" for axis in "xyz"),
    *(f"(q|quat|orientation){axis}" for axis in "xyzw"),
]


def _paired_files(folder: Path, suffixes: list[str], names: Sequence[str]) -> list[Path | None]:
    if not (files := list_files(folder, suffixes)):
        raise NeuralPlaneError(f"{folder} holds no {' or '.join(suffixes)} file; check the path")
    places = pair(numbers_in(names), numbers_in([file.name for file in files]), folder)
    return [None if place is None else files[place] for place in places]


def _read_trajectory(path: Path) -> np.ndarray:
    """Where a header names the position and the quaternion, those columns, in TUM's order."""
    rows = read_rows(path)
    names = [re.sub("[^a-z]", "", name.lower()) for name in rows[0][1]] if rows[1:] else []
    key, *pose = ([k for k, name in enumerate(names) if re.fullmatch(column, name)] for column in COLUMNS)
    if any(len(places) != 1 for places in pose):
        return parse_table(rows, path, header=True)
    if short := [number for number, fields in rows if len(fields) != len(names)]:
        raise NeuralPlaneError(f"line {short[0]} of {path} should hold {len(names)} values, as its header; correct it")
    places = [*key[:1], *(places[0] for places in pose)]
    return np.array([parse_numbers([fields[k] for k in places], len(places), path, n) for n, fields in rows[1:]])


def _matrices(table: np.ndarray, path: Path) -> tuple[np.ndarray | None, np.ndarray]:
    """The number or time that each pose (N, 4, 4) is listed under, if there is one."""
    if table.shape[1] == 4:
        rows = 4 if np.array_equal(table[3:4], [[0, 0, 0, 1]]) else 3
        if len(table) % rows:
            raise NeuralPlaneError(f"{path} ends in the middle of a matrix; export it again")
        table = table.reshape(-1, 4 * rows)
    keys, table = (table[:, 0], table[:, 1:]) if table.shape[1] in (8, 13, 17) else (None, table)
    if table.shape[1] == 7:
        return keys, quaternion_poses(table)
    if table.shape[1] not in (12, 16):
        raise NeuralPlaneError(
            f"{path} is not a trajectory; each row should hold 'time x y z qx qy qz qw', or a 3x4 or 4x4 matrix"
        )
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, : table.shape[1] // 4] = table.reshape(len(table), -1, 4)
    return keys, poses


def read_poses(path: Path, names: Sequence[str]) -> list[ReadPose | None]:
    """For each of these images, from a trajectory or a folder."""
    if path.is_dir():
        return [partial(read_pose_file, file) for file in _paired_files(path, [".txt"], names)]
    (keys, poses), numbers = _matrices(_read_trajectory(path), path), numbers_in(names)
    if keys is not None and on_one_clock(numbers, keys):
        with np.errstate(all="ignore"):
            turns = poses[:, :3, :3]
            square = (np.abs(turns @ turns.mT - np.eye(3)) < 3 * RIGID_TOLERANCE).all(axis=(1, 2))
            rigid = square & (np.linalg.det(turns) > 0)
        trajectory = Trajectory(in_seconds(keys[rigid]), poses[rigid])
        return [partial(trajectory.at, time) for time in in_seconds(numbers)]
    if keys is None and len(poses) == len(names):
        return [pose.copy for pose in poses]
    check_frame_count(len(poses), path)
    places = pair(numbers, np.arange(len(poses)) if keys is None else keys, path)
    return [None if place is None else poses[place].copy for place in places]


def _json_lens(path: Path) -> Lens:
    """Open3D writes its matrix column by column."""
    told = read_json_object(path)
    try:
        size = (int(told["width"]), int(told["height"])) if "width" in told else None
        if "intrinsic_matrix" in told:
            return Lens.from_matrix(np.array(told["intrinsic_matrix"], float).reshape(3, 3).T, size)
        return Lens(float(told["fx"]), float(told["fy"]), float(told["cx"]), float(told["cy"]), size)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise NeuralPlaneError(f"{path} should hold the numbers fx, fy, cx and cy, or an intrinsic_matrix") from error


def read_lens(source: str | Path) -> Lens:
    path = Path(source)
    if path.suffix.lower() == ".json":
        return _json_lens(path)
    try:
        numbers = np.array(str(source).split(","), float)
    except ValueError:
        numbers = read_table(path, header=True).ravel()
    if len(numbers) == 4:
        return Lens(*numbers.tolist(), size=None)  # type: ignore[misc]
    matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4) if len(numbers) in (9, 12, 16) else np.zeros((3, 3))
    if not np.allclose(matrix[2, :3], [0, 0, 1]):
        raise NeuralPlaneError(f"{source} is not a camera matrix, nor the four numbers fx, fy, cx, cy; correct it")
    return Lens.from_matrix(matrix, None)


def with_lens(description: Description, source: str | Path) -> Description:
    lens = read_lens(source)
    return replace(description, shots=[replace(shot, lens=lens) for shot in description.shots])


def with_poses(description: Description, path: Path) -> Description:
    """Such poses are taken to be in metres only if there is depth, since they may be from structure from motion."""
    if not any(shot.lens for shot in description.shots):
        raise NeuralPlaneError(f"the poses in {path} need the camera's intrinsics; give them with --intrinsics")
    poses = read_poses(path, [shot.name for shot in description.shots])
    shots = [replace(shot, read_pose=pose) for shot, pose in zip(description.shots, poses, strict=True)]
    metric = any(shot.depth for shot in shots)
    return replace(description, shots=shots, posed=True, metric=metric, states_convention=False)


def with_depth(description: Description, folder: Path) -> Description:
    """Images hold millimetres, and arrays metres."""
    files = _paired_files(folder, [".png", ".pgm", ".npy"], [shot.name for shot in description.shots])
    layers = [depth_file(file, 1 if file and file.suffix.lower() == ".npy" else 0.001) for file in files]
    shots = [replace(shot, depth=layer) for shot, layer in zip(description.shots, layers, strict=True)]
    return replace(description, shots=shots)


def unused_files(folder: Path, used: set[Path]) -> list[str]:
    """A note on what else in the folder looks like cameras or depth."""
    beside = [*list_folders(folder), *list_files(folder, (*TEXT, ".xml", ".yaml", ".yml", ".log", ".npy", ".npz"))]
    known = {path.resolve() for path in used}
    names = [x.name for x in beside if re.search(SUGGESTIVE, x.name, re.IGNORECASE) and x.resolve() not in known]
    listed = ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
    return [f"not used: {listed} in {folder}; --poses and --intrinsics name such files"] if names else []


def _rescaled(depth: Layer, depth_scale: float) -> Layer:
    factor = np.float32(depth.depth_scale / depth_scale)
    return Layer(lambda: depth.read() * factor, lambda: depth.digest() + factor.tobytes(), depth_scale=depth_scale)


def with_named(description: Description, config: CaptureConfig) -> Description:
    """What the user names takes the place of what the capture holds."""
    if config.intrinsics:
        description = with_lens(description, config.intrinsics)
    if config.poses:
        description = with_poses(description, Path(config.poses))
    if config.depth_scale:
        shots = [replace(x, depth=x.depth and _rescaled(x.depth, config.depth_scale)) for x in description.shots]
        description = replace(description, shots=shots)
    return description
