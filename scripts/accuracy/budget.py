"""What each stage costs: the truth, taken from the depth files, is put in for one stage at a time.

This is a diagnosis. No score that it prints is a result of the method.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from rooms import Row, Runs, room_folder, score
from scipy.spatial import KDTree
from table import print_table

from neuralplane import Config, read_capture
from neuralplane.base.reconstruction import Prepared
from neuralplane.base.records import DenseDepth, Edges, ImagePriors, Keypoints, Parts, Stereo, Views
from neuralplane.cameras.correction import corrected, straightened_edges
from neuralplane.cameras.edges import find_edges
from neuralplane.capture.views import read_sensor_depth
from neuralplane.field.train import fit_field
from neuralplane.pipeline.method import finish, place_primitives, prepare
from neuralplane.pipeline.store import Store, load_stage
from neuralplane.quality.ply import labelled, read_ply
from neuralplane.stereo.estimate import depth_from_colour, depth_from_sensor

CPU = torch.device("cpu")


def true_parts(room: str, views: Views, true: Stereo) -> Parts:
    """For each pixel, the reference plane that the sensor's point lies on."""
    mesh, cameras = labelled(read_ply(room_folder(room) / "reference/planes.ply")), views.cameras.shrunk()
    ids, tree = np.append(mesh.plane_ids + 1, 0), KDTree(mesh.vertices - views.origin)
    nearest = [
        tree.query(cameras.lift(view, depth), distance_upper_bound=0.05)[1]
        for view, depth in enumerate(true.depth.filled)
    ]
    return Parts(ids[np.stack(nearest)].astype(np.int16))


def with_truths(room: str, run: Path, config: Config, seed: int) -> dict[str, Prepared]:
    """The run before its primitives, with each truth in turn. The sensor's depth belongs to the given cameras."""
    capture = read_capture(room_folder(room))
    ready = prepare(capture, config, Store(run), CPU, seed)
    ready = replace(ready, stereo=load_stage(run, "depth", Stereo))
    kinds = {"views": Views, "normals": ImagePriors, "edges": Edges, "keypoints": Keypoints}
    given, priors, edges, keypoints = (load_stage(run, name, kind) for name, kind in kinds.items())
    true = depth_from_sensor(given, priors, edges, read_sensor_depth(capture, given), config.dense)
    known, own = true.depth.filled > 0, vars(ready.stereo.depth)

    normals = (true.normals.world.reshape(len(known), -1, 3) @ given.cameras.rotations).reshape(*known.shape, 3)
    priors = replace(priors, normals_camera=normals.astype(np.float16), normal_error=true.normals.doubt)
    priors, edges = corrected(given, priors, keypoints)[1], straightened_edges(edges, keypoints)
    depth = DenseDepth(**{name: np.where(known, values, own[name]) for name, values in vars(true.depth).items()})
    return {
        "normals": replace(ready, stereo=depth_from_colour(ready.views, priors, edges, keypoints, config.dense, CPU)),
        "masks": replace(ready, parts=true_parts(room, given, true)),
        "offsets": replace(ready, views=given, stereo=replace(ready.stereo, depth=depth)),
    }


def scores(ready: Prepared, room: str, align: bool, config: Config, seed: int) -> Row:
    views, edges = ready.views, find_edges(ready.views.images)
    stereo, primitives = place_primitives(
        views, ready.stereo, ready.parts, edges, ready.shows, ready.up, config, Store(None), seed
    )
    surface = fit_field(views, stereo.depth, primitives, config.field, CPU, seed)
    with tempfile.TemporaryDirectory() as folder:
        finish(replace(ready, stereo=stereo), surface, config, Store(None), CPU, seed)[0].save(folder)
        return score(Path(folder, "planes.ply"), room_folder(room), align)


def main(runs: Runs, rooms: list[str], config: Config, seed: int) -> None:
    if config.planerecnet.enabled or config.dense.use_depth:
        sys.exit("the budget is of the default front end, from colour alone")
    rows = {}
    for room in rooms:
        rows[room] = runs.measure(room)
        for truth, ready in with_truths(room, runs.of_room(room), config, seed).items():
            rows[f"{room}, true {truth}"] = scores(ready, room, runs.aligns(room), config, seed)
    print_table(rows)
