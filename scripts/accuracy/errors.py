"""Draw a plane map beside a room's reference, and where precision and recall are lost.

Columns: the reference, the map, the reference by its distance to the map (recall), and the map by its distance to the
reference (precision). Grey is within 5 cm, orange within 10 cm, red beyond, and blue was never seen by the sensor.
Surfaces that face away are left out, so each row looks into the room through its near walls.
"""

import runpy
from pathlib import Path

import cv2
import numpy as np
import trimesh
from rooms import Runs, room_folder, shared
from scipy.spatial import KDTree

from neuralplane.base.geometry import plane_axes, unit
from neuralplane.capture import read_capture
from neuralplane.quality.ply import labelled, read_ply

SIZE = 480


def sample(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    planes = labelled(read_ply(path))
    mesh, ids = trimesh.Trimesh(planes.vertices, planes.faces, process=False), planes.plane_ids
    points, face = trimesh.sample.sample_surface(mesh, 500_000, seed=0)
    return points, mesh.face_normals[face], ids[mesh.faces[face, 0]]


def splat(
    points: np.ndarray, normals: np.ndarray, colours: np.ndarray, axes: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """An orthographic picture along `axes` (right, down, forward) that fits the points `frame`."""
    low, high = np.quantile(frame @ axes[:2].T, [0, 1], axis=0)
    facing = -normals @ axes[2]
    order = np.argsort(-points @ axes[2])
    order = order[facing[order] > 0]
    x, y = ((points[order] @ axes[:2].T - (low + high) / 2) / (high - low).max() * 0.95 * SIZE + SIZE / 2).T
    image = np.full((SIZE, SIZE, 3), 255, np.uint8)
    shaded = colours[order] * (0.55 + 0.45 * facing[order, None])

    image[y.clip(0, SIZE - 1).astype(int), x.clip(0, SIZE - 1).astype(int)] = shaded
    return image


def by_distance(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distance = KDTree(others).query(points, distance_upper_bound=0.11)[0]
    return np.array([[200, 200, 200], [0, 170, 255], [0, 0, 230]])[np.digitize(distance, [0.05, 0.1])]


def draw(planes: Path, room: Path, align: bool, out: Path) -> None:
    truth, found = sample(room / "reference/planes.ply"), sample(planes)
    if align:  # by too small a turn to matter to the normals
        found = (
            runpy.run_path(str(shared() / "score.py"))["aligned"](found[0], room / "reference/planes.ply"),
            *found[1:],
        )
    palette = np.random.default_rng(0).integers(70, 255, (max(truth[2].max(), found[2].max()) + 1, 3))
    precision, volume = by_distance(found[0], truth[0]), np.load(room / "reference/seen.npz")
    cells = ((found[0] - volume["origin"]) // volume["voxel"]).astype(int) + 1
    seen = np.pad(volume["seen"], 1)
    precision[~seen[tuple(cells.clip(0, np.array(seen.shape) - 1).T)]] = 255, 190, 150
    panels = (
        (truth, palette[truth[2]]),
        (found, palette[found[2]]),
        (truth, by_distance(truth[0], found[0])),
        (found, precision),
    )

    rotations = np.mean([frame.world_from_camera[:3, :3] for frame in read_capture(room).frames], axis=0)
    down, ahead = unit(rotations[:, 1]), rotations[:, 2]
    ahead = unit(ahead - ahead @ down * down) if np.linalg.norm(ahead) > 0.5 else plane_axes(down)[0]
    side, rows = np.cross(down, ahead), []
    for forward in (ahead + 0.5 * side + 0.9 * down, -0.5 * ahead - side + 1.2 * down, ahead - 0.7 * side - 0.9 * down):
        right = unit(np.cross(down, forward))
        axes = np.stack([right, np.cross(unit(forward), right), unit(forward)])
        rows.append(np.hstack([splat(*cloud[:2], colours, axes, truth[0]) for cloud, colours in panels]))
    cv2.imwrite(str(out), np.vstack(rows))


def main(runs: Runs, rooms: list[str]) -> None:
    for room in rooms:
        run = runs.of_room(room)
        draw(run / "planes.ply", room_folder(room), runs.aligns(room), run / "errors.png")
        print(run / "errors.png")
