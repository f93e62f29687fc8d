"""The arrays of reconstruction.npz. Their names are the file's own, so the records are free to change."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.labels import UNLABELLED
from neuralplane.base.reconstruction import Reconstruction
from neuralplane.base.records import Groups
from neuralplane.cameras.correction import undistorted
from neuralplane.pipeline.store import flatten, rebuild
from neuralplane.primitives.insets import find_insets

FORMAT_VERSION = 2  # rises when an array or its meaning changes, and `upgraded` then gains a step

# Each array's name, the field of `Reconstruction` that it holds, and its name in version 1.
LAYOUT = (
    ("frame_names", "path.names", "path.names"),
    ("frame_sizes", "path.sizes", "path.sizes"),
    ("frame_intrinsics", "path.intrinsics", "path.intrinsics"),
    ("frame_poses", "path.world_from_camera", "path.world_from_camera"),
    ("keyframe_names", "views.names", "views.names"),
    ("keyframe_numbers", "views.frames", "views.frames"),
    ("keyframe_size", "views.cameras.image_size", "views.cameras.image_size"),
    ("keyframe_filled_sizes", "views.filled_size", "views.filled_size"),
    ("keyframe_intrinsics", "views.cameras.intrinsics", "dense.cameras.intrinsics"),
    ("keyframe_warps", "views.warps", "dense.cameras.distortion"),
    ("keyframe_poses", "views.cameras.world_from_camera", "dense.cameras.world_from_camera"),
    ("unreadable", "views.broken", "views.broken"),
    ("camera_notes", "views.notes", ""),
    ("origin", "views.origin", "views.origin"),
    ("metres_per_unit", "views.scale", "metres_per_unit"),
    ("scale_is_measured", "measured", "measured"),
    ("up", "up", "up"),
    ("valid", "views.valid", "views.valid"),
    ("matched_depth", "stereo.depth.matched", "dense.matched"),
    ("match_weight", "stereo.depth.weight", "dense.weight"),
    ("filled_depth", "stereo.depth.filled", "dense.filled"),
    ("depth_noise", "stereo.noise.share", "dense.noise"),
    ("normals", "stereo.normals.world", "dense.normals_world"),
    ("normal_error", "stereo.normals.doubt", "dense.doubt"),
    ("directions", "stereo.normals.directions", "dense.directions"),
    ("labels", "shows", ""),
    ("masks", "parts.labels", "parts.labels"),
    ("surface_depth", "surface.depth", "surface.depth"),
    ("groups", "groups.labels", "surface.group"),
    ("group_is_inset", "groups.inset", ""),
    ("primitive_labels", "surface.primitives.labels", "surface.primitives.labels"),
    ("primitive_views", "surface.primitives.view", "surface.primitives.view"),
    ("primitive_normals", "surface.primitives.normals_world", "surface.primitives.normals_world"),
    ("primitive_distances", "surface.primitives.distance", "surface.primitives.distance"),
    ("primitive_has_offset", "surface.primitives.has_offset", "surface.primitives.has_offset"),
    ("primitive_support", "surface.primitives.support", "surface.primitives.support"),
)


def to_arrays(reconstruction: Reconstruction) -> dict[str, np.ndarray]:
    """All but the images, which the file holds as JPEGs."""
    by_field = dict(flatten(reconstruction))
    return {"format_version": np.array(FORMAT_VERSION)} | {name: by_field[field] for name, field, _ in LAYOUT}


def upgraded(arrays: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    if arrays["format_version"] > 1:
        return arrays
    renamed = {name: arrays[old] for name, _, old in LAYOUT if old}
    sizes = arrays["dense.cameras.image_size"], arrays["views.cameras.image_size"]  # of the maps and of the images
    return renamed | {
        "keyframe_intrinsics": resize_intrinsics(renamed["keyframe_intrinsics"], *map(tuple, sizes)),
        "keyframe_warps": np.tile([renamed["keyframe_warps"], 0, 0, 0], (len(renamed["keyframe_names"]), 1)),
        "labels": np.full(renamed["valid"].shape, UNLABELLED, np.uint8),
        "camera_notes": np.zeros(0, str),
        "group_is_inset": np.zeros(renamed["groups"].max() + 1, np.float32),
    }


def _parted_by_masks(run: Reconstruction) -> Groups:
    """The groups of version 1 knew nothing of insets."""
    own = Groups.of_insets(
        find_insets(run.views.cameras.shrunk(), run.stereo, run.surface.primitives, run.parts, run.shows)
    )
    return Groups(len(own.inset) * run.groups.labels + own.labels, np.tile(own.inset, len(run.groups.inset)))


def from_arrays(arrays: Mapping[str, np.ndarray], images: np.ndarray) -> Reconstruction:
    current = upgraded(arrays)
    run = rebuild(Reconstruction, {"views.images": images} | {field: current[name] for name, field, _ in LAYOUT})
    if arrays["format_version"] == 1:  # it kept the images as the lens bent them
        images = undistorted(images, run.views.cameras, run.views.warps, cv2.INTER_CUBIC)
        run = replace(run, groups=_parted_by_masks(run))
    return replace(run, views=replace(run.views, images=images))
