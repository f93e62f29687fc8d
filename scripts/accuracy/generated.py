"""Generated rooms, whose planes and lengths are known exactly."""

import os
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from dimensions import compare
from PIL import Image
from rooms import Row, Runs, score
from scipy.spatial import KDTree

import neuralplane
from neuralplane import synthetic
from neuralplane.base.labelled_mesh import LabelledMesh
from neuralplane.plane_map.planes import Plane
from neuralplane.quality.ply import labelled, read_ply
from neuralplane.synthetic.panoramas import panorama

TARGET_M = 0.03
SEEN_VERTICES = 250  # of the true mesh: 0.1 m²


class Finished(NamedTuple):
    scene: synthetic.Scene
    room: Path  # laid out as a benchmark room
    run: Path
    cost: Row


def is_scene(name: str) -> bool:
    return name in ("showcase", "orbit", "hall") or name.isdecimal()


def scene_and_poses(name: str) -> tuple[synthetic.Scene, np.ndarray]:
    if name == "orbit":
        scene = synthetic.bare_object()
        return scene, synthetic.orbit(scene, 24)
    if name == "hall":
        scene = synthetic.hall()
        return scene, synthetic.walk(scene, 96)
    scene = synthetic.showcase_room() if name == "showcase" else synthetic.generate_room(int(name))
    return scene, synthetic.walk(scene, 48)


def write_room(scene: synthetic.Scene, capture: neuralplane.Capture, folder: Path) -> None:
    """As a benchmark room."""
    synthetic.write_scannet(capture, folder)
    (folder / "reference").mkdir()
    write_reference(scene, capture, folder)


def write_reference(scene: synthetic.Scene, capture: neuralplane.Capture, folder: Path) -> None:
    (folder / "reference/planes.ply").write_bytes(synthetic.true_mesh(scene, capture).to_ply())
    np.savez(folder / "reference/seen.npz", seen=np.ones((1, 1, 1), bool), origin=[-1e3] * 3, voxel=2e3)  # all


def write_phone_room(seed: int, folder: Path) -> None:
    """Five seconds of casual video. Even seeds have mirrors, a view through the windows and a passer-by."""
    busy = seed % 2 == 0
    scene = synthetic.generate_room(seed, mirrors=busy, window_view=busy)
    poses, passer_by = synthetic.casual_walk(scene, 150, seed), range(15, 60) if busy else None
    write_room(
        scene, synthetic.render_capture(scene, poses, (640, 480), camera=synthetic.PHONE, passer_by=passer_by), folder
    )


def write_panoramas(seed: int, folder: Path) -> None:
    """Sixteen along the usual walk. The reference is what their views see."""
    scene = synthetic.generate_room(seed)
    poses = synthetic.walk(scene, 16)
    for name in "images", "reference":
        (folder / name).mkdir(parents=True)
    for number, pose in enumerate(poses):
        Image.fromarray(panorama(scene, pose, 1024)).save(folder / f"images/{number}.jpg", quality=92)
    np.savetxt(folder / "poses.txt", poses.reshape(-1, 16))
    write_reference(scene, neuralplane.read_capture(folder), folder)


def finish(name: str, runs: Runs) -> Finished:
    scene, poses = scene_and_poses(name)
    capture, name = synthetic.render_capture(scene, poses), f"generated-{name}"
    room = runs.input(
        f"{name}-{capture.fingerprint[:8]}", partial(write_room, scene, capture)
    )  # new with the generator
    return Finished(scene, room, runs.folder / name, runs.reconstruct(name, room, "--overwrite"))


def covering(truth: LabelledMesh, plane_map: neuralplane.PlaneMap, numbers: Iterable[int]) -> list[tuple[Plane, float]]:
    """For each of these true planes, the found one that covers most of it, and their intersection over union."""
    mesh = plane_map.to_mesh()
    points, face = trimesh.sample.sample_surface(
        trimesh.Trimesh(mesh.vertices, mesh.faces, process=False), 200_000, seed=0
    )
    owner, found = mesh.plane_ids[mesh.faces[face, 0]][KDTree(points).query(truth.vertices)[1]], []
    for own in (truth.plane_ids == number for number in numbers):
        plane = plane_map.planes[np.bincount(owner[own]).argmax()]
        found.append((plane, (own & (owner == plane.id)).sum() / (own | (owner == plane.id)).sum()))
    return found


def print_named_planes(scene: synthetic.Scene, truth: LabelledMesh, plane_map: neuralplane.PlaneMap) -> None:
    found = covering(truth, plane_map, scene.named_planes.values())
    for (name, number), (plane, overlap) in zip(scene.named_planes.items(), found, strict=True):
        angle = np.degrees(np.arccos(np.clip(plane.normal @ scene.planes[number, :3], -1, 1)))
        gap = 100 * (truth.vertices[truth.plane_ids == number].mean(axis=0) @ plane.normal + plane.offset)
        print(f"  {name:15} plane {plane.id:3}  IoU {overlap:.2f}  {angle:4.1f}°  {gap:+5.1f} cm", file=sys.stderr)


def flush_planes(scene: synthetic.Scene, truth: LabelledMesh, plane_map: neuralplane.PlaneMap) -> Row:
    seen = [number for number in scene.flush if (truth.plane_ids == number).sum() >= SEEN_VERTICES]
    return {"flush": len(seen), "flush_parted": sum(overlap > 0.5 for _, overlap in covering(truth, plane_map, seen))}


def measure(name: str, runs: Runs) -> Row:
    """Scored by the package, so it needs no benchmark folder. With one, its scorer adds the shares of planes."""
    scene, room, run, cost = finish(name, runs)
    plane_map, truth = neuralplane.PlaneMap.load(run), labelled(read_ply(room / "reference/planes.ply"))
    print_named_planes(scene, truth, plane_map)
    row = cost | neuralplane.evaluate(plane_map.to_mesh(), truth).metrics() | {"planes": len(plane_map.planes)}
    row |= flush_planes(scene, truth, plane_map)
    if "NEURALPLANE_SHARED" in os.environ:
        row |= {key: value for key, value in score(run / "planes.ply", room).items() if key.startswith("planes_")}
    return row


def print_dimensions(runs: Runs, names: list[str]) -> None:
    if unknown := [name for name in names if not is_scene(name)]:
        sys.exit(f"there is no scene '{unknown[0]}'; give showcase or a room's seed")
    errors = []
    for name, finished in {name: finish(name, runs) for name in names}.items():
        for length in compare(finished.scene, neuralplane.PlaneMap.load(finished.run)):
            errors.append(np.nan if length.found_m is None else length.found_m - length.true_m)
            result = "not found whole" if length.found_m is None else f"{100 * errors[-1]:+.1f} cm"
            print(f"{name:9} {length.name:8} {length.true_m:6.3f} m  {result}")
    print(f"{(np.abs(errors) <= TARGET_M).sum()} of {len(errors)} within {100 * TARGET_M:.0f} cm")
