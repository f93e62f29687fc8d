"""Frames without poses, through the networks and the solver, into a COLMAP model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pycolmap
import torch
from PIL import Image

from neuralplane.base.capture import Capture, Frame
from neuralplane.base.config import CaptureConfig, NormalsConfig
from neuralplane.base.geometry import resize_intrinsics
from neuralplane.base.records import Views
from neuralplane.cameras.recover import Recovered, match_unposed, recover
from neuralplane.cameras.solve import usable_pixels
from neuralplane.cameras.tracks import members
from neuralplane.capture.thinning import Reduced
from neuralplane.capture.views import read_views
from neuralplane.priors.predict import predict_priors

USUAL_FOCAL_LENGTH = 0.8  # of a phone's main camera, in image widths; the solver refines it
DIAGONAL_35MM = 43.27
PATCHES = 200  # enough for rough depth and for labels


def _read(file: Path) -> np.ndarray:
    return np.array(Image.open(file))


def _guessed_frame(image: Reduced) -> Frame:
    width, height = image.size
    focal = np.hypot(width, height) * (image.focal_35mm or 0) / DIAGONAL_35MM or USUAL_FOCAL_LENGTH * max(image.size)
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    intrinsics = intrinsics if image.intrinsics is None else image.intrinsics
    return Frame(image.name, width, height, intrinsics, np.eye(4), partial(_read, image.file))


def solve_frames(images: Sequence[Reduced], backbone: str, device: str) -> tuple[Views, Recovered]:
    capture, count = Capture(tuple(map(_guessed_frame, images)), "", "", metric=False), len(images)
    views = read_views(capture, [[x] for x in range(count)], np.tile(np.eye(4), (count, 1, 1)), CaptureConfig())
    priors = predict_priors(views, NormalsConfig(backbone, PATCHES), torch.device(device))
    times, known = np.array([image.number for image in images]), images[0].intrinsics is not None
    return views, recover(views, priors, times, *match_unposed(views, usable_pixels(views, priors)), known)


def colmap_model(
    views: Views, found: Recovered, images: Sequence[Reduced], names: Sequence[str]
) -> pycolmap.Reconstruction:
    """Of the `images`, under these `names`. COLMAP puts the centre of the top-left pixel at (0.5, 0.5)."""
    model, estimate, tracks = pycolmap.Reconstruction(), found.estimate, found.tracks
    sizes, poses = np.array([image.size for image in images]), np.linalg.inv(estimate.cameras.world_from_camera)
    kinds = np.unique(np.c_[estimate.lens, sizes], axis=0, return_inverse=True)[1].ravel()
    pixels = (tracks.pixel + 0.5) * (sizes / views.filled_size)[tracks.view]
    place = np.zeros(len(pixels), int)
    for view, own in enumerate(members(tracks.view, len(images))):
        if not found.placed[view]:
            continue
        if not model.exists_camera(camera := int(kinds[view]) + 1):
            working = np.median(estimate.intrinsics[found.placed & (kinds == kinds[view])], axis=0)
            (fx, _, cx), (_, fy, cy), _ = resize_intrinsics(working, views.filled_size[view], sizes[view])
            lens = {"model": "OPENCV", "params": [fx, fy, cx + 0.5, cy + 0.5, estimate.warps[view, 0], 0, 0, 0]}
            model.add_camera_with_trivial_rig(
                pycolmap.Camera(camera_id=camera, width=sizes[view, 0], height=sizes[view, 1], **lens)
            )
        image = pycolmap.Image(name=names[view], keypoints=pixels[own], camera_id=camera, image_id=view + 1)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(poses[view, :3]))
        place[own] = np.arange(len(own))
    u, v = tracks.pixel.clip(0, views.cameras.image_size - 1).astype(int).T
    for point, own in zip(estimate.points, members(tracks.point, tracks.points), strict=False):
        track = pycolmap.Track([pycolmap.TrackElement(tracks.view[x] + 1, place[x]) for x in own])
        model.add_point3D(point, track, views.images[tracks.view[own[0]], v[own[0]], u[own[0]]])
    return model
