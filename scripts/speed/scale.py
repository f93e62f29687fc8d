"""How time, memory and score grow: ten generated rooms against one, and ten times the frames of that one."""

from pathlib import Path

import trimesh
from rooms import print_header, print_row, reconstruct
from scipy.spatial import KDTree

import neuralplane
from neuralplane import synthetic
from neuralplane.base.labelled_mesh import LabelledMesh

SEED = 3
FRAMES_PER_ROOM = 100
SAMPLES_PER_M2 = 2500


def _distances(*meshes: LabelledMesh) -> dict[str, float]:
    """Sampled by area. The published protocols take a fixed count, which on a whole floor lies 6 cm apart."""
    surfaces = [trimesh.Trimesh(mesh.vertices, mesh.faces, process=False) for mesh in meshes]
    points = [trimesh.sample.sample_surface(x, round(SAMPLES_PER_M2 * x.area), seed=0)[0] for x in surfaces]
    gaps = [KDTree(b).query(a[::10], distance_upper_bound=1)[0].clip(max=1) for a, b in (points, points[::-1])]
    precision, recall = ((gap < 0.05).mean() for gap in gaps)
    return {"chamfer": 50 * sum(gap.mean() for gap in gaps), "fscore": 200 * precision * recall / (precision + recall)}


def measure(folder: Path, rooms: int, frames: int, *options: str) -> dict[str, float]:
    scene = synthetic.generate_room(SEED, rooms=rooms)
    capture = synthetic.render_capture(scene, synthetic.walk(scene, frames))
    if not (folder / "capture").exists():
        synthetic.write_scannet(capture, folder / "capture")
    cost = reconstruct(folder / "capture", folder / "run", *options)
    found = neuralplane.PlaneMap.load(folder / "run").to_mesh()
    return cost | _distances(found, synthetic.true_mesh(scene, capture, spacing=0.04))


def print_growth(out: Path) -> None:
    print_header()
    for rooms, factor in ((1, 1), (1, 10), (10, 10)):
        frames = factor * FRAMES_PER_ROOM
        print_row(f"{rooms} rooms, {frames} frames", measure(out / f"scale/{rooms}-{frames}", rooms, frames))
