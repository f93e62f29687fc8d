"""The primitives of all views."""

import numpy as np

from neuralplane.base.config import PrimitivesConfig
from neuralplane.base.parallel import parallel_map
from neuralplane.base.records import Parts, Primitives, Stereo, Views
from neuralplane.primitives.offsets import LocalPlane, Maps, place
from neuralplane.primitives.segments import cluster_normals, find_segments

MIN_FACING = 0.1  # a plane seen more edge-on than this cosine has no usable depth


def find_primitives(views: Views, stereo: Stereo, parts: Parts, config: PrimitivesConfig, seed: int) -> Primitives:
    cameras, valid, dense = views.cameras.shrunk(), views.valid, stereo.depth
    labels = np.full(valid.shape, -1, np.int32)
    min_pixels = config.min_area * valid[0].size

    def of_view(view: int) -> list[LocalPlane]:
        normals, rays, depth = (
            stereo.normals.world[view].astype(np.float32),
            cameras.rays_world(view),
            dense.filled[view],
        )
        usable = (
            valid[view] & (depth > 0) & (depth < stereo.noise.reach_m) & ((normals * rays).sum(axis=2) < -MIN_FACING)
        )
        clusters, part = cluster_normals(normals, usable, seed), parts.labels[view]
        tolerance = stereo.noise.tolerance(depth)
        found: list[LocalPlane] = []
        points, maps = rays * depth[..., None], (normals, rays, dense.matched[view], dense.weight[view], depth)
        for box, mask in find_segments(normals, points, 2 * tolerance, clusters, part.clip(0), min_pixels):
            plane = place(mask, Maps(*(x[box] for x in maps)), float(np.median(tolerance[box][mask])))
            mask &= rays[box] @ plane.normal < -MIN_FACING / 2
            if plane.distance > 0.05 and mask.sum() >= min_pixels:
                labels[view][box][mask] = len(found)
                found.append(plane)
        return found

    per_view = parallel_map(of_view, range(len(valid)), "primitives")
    counts = np.array([len(found) for found in per_view])
    labels += (labels >= 0) * (np.cumsum(counts) - counts).astype(np.int32)[:, None, None]
    planes = [plane for found in per_view for plane in found]
    return Primitives(
        labels=labels,
        view=np.repeat(np.arange(len(valid)), counts),
        normals_world=np.array([plane.normal for plane in planes], np.float32).reshape(-1, 3),
        distance=np.array([plane.distance for plane in planes], np.float32),
        has_offset=np.array([plane.matches >= config.min_matches for plane in planes], bool),
        support=np.array([plane.support for plane in planes], np.float32),
    )
