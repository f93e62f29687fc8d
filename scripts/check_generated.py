"""Reconstruct generated rooms, score them, and say whether the showcase room's hard parts came out as built.

usage: check_generated.py OUT_DIR [SCENE ...] [KEY=VALUE ...]       scenes: showcase, orbit, or a room's seed
"""

import sys
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree

import neuralplane
from neuralplane import synthetic
from neuralplane.base.labelled_mesh import LabelledMesh


def scene_and_poses(name: str) -> tuple[synthetic.Scene, np.ndarray]:
    if name == "orbit":
        scene = synthetic.bare_object()
        return scene, synthetic.orbit(scene, 24)
    scene = synthetic.showcase_room() if name == "showcase" else synthetic.generate_room(int(name))
    return scene, synthetic.walk(scene, 48)


def named_planes(scene: synthetic.Scene, truth: LabelledMesh, plane_map: neuralplane.PlaneMap) -> None:
    """For each named plane, the found one that covers most of it: their overlap, angle and gap."""
    mesh = plane_map.to_mesh()
    points, face = trimesh.sample.sample_surface(
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False), 200_000, seed=0
    )
    owner = mesh.plane_ids[mesh.faces[face, 0]][KDTree(points).query(truth.vertices)[1]]
    for name, number in scene.named_planes.items():
        own = truth.plane_ids == number
        plane = plane_map.planes[np.bincount(owner[own]).argmax()]
        overlap = (own & (owner == plane.id)).sum() / (own | (owner == plane.id)).sum()
        angle = np.degrees(np.arccos(np.clip(plane.normal @ scene.planes[number, :3], -1, 1)))
        gap = 100 * (truth.vertices[own].mean(axis=0) @ plane.normal + plane.offset)
        print(f"  {name:15} plane {plane.id:3}  IoU {overlap:.2f}  {angle:4.1f}°  {gap:+5.1f} cm")


def main(out: Path, arguments: list[str]) -> None:
    config = neuralplane.load_config(overrides=[x for x in arguments if "=" in x])
    for name in [x for x in arguments if "=" not in x] or ["showcase", "orbit", "1", "2"]:
        scene, poses = scene_and_poses(name)
        capture = synthetic.render_capture(scene, poses)
        plane_map = neuralplane.reconstruct(capture, config, out=out / name)
        truth = synthetic.true_mesh(scene, capture)
        scores = neuralplane.evaluate(plane_map.to_mesh(), truth).metrics()
        print(name, ", ".join(f"{key} {value:.2f}" for key, value in scores.items()), flush=True)
        named_planes(scene, truth, plane_map)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
