"""What each stage costs: the truth, taken from the depth files, is put in for one stage at a time.

usage: error_budget.py RUNS_DIR [ROOM ...]        RUNS_DIR is the output of score_rooms.py, and is left as it is

This is a diagnosis. No score that it prints is a result of the method.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rooms import ROOMS, SHARED, print_header, print_row, score
from scipy.spatial import KDTree

from neuralplane import Config, read_capture
from neuralplane.base.records import DenseDepth, ImagePriors, Keypoints, Parts, Views
from neuralplane.capture.views import read_sensor_depth
from neuralplane.field.train import fit_field
from neuralplane.fitting.extract import extract_planes
from neuralplane.fitting.user_frame import to_user_frame
from neuralplane.pipeline.store import load_stage
from neuralplane.primitives.find import find_primitives
from neuralplane.quality.ply import labelled, read_ply
from neuralplane.stereo.estimate import estimate_depth

CONFIG = Config()


def true_parts(room: str, views: Views, true: DenseDepth) -> Parts:
    """For each pixel, the reference plane that the sensor's point lies on."""
    mesh = labelled(read_ply(SHARED / "rooms" / room / "reference/planes.ply"))
    ids = np.append(mesh.plane_ids + 1, 0)
    tree = KDTree(mesh.vertices - views.origin)
    nearest = [
        tree.query(true.cameras.lift(view, depth), distance_upper_bound=0.05)[1]
        for view, depth in enumerate(true.filled)
    ]
    return Parts(ids[np.stack(nearest)].astype(np.int16))


def finish(room: str, views: Views, dense: DenseDepth, parts: Parts) -> dict[str, float]:
    primitives = find_primitives(dense, parts, views.valid, CONFIG.primitives, 0)
    surface = fit_field(views.colours(), dense, primitives, CONFIG.field, torch.device("cpu"), 0)
    with tempfile.TemporaryDirectory() as folder:
        to_user_frame(extract_planes(surface, dense, parts, CONFIG.map, 0), views, np.array([0, 0, 1.0]), 1, True).save(
            folder
        )
        return score(Path(folder) / "planes.ply", room)


def main(runs: Path, rooms: list[str]) -> None:
    print_header()
    for room in rooms:
        kinds = {"views": Views, "normals": ImagePriors, "keypoints": Keypoints, "depth": DenseDepth, "masks": Parts}
        views, priors, keypoints, dense, parts = (load_stage(runs / room, name, kind) for name, kind in kinds.items())
        sensor = read_sensor_depth(read_capture(SHARED / "rooms" / room), views)
        true = estimate_depth(views, priors, replace(keypoints, cameras=views.cameras), sensor, CONFIG.dense)
        known = true.filled > 0

        normals = (true.normals_world.reshape(len(known), -1, 3) @ views.cameras.rotations).reshape(*known.shape, 3)
        true_priors = replace(priors, normals_camera=normals.astype(np.float16), normal_error=true.doubt)
        with_normals = estimate_depth(views, true_priors, keypoints, None, CONFIG.dense)
        depth = {
            name: np.where(known, getattr(true, name), getattr(dense, name)) for name in ("matched", "weight", "filled")
        }
        print_row(f"{room}, true normals", finish(room, views, with_normals, parts))
        print_row(f"{room}, true masks", finish(room, views, dense, true_parts(room, views, true)))
        print_row(f"{room}, true offsets", finish(room, views, replace(dense, cameras=true.cameras, **depth), parts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(ROOMS))
