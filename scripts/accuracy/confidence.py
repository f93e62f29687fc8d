"""How well the planes' confidence predicts their error on the benchmark rooms.

A plane's error is the mean distance from its surface to the room's reference planes, clipped at 1 m.
"""

from itertools import pairwise
from pathlib import Path

import numpy as np
import trimesh
from rooms import Runs, room_folder
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from neuralplane import PlaneMap

BANDS = 0, 0.3, 0.5, 0.7, 1.001


def confidences_and_errors(run: Path, room: str) -> np.ndarray:
    reference = trimesh.load_mesh(room_folder(room) / "reference/planes.ply", process=False)
    tree, rows = KDTree(trimesh.sample.sample_surface(reference, 200_000, seed=0)[0]), []
    for plane in PlaneMap.load(run).planes:
        points = trimesh.sample.sample_surface(trimesh.Trimesh(plane.vertices, plane.faces), 500, seed=0)[0]
        rows.append((plane.confidence, 100 * tree.query(points)[0].clip(max=1).mean()))
    return np.array(rows, float)


def main(runs: Runs, rooms: list[str]) -> None:
    tables = {room: confidences_and_errors(runs.of_room(room), room) for room in rooms}
    tables["all"] = np.concatenate(list(tables.values()))
    for name, table in tables.items():
        print(f"{name:10} {len(table):4} planes, rank correlation {spearmanr(*table.T)[0]:+.2f}")
    confidence, error = tables["all"].T
    print("\n| Confidence | Planes | Median error (cm) | Within 5 cm |\n|---|---|---|---|")
    for low, high in pairwise(BANDS):
        if len(own := error[(confidence >= low) & (confidence < high)]):
            print(f"| {low:.1f} to {high:.1f} | {len(own)} | {np.median(own):.1f} | {(own < 5).mean():.0%} |")
