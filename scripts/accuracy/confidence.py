"""How well the planes' confidence and uncertainty predict their error.

A plane's error is the median distance from its surface to the room's reference planes, where the sensor saw.
"""

import runpy
from itertools import pairwise
from pathlib import Path

import numpy as np
from cases import find_case
from rooms import Runs, room_folder, shared
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from neuralplane import PlaneMap

BANDS = 0, 0.3, 0.5, 0.7, 1.001


def claims_and_errors(run: Path, room: Path, align: bool) -> np.ndarray:
    """For each plane: its confidence, and its uncertainty and error in cm."""
    scorer, reference = runpy.run_path(str(shared() / "score.py")), room / "reference/planes.ply"
    points, ids = scorer["sample"](run / "planes.ply")
    points = scorer["aligned"](points, reference) if align else points
    seen = scorer["is_seen"](points, np.load(room / "reference/seen.npz"))
    gaps, ids = KDTree(scorer["sample"](reference)[0]).query(points[seen])[0], ids[seen]
    planes = [plane for plane in PlaneMap.load(run).planes if plane.id in ids]
    return np.array([(x.confidence, 100 * x.uncertainty, 100 * np.median(gaps[ids == x.id])) for x in planes])


def of_case(runs: Runs, name: str) -> np.ndarray:
    """Of a benchmark room, or of phone:SEED."""
    if not name.startswith("phone:"):
        return claims_and_errors(runs.of_room(name), room_folder(name), runs.aligns(name))
    find_case(name).measure(runs)
    folder = name.replace(":", "-")
    return claims_and_errors(runs.folder / folder, runs.folder / "inputs" / folder, True)


def print_tables(tables: dict[str, np.ndarray]) -> None:
    tables = tables | {"all": np.concatenate(list(tables.values()))}
    print("| | Planes | Within their uncertainty | Its median (cm) | Rank correlation of confidence |")
    print("|---|---|---|---|---|")
    for name, table in tables.items():
        confidence, uncertainty, error = table.T
        within, rank = (error < uncertainty).mean(), spearmanr(confidence, error)[0]
        print(f"| {name} | {len(table)} | {within:.0%} | {np.median(uncertainty):.1f} | {rank:+.2f} |")
    confidence, _, error = tables["all"].T
    print("\n| Confidence | Planes | Median error (cm) | Within 5 cm |\n|---|---|---|---|")
    for low, high in pairwise(BANDS):
        if len(own := error[(confidence >= low) & (confidence < high)]):
            print(f"| {low:.1f} to {high:.1f} | {len(own)} | {np.median(own):.1f} | {(own < 5).mean():.0%} |")


def main(runs: Runs, names: list[str]) -> None:
    print_tables({name: of_case(runs, name) for name in names})
