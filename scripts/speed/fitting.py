"""Plane fitting on the same points, against Open3D's `segment_plane` applied again and again to what is left.

The points are those of a run's field. Ours also uses their normals and parser groups, which `segment_plane` cannot
take. Both use the same inlier distance. Open3D runs its default of 100 trials a plane, and is stopped in hindsight at
the number of planes that gives its best segmentation covering. Each side's inliers are moved onto their planes, and
compared with the room's reference wherever the sensor saw.
"""

import runpy
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from peers import Row, ask_peer, clock, seconds

if TYPE_CHECKING:
    from rooms import Runs

PEER_STOPS = 10, 15, 20, 30, 45, 70, 100, 150
NEAR_M = 0.05


def peer(file: str, distance_m: float) -> list[tuple[list[float], list[int], float]]:
    """For each plane: its equation, its inliers, and the time spent so far."""
    import open3d

    open3d.utility.random.seed(0)
    points = np.load(file)
    cloud, left = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points)), np.arange(len(points))
    found, spent = [], 0.0
    while len(found) < max(PEER_STOPS) and len(left) >= 20:
        start = clock()
        plane, inliers = cloud.segment_plane(distance_m, 3, 100)
        cloud = cloud.select_by_index(inliers, invert=True)
        spent += clock() - start
        found.append((plane.tolist(), left[inliers].tolist(), spent))
        left = np.delete(left, inliers)
    return found


def _scorer(room: str, origin: np.ndarray):
    """From planes, each a normal, an offset and points, to their F-score and segmentation covering."""
    from rooms import room_folder, shared
    from scipy.spatial import KDTree

    from neuralplane.quality.partitions import agreement
    from neuralplane.quality.ply import labelled, read_ply
    from neuralplane.quality.sampling import sample_surface

    reference = room_folder(room) / "reference"
    samples = sample_surface(labelled(read_ply(reference / "planes.ply")), False, np.random.default_rng(0))
    truth, volume = KDTree(samples.points), dict(np.load(reference / "seen.npz"))
    is_seen = runpy.run_path(str(shared() / "score.py"))["is_seen"]

    def score(planes: list[tuple[np.ndarray, float, np.ndarray]]) -> tuple[float, float]:
        points = np.concatenate([x - (x @ normal + offset)[:, None] * normal for normal, offset, x in planes]) + origin
        ids = np.arange(len(planes)).repeat([len(x) for _, _, x in planes])
        gaps, nearest = KDTree(points).query(samples.points[:20_000])
        near = truth.query(points[is_seen(points, volume)][::5], distance_upper_bound=NEAR_M)[0] < NEAR_M
        precision, recall = near.mean(), (gaps < NEAR_M).mean()
        return 200 * precision * recall / (precision + recall), agreement(samples.plane_ids[:20_000], ids[nearest]).sc

    return score


def _room_rows(room: str, runs: Runs) -> list[Row]:
    from neuralplane.base.config import MapConfig
    from neuralplane.fitting.patches import find_patches, merge
    from neuralplane.fitting.points import surface_points
    from neuralplane.pipeline.saved import load_reconstruction

    run, config = load_reconstruction(runs.of_room(room)).reconstruction, MapConfig()
    cloud = surface_points(run.surface, run.groups, run.views.cameras.shrunk())
    points = cloud.points

    def fit() -> list:
        return merge(find_patches(cloud, config, 0), config)

    score = _scorer(room, run.views.origin)
    ours, our_time = score([patch[:3] for patch in fit()]), seconds(fit, 3)
    with TemporaryDirectory() as folder:
        np.save(f"{folder}/points.npy", points)
        found = ask_peer("PEER_PYTHON", __file__, f"{folder}/points.npy", config.max_distance_m)
    planes = [(np.array(plane[:3]), plane[3], points[inliers]) for plane, inliers, _ in found]
    stops = {min(stop, len(found)) for stop in PEER_STOPS}
    theirs, stop = max(((score(planes[:stop]), stop) for stop in stops), key=lambda x: x[0][1])
    their_time = found[stop - 1][2]
    what = f"Fitting {len(points):,} points of the {room} (Open3D: {stop} planes), seconds"
    scores = zip(("F-score", "Segmentation covering"), map(float, ours), map(float, theirs), strict=True)
    return [(what, our_time, their_time, their_time / our_time), *((name, a, b, a / b) for name, a, b in scores)]


def rows(runs: Runs) -> list[Row]:
    from rooms import room_names

    return [row for room in room_names() for row in _room_rows(room, runs)]
