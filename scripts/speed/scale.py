"""How time, memory and score grow: ten generated rooms against one, and ten times the frames of that one."""

import trimesh
from rooms import Runs
from scipy.spatial import KDTree
from table import print_table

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


def measure(runs: Runs, rooms: int, frames: int) -> dict[str, float]:
    scene, name = synthetic.generate_room(SEED, rooms=rooms), f"{rooms}-{frames}"
    capture = synthetic.render_capture(scene, synthetic.walk(scene, frames))
    source = runs.input(f"{name}-{capture.fingerprint[:8]}", lambda folder: synthetic.write_scannet(capture, folder))
    cost, found = runs.reconstruct(name, source, "--overwrite"), neuralplane.PlaneMap.load(runs.folder / name).to_mesh()
    return cost | _distances(found, synthetic.true_mesh(scene, capture, spacing=0.04))


def print_growth(runs: Runs) -> None:
    sizes = (1, FRAMES_PER_ROOM), (1, 10 * FRAMES_PER_ROOM), (10, 10 * FRAMES_PER_ROOM)
    print_table({f"{rooms} rooms, {frames} frames": measure(runs, rooms, frames) for rooms, frames in sizes})
