"""PlaneRecNet in place of the normal head and SAM. Its masks are the parts, and its depth gives the normals."""

import numpy as np
import torch

from neuralplane.base.config import Config
from neuralplane.base.geometry import pixel_rays, resize_intrinsics, unit
from neuralplane.base.progress import track
from neuralplane.base.records import MAP_STRIDE, ImagePriors, Parts, PriorsAndParts, Views
from neuralplane.base.upright import quarter_turns, turn_intrinsics, turned_from_camera
from neuralplane.local_depth.directions import fit_normals
from neuralplane.planerecnet.checkpoints import load_network
from neuralplane.planerecnet.network import Size
from neuralplane.planerecnet.predictor import Prediction, Predictor

MIN_SCORE = 0.2
WINDOW_SHARE = 1 / 14  # of the image's side, for the normals of the depth
PLANE_ERROR, CLUTTER_ERROR = 0.1, 0.3  # radians
UP_VIEWS = 4


def view_maps(prediction: Prediction, intrinsics: np.ndarray, size: Size) -> np.ndarray:
    """Normal (3), its expected error, log depth and part as six channels, at the `size` that `intrinsics` are for."""
    depth, labels, rays = prediction.depth(size), prediction.labels(size), pixel_rays(intrinsics, size)
    window = max(3, round(WINDOW_SHARE * (size[0] * size[1]) ** 0.5) | 1)
    local = fit_normals(depth, np.ones_like(depth), rays, window)[0]
    normals = np.where(labels[..., None] > 0, np.vstack([np.zeros(3), prediction.normals])[labels], local)
    error = np.where(labels > 0, PLANE_ERROR, CLUTTER_ERROR)
    return np.dstack([normals, error, np.log(depth), labels])


def _predict_turned(predictor: Predictor, views: Views, view: int, turns: int) -> np.ndarray:
    """`view_maps` for the view without its padding, in its own frame, as the network sees it after `turns` turns."""
    width, height = views.filled_size[view].tolist()
    image = np.ascontiguousarray(np.rot90(views.images[view, :height, :width], turns))
    intrinsics = turn_intrinsics(views.cameras.intrinsics[view], (width, height), turns)
    size, small = (image.shape[1], image.shape[0]), (image.shape[1] // MAP_STRIDE, image.shape[0] // MAP_STRIDE)
    maps = view_maps(predictor(image, intrinsics), resize_intrinsics(intrinsics, size, small), small)
    maps[..., :3] = maps[..., :3] @ turned_from_camera(turns)
    return np.rot90(maps, -turns)


def predict_priors_and_parts(views: Views, config: Config, device: torch.device) -> PriorsAndParts:
    network = load_network(config.planerecnet.weights)
    predictor = Predictor(network, device, (network.variant.thresholds[0], MIN_SCORE), config.normals.backbone)
    chosen = np.unique(np.linspace(0, len(views.names) - 1, UP_VIEWS).astype(int))
    doubt = np.array(
        [[_predict_turned(predictor, views, v, turns)[..., 3].mean() for v in chosen] for turns in range(4)]
    )
    tops = np.array([views.cameras.rotations[chosen] @ -turned_from_camera(turns)[1] for turns in range(4)])
    up = unit(((doubt.mean(axis=0) - doubt)[..., None] * tops).sum(axis=(0, 1)))
    maps = np.zeros((*views.valid.shape, 6), np.float16)
    for view, turns in enumerate(track(quarter_turns(views.cameras, up), "PlaneRecNet")):
        filled = _predict_turned(predictor, views, view, turns)
        padding = [(0, whole - part) for whole, part in zip(maps.shape[1:], filled.shape, strict=True)]
        maps[view] = np.pad(filled, padding, mode="edge")
    parts = Parts(maps[..., 5].astype(np.int16) * views.valid)
    return PriorsAndParts(ImagePriors(maps[..., :3], maps[..., 3], maps[..., 4], up), parts)
